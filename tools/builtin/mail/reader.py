"""The tool that reads a mail or its thread."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Sequence

from storage import files
from tools import Context, File, Internal, OutcomeUnknown, Result, Tool, ToolError, resources, tool
from tools.builtin.mail import access, bodies, excerpts, invitations, quotations, recognition
from tools.connections.mailbox import (
    LONGEST_THREAD,
    Mailbox,
    Summary,
    ThreadIncomplete,
)
from tools.connections.pool import Pool
from tools.documents import reader
from tools.documents.pictures import is_picture
from tools.i18n import N_
from tools.support import times
from tools.support.redaction import scrub
from tools.support.text import PART, part_of
from tools.workers import worker

MOST_ATTACHMENTS, LARGEST_ATTACHMENT = 20, 20 << 20
ATTACHMENT_SECONDS = 60  # The time for reading all of one mail's attachments.


def reader_tool(pool: Pool) -> Tool:
    """Make `read_mail`."""
    options = Internal(resource=resources.MAIL, ids=["id"], excerpts=excerpts.of_reading)

    @tool(
        read_only=True,
        inside=True,
        timeout=180,
        status=N_("Reading the mail…"),
        internal=access.mailbox_options(pool.main, options),
    )
    async def read_mail(context: Context, id: str, thread: bool = False, part: int = 1) -> Result:
        """Read a mail, or its whole thread. Its attachments become files of this chat.

        Args:
            id: The mail's id, as search_mail gave it.
            thread: Whether to read the rest of its thread too.
            part: Which part of a long text to read.
        """
        mailbox = await access.mailbox_of(pool, context)
        (mail,) = await access.look_up(context, mailbox, [id])
        whole = await bodies.whole(mailbox, mail)
        related, gap = await _thread(mailbox, mail) if thread else ([mail], "")
        others = [one for one in related if one.id != mail.id]
        fetched = {mail.id: whole} | await bodies.fetch(mailbox, others, bodies.BEGINNING)
        present = [(one, fetched[one.id]) for one in related if one.id in fetched]
        shown = await _thread_as_text(context, present, mail.id)
        cautions = await _cautions(pool, context, present)
        text = part_of("\n\n".join(filter(None, [*cautions, gap, shown])), part)
        takes_files = part == 1 and mail.size <= bodies.LARGEST_MAIL
        result = await _with_attachments(
            context, text, whole.body.attachments if takes_files else []
        )
        sender = whole.mail.sender_address[:250]
        return dataclasses.replace(result, item="" if thread else id, kept_from=sender)

    return read_mail


async def _thread(mailbox: Mailbox, mail: Summary) -> tuple[list[Summary], str]:
    """Return a mail's thread, and a note for the model if some of it may be missing."""
    try:
        return await mailbox.thread(mail), ""
    except ThreadIncomplete as incomplete:
        return incomplete.mails, f"({incomplete})"


async def _cautions(
    pool: Pool, context: Context, mails: Sequence[tuple[Summary, bodies.Fetched]]
) -> list[str]:
    """Warn of each doubtful sender. This goes above the mails, where none of them can write."""
    found = await recognition.cautions(pool, context, [one.mail for _summary, one in mails])
    return [
        f"(Warning about mail {access.public_id(context, summary)}: {line} Tell the user.)"
        for (summary, _fetched), lines in zip(mails, found, strict=True)
        for line in lines
    ]


