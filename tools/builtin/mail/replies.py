"""Plans a mail's signature, and what a reply or a forward takes from its original.

All of it is taken when the call is planned, so the mail can be sent even if the original has moved.
"""

import asyncio
import logging
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from storage import people
from storage.names import first_free
from tools import Context, Field, File, OutcomeUnknown, Plan, ToolError
from tools.builtin.mail import access, bodies
from tools.builtin.mail.outgoing_mail import Additions, Forward, OutgoingMail, Quotation
from tools.connections.addresses import MOST_RECIPIENTS, bare_address
from tools.connections.mailbox import Mailbox, MailFlag, MailRef, Summary
from tools.connections.pool import Backends
from tools.documents.mail import Mail
from tools.i18n import N_
from tools.interface import Arguments
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

ARGUMENTS = ("reply_to", "forward")
MOST_REFERENCES = 20
SHOWN = 1500  # How many characters of a forwarded or quoted mail's text a card has room for.
LONGEST_QUOTATION = 20_000  # Characters.
MARKING_TRIES = 3
MARKING_SECONDS = 15.0  # This is well within the time that settling a call may take.


async def plan(
    context: Context, backends: Backends, arguments: Arguments, reply_address: str = ""
) -> Plan:
    """Settle the whole mail. `OutgoingMail.of` rebuilds it from the arguments and the state."""
    mailbox = backends.mailbox
    arguments = dict(arguments)
    reply_to = arguments.get("reply_to")
    forward = arguments.get("forward")
    fields: list[Field] = []
    files: list[File] = []
    references: list[str] = []
    forwarded = None
    answers = None
    answered = None
    quotation = None
    originals: list[Mail] = []
    if reply_to:
        mailbox = access.permitted(context, mailbox)
        (parent,) = await access.look_up(context, mailbox, [reply_to])
        originals.append(parent.headers)
        answered = MailRef.of(parent)
        if not (arguments["to"] and arguments["subject"]) and not access.may_list(context):
            raise ToolError("Give `to` and `subject`: this user needs a yes to see that mail's.")
        if not arguments["to"]:
            arguments["to"] = _reply_recipients(context, parent.headers, backends.address)
        if not arguments["subject"]:
            arguments["subject"] = _reply_subject(parent.headers)
        if access.may_read(context) and not forward:
            quotation, files = await _quotation(mailbox, parent, arguments)
        references = _references_after(parent.headers)
        fields.append(Field(N_("In reply to"), access.card_line(context, parent)))
        if access.may_read(context) and (elsewhere := parent.headers.other_reply_address):
            fields.append(Field(N_("That mail asks for replies to"), elsewhere[:250]))
        if access.may_list(context) and parent.headers.sender_address and not forward:
            answers = reply_to, parent.headers.sender_address
    elif arguments["subject"] is None:
        raise ToolError("A mail needs a `subject`, unless it has `reply_to`.")
    if forward:
        mailbox = access.permitted(context, mailbox)
        if not access.may_read(context):
            raise ToolError(
                "This user needs a yes to read mail, and a forward's card would show the mail "
                "without one. Call read_mail, and then put its text and files in a new mail."
            )
        (original,) = await access.look_up(context, mailbox, [forward])
        originals.append(original.headers)
        forwarded, files = await _forward(mailbox, original, arguments.get("attachments", ()))
        fields.append(Field(N_("Forwards"), access.card_line(context, original)))
    signature = (await context.store.read(people.get, context.requester.id)).signature or ""
    is_signed = f"\n{arguments['body'].rstrip()}".endswith(f"\n{signature}")
    state = Additions(
        mailbox=mailbox.identity if mailbox and (reply_to or forward) else "",
        reply_address=reply_address,
        references=references,
        forwarded=forwarded,
        original=answered,
        quotation=quotation,
        signature="" if is_signed else signature,
    ).stored()
    return Plan(
        arguments,
        fields=[*fields, *OutgoingMail.of(arguments, state).added_fields()],
        worded=ARGUMENTS,
        state=state,
        answers=answers,
        answered_subject=originals[0].subject if answers else "",
        forged=[
            mail.sender_address[:250]
            for mail in originals
            if mail.failed_dmarc and mail.sender_address and access.may_list(context)
        ],
        files=files,
        always_asks=bool(forward),
    )


async def mark_answered(mailbox: Mailbox | None, mail: OutgoingMail) -> None:
    """Mark the original of a reply that has left. A failure is only logged, since it did leave."""
    if not (mail.original and mailbox and mailbox.identity == mail.mailbox):
        return
    try:
        async with asyncio.timeout(MARKING_SECONDS):
            # The next call may be moving the original just now, so the mark is checked.
            for _try in range(MARKING_TRIES):
                (original,) = await mailbox.locate([mail.original])
                if MailFlag.ANSWERED in original.flags:
                    return
                await mailbox.mark([original], MailFlag.ANSWERED, True)
    except (ToolError, OutcomeUnknown, TimeoutError) as error:
        log.warning("A reply left, but its original is not marked (%s).", type(error).__name__)


