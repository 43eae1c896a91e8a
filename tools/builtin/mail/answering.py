"""What a reply or a forward takes from the mail in the mailbox that it refers to.

All of it is taken when the call is planned, so the mail can go though the original has moved.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from imapclient import IMAPClient

from storage.names import first_free
from tools import Context, Field, File, Plan, ToolError, resources
from tools.builtin.mail import access, bodies, fetching
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.outgoing import Additions, Forward, Outgoing
from tools.documents.mail import Mail
from tools.i18n import N_
from tools.interface import Arguments
from tools.support.redaction import scrub

ARGUMENTS = ("reply_to", "forward")
MOST_REFERENCES = 20
SHOWN = 1500  # Characters of a forwarded mail's text that a card has room for.


def permitted(context: Context, mailbox: Mailbox | None, planned_for: str = "") -> Mailbox:
    """The mailbox, if the requester may read it and it is the one that the card spoke of."""
    if mailbox is None or resources.MAIL not in context.resources:
        raise ToolError("Only somebody who may read the mailbox can answer, forward or draft.")
    if planned_for not in ("", mailbox.login.identity):
        raise ToolError("Not done: the mailbox is another one now.")
    return mailbox


async def plan(
    context: Context, mailbox: Mailbox | None, arguments: Arguments, reply_address: str = ""
) -> Plan:
    """Fixes the whole mail. `Outgoing.of` makes it again from the arguments and the state."""
    reply_to, forward = arguments.get("reply_to"), arguments.get("forward")
    fields: list[Field] = []
    files: list[File] = []
    references: list[str] = []
    identity, forwarded, answers = "", None, None
    if reply_to:
        mailbox = permitted(context, mailbox)
        identity, present = mailbox.login.identity, mailbox.present_id(reply_to)
        (parent,) = await mailbox.run(lambda client: fetching.named(client, [present]))
        references = _thread_of(parent.mail)
        fields.append(Field(N_("In reply to"), access.line(context, parent)))
        if access.may_read(context) and (elsewhere := parent.mail.other_reply_address):
            fields.append(Field(N_("That mail asks for replies to"), elsewhere[:250]))
        if access.may_list(context) and parent.mail.sender_address and not forward:
            answers = reply_to, parent.mail.sender_address
    if forward:
        mailbox = permitted(context, mailbox)
        if not access.may_read(context):
            raise ToolError(
                "This user needs a yes to read mail, and a forward's card would show the mail "
                "without one. Call read_mail, and then put its text and files in a new mail."
            )
        identity, original = mailbox.login.identity, mailbox.present_id(forward)
        taken = arguments.get("attachments", ())
        line, forwarded, files = await mailbox.run(lambda c: _forward(c, original, taken))
        fields.append(Field(N_("Forwards"), line))
    state = Additions(
        mailbox=identity, reply_address=reply_address, references=references, forwarded=forwarded
    ).stored()
    return Plan(
        fields=[*fields, *Outgoing.of(arguments, state).added_fields()],
        worded=ARGUMENTS,
        state=state,
        answers=answers,
        files=files,
        always_asks=bool(forward),
    )


def _thread_of(parent: Mail) -> list[str]:
    """The References header of a reply: the thread's first mail, and its latest ones."""
    if not parent.message_id:
        return []
    earlier = parent.message_ids("References") or parent.message_ids("In-Reply-To")[:1]
    chain = [*earlier, parent.message_id]
    del chain[1 : 1 - MOST_REFERENCES]
    return chain


def _forward(client: IMAPClient, id: str, taken: Sequence[str]) -> tuple[str, Forward, list[File]]:
    """A mail's sender and subject, what is passed on of it, and the files that this needs.

    No file gets a name that is `taken` by one of the chat's.
    """
    filed, mail = fetching.whole(client, id)
    if filed.size > fetching.LARGEST_MAIL:
        raise ToolError(f"A mail over {fetching.LARGEST_MAIL // 10**6} MB cannot be forwarded.")
    (body,) = bodies.read([mail])
    if body is bodies.UNREADABLE:
        raise ToolError("That mail is too intricate to be read, so it cannot be forwarded.")
    names = set(taken)

    def named_apart(name: str, content: bytes) -> File:
        path = PurePosixPath(scrub(name))  # A planned file is stored under a name without secrets.
        names.add(free := first_free(path.stem or "attachment", names, "-", path.suffix))
        return File(free, content)

    files = [named_apart(file.name, file.content) for file in body.attachments]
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
        return filed.line, Forward(text=text, attachments=attachments), files
    whole = named_apart("forwarded-text.txt", text.encode())
    forward = Forward(text=text[:SHOWN], text_file=whole.name, attachments=attachments)
    return filed.line, forward, [whole, *files]
