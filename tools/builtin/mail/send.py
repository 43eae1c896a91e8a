"""The tool that sends mail."""

import asyncio
import dataclasses
import datetime
import email.policy
import email.utils
import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import pydantic

from storage import files, people
from tools import Context, Field, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.mail import answering
from tools.builtin.mail.filing import SentCopies
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.message import compose_from
from tools.builtin.mail.outgoing import Outgoing
from tools.builtin.mail.smtp import FINAL_REPLY_SECONDS, MailServer, connected
from tools.i18n import N_, _
from tools.support import due, times
from tools.workers import worker

if TYPE_CHECKING:
    from email_validator import ValidatedEmail

__all__ = ["bare_address", "connected", "mail_tool"]

MOST_RECIPIENTS = 50
LARGE = 1 << 20  # Bytes of text and files. A thread that encoded more would hold up other chats.
LONGEST_WAIT = 366 * 86400  # In seconds. A later time is more likely a mistaken year.
# People do not quote a name that has a dot, a comma or an accent, though the standard wants it.
NAMED = re.compile(r"([^<>@\x00-\x1f\x7f-\x9f\u2028\u2029]*)<([^<>]+)>")


@functools.lru_cache(1000)  # A mail's addresses are checked for its card, and again as it goes.
def _parsed(address: str) -> "ValidatedEmail":
    import email_validator

    named = NAMED.fullmatch(address.strip())
    checked = email_validator.validate_email(
        (named[2] if named else address).strip(),
        check_deliverability=False,
        test_environment=True,
        allow_display_name=True,
    )
    if named:
        checked.display_name = email.utils.unquote(named[1].strip())
    return checked


def bare_address(text: str) -> str:
    """The address alone: a name before it would be one more thing to mistake for the recipient."""
    checked = _parsed(text)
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


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) and value else value or []


Addresses = Annotated[
    list[Annotated[str, pydantic.AfterValidator(bare_address)]],
    pydantic.Field(max_length=MOST_RECIPIENTS),
]
Subject = Annotated[str, pydantic.AfterValidator(_one_line)]


def card_of(arguments: dict[str, Any]) -> list[Field]:
    return Outgoing.of(arguments, None).written_fields()


async def _plan(mailbox: Mailbox | None, context: Context, mail: dict[str, Any]) -> Plan:
    """Fixes the mail and when it goes, so that both stay as the card shows them."""
    # Unused, these are left out: a mail then equals the same one stored by a version without them.
    optional = ("bcc", "send_at", *answering.ARGUMENTS)
    mail = {name: value for name, value in mail.items() if value or name not in optional}
    asker = await context.store.read(people.get, context.requester.id)
    plan = await answering.plan(context, mailbox, mail, reply_address=asker.mail or "")
    fields, due_at = list(plan.fields), None
    if "send_at" in mail:
        asked_at, zone = context.asked_at, context.requester.zone
        due_at, zone = due.once(mail["send_at"], zone, asked_at, asked_at + LONGEST_WAIT)
        time = datetime.datetime.fromtimestamp(due_at, times.zone(zone))
        mail["send_at"] = time.isoformat(timespec="seconds")
        shown = f"{time:%Y-%m-%dT%H:%M} {zone or 'UTC'}"
        fields.append(Field(N_("Send at"), shown, format="time"))
    worded = ["send_at", *plan.worded]
    return dataclasses.replace(
        plan, arguments=mail, fields=fields, worded=worded, not_before=due_at
    )


async def written(context: Context, sender: str, mail: Outgoing, automatic: bool = False) -> bytes:
    """A mail's bytes. They are made of what its card and its files showed, and of nothing else."""
    chat_files = await files.contents(context.store, context.conversation, mail.attachments)
    attachments = mail.files(chat_files, context.planned_files)
    text = mail.text(context.planned_files)
    fields: dict[str, Any] = {
        "sender_name": _parsed(sender).display_name or "",
        "sender": bare_address(sender),
        "to": mail.to,
        "cc": mail.cc,
        "subject": mail.subject,
        "body": text,
        "attachments": attachments,
        "reply_address": mail.reply_address,
        "references": mail.references,
        "automatic": automatic,
    }
    if len(text) + sum(map(len, attachments.values())) <= LARGE:
        return await asyncio.to_thread(compose_from, fields)
    content: bytes = await worker.run(
        "tools.builtin.mail.message:compose_from", fields, seconds=120
    )
    return content


