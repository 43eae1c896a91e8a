"""Plans what a reply or a forward takes from the mail that it refers to.

All of it is taken when the call is planned, so the mail can be sent even if the original has moved.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from storage.names import first_free
from tools import Context, Field, File, Plan, ToolError
from tools.builtin.mail import access, bodies
from tools.builtin.mail.outgoing_mail import Additions, Forward, OutgoingMail
from tools.connections.mailbox import Mailbox, Summary
from tools.documents.mail import Mail
from tools.i18n import N_
from tools.interface import Arguments
from tools.support.redaction import scrub

ARGUMENTS = ("reply_to", "forward")
MOST_REFERENCES = 20
SHOWN = 1500  # How many characters of a forwarded mail's text a card has room for.


async def plan(
    context: Context, mailbox: Mailbox | None, arguments: Arguments, reply_address: str = ""
) -> Plan:
    """Settle the whole mail. `OutgoingMail.of` rebuilds it from the arguments and the state."""
    reply_to = arguments.get("reply_to")
    forward = arguments.get("forward")
    fields: list[Field] = []
    files: list[File] = []
    references: list[str] = []
    forwarded = None
    answers = None
    originals: list[Mail] = []
    if reply_to:
        (parent,) = await access.look_up(context, access.permitted(context, mailbox), [reply_to])
        originals.append(parent.headers)
        references = _references_after(parent.headers)
        fields.append(Field(N_("In reply to"), access.card_line(context, parent)))
        if access.may_read(context) and (elsewhere := parent.headers.other_reply_address):
            fields.append(Field(N_("That mail asks for replies to"), elsewhere[:250]))
        if access.may_list(context) and parent.headers.sender_address and not forward:
            answers = reply_to, parent.headers.sender_address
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
    state = Additions(
        mailbox=mailbox.identity if mailbox and (reply_to or forward) else "",
        reply_address=reply_address,
        references=references,
        forwarded=forwarded,
    ).stored()
    return Plan(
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
