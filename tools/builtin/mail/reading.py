"""The tools that search the mailbox and read its mail."""

import asyncio
import dataclasses
import datetime
import json
import time
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic
from imapclient import FLAGGED, SEEN, IMAPClient

from storage import files
from tools import Context, File, Internal, OutcomeUnknown, Result, Tool, ToolError, resources, tool
from tools.builtin.files.tools import is_picture
from tools.builtin.mail import bodies, fetching, searching
from tools.builtin.mail.fetching import BEGINNING, LARGEST_MAIL, Filed
from tools.builtin.mail.folders import Folders
from tools.builtin.mail.imap import Mailbox
from tools.documents.mail import Mail
from tools.i18n import N_
from tools.support import times
from tools.support.redaction import scrub
from tools.support.text import part_of
from tools.workers import worker

PAGE, MOST_PAGES = 20, 100
LONGEST_TERM = 300
MOST_ATTACHMENTS, LARGEST_ATTACHMENT = 20, 20 << 20
ATTACHMENT_SECONDS = 60  # To read all of one mail's attachments.


def _short(text: str) -> str:
    if len(text) > LONGEST_TERM:
        raise ValueError(f"must have at most {LONGEST_TERM} characters")
    return text


Term = Annotated[str, pydantic.AfterValidator(_short)]


def reading_tools(mailbox: Mailbox) -> list[Tool]:
    """Make `search_mail` and `read_mail`."""
    reads: dict[str, Any] = {
        "read_only": True,
        "inside": True,
        "timeout": 180,
        "status": N_("Reading the mail…"),
    }

    @tool(
        **reads,
        internal=Internal(
            restricted=True, resource=resources.MAIL_LIST, example=N_("What is new in my inbox?")
        ),
    )
    async def search_mail(
        context: Context,
        text: Term = "",
        sender: Term = "",
        since: str = "",
        unread: bool = False,
        folder: str = "",
        page: int = 1,
    ) -> Result:
        """List mail, newest first, in the inbox or a folder.

        Args:
            since: YYYY-MM-DD
        """
        if not 1 <= page <= MOST_PAGES:
            raise ToolError(f"Pages go from 1 to {MOST_PAGES}. Narrow the search instead.")
        zone = context.requester.zone
        earliest = _moment(since, zone) if since else 0
        keys: list[Any] = ["UNDELETED", *(["UNSEEN"] if unread else [])]
        if earliest > 86400:  # The server compares days, in a zone of its own.
            keys += ["SINCE", datetime.datetime.fromtimestamp(earliest - 86400, datetime.UTC)]

        def search(client: IMAPClient) -> dict[str, Any]:
            folders = Folders(client)
            opened = folders.open(folders.find(folder))
            uids, note = _matching(client, opened.total, keys, text, sender, page * PAGE + 1)
            found = fetching.heads(client, opened, uids[(page - 1) * PAGE : page * PAGE])
            found.sort(key=lambda filed: filed.arrived, reverse=True)
            is_ours = opened.name in (folders.special("sent"), folders.special("drafts"))
            hits = [_hit(filed, zone, is_ours) for filed in found if filed.arrived >= earliest]
            more = {
                "next_page": page + 1 if len(uids) > page * PAGE else None,
                "note": note,
                "folders": None if hits else folders.names,
            }
            return {"folder": opened.name, "mails": hits} | {k: v for k, v in more.items() if v}

        return Result(json.dumps(await mailbox.run(search), ensure_ascii=False), is_listing=True)

    @tool(**reads, internal=Internal(restricted=True, resource=resources.MAIL))
    async def read_mail(context: Context, id: str, thread: bool = False, part: int = 1) -> Result:
        """Read a mail and get its attachments."""

        def read(client: IMAPClient) -> tuple[str, Sequence[File], str]:
            filed, mail = fetching.whole(client, mailbox.present_id(id))
            related = fetching.thread(client, filed) if thread else [filed]
            others = [one for one in related if one is not filed]
            mails = {filed.id: mail} | fetching.beginnings(client, others)
            read = dict(zip(mails, bodies.read([*mails.values()]), strict=True))
            texts = [
                _written(one, mails[one.id], read[one.id], context.requester.zone, one is filed)
                for one in related
                if one.id in mails
            ]
            if len(texts) == fetching.LONGEST_THREAD:
                texts.insert(0, "(The thread may have more mails than these.)")
            attachments = read[filed.id].attachments if filed.size <= LARGEST_MAIL else []
            return part_of("\n\n".join(texts), part), attachments, mail.sender_address

        text, attachments, sender = await mailbox.run(read)
        result = await _with_attachments(context, text, attachments if part == 1 else [])
        return dataclasses.replace(result, item="" if thread else id, kept_from=sender[:250])

    return [search_mail, read_mail]


