"""`MailSender` on an SMTP server. It queues mails, retries, and never sends one twice."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import aiosmtplib
from aiosmtplib.protocol import PERIOD_REGEX, normalize_message_line_endings

from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.login import Login, Tokens
from tools.connections.mailbox import (
    FINAL_REPLY_SECONDS,
    LoginRefused,
    MailboxUnavailable,
    PointOfNoReturn,
    Refusals,
    with_bcc,
)
from tools.interface import OutcomeUnknown, ToolError

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 3
TURN_SECONDS = 5.0  # After this long, a slow mail no longer keeps the next one waiting.
RETRY_PAUSES: Sequence[float] = (1, 2, 4, 8, 15)  # In seconds.
CROWDED_PAUSE = 5.0  # The seconds between tries while another mail of ours has a connection open.
REPLY_SECONDS = 30.0
COPY_SECONDS = 3.0  # A call waits this long for its copy in Sent, which is then filed without it.
COPY_PAUSES: Sequence[float] = (1, 2, 4, 4, 8, 8, 15, 15, 30, *[60] * 59)  # An hour in all.
PIECE = 128 << 10  # A larger mail is written in pieces of this many bytes.
# These servers file a copy themselves, but possibly only after we have looked for one.
SELF_FILING = ("smtp.gmail.com", "smtp.office365.com", "smtp-mail.outlook.com")


class _TemporaryRefusal(ToolError):
    """Nothing was sent, and the server may well accept the mail a little later."""


class SmtpSender:
    """One SMTP server, shared by all the mail that goes through it."""

    largest_text = None

    def __init__(self, login: Login, mailbox: ImapMailbox | None = None) -> None:
        """SMTP keeps no copies, so they are filed in `mailbox` if there is one."""
        self.identity = login.identity
        self._login = login
        is_same_user = mailbox and mailbox.user.lower() == (login.url.user or "").lower()
        self._copies_to = None if is_same_user and login.url.host in SELF_FILING else mailbox
        self._copying: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self._turn = asyncio.Lock()
        self._open = 0

    async def send(
        self,
        sender: str,
        recipients: Sequence[str],
        content: bytes,
        point_of_no_return: PointOfNoReturn,
        on_sent: Callable[[Refusals], Awaitable[None]] | None = None,
        *,
        keep_copy: bool = False,
    ) -> Refusals:
        """Send one mail, as `MailSender.send` describes. The point of no return is before DATA."""
        refused = await self._deliver(sender, recipients, content, point_of_no_return, on_sent)
        if keep_copy and self._copies_to:
            copying = asyncio.create_task(_file_copy(self._copies_to, content, recipients))
            self._copying.add(copying)
            copying.add_done_callback(self._copying.discard)
            await asyncio.wait([copying], timeout=COPY_SECONDS)
        return refused

    async def was_sent(self, trace: str) -> bool | None:
        """SMTP leaves no trace, and a server cannot be asked about an earlier mail."""
        return None

    async def _deliver(
        self,
        sender: str,
        recipients: Sequence[str],
        content: bytes,
        point_of_no_return: PointOfNoReturn,
        on_sent: Callable[[Refusals], Awaitable[None]] | None,
    ) -> Refusals:
        pauses = list(RETRY_PAUSES)
        crowded_until = time.monotonic() + FINAL_REPLY_SECONDS
        while True:
            async with self._in_turn():
                # A server that allows one connection refuses for as long as a slow mail has it.
                crowded = self._open > 1 and time.monotonic() < crowded_until
                last_try = not (pauses or crowded)
                try:
                    async with connected(self._login) as client:
                        refused = await _send_envelope(client, sender, recipients, last_try)
                        await point_of_no_return()
                        await _send_data(client, content)
                        if on_sent:
                            await on_sent(refused)
                    return refused
                except _TemporaryRefusal:
                    if last_try:
                        raise
            await asyncio.sleep(CROWDED_PAUSE if crowded else pauses.pop(0))

    @contextlib.asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        """Let mails connect one by one, and a few at once only when those ahead are slow."""
        async with self._slots:
            await self._turn.acquire()
            turn = contextlib.ExitStack()  # It releases the lock once, however often it is closed.
            turn.callback(self._turn.release)
            overdue = asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close)
            self._open += 1
            try:
                yield
            finally:
                self._open -= 1
                overdue.cancel()
                turn.close()


async def _file_copy(mailbox: ImapMailbox, content: bytes, recipients: Sequence[str]) -> None:
    """Put a copy in Sent, waiting out an outage. The mail has gone, so a failure is only logged."""
    pauses = list(COPY_PAUSES)
    try:
        while True:
            try:
                return await mailbox.file_sent(with_bcc(content, recipients))
            except MailboxUnavailable as error:
                if isinstance(error, LoginRefused) or not pauses:
                    raise
                if len(pauses) == len(COPY_PAUSES):
                    log.warning("A mail was sent, but its copy has to wait: %s", error)
            await asyncio.sleep(pauses.pop(0))
    except Exception as error:
        log.warning("A mail was sent, but no copy could be filed: %s", error)


@contextlib.asynccontextmanager
async def connected(login: Login) -> AsyncIterator[aiosmtplib.SMTP]:
    """Connect and log in. Nothing has been sent if this fails, so it raises `ToolError`."""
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
        async with login.attempt():
            await _log_in(client, login)
        yield client
        with contextlib.suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=2)
    finally:
        client.close()


async def _log_in(client: aiosmtplib.SMTP, login: Login) -> None:
    try:
        if login.guard:
            await client.connect(sock=await login.guard.connect(login.url), port=None)
        else:
            await client.connect()
        if login.tokens:
            await _present_token(client, login.url.user or "", login.tokens)
    except (aiosmtplib.SMTPException, OSError) as error:
        if isinstance(error, aiosmtplib.SMTPAuthenticationError) and not _is_temporary(error):
            words = f"The mail server refused the login in {login.setting}"
            raise LoginRefused(f"{words}: {error.code} {error.message}") from error
        raise _failure(f"The mail server cannot be used: {login.cause(error)}", error) from error


async def _present_token(client: aiosmtplib.SMTP, user: str, tokens: Tokens) -> None:
    """A token may be revoked before it expires, so a refused one is replaced once."""
    token = await tokens.get()
    try:
        await client.auth_xoauth2(user, token)
    except aiosmtplib.SMTPAuthenticationError as error:
        if _is_temporary(error):
            raise
        await client.auth_xoauth2(user, await tokens.get(refused=token))


async def _send_envelope(
    client: aiosmtplib.SMTP, sender: str, recipients: Sequence[str], last_try: bool
) -> Refusals:
    """Send MAIL and RCPT. A temporarily refused recipient is left out only on the last try."""
    needs_utf8 = not "".join([sender, *recipients]).isascii()
    encoding = "utf-8" if needs_utf8 else "ascii"
    refused: Refusals = {}
    try:
        if client.is_ehlo_or_helo_needed:
            await client.ehlo()
        if needs_utf8 and not client.supports_extension("smtputf8"):
            raise ToolError("Not sent: this mail server takes only ASCII addresses.")
        await client.mail(sender, options=["SMTPUTF8"] if needs_utf8 else [], encoding=encoding)
        for recipient in recipients:
            try:
                await client.rcpt(recipient, encoding=encoding)
            except aiosmtplib.SMTPRecipientRefused as refusal:
                if not client.is_connected or (_is_temporary(refusal) and not last_try):
                    raise
                refused[recipient] = f"{recipient} ({refusal.code} {refusal.message})"
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _failure(f"Not sent: the mail server said {error}", error) from error
    if len(refused) == len(recipients):
        raise ToolError(f"Not sent. The server refused {', '.join(refused.values())}.")
    return refused


async def _send_data(client: aiosmtplib.SMTP, content: bytes) -> None:
    if not client.is_connected:
        raise ToolError("Not sent: the mail server hung up.")
    try:
        if len(content) <= PIECE:
            await client.data(content, timeout=FINAL_REPLY_SECONDS)
        else:
            await _send_in_pieces(client, content)
    except (aiosmtplib.SMTPException, OSError) as error:
        if isinstance(error, aiosmtplib.SMTPResponseException) and error.code >= 400:
            raise ToolError(f"Not sent: the mail server said {error}") from error
        raise OutcomeUnknown("The mail server did not say whether it took the mail.") from error


async def _send_in_pieces(client: aiosmtplib.SMTP, content: bytes) -> None:
    """Do what `client.data` does, without blocking the event loop while a large mail is escaped."""
    protocol = client.protocol
    assert protocol
    _expect(354, await client.execute_command(b"DATA", timeout=FINAL_REPLY_SECONDS))
    verdict = asyncio.create_task(protocol.read_response(FINAL_REPLY_SECONDS))
    start = 0
    try:
        await asyncio.sleep(0)  # The task starts to listen now, since a server may refuse early.
        while start < len(content) and client.is_connected and not verdict.done():
            end = content.find(b"\n", start + PIECE) + 1 or len(content)
            lines = PERIOD_REGEX.sub(b"..", normalize_message_line_endings(content[start:end]))
            protocol.write(lines + b".\r\n" if end == len(content) else lines)
            start = end
            await asyncio.sleep(0)
        _expect(250, await verdict)
        if start < len(content):
            raise aiosmtplib.SMTPException("The server answered before the mail had ended.")
    finally:
        verdict.cancel()


def _expect(code: int, reply: aiosmtplib.SMTPResponse) -> None:
    if reply.code != code:
        raise aiosmtplib.SMTPDataError(reply.code, reply.message)


def _failure(words: str, cause: BaseException) -> ToolError:
    return _TemporaryRefusal(words) if _is_temporary(cause) else ToolError(words)


def _is_temporary(error: BaseException) -> bool:
    """Tell whether it is a 4xx reply or a dropped connection."""
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return 400 <= error.code < 500
    if isinstance(error, aiosmtplib.SMTPServerDisconnected | ConnectionResetError):
        return True
    return error.__cause__ is not None and _is_temporary(error.__cause__)
