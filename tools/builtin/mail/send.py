"""The tool that sends mail."""

import asyncio
import dataclasses
import datetime
import email.policy
import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pydantic

from storage import files, people
from storage.values import Capability
from tools import Context, Field, File, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.mail import access, recognition, replies
from tools.builtin.mail.message import compose_from
from tools.builtin.mail.outgoing_mail import OutgoingMail
from tools.connections.addresses import MOST_RECIPIENTS, bare_address, display_name
from tools.connections.mailbox import FINAL_REPLY_SECONDS, Refusals
from tools.connections.pool import Backends, Pool
from tools.i18n import N_, _
from tools.support import due, times
from tools.workers import worker

LARGE = 1 << 20  # Bytes of text and files. A thread that encoded more would hold up other chats.
LONGEST_WAIT = 366 * 86400  # In seconds. A later time is more likely a mistaken year.
# A call is stored without these if they are empty. Its history and audit then show no argument
# that was not used, or that the model was never offered.
OMITTED_IF_EMPTY = ("bcc", "send_at", *replies.ARGUMENTS)
# The plan adds this argument for a person's connection, so that the card and the yes cover the From
# line. The model is not offered it. The From line of `main` is in the call's fingerprint instead.
SENDER = "sender"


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
    # A reply's subject may be missing until its plan has filled it in.
    subject = arguments["subject"] or ""
    return OutgoingMail.of(arguments | {"subject": subject}, None).written_fields()


async def _plan(pool: Pool, context: Context, mail: dict[str, Any]) -> Plan:
    """Settle the mail and when it goes, so that both stay as the card shows them."""
    if str(mail.get("send_at")).strip().lower() == "now":  # Small models fill in every argument.
        mail = mail | {"send_at": ""}
    mail = {name: value for name, value in mail.items() if value or name not in OMITTED_IF_EMPTY}
    if not mail["to"] and "reply_to" not in mail:
        raise ToolError("A mail needs an address in `to`, unless it has `reply_to`.")
    backends = await pool.of(context)
    if mail.pop(SENDER, "") not in ("", backends.sender_line):
        raise ToolError(f"Leave `{SENDER}` out. A mail is from its connection's own address.")
    if context.connection:
        mail[SENDER] = backends.sender_line
    # Everybody sends from `main`, so its replies go to the asker. Another connection gets its own.
    asker = await context.store.read(people.get, context.requester.id)
    reply_address = "" if context.connection else asker.mail or ""
    plan = await replies.plan(context, backends, mail, reply_address)
    mail = plan.arguments or mail
    await _check_length(context, backends, OutgoingMail.of(mail, plan.state), plan.files)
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


async def _check_length(
    context: Context, backends: Backends, mail: OutgoingMail, planned_files: Sequence[File]
) -> None:
    """Refuse, before anybody is asked, a mail whose text the service would not take."""
    if not (limit := backends.sender and backends.sender.largest_text):
        return
    as_approved = dataclasses.replace(context, planned_files=planned_files, approved=True)
    content = await composed(as_approved, backends.sender_line, mail.without_attachments())
    if len(content) > limit:
        raise ToolError(
            f"The mail's text is too long for this mail service, which takes {limit / 1e6:.2f} MB "
            "beside the attachments. Send a shorter text, or attach it as a file."
        )


async def _settle(
    pool: Pool, context: Context, mail: dict[str, Any], trace: str
) -> Result | Literal[False] | None:
    """Ask the call's own connection whether a mail left, as `Settle` describes."""
    backends = await pool.of(context)
    was_sent = await backends.sender.was_sent(trace) if backends.sender else None
    if was_sent:
        sent = OutgoingMail.of(mail, context.planned)
        await replies.mark_answered(backends.mailbox, sent)
        return _outcome(sent.recipients, {})
    return was_sent


async def composed(
    context: Context, sender: str, mail: OutgoingMail, automatic: bool = False
) -> bytes:
    """Compose a mail's MIME from what its card and its files showed, and from nothing else."""
    chat_files = await files.contents(context.store, context.conversation, mail.attachments)
    attachments = mail.files(chat_files, context.planned_files)
    text = mail.text(context.planned_files, context.approved)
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
        "vouches": context.vouches,
    }
    if len(text) + sum(map(len, attachments.values())) <= LARGE:
        return await asyncio.to_thread(compose_from, fields)
    return await worker.run(compose_from, fields, seconds=120)


