"""What a reply or a forward takes from the mail in the mailbox that it refers to."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from imapclient import IMAPClient

from storage.names import first_free
from tools import Context, Field, Plan, ToolError
from tools.builtin.mail import bodies, fetching
from tools.builtin.mail.imap import Mailbox
from tools.support.i18n import N_

ARGUMENTS = ("reply_to", "forward")
MOST_REFERENCES = 20
SHOWN = 1000  # Characters of a forwarded mail's text, on the card.


class Forwarded(NamedTuple):
    line: str  # Its sender and subject.
    heading: str
    text: str
    attachments: dict[str, bytes]


def permitted(context: Context, mailbox: Mailbox | None) -> Mailbox:
    """The mailbox, if the requester may read it and it is the one that the card spoke of."""
    if mailbox is None or "read_mail" not in context.tools:
        raise ToolError("Only somebody who may read the mailbox can answer, forward or draft.")
    if (context.planned or {}).get("mailbox", mailbox.login.identity) != mailbox.login.identity:
        raise ToolError("Not done: the mailbox is another one now.")
    return mailbox


async def plan(context: Context, mailbox: Mailbox | None, mail: dict[str, Any]) -> Plan:
    """The card's lines. A reply's headers are fixed now, so it can go though its mail has moved."""
    if not any(mail.get(name) for name in ARGUMENTS):
        return Plan(state={})
    mailbox = permitted(context, mailbox)
    state: dict[str, Any] = {"mailbox": mailbox.login.identity}
    fields, answers = [], None
    if id := mail.get("reply_to"):
        (parent,) = await mailbox.run(lambda client: fetching.named(client, [id]))
        fields.append(Field(N_("In reply to"), parent.line))
        if elsewhere := parent.mail.other_reply_address:
            fields.append(Field(N_("That mail asks for replies to"), elsewhere[:250]))
        if own := parent.mail.message_id:
            earlier = parent.mail.message_ids("References")
            chain = [*(earlier or parent.mail.message_ids("In-Reply-To")[:1]), own]
            del chain[1 : 1 - MOST_REFERENCES]
            state["references"] = chain
        if parent.mail.sender_address and not mail.get("forward"):
            answers = id, parent.mail.sender_address
    if mail.get("forward"):
        found = await forwarded(mailbox, mail["forward"])
        fields.append(Field(N_("Forwards"), found.line))
        if found.attachments:
            fields.append(Field(N_("With its attachments"), ", ".join(found.attachments)))
        fields.append(Field("", found.text[:SHOWN] + "…" * (len(found.text) > SHOWN), block=True))
    return Plan(fields=fields, worded=ARGUMENTS, state=state, answers=answers)


async def forwarded(mailbox: Mailbox, id: str, beside: Mapping[str, bytes] = {}) -> Forwarded:
    """A mail as it is passed on. Its attachments follow those `beside`, and replace none."""

    def fetch(client: IMAPClient) -> Forwarded:
        filed, mail = fetching.whole(client, id)
        if filed.size > fetching.LARGEST_MAIL:
            raise ToolError(f"A mail over {fetching.LARGEST_MAIL // 10**6} MB cannot be forwarded.")
        (body,) = bodies.read([mail])
        if body is bodies.UNREADABLE:
            raise ToolError("That mail is too intricate to be read, so it cannot be forwarded.")
        attachments = dict(beside)
        for file in body.attachments:
            path = PurePosixPath(file.name)
            attachments[first_free(path.stem, set(attachments), "-", path.suffix)] = file.content
        heading = [
            "---------- Forwarded message ----------",
            f"From: {mail.sender}",
            f"Date: {mail.header('Date')}",
            f"Subject: {mail.subject}",
            f"To: {mail.people('To')}",
        ]
        return Forwarded(filed.line, "\n".join(heading), body.text, attachments)

    return await mailbox.run(fetch)