def _reply_recipients(context: Context, parent: Mail, own_address: str) -> list[str]:
    """Choose as a mail program does: Reply-To or else the sender, and for one's own mail its To."""
    found = [parent.sender_address]
    if access.may_read(context):
        to, asked = ([one for _name, one in parent.addresses(h)] for h in ("To", "Reply-To"))
        own = own_address.casefold()
        is_own = parent.sender_address.casefold() == own and own not in map(str.casefold, to)
        found = to if is_own else asked or found
    try:
        recipients = list(dict.fromkeys(map(bare_address, found[: MOST_RECIPIENTS + 1])))
    except ValueError:
        recipients = []
    if not recipients or len(found) > MOST_RECIPIENTS:
        raise ToolError("That mail has no usable address for replies. Give `to`.")
    return recipients


def _reply_subject(parent: Mail) -> str:
    # A subject may not hold anything that its reader would decode once more.
    subject = " ".join(parent.subject.replace("=?", "= ?").split())[:500]
    return subject if re.match(r"(?i)re ?:", subject) else f"Re: {subject}".strip()


async def _quotation(
    mailbox: Mailbox, parent: Summary, arguments: Arguments
) -> tuple[Quotation | None, list[File]]:
    """Return what a reply quotes, and the file that the plan must keep for it."""
    fetched = (await bodies.fetch(mailbox, [parent], bodies.BEGINNING)).get(parent.id)
    if not fetched or fetched.body in (bodies.INTERRUPTED, bodies.UNREADABLE):
        return None, []
    mail, body = fetched
    if not body.text.strip():
        return None, []
    # The heading has no words of ours, since the language of the mail is not known.
    heading = ", ".join(filter(None, [mail.header("Date"), mail.sender]))
    quoted = (f"> {line}".rstrip() for line in body.text.strip().splitlines())
    text = "\n".join([f"{heading}:", *quoted])
    recipients = {one.casefold() for one in OutgoingMail.of(arguments, None).recipients}
    if recipients != {mail.sender_address.casefold()}:
        return Quotation(text=_beginning(text, SHOWN)), []
    name = first_free("quoted-text", set(arguments.get("attachments", ())), "-", ".txt")
    return Quotation(file=name), [File(name, _beginning(text, LONGEST_QUOTATION).encode())]


def _beginning(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\n> […]"


def _references_after(parent: Mail) -> list[str]:
    """Make a reply's References header, which names the thread's first mail and its latest ones."""
    if not parent.message_id:
        return []
    earlier = parent.message_ids("References") or parent.message_ids("In-Reply-To")[:1]
    first, *later = [*earlier, parent.message_id]
    return [first, *later[-(MOST_REFERENCES - 1) :]]


async def _forward(
    mailbox: Mailbox, original: Summary, taken: Sequence[str]
) -> tuple[Forward, list[File]]:
    """Return what is passed on of a mail, and the files that the plan must keep for it.

    `taken` are the names of the chat's own attachments, which none of these files may get.
    """
    if original.size > bodies.LARGEST_MAIL:
        raise ToolError(f"A mail over {bodies.LARGEST_MAIL // 10**6} MB cannot be forwarded.")
    mail, body = await bodies.whole(mailbox, original)
    if body is bodies.INTERRUPTED:
        raise ToolError("Reading that mail was interrupted. Try again.")
    if body is bodies.UNREADABLE:
        raise ToolError("That mail is too intricate to be read, so it cannot be forwarded.")
    names = set(taken)

    def with_free_name(name: str, content: bytes) -> File:
        path = PurePosixPath(scrub(name))  # A planned file is stored under a name without secrets.
        free = first_free(path.stem or "attachment", names, "-", path.suffix)
        names.add(free)
        return File(free, content)

    files = [with_free_name(file.name, file.content) for file in body.attachments]
    attachments = [file.name for file in files]
    lines = [
        "---------- Forwarded message ----------",
        f"From: {mail.sender}",
        f"Date: {mail.header('Date')}",
        f"Subject: {mail.subject}",
        f"To: {mail.people('To')}",
        "",
        body.text,
    ]
    text = "\n".join(lines)
    if len(text) <= SHOWN:
        return Forward(text=text, attachments=attachments), files
    whole = with_free_name("forwarded-text.txt", text.encode())
    forward = Forward(text=text[:SHOWN], text_file=whole.name, attachments=attachments)
    return forward, [whole, *files]