def mail_tool(server: MailServer, sender: str, mailbox: Mailbox | None = None) -> Tool:
    """Make `send_email` for the operator's mail server. With a mailbox, it answers and forwards."""
    copies = SentCopies(mailbox, server.login.url) if mailbox else None

    @tool(
        title=N_("Send this mail?"),
        status=N_("Sending the mail…"),
        card=lambda mail: [Field(N_("From"), sender), *card_of(mail)],
        plan=functools.partial(_plan, mailbox),
        destinations=["to", "cc", "bcc"],
        free_text=["subject", "body", "send_at"],
        internal=Internal(
            needs_admin_without=resources.MAIL if mailbox else "",
            example=N_("Help me send a mail to a colleague"),
        ),
        attaches="attachments",
        guests=True,
        untrusted=False,
        timeout=FINAL_REPLY_SECONDS + 60,
        marks_point_of_no_return=True,
        depends_on={"sender": sender, "server": server.login.identity},
    )
    async def send_email(
        context: Context,
        to: Annotated[Addresses, pydantic.Field(min_length=1), pydantic.BeforeValidator(listed)],
        subject: Subject,
        body: str,
        cc: Annotated[Addresses, pydantic.BeforeValidator(listed)] = [],  # noqa: B006
        attachments: Annotated[list[str], pydantic.BeforeValidator(listed)] = [],  # noqa: B006
        bcc: Annotated[Addresses, pydantic.BeforeValidator(listed)] = [],  # noqa: B006
        send_at: str = "",
        reply_to: str = "",
        forward: str = "",
    ) -> Result:
        """Send a plain-text email. Never guess an address.

        Args:
            to: Email addresses.
            attachments: Names of files in this chat.
            send_at: To send later: the user's time as YYYY-MM-DDTHH:MM with no Z, or "in 2 hours".
            reply_to: A mail's id.
            forward: A mail's id.
        """
        words = {"to": to, "cc": cc, "bcc": bcc, "subject": subject, "body": body}
        mail = Outgoing.of(words | {"attachments": attachments}, context.planned)
        if reply_to or forward:
            answering.permitted(context, mailbox, planned_for=mail.mailbox)
        if forward and not mail.forwarded:
            raise ToolError(
                "Not sent: this forward was asked for before an upgrade, and its card did not "
                "show all that would go. Ask for it again."
            )
        content = await written(context, sender, mail, automatic=not context.approved)
        address, recipients = bare_address(sender), mail.recipients
        refused = await server.send(
            address,
            recipients,
            content,
            context.point_of_no_return,
            lambda refused: context.done(_outcome(recipients, refused)),
        )
        if copies:
            await copies.file(content, mail.bcc)
        return _outcome(recipients, refused)

    return send_email if mailbox else _without(send_email, answering.ARGUMENTS)


def _without(whole: Tool, hidden: Sequence[str]) -> Tool:
    """The same tool, with some arguments that the model is not told of."""
    shown = {k: v for k, v in whole.parameters["properties"].items() if k not in hidden}
    return dataclasses.replace(whole, parameters=whole.parameters | {"properties": shown})


def _outcome(recipients: list[str], refused: dict[str, str]) -> Result:
    accepted = ", ".join(r for r in recipients if r not in refused)
    if not refused:
        return Result(f"The mail was sent to {accepted}.")
    words = {"accepted": accepted, "refused": ", ".join(refused.values())}
    partly = N_("Sent only to {accepted}. The server refused {refused}.")
    return Result(partly.format(**words), receipt=_(partly).format(**words))