def mail_tool(pool: Pool) -> Tool:
    """Make `send_email`. Through a connection with a mailbox, it can also answer and forward."""
    main = pool.main

    def card(mail: dict[str, Any]) -> list[Field]:
        return [Field(N_("From"), mail.get(SENDER) or main.sender_line), *card_of(mail)]

    @tool(
        title=N_("Send this mail?"),
        status=N_("Sending the mail…"),
        card=card,
        plan=functools.partial(_plan, pool),
        destinations=["to", "cc", "bcc"],
        free_text=["subject", "body", "send_at"],
        internal=Internal(
            resource=resources.SENDING,
            uses=Capability.SENDER,
            main=access.capabilities_of(main),
            main_address=main.address,
            ids=replies.ARGUMENTS,
            from_connection=[SENDER],
            audited=["subject"],
            settle=functools.partial(_settle, pool),
            recognize=functools.partial(recognition.recognize, pool),
            needs_admin_without=resources.MAIL if main.mailbox else "",
            example=N_("Help me send a mail to a colleague"),
        ),
        attaches="attachments",
        guests=True,
        untrusted=False,
        timeout=FINAL_REPLY_SECONDS + 60,
        marks_point_of_no_return=True,
        depends_on={
            "sender": main.sender_line,
            "server": main.sender.identity if main.sender else "",
        },
    )
    async def send_email(
        context: Context,
        *,
        to: Annotated[Addresses, pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        subject: Subject | None = None,
        body: str,
        cc: Annotated[Addresses, pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        attachments: Annotated[list[str], pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        bcc: Annotated[Addresses, pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        send_at: str = "",
        reply_to: str = "",
        forward: str = "",
        sender: str = "",
    ) -> Result:
        """Send a mail, now or later, with files from this chat. Never guess an address.

        Args:
            to: Give email addresses.
            body: Write plain text with no signature: the user's own is added.
            attachments: Give the files' names.
            send_at: To send it later, give local time as YYYY-MM-DDTHH:MM with no Z, or a delay
                such as "in 2 hours".
            reply_to: The id of the mail that this one answers, which is then quoted. With it, leave
                out `to` and `subject`.
            forward: The id of a mail to forward below the body, with its attachments.
        """
        words = {"to": to, "cc": cc, "bcc": bcc, "subject": subject, "body": body}
        mail = OutgoingMail.of(words | {"attachments": attachments}, context.planned)
        backends = await pool.of(context)
        if not backends.sender:
            raise ToolError("That connection cannot send mail.")
        if context.connection and sender != backends.sender_line:
            raise ToolError("Not sent: the connection's From line is no longer that of the card.")
        if reply_to or forward:
            access.permitted(context, backends.mailbox, planned_for=mail.mailbox)
        content = await composed(
            context, backends.sender_line, mail, automatic=not context.approved
        )
        recipients = mail.recipients
        refused = await backends.sender.send(
            backends.address,
            recipients,
            content,
            context.point_of_no_return,
            on_sent=lambda refused: context.done(_outcome(recipients, refused)),
            keep_copy=True,
        )
        await replies.mark_answered(backends.mailbox, mail)
        return _outcome(recipients, refused)

    offered = {k: v for k, v in send_email.parameters["properties"].items() if k != SENDER}
    parameters = send_email.parameters | {"properties": offered}
    return dataclasses.replace(send_email, parameters=parameters)


def _outcome(recipients: list[str], refused: Refusals) -> Result:
    accepted = ", ".join(r for r in recipients if r not in refused)
    if not refused:
        return Result(f"The mail was sent to {accepted}.")
    words = {"accepted": accepted, "refused": ", ".join(refused.values())}
    partly = N_("Sent only to {accepted}. The server refused {refused}.")
    return Result(partly.format(**words), receipt=_(partly).format(**words))
