"""Fetches mails, without marking any as read."""

import datetime
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imapclient import ANSWERED, DELETED, FLAGGED, SEEN

from tools.connections.imap import search, search_checks
from tools.connections.imap.client import Client
from tools.connections.imap.session import OpenFolder, Session, uid_in
from tools.connections.mailbox import (
    BULK_HEADERS,
    HEADERS,
    MailboxUnavailable,
    MailFlag,
    NoSuchMail,
    Page,
    Query,
    Summary,
)
from tools.documents import charsets
from tools.documents.mail import Mail
from tools.interface import ToolError

log = logging.getLogger(__name__)

FLAGS = {MailFlag.READ: SEEN, MailFlag.FLAGGED: FLAGGED, MailFlag.ANSWERED: ANSWERED}
OTHER_HEADERS = ("AUTHENTICATION-RESULTS", "CONTENT-TYPE", "CC", *BULK_HEADERS)
MAIN_HEADERS = f"BODY.PEEK[HEADER.FIELDS ({' '.join([*HEADERS, *OTHER_HEADERS])})]"
ALL_HEADERS = "BODY.PEEK[HEADER]<0.65536>"
MOST_COUNTED = 1000  # A search by words or dates stops counting here.
SAMPLE = 10  # How many recent mails a doubtful answer of the server's is tested against.
UNREADABLE = "The server cannot read the mail {id}."


@dataclass(frozen=True)
class ImapSummary(Summary):
    is_deleted: bool  # It is marked as deleted, but has not been expunged.


def summaries(
    session: Session, folder: OpenFolder, uids: Sequence[int], headers: str = MAIN_HEADERS
) -> list[ImapSummary]:
    """Fetch those of the mails that are still in the open folder, in the order given."""
    fetched = _fetch(session, folder, uids, ["FLAGS", "INTERNALDATE", "RFC822.SIZE", headers])
    present = [uid for uid in uids if b"RFC822.SIZE" in fetched.get(uid, ())]
    # Headers that are not UTF-8 are in the body's character set, which its first part may name.
    bare = [uid for uid in present if not charsets.is_utf8(_section_in(fetched[uid]))]
    starts = _fetch(session, folder, bare, ["BODY.PEEK[TEXT]<0.4096>"]) if bare else {}
    return [
        _summary(folder, uid, fetched[uid], _section_in(starts.get(uid, {}))) for uid in present
    ]


def latest(session: Session, folder: OpenFolder, count: int) -> list[ImapSummary]:
    """Fetch the last mails of the open folder, newest first."""
    uids = search.newest(session.client, folder.total, ["UNDELETED"], count)
    return summaries(session, folder, uids)


def _fetch(
    session: Session, folder: OpenFolder, uids: Sequence[int], items: list[str]
) -> dict[int, Any]:
    """Run a FETCH. One damaged mail fails it whole, so it is halved until that mail is alone."""
    if (fetched := _try_fetch(session, folder, uids, items)) is not None:
        return fetched
    if half := len(uids) // 2:
        first = _fetch(session, folder, uids[:half], items)
        return first | _fetch(session, folder, uids[half:], items)
    # The mail is to blame only if the server can read another, and then fails at this one again.
    others = set(search.newest(session.client, folder.total, [], SAMPLE)) - set(uids)
    if others and all(_try_fetch(session, folder, [uid], items) is None for uid in others):
        raise MailboxUnavailable("The server cannot read any mail just now.")
    if (fetched := _try_fetch(session, folder, uids, items)) is not None:
        return fetched
    log.warning("The server cannot read mail %d in %s, so it is left out.", uids[0], folder.name)
    session.unreadable.add(folder.id_of(uids[0]))
    return {}


def _try_fetch(
    session: Session, folder: OpenFolder, uids: Sequence[int], items: list[str]
) -> dict[int, Any] | None:
    """Return None if the server says that it has failed. The session can then be used again."""
    try:
        return dict(session.client.fetch(uids, items))
    except Client.AbortError as error:
        if "socket error" in str(error):  # The connection broke, without a word from the server.
            raise
        session.resume(folder)  # Dovecot says BYE at a mail that it cannot read.
    except Client.Error:
        session.client.forget_partial_answer()
    return None


def _summary(
    folder: OpenFolder, uid: int, data: dict[bytes, Any], body_start: bytes
) -> ImapSummary:
    arrived: datetime.datetime | None = data.get(b"INTERNALDATE")
    flags = data.get(b"FLAGS", ())
    return ImapSummary(
        id=folder.id_of(uid),
        folder=folder.name,
        arrived=arrived.timestamp() if arrived else 0,
        size=data[b"RFC822.SIZE"],
        flags=frozenset(ours for ours, theirs in FLAGS.items() if theirs in flags),
        headers=Mail(_section_in(data) + body_start),
        is_deleted=DELETED in flags,
    )


