"""Sends mail by SMTP. It queues mails, retries temporary refusals, and never sends one twice."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import aiosmtplib

from tools.builtin.mail import smtp_data
from tools.connections.login import Login, Tokens
from tools.interface import OutcomeUnknown, ToolError

MOST_CONNECTIONS = 3
TURN_SECONDS = 5.0  # After this long, a slow mail no longer keeps the next one waiting.
RETRY_PAUSES: Sequence[float] = (1, 2, 4, 8, 15)  # In seconds.
CROWDED_PAUSE = 5.0  # Between tries while another mail of ours has a connection open.
REPLY_SECONDS = 30.0
FINAL_REPLY_SECONDS = 600.0  # RFC 5321, 4.5.3.2.6.


class _PassingRefusal(ToolError):
    """Nothing was sent, and the server may well take the mail a little later."""


class MailServer:
    """One server, shared by all the mail that goes through it."""

    def __init__(self, login: Login) -> None:
        self.login = login
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self._turn = asyncio.Lock()
        self._open = 0

    async def send(
        self,
        sender: str,
        recipients: Sequence[str],
        content: bytes,
        point_of_no_return: Callable[[], Awaitable[None]],
        on_sent: Callable[[dict[str, str]], Awaitable[None]] | None = None,
    ) -> dict[str, str]:
        """Send one mail. Returns each recipient that was refused, with the server's words.

        `point_of_no_return` is awaited just before DATA, and nothing is tried again after it.
        `on_sent` gets the result as soon as the server has taken the mail, before the goodbye.
        """
        pauses = list(RETRY_PAUSES)
        crowded_until = time.monotonic() + FINAL_REPLY_SECONDS
        while True:
            async with self._in_turn():
                # A server that allows one connection refuses for as long as a slow mail has it.
                crowded = self._open > 1 and time.monotonic() < crowded_until
                last_try = not (pauses or crowded)
                try:
                    async with connected(self.login) as client:
                        refused = await _address(client, sender, recipients, last_try)
                        await point_of_no_return()
                        await _hand_over(client, content)
                        if on_sent:
                            await on_sent(refused)
                    return refused
                except _PassingRefusal:
                    if last_try:
                        raise
            await asyncio.sleep(CROWDED_PAUSE if crowded else pauses.pop(0))

    @contextlib.asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        """Lets mails connect one by one, and a few at once only when those ahead are slow."""
        async with self._slots:
            await self._turn.acquire()
            turn = contextlib.ExitStack()  # Closed twice, it still releases only once.
            turn.callback(self._turn.release)
            overdue = asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close)
            self._open += 1
            try:
                yield
            finally:
                self._open -= 1
                overdue.cancel()
                turn.close()


@contextlib.asynccontextmanager
async def connected(login: Login) -> AsyncIterator[aiosmtplib.SMTP]:
    """A logged-in connection. Nothing has been sent when this fails, so it raises `ToolError`."""
    url = login.url
    implicit_tls = url.scheme == "smtps"
    client = aiosmtplib.SMTP(
        hostname=url.host,
        port=url.explicit_port or (465 if implicit_tls else 587),
        username=None if login.tokens else url.user,
        password=url.password,
        use_tls=implicit_tls,
        start_tls=not implicit_tls and not login.is_local,
        timeout=REPLY_SECONDS,
    )
    try:
        try:
            await client.connect()
            if login.tokens:
                await _present_token(client, url.user or "", login.tokens)
        except (aiosmtplib.SMTPException, OSError) as error:
            if isinstance(error, aiosmtplib.SMTPAuthenticationError) and not _is_passing(error):
                words = f"The mail server refused the login in {login.setting}"
                raise ToolError(f"{words}: {error.code} {error.message}") from error
            raise _failure(f"The mail server cannot be used: {error}", error) from error
        yield client
        with contextlib.suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=2)
    finally:
        client.close()


async def _present_token(client: aiosmtplib.SMTP, user: str, tokens: Tokens) -> None:
    """A token may be withdrawn before its time, so a refused one is replaced once."""
    token = await tokens.get()
    try:
        await client.auth_xoauth2(user, token)
    except aiosmtplib.SMTPAuthenticationError as error:
        if _is_passing(error):
            raise
        await client.auth_xoauth2(user, await tokens.get(refused=token))


async def _address(
    client: aiosmtplib.SMTP, sender: str, recipients: Sequence[str], last_try: bool
) -> dict[str, str]:
    """Say MAIL and RCPT. A recipient who is refused for now is left out only on the last try."""
    wide = not "".join([sender, *recipients]).isascii()
    encoding = "utf-8" if wide else "ascii"
    refused: dict[str, str] = {}
    try:
        if client.is_ehlo_or_helo_needed:
            await client.ehlo()
        if wide and not client.supports_extension("smtputf8"):
            raise ToolError("Not sent: this mail server takes only ASCII addresses.")
        await client.mail(sender, options=["SMTPUTF8"] if wide else [], encoding=encoding)
        for recipient in recipients:
            try:
                await client.rcpt(recipient, encoding=encoding)
            except aiosmtplib.SMTPRecipientRefused as refusal:
                if not client.is_connected or (_is_passing(refusal) and not last_try):
                    raise
                refused[recipient] = f"{recipient} ({refusal.code} {refusal.message})"
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _failure(f"Not sent: the mail server said {error}", error) from error
    if len(refused) == len(recipients):
        raise ToolError(f"Not sent. The server refused {', '.join(refused.values())}.")
    return refused


async def _hand_over(client: aiosmtplib.SMTP, content: bytes) -> None:
    if not client.is_connected:
        raise ToolError("Not sent: the mail server hung up.")
    try:
        await smtp_data.send(client, content, FINAL_REPLY_SECONDS)
    except (aiosmtplib.SMTPException, OSError) as error:
        if isinstance(error, aiosmtplib.SMTPResponseException) and error.code >= 400:
            raise ToolError(f"Not sent: the mail server said {error}") from error
        raise OutcomeUnknown("The mail server did not say whether it took the mail.") from error


def _failure(words: str, cause: BaseException) -> ToolError:
    return _PassingRefusal(words) if _is_passing(cause) else ToolError(words)


def _is_passing(error: BaseException) -> bool:
    """Whether it is a 4xx reply or a dropped connection."""
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return 400 <= error.code < 500
    if isinstance(error, aiosmtplib.SMTPServerDisconnected | ConnectionResetError):
        return True
    return error.__cause__ is not None and _is_passing(error.__cause__)
