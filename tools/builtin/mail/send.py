"""The tool that sends mail."""

import asyncio
import dataclasses
import datetime
import email.policy
import functools
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic

from storage import files, people
from tools import Context, Field, Internal, Plan, Result, Tool, resources, tool
from tools.builtin.mail import access, replies
from tools.builtin.mail.message import compose_from
from tools.builtin.mail.outgoing_mail import OutgoingMail
from tools.connections.addresses import MOST_RECIPIENTS, bare_address, display_name
from tools.connections.mailbox import FINAL_REPLY_SECONDS, Mailbox, MailSender, Refusals
from tools.i18n import N_, _
from tools.support import due, times
from tools.workers import worker

LARGE = 1 << 20  # Bytes of text and files. A thread that encoded more would hold up other chats.
LONGEST_WAIT = 366 * 86400  # In seconds. A later time is more likely a mistaken year.
# A call is stored without these if they are empty. Its history and audit then show no argument
# that was not used, or that the model was never offered.
OMITTED_IF_EMPTY = ("bcc", "send_at", *replies.ARGUMENTS)


def _one_line(text: str) -> str:
    if text.splitlines() not in ([], [text]):
        raise ValueError("must be a single line")
    if "=?" in text and str(email.policy.default.header_factory("subject", text)) != text:
        raise ValueError("must be plain text, not an encoded word such as =?utf-8?...?=")
    return text


def as_list(value: Any) -> Any:
    """Accept one text, or nothing, where a list is expected. Small models often send those."""
    return [value] if isinstance(value, str) and value else value or []


Addresses = Annotated[
    list[Annotated[str, pydantic.AfterValidator(bare_address)]],
    pydantic.Field(max_length=MOST_RECIPIENTS),
]
Subject = Annotated[str, pydantic.AfterValidator(_one_line)]


def card_of(arguments: dict[str, Any]) -> list[Field]:
    """Make the card's lines for a mail's arguments."""
    return OutgoingMail.of(arguments, None).written_fields()


async def _plan(mailbox: Mailbox | None, context: Context, mail: dict[str, Any]) -> Plan:
    """Settle the mail and when it goes, so that both stay as the card shows them."""
    mail = {name: value for name, value in mail.items() if value or name not in OMITTED_IF_EMPTY}
    asker = await context.store.read(people.get, context.requester.id)
    plan = await replies.plan(context, mailbox, mail, reply_address=asker.mail or "")
    fields = list(plan.fields)
    due_at = None
    if "send_at" in mail:
        asked_at = context.asked_at
        zone = context.requester.zone
        due_at, zone = due.once(mail["send_at"], zone, asked_at, asked_at + LONGEST_WAIT)
        time = datetime.datetime.fromtimestamp(due_at, times.zone(zone))
        mail["send_at"] = time.isoformat(timespec="seconds")
        shown = f"{time:%Y-%m-%dT%H:%M} {zone or 'UTC'}"
        fields.append(Field(N_("Send at"), shown, format="time"))
    worded = ["send_at", *plan.worded]
    return dataclasses.replace(
        plan, arguments=mail, fields=fields, worded=worded, not_before=due_at
    )


async def composed(
    context: Context, sender: str, mail: OutgoingMail, automatic: bool = False
) -> bytes:
    """Compose a mail's MIME from what its card and its files showed, and from nothing else."""
    chat_files = await files.contents(context.store, context.conversation, mail.attachments)
    attachments = mail.files(chat_files, context.planned_files)
    text = mail.text(context.planned_files)
    fields: dict[str, Any] = {
        "sender_name": display_name(sender),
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
    return await worker.run(compose_from, fields, seconds=120)


def mail_tool(server: MailSender, sender: str, mailbox: Mailbox | None = None) -> Tool:
    """Make `send_email`. With a mailbox, it can also answer and forward mail."""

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
        depends_on={"sender": sender, "server": server.identity},
    )
    async def send_email(
        context: Context,
        to: Annotated[Addresses, pydantic.Field(min_length=1), pydantic.BeforeValidator(as_list)],
        subject: Subject,
        body: str,
        cc: Annotated[Addresses, pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        attachments: Annotated[list[str], pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        bcc: Annotated[Addresses, pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        send_at: str = "",
        reply_to: str = "",
        forward: str = "",
    ) -> Result:
        """Send a mail, now or later, with files from this chat. Never guess an address.

        Args:
            to: The recipients' email addresses.
            subject: The subject, on one line.
            body: The whole message, as plain text.
            cc: The addresses that get a visible copy.
            attachments: The names of files in this chat to attach.
            bcc: The addresses that get a hidden copy.
            send_at: To send it later, give the user's local time as YYYY-MM-DDTHH:MM with no Z,
                or a delay such as "in 2 hours".
            reply_to: The id of the mail that this one answers.
            forward: The id of a mail to forward below the body, with its attachments.
        """
        words = {"to": to, "cc": cc, "bcc": bcc, "subject": subject, "body": body}
        mail = OutgoingMail.of(words | {"attachments": attachments}, context.planned)
        if reply_to or forward:
            access.permitted(context, mailbox, planned_for=mail.mailbox)
        content = await composed(context, sender, mail, automatic=not context.approved)
        recipients = mail.recipients
        refused = await server.send(
            bare_address(sender),
            recipients,
            content,
            context.point_of_no_return,
            on_sent=lambda refused: context.done(_outcome(recipients, refused)),
            keep_copy=True,
        )
        return _outcome(recipients, refused)

    return send_email if mailbox else _without(send_email, replies.ARGUMENTS)


def _without(whole: Tool, hidden: Sequence[str]) -> Tool:
    """Return the same tool with some of its arguments hidden from the model."""
    shown = {k: v for k, v in whole.parameters["properties"].items() if k not in hidden}
    return dataclasses.replace(whole, parameters=whole.parameters | {"properties": shown})


def _outcome(recipients: list[str], refused: Refusals) -> Result:
    accepted = ", ".join(r for r in recipients if r not in refused)
    if not refused:
        return Result(f"The mail was sent to {accepted}.")
    words = {"accepted": accepted, "refused": ", ".join(refused.values())}
    partly = N_("Sent only to {accepted}. The server refused {refused}.")
    return Result(partly.format(**words), receipt=_(partly).format(**words))