def _moment(since: str, zone: str) -> float:
    try:
        moment = datetime.datetime.fromisoformat(since.strip())
        if moment.year < 9999:
            return moment.replace(tzinfo=moment.tzinfo or times.zone(zone)).timestamp()
    except ValueError:
        pass
    raise ToolError("Write `since` as a date, like 2031-03-04.")


def _matching(
    client: IMAPClient, total: int, keys: list[Any], text: str, sender: str, most: int
) -> tuple[list[int], str]:
    """The UIDs, newest first, and a note if not every mail could be searched."""
    try:
        return searching.newest(client, total, keys + searching.criteria(text, sender), most), ""
    except searching.CharsetRefused:
        recent = searching.newest(client, total, keys, searching.MOST_SIFTED)
        note = f"This server cannot search for such letters. I searched the last {len(recent)}."
        return searching.sift(client, recent, text, sender), note


def _hit(filed: Filed, zone: str, is_ours: bool) -> dict[str, Any]:
    party = {"to": filed.mail.people("To")[:250]} if is_ours else {"from": filed.mail.sender[:250]}
    marks = {"unread": SEEN not in filed.flags, "flagged": FLAGGED in filed.flags}
    return {
        "id": filed.id,
        **party,
        "subject": filed.mail.subject[:200],
        "date": filed.arrival(zone),
        **{name: True for name, is_set in marks.items() if is_set},
    }


def _written(filed: Filed, mail: Mail, body: bodies.Body, zone: str, is_asked_for: bool) -> str:
    is_cut = filed.size > (LARGEST_MAIL if is_asked_for else BEGINNING)
    headers = {
        "From": mail.sender,
        "Reply-To (not the sender's own address)": mail.other_reply_address,
        "To": mail.people("To"),
        "Cc": mail.people("Cc"),
        "Date": filed.arrival(zone),
        "Subject": mail.subject,
        "Attachments": ", ".join(file.name for file in body.attachments),
    }
    lines = [f"{name}: {value[:1500]}" for name, value in headers.items() if value]
    cut = [f"(Only the beginning of its {filed.size / 1e6:.1f} MB was read.)"] if is_cut else []
    return "\n".join([f"--- Mail {filed.id} in {filed.folder} ---", *lines, "", body.text, *cut])


async def _with_attachments(context: Context, text: str, attachments: Sequence[File]) -> Result:
    """Reads each attachment that the chat does not have yet, so that it can be kept there."""
    lines, kept = [text], []
    listing = await context.store.read(files.listing, context.conversation)
    tables = [table for names in listing.values() for table in names]
    deadline = time.monotonic() + ATTACHMENT_SECONDS
    for file in attachments[:MOST_ATTACHMENTS]:
        if not 0 < len(file.content) <= LARGEST_ATTACHMENT:
            lines.append(f"({file.name} is empty or over {LARGEST_ATTACHMENT >> 20} MB.)")
        elif name := await files.name_of(context.store, context.conversation, file.content):
            lines.append(f"({file.name} is already this chat's file {name}.)")
        else:
            reading = await _read(file, tables, deadline)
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
            function = "tools.documents.reader:read"
            read = await worker.run(
                function, file.name, "", file.content, tables, seconds=ATTACHMENT_SECONDS
            )
    except (ToolError, OutcomeUnknown, TimeoutError) as error:
        return files.Reading(f"This file cannot be read. {str(error) or 'It took too long.'}")
    return files.Reading(
        scrub("\n".join([read.text, *read.doubts[:10]])), read.database, read.tables
    )