def _section_in(data: dict[bytes, Any]) -> bytes:
    """Return the section that a FETCH brought. Servers spell its name in different ways."""
    return next((value or b"" for key, value in data.items() if key.startswith(b"BODY[")), b"")


def by_folder(mails: Sequence[Summary]) -> dict[str, list[Summary]]:
    grouped: dict[str, list[Summary]] = {}
    for mail in mails:
        grouped.setdefault(mail.folder, []).append(mail)
    return grouped


def page(session: Session, query: Query, limit: int, skip: int, count: bool) -> Page:
    """Run a search, and fetch one page of what it finds."""
    folder = session.open(query.folder)
    end = skip + limit
    is_thorough = count or bool(query.before)
    most = max(end + 1, MOST_COUNTED if is_thorough else 0)
    counts_all = count and not (query.words or query.since or query.before)
    keys = search.keys_for(session.client, query)
    uids = search.newest_readable(session, folder, keys, folder.total if counts_all else most)
    if search.one_line(query.words):
        if uids:
            search_checks.check_hits(session.client, query, uids[0])
        else:
            without_words = search.keys_for(session.client, query.without_words())
            recent = search.newest(session.client, folder.total, without_words, SAMPLE)
            search_checks.check_no_hits(session.client, query, summaries(session, folder, recent))
    is_exact = counts_all or len(uids) < most
    if is_thorough:
        dated = max(MOST_COUNTED, 0 if counts_all else most)
        uids = _by_arrival(session, folder, uids[:dated], query) + uids[dated:]
    found: list[Summary] = [
        mail
        for mail in summaries(session, folder, uids[skip:end])
        if query.covers(mail.arrived) and not (query.unread and MailFlag.READ in mail.flags)
    ]
    found.sort(key=lambda mail: mail.arrived, reverse=True)
    return Page(found, len(uids) > end, len(session.unreadable), len(uids), is_exact)


def _by_arrival(session: Session, folder: OpenFolder, uids: list[int], query: Query) -> list[int]:
    """Keep the mails of the query's exact period, newest first. A server compares only days."""
    fetched = _fetch(session, folder, uids, ["INTERNALDATE"]) if uids else {}
    dates = {uid: fetched[uid].get(b"INTERNALDATE") for uid in uids if uid in fetched}
    arrivals = {uid: date.timestamp() if date else 0 for uid, date in dates.items()}
    within = [uid for uid, arrived in arrivals.items() if query.covers(arrived)]
    return sorted(within, key=arrivals.__getitem__, reverse=True)


def containing(session: Session, mails: Sequence[Summary], text: str) -> list[Summary]:
    """Have the server pick those of the mails that have all the words."""
    found: set[str] = set()
    for name, here in by_folder(mails).items():
        folder = session.open(name)
        uids = [uid_in(mail.id) for mail in here]
        keys = ["UID", f"{min(uids)}:{max(uids)}", *search.with_words(session.client, text)]
        if hits := search.uids(session.client, keys):
            search_checks.check_hits(session.client, Query(text=text), hits[0])
        else:
            search_checks.check_no_hits(session.client, Query(text=text), here)
        found.update(map(folder.id_of, hits))
    return [mail for mail in mails if mail.id in found]


def by_id(session: Session, ids: Sequence[str]) -> list[Summary]:
    """Fetch the mails with these ids. Raises `NoSuchMail` unless all are there."""
    uids: dict[str, list[int]] = {}
    for id in ids:
        uids.setdefault(session.folder_in(id), []).append(uid_in(id))
    found = {
        mail.id: mail
        for name in uids
        for mail in summaries(session, session.open(name), uids[name])
    }
    for id in ids:
        if id in session.unreadable:
            raise ToolError(UNREADABLE.format(id=id))
        if id not in found:
            raise NoSuchMail(id)
    return [found[id] for id in dict.fromkeys(ids)]


def contents(session: Session, mails: Sequence[Summary], limit: int | None) -> dict[str, bytes]:
    """Fetch the MIME of each mail that is still there, or its first `limit` bytes."""
    section = "BODY.PEEK[]" if limit is None else f"BODY.PEEK[]<0.{limit}>"
    found = {}
    for name, here in by_folder(mails).items():
        folder = session.open(name)
        uids = [uid_in(mail.id) for mail in here]
        for uid, data in _fetch(session, folder, uids, [section]).items():
            found[folder.id_of(uid)] = _section_in(data)
    if limit is None and session.unreadable:
        raise ToolError(UNREADABLE.format(id=min(session.unreadable)))
    return {mail.id: found[mail.id] for mail in mails if found.get(mail.id)}
