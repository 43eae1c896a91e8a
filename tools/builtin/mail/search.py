"""The tool that searches the mailbox, and lists enough of each mail to sort it unread."""

import dataclasses
import datetime
import json
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic

from tools import Context, Internal, Result, Tool, ToolError, resources, tool
from tools.builtin.mail import access, excerpts, finder, previews, recognition, senders
from tools.builtin.mail.answers import Answers
from tools.connections.mailbox import MailFlag, Query, Summary
from tools.connections.pool import Pool
from tools.i18n import N_
from tools.support import long_results, times

PAGE, LONGEST_PAGE, MOST_PAGES = 20, 60, 100
LONGEST_TERM = 300
SHORTEST_PREVIEW, SHORTEST_SUBJECT = 60, 80  # Characters, when room is scarce.
# Microsoft's ids alone would fill half of a result, so they get room of their own.
ROOM_FOR_IDS = LONGEST_PAGE * 200


def _short(text: str) -> str:
    if len(text) > LONGEST_TERM:
        raise ValueError(f"must have at most {LONGEST_TERM} characters")
    return text


Term = Annotated[str, pydantic.AfterValidator(_short)]


def search_tool(pool: Pool) -> Tool:
    """Make `search_mail`."""
    options = Internal(
        resource=resources.MAIL_LIST,
        example=N_("What is new in my inbox?"),
        excerpts=excerpts.of_listing,
    )

    @tool(
        read_only=True,
        inside=True,
        timeout=180,
        status=N_("Reading the mail…"),
        internal=access.mailbox_options(pool.main, options),
    )
    async def search_mail(
        context: Context,
        text: Term = "",
        sender: Term = "",
        to: Term = "",
        subject: Term = "",
        since: str = "",
        before: str = "",
        unread: bool = False,
        unanswered: bool = False,
        folder: str = "",
        limit: int = PAGE,
        page: int = 1,
    ) -> Result:
        """Find mail, newest first. A preview is enough to sort a hit; with `whole`, it is all.

        Args:
            text: Words that must all be in the mail. Leave it empty to list any mail.
            sender: A part of the sender's name or address.
            to: A part of a recipient's name or address.
            subject: Words that must all be in the subject.
            since: The earliest day of arrival, as YYYY-MM-DD.
            before: The day before which it arrived.
            unread: Whether to list only unread mail.
            unanswered: Whether to list only mail without a reply. In Sent, it shows who owes one.
            folder: The folder to search, if it is not the inbox, or "all".
            limit: How many hits a page has. Give the most, 60, to go through a folder.
            page: Which page to list.
        """
        if not 1 <= page <= MOST_PAGES:
            raise ToolError(f"Pages go from 1 to {MOST_PAGES}. Narrow the search instead.")
        if limit < 1:
            raise ToolError(f"Give a `limit` from 1 to {LONGEST_PAGE}.")
        limit = min(limit, LONGEST_PAGE)
        zone = context.requester.zone
        query = Query(text=text, sender=sender, to=to, subject=subject, unread=unread)
        query = dataclasses.replace(
            query, since=_moment("since", since, zone), before=_moment("before", before, zone)
        )
        mailbox = await access.mailbox_of(pool, context)
        folders = await mailbox.folders()
        is_all = folder == "all" or (
            folder.strip().casefold() == "all" and folder not in folders.names
        )
        names = finder.every_folder(folders) if is_all else [folders.find(folder)]
        answers = Answers(mailbox, folders, (await pool.of(context)).address)
        skip = (page - 1) * limit
        if unanswered:
            found, notes = await answers.unanswered(query, names, limit, skip)
            answered: set[str] = set()
        else:
            found, notes = await finder.find(mailbox, query, names, limit, skip)
            answered = await answers.answered(found.mails)
        shown = await previews.of(mailbox, found.mails) if access.may_read(context) else {}
        doubts = await recognition.cautions(pool, context, [one.mail for one in shown.values()])
        cautions = dict(zip(shown, doubts, strict=True))

        hits = []
        for mail in found.mails:
            hit = _listed(context, mail, answers.is_outgoing(mail), mail.id in answered)
            if is_all:
                hit["folder"] = mail.folder
            if lines := cautions.get(mail.id):
                hit["warning"] = lines[0]
            if (preview := shown.get(mail.id)) and preview.text:
                hit["preview"] = preview.text
            if preview and preview.is_whole:
                hit["whole"] = True
            hits.append(hit)
        listing: dict[str, Any] = {"total": found.total}
        if not found.is_total_exact:
            listing["may_be_more"] = True
        listing |= {"folder": "all" if is_all else names[0], "mails": _fitted(hits)}
        if found.has_more:
            listing["next_page"] = page + 1
        if lost := found.unreadable:
            notes.append(f"The server cannot read {lost} of the mails, which are left out.")
        if notes:
            listing["note"] = " ".join(notes)
        if not found.mails:
            listing["folders"] = folders.listed_names
        return Result(
            json.dumps(listing, ensure_ascii=False),
            is_listing=True,
            extra_room=ROOM_FOR_IDS,
            # A preview is the mail's text, so only those who may read mail are shown this later.
            quotes=[context.full_name(resources.MAIL)] if shown else [],
        )

    return search_mail


def _moment(name: str, day: str, zone: str) -> float:
    """Read an argument that is a date. If it is not given, the result is 0."""
    if not day:
        return 0
    try:
        moment = datetime.datetime.fromisoformat(day.strip())
        if moment.year < 9999:
            return max(moment.replace(tzinfo=moment.tzinfo or times.zone(zone)).timestamp(), 1)
    except ValueError:
        pass
    raise ToolError(f"Write `{name}` as a date, like 2031-03-04.")


def _listed(
    context: Context, mail: Summary, is_outgoing: bool, is_answered: bool
) -> dict[str, Any]:
    """Describe a mail for the list of results. Outgoing mail is named by its recipients."""
    entry: dict[str, Any] = {"id": access.public_id(context, mail)}
    if is_outgoing:
        entry["to"] = mail.headers.people("To")[:250]
    else:
        entry["from"] = mail.headers.sender[:250]
    entry["subject"] = mail.headers.subject[:200]
    entry["date"] = times.moment(mail.arrived, context.requester.zone)
    marks = {
        "unread": MailFlag.READ not in mail.flags,
        "flagged": MailFlag.FLAGGED in mail.flags,
        "answered": is_answered,
        "bulk": senders.is_bulk(mail.headers),
    }
    return entry | {name: True for name, is_set in marks.items() if is_set}


def _fitted(hits: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Shorten the previews, and then the subjects, until all the hits fit into one result."""
    for width in range(previews.LONGEST, SHORTEST_PREVIEW - 1, -10):
        shortened = [_shortened(hit, width) for hit in hits]
        if long_results.fitting([hit | {"id": ""} for hit in shortened]) == len(hits):
            break
    return shortened


def _shortened(hit: dict[str, Any], width: int) -> dict[str, Any]:
    widths = {"preview": width, "subject": max(width, SHORTEST_SUBJECT)}
    short = hit | {key: previews.shortened(hit[key], widths[key]) for key in widths if key in hit}
    if short.get("preview") != hit.get("preview"):
        short.pop("whole", None)
    return short
