"""Fetches mails and threads, without marking any as read."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imapclient import DELETED, FLAGGED, SEEN

from tools.connections.imap import search
from tools.connections.imap.session import OpenFolder, Session, uid_in
from tools.connections.mail_folders import INBOX, FolderUse
from tools.connections.mailbox import (
    HEADERS,
    LONGEST_THREAD,
    MailFlag,
    NoSuchMail,
    Page,
    Query,
    Summary,
)
from tools.documents import charsets
from tools.documents.mail import Mail

FLAGS = {MailFlag.READ: SEEN, MailFlag.FLAGGED: FLAGGED}
MAIN_HEADERS = f"BODY.PEEK[HEADER.FIELDS ({' '.join(HEADERS)} CONTENT-TYPE)]"
ALL_HEADERS = "BODY.PEEK[HEADER]<0.65536>"
THREAD_HEADERS = ("Message-ID", "In-Reply-To", "References")
MOST_ROUNDS = 6  # Searches for a thread. One is enough if its mails have References headers.


@dataclass(frozen=True)
class ImapSummary(Summary):
    is_deleted: bool  # It is marked as deleted, but has not been expunged.


def summaries(
    session: Session, folder: OpenFolder, uids: Sequence[int], headers: str = MAIN_HEADERS
) -> list[ImapSummary]:
    """Fetch those of the mails that are still in the open folder, in the order given."""
    fetched = session.client.fetch(uids, ["FLAGS", "INTERNALDATE", "RFC822.SIZE", headers])
    present = [uid for uid in uids if b"RFC822.SIZE" in fetched.get(uid, ())]
    # Headers that are not UTF-8 are in the body's character set, which its first part may name.
    bare = [uid for uid in present if not charsets.is_utf8(_section_in(fetched[uid]))]
    starts = session.client.fetch(bare, ["BODY.PEEK[TEXT]<0.4096>"]) if bare else {}
    return [
        _summary(folder, uid, fetched[uid], _section_in(starts.get(uid, {}))) for uid in present
    ]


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


def page(session: Session, query: Query, limit: int, skip: int) -> Page:
    """Run a search, and fetch one page of what it finds."""
    folder = session.open(query.folder)
    end = skip + limit
    uids = search.newest(session.client, folder.total, search.keys_for(query), end + 1)
    found = summaries(session, folder, uids[skip:end])
    found.sort(key=lambda mail: mail.arrived, reverse=True)
    return Page([mail for mail in found if mail.arrived >= query.since], len(uids) > end)


def containing(session: Session, mails: Sequence[Summary], text: str) -> list[Summary]:
    """Have the server pick those of the mails that have all the words."""
    found: set[str] = set()
    for name, here in by_folder(mails).items():
        folder = session.open(name)
        uids = [uid_in(mail.id) for mail in here]
        keys = ["UID", f"{min(uids)}:{max(uids)}", *search.with_words(text)]
        found.update(map(folder.id_of, search.uids(session.client, keys)))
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
        for uid, data in session.client.fetch(uids, [section]).items():
            found[folder.id_of(uid)] = _section_in(data)
    return {mail.id: found[mail.id] for mail in mails if found.get(mail.id)}


def thread(session: Session, start: Summary) -> list[Summary]:
    """Follow the references to and from a mail, and then those of each mail that is found."""
    sent, archive = map(session.folders.used_for, (FolderUse.SENT, FolderUse.ARCHIVE))
    places = [name for name in dict.fromkeys([start.folder, INBOX, sent, archive]) if name]
    found = {_same_mail_key(start): start}
    searched: set[str] = set()
    for _round in range(MOST_ROUNDS):
        known = dict.fromkeys(id for mail in found.values() for id in _relatives(mail.headers))
        wanted = [id for id in known if id not in searched][:LONGEST_THREAD]
        if not wanted or len(found) >= LONGEST_THREAD:
            break
        searched.update(wanted)
        keys = ["UNDELETED", *search.in_any_header(THREAD_HEADERS, wanted)]
        for name in places:
            folder = session.open(name)
            uids = search.newest(session.client, folder.total, keys, LONGEST_THREAD)
            for mail in summaries(session, folder, uids):
                found.setdefault(_same_mail_key(mail), mail)
    others = sorted((mail for mail in found.values() if mail is not start), key=_place_in_thread)
    return sorted([start, *others[-(LONGEST_THREAD - 1) :]], key=_place_in_thread)


def _same_mail_key(mail: Summary) -> tuple[str, int]:
    """Gmail shows one mail in several folders. Its size tells it from others with its id."""
    return mail.headers.message_id or mail.id, mail.size


def _place_in_thread(mail: Summary) -> tuple[float, int]:
    return mail.arrived, len(mail.headers.message_ids("References"))


def _relatives(headers: Mail) -> list[str]:
    """Return the Message-IDs of a mail, of its parent and of its thread's first mail."""
    earlier = headers.message_ids("References")
    parent = headers.message_ids("In-Reply-To")[:1]
    own = headers.message_ids("Message-ID")[:1]
    return [*earlier[:1], *earlier[-1:], *parent, *own]