async def _thread_as_text(
    context: Context, mails: Sequence[tuple[Summary, bodies.Fetched]], asked_id: str
) -> str:
    """Write out the mails, oldest first, but with the one that was asked for in the first part."""
    words = [fetched.body.text for _summary, fetched in mails]
    if len(mails) > 1:
        ids = [access.public_id(context, summary) for summary, _fetched in mails]
        with contextlib.suppress(ToolError, OutcomeUnknown):  # The whole texts will do.
            words = await worker.run(quotations.shorten, ids, words, seconds=bodies.WORKER_SECONDS)
    events = await _events([fetched.body for _summary, fetched in mails], context.requester.zone)
    texts = [
        _as_text(context, summary, fetched, [event, text], summary.id == asked_id)
        for (summary, fetched), event, text in zip(mails, events, words, strict=True)
    ]
    place = [summary.id for summary, _fetched in mails].index(asked_id)
    before = sum(len(text) + 2 for text in texts[:place])
    end = before + len(texts[place])
    # A mail that needs several parts anyway may stay where it is, if it starts early.
    if end > PART - 100 and not (len(texts[place]) > PART and before < PART // 4) and place:
        note = "(That was the mail asked for. The rest of its thread follows, oldest first.)"
        texts = [texts[place], note, *texts[:place], *texts[place + 1 :]]
    if len(mails) == LONGEST_THREAD:
        texts.insert(0, "(The thread may have more mails than these.)")
    return "\n\n".join(texts)


async def _events(parsed: Sequence[bodies.Body], zone: str) -> list[str]:
    """Describe the invitations in each mail. Most mails have none, and get an empty text."""
    calendars = [list(body.calendars) for body in parsed]
    if any(calendars):
        with contextlib.suppress(ToolError, OutcomeUnknown):
            return await worker.run(
                invitations.describe, calendars, zone, seconds=bodies.WORKER_SECONDS
            )
    return [invitations.UNREADABLE if texts else "" for texts in calendars]


def _as_text(
    context: Context,
    summary: Summary,
    fetched: bodies.Fetched,
    paragraphs: Sequence[str],
    is_asked_for: bool,
) -> str:
    mail, body = fetched
    is_cut = summary.size > (bodies.LARGEST_MAIL if is_asked_for else bodies.BEGINNING)
    headers = {
        "From": mail.sender,
        "Reply-To (not the sender's own address)": mail.other_reply_address,
        "To": mail.people("To"),
        "Cc": mail.people("Cc"),
        "Date": times.moment(summary.arrived, context.requester.zone),
        "Subject": mail.subject,
        "Attachments": ", ".join(file.name for file in body.attachments),
    }
    lines = [f"{name}: {value[:1500]}" for name, value in headers.items() if value]
    cut = [f"(Only the beginning of its {summary.size / 1e6:.1f} MB was read.)"] if is_cut else []
    heading = f"--- Mail {access.public_id(context, summary)} in {summary.folder} ---"
    return "\n".join([heading, *lines, "", "\n\n".join(filter(None, paragraphs)), *cut])


async def _with_attachments(context: Context, text: str, attachments: Sequence[File]) -> Result:
    """Read each attachment that the chat has no reading of yet, so that it can be kept there."""
    lines = [text]
    kept = []
    listing = await context.store.read(files.listing, context.conversation)
    tables = [table for names in listing.values() for table in names]
    deadline = time.monotonic() + ATTACHMENT_SECONDS
    for file in attachments[:MOST_ATTACHMENTS]:
        if not 0 < len(file.content) <= LARGEST_ATTACHMENT:
            lines.append(f"({file.name} is empty or over {LARGEST_ATTACHMENT >> 20} MB.)")
            continue
        name = await files.name_of(context.store, context.conversation, file.content)
        known = await files.text(context.store, context.conversation, name) if name else ""
        if name and not known.startswith(files.NOT_READ):
            lines.append(f"({file.name} is already this chat's file {name}.)")
            continue
        reading = await _read(file, tables, deadline)
        if name and (reading.text or "").startswith(files.NOT_READ):
            lines.append(f"({file.name} is already this chat's file {name}.)")
        else:
            tables += reading.tables or []
            kept.append((file, reading))
    if len(attachments) > MOST_ATTACHMENTS:
        lines.append(f"(Only the first {MOST_ATTACHMENTS} attachments were taken.)")
    return Result("\n".join(lines), kept=kept)


async def _read(file: File, tables: list[str], deadline: float) -> files.Reading:
    if is_picture(file.name):
        return files.Reading()
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            read = await worker.run(
                reader.read, file.name, "", file.content, tables, seconds=ATTACHMENT_SECONDS
            )
    except (ToolError, OutcomeUnknown, TimeoutError) as error:
        return files.Reading(f"{files.NOT_READ} {str(error) or 'It took too long.'}")
    return files.Reading(
        scrub("\n".join([read.text, *read.doubts[:10]])), read.database, list(read.tables)
    )
