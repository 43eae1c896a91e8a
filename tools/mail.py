"""Mail over SMTP."""

import asyncio
import contextlib
import email.policy
import email.utils
import ipaddress
import mimetypes
from collections.abc import AsyncIterator
from email.message import EmailMessage
from typing import Annotated, Any

import aiosmtplib
import pydantic
from yarl import URL

from storage import files
from tools import Context, Field, OutcomeUnknown, Result, Tool, ToolError, tool
from tools.words import N_, _

MOST_RECIPIENTS = 50


def bare_address(text: str) -> str:
    """The address alone: a name before it would be one more thing to mistake for the recipient."""
    import email_validator

    checked = email_validator.validate_email(
        text.strip(), check_deliverability=False, test_environment=True, allow_display_name=True
    )
    if "=?" in checked.local_part:  # A header would decode it into something else.
        raise ValueError("An address cannot contain =?")
    # The ASCII form gives a look-alike domain away, and every server takes it.
    return checked.ascii_email or f"{checked.local_part}@{checked.ascii_domain}"


def _one_line(text: str) -> str:
    if text.splitlines() not in ([], [text]):
        raise ValueError("must be a single line")
    if "=?" in text and str(email.policy.default.header_factory("subject", text)) != text:
        raise ValueError("must be plain text, not an encoded word such as =?utf-8?...?=")
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) and value else value or []


Addresses = Annotated[
    list[Annotated[str, pydantic.AfterValidator(bare_address)]],
    pydantic.Field(max_length=MOST_RECIPIENTS),
]


def _card(mail: dict[str, Any]) -> list[Field]:
    return [
        Field(N_("To"), ", ".join(mail["to"])),
        *([Field(N_("Cc"), ", ".join(mail["cc"]))] if mail["cc"] else []),
        Field(N_("Subject"), mail["subject"]),
        *(
            [Field(N_("Attachments"), ", ".join(mail["attachments"]))]
            if mail["attachments"]
            else []
        ),
        Field("", mail["body"], block=True),
    ]


def mail_tool(server: str, sender: str) -> Tool:
    @tool(
        title=N_("Send this mail?"),
        status=N_("Sending the mail…"),
        card=lambda mail: [Field(N_("From"), sender), *_card(mail)],
        destinations=["to", "cc"],
        attaches="attachments",
        guests=True,
        untrusted=False,
        timeout=120,
    )
    async def send_email(
        context: Context,
        to: Annotated[Addresses, pydantic.Field(min_length=1), pydantic.BeforeValidator(_listed)],
        subject: Annotated[str, pydantic.AfterValidator(_one_line)],
        body: str,
        cc: Annotated[Addresses, pydantic.BeforeValidator(_listed)] = [],  # noqa: B006
        attachments: Annotated[list[str], pydantic.BeforeValidator(_listed)] = [],  # noqa: B006
    ) -> Result:
        """Send a plain-text email.

        Args:
            to: Email addresses.
            attachments: Names of files in this chat.
        """
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = sender, ", ".join(to), subject
        if cc:
            message["Cc"] = ", ".join(cc)
        message["Date"] = email.utils.formatdate(localtime=True)
        message["Message-ID"] = email.utils.make_msgid(domain=bare_address(sender).split("@")[-1])
        message.set_content(body, cte="quoted-printable")
        contents = await context.store.read(files.contents, context.conversation, attachments)
        if gone := set(attachments) - set(contents):
            raise ToolError(f"Not sent: {', '.join(gone)} is no longer kept.")
        for name, content in contents.items():
            kind, encoding = mimetypes.guess_type(name)
            opaque = encoding or not kind or kind.startswith(("message/", "multipart/"))
            main, sub = ("application/octet-stream" if opaque else str(kind)).split("/")
            message.add_attachment(content, main, sub, filename=name)
        return await _deliver(server, message, list(dict.fromkeys([*to, *cc])))

    return send_email


@contextlib.asynccontextmanager
async def connected(server: str) -> AsyncIterator[aiosmtplib.SMTP]:
    """A logged-in connection. Nothing has been sent when this fails, so it raises `ToolError`."""
    url = URL(server)
    implicit_tls = url.scheme == "smtps"
    client = aiosmtplib.SMTP(
        hostname=url.host,
        port=url.explicit_port or (465 if implicit_tls else 587),
        username=url.user,
        password=url.password,
        use_tls=implicit_tls,
        start_tls=not implicit_tls and not _is_loopback(url.host or ""),
        timeout=30,
    )
    try:
        try:
            await client.connect()
        except aiosmtplib.SMTPAuthenticationError as error:
            raise ToolError("The mail server refused the login in SAYSO_SMTP_URL.") from error
        except (aiosmtplib.SMTPException, OSError) as error:
            raise ToolError(f"The mail server cannot be used: {error}") from error
        yield client
        with contextlib.suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=2)
    finally:
        client.close()


async def _deliver(server: str, message: EmailMessage, recipients: list[str]) -> Result:
    sender = bare_address(message["From"])
    wide = not "".join([sender, *recipients]).isascii()
    encoding = "utf-8" if wide else "ascii"
    policy = email.policy.SMTPUTF8 if wide else email.policy.SMTP
    content = await asyncio.to_thread(message.as_bytes, policy=policy)
    refused: dict[str, str] = {}
    async with connected(server) as client:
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
                    refused[recipient] = f"{recipient} ({refusal.code} {refusal.message})"
        except (aiosmtplib.SMTPException, OSError) as error:
            raise ToolError(f"Not sent: the mail server said {error}") from error
        refusals = f"The server refused {', '.join(refused.values())}."
        if len(refused) == len(recipients):
            raise ToolError(f"Not sent. {refusals}")
        try:
            await client.data(content)
        except (aiosmtplib.SMTPException, OSError) as error:
            if isinstance(error, aiosmtplib.SMTPResponseException) and error.code >= 400:
                raise ToolError(f"Not sent: the mail server said {error}") from error
            raise OutcomeUnknown("The mail server did not say whether it took the mail.") from error
    accepted = ", ".join(r for r in recipients if r not in refused)
    if refused:
        partly = f"Sent only to {accepted}. {refusals}"
        told = _("Sent only to {accepted}. The server refused {refused}.")
        return Result(
            partly, receipt=told.format(accepted=accepted, refused=", ".join(refused.values()))
        )
    return Result(f"The mail was sent to {accepted}.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
