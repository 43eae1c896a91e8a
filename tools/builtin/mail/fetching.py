"""Fetching mails and threads, without marking any as read."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imapclient import IMAPClient

from tools.builtin.mail import searching
from tools.builtin.mail.folders import INBOX, Folders, NoSuchMail, Opened
from tools.documents.mail import Mail
from tools.support import times

LARGEST_MAIL = 50_000_000  # Bytes. Of a larger one, only the beginning is fetched.
BEGINNING = 500_000
LONGEST_THREAD = 30
MOST_ROUNDS = 6  # Of searching for a thread. One that has References is whole after the first.
HEADERS = "FROM TO REPLY-TO SUBJECT MESSAGE-ID IN-REPLY-TO REFERENCES"


@dataclass(frozen=True)
class Filed:
    """A mail in its folder. `mail` has only the `HEADERS` until its body is fetched."""

    id: str
    folder: str
    uid: int
    arrived: float
    size: int
    flags: frozenset[bytes]
    mail: Mail
    line: str  # What a card shows in place of the id.

    def arrival(self, zone: str) -> str:
        return times.moment(self.arrived, zone)


def heads(client: IMAPClient, opened: Opened, uids: Sequence[int]) -> list[Filed]:
    """Those of these mails that are still in the open folder, in the order given."""
    items = ["FLAGS", "INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER.FIELDS ({HEADERS})]"]
    fetched = client.fetch(uids, items)
    return [
        _filed(opened, uid, fetched[uid]) for uid in uids if b"RFC822.SIZE" in fetched.get(uid, ())
    ]


def _filed(opened: Opened, uid: int, data: dict[bytes, Any]) -> Filed:
    arrived: datetime.datetime | None = data.get(b"INTERNALDATE")
    mail = Mail(searching.body_in(data))
    return Filed(
        opened.id_of(uid),
        opened.name,
        uid,
        arrived.timestamp() if arrived else 0,
        data[b"RFC822.SIZE"],
        frozenset(data.get(b"FLAGS", ())),
        mail,
        f"{mail.sender[:250]}: {mail.subject[:200]}",
    )


def named(client: IMAPClient, ids: Sequence[str]) -> list[Filed]:
    """The mails with these ids. Raises `NoSuchMail` unless all are there."""
    folders = Folders(client)
    uids: dict[str, list[int]] = {}
    for name, uid in map(folders.locate, ids):
        uids.setdefault(name, []).append(uid)
    found = {
        filed.id: filed for name in uids for filed in heads(client, folders.open(name), uids[name])
    }
    for id in ids:
        if id not in found:
            raise NoSuchMail(id)
    return [found[id] for id in dict.fromkeys(ids)]


def whole(client: IMAPClient, id: str) -> tuple[Filed, Mail]:
    """A mail with its body, or with the beginning of it if it is larger than `LARGEST_MAIL`."""
    opened, uid = Folders(client).open_at(id)
    for filed in heads(client, opened, [uid]):
        section = "BODY.PEEK[]" if filed.size <= LARGEST_MAIL else f"BODY.PEEK[]<0.{BEGINNING}>"
        if raw := searching.body_in(client.fetch([uid], [section]).get(uid, {})):
            return filed, Mail(raw)
    raise NoSuchMail(id)


def beginnings(client: IMAPClient, some: Sequence[Filed]) -> dict[str, Mail]:
    """By id, the beginning of each of these mails that is still there."""
    found = {}
    for name in {filed.folder for filed in some}:
        opened = Folders(client).open(name)
        uids = [filed.uid for filed in some if filed.folder == name]
        for uid, data in client.fetch(uids, [f"BODY.PEEK[]<0.{BEGINNING}>"]).items():
            found[opened.id_of(uid)] = Mail(searching.body_in(data))
    return {filed.id: found[filed.id] for filed in some if filed.id in found}


def thread(client: IMAPClient, start: Filed) -> list[Filed]:
    """The mails that answer it or that it answers, and theirs in turn. Oldest first."""
    folders = Folders(client)
    places = [start.folder, INBOX, folders.special("sent"), folders.special("archive")]
    # Gmail shows one mail in several folders. The size tells it from another with the same id.
    found = {(start.mail.message_id or start.id, start.size): start}
    searched: set[str] = set()
    for _round in range(MOST_ROUNDS):
        known = dict.fromkeys(id for filed in found.values() for id in _relatives(filed.mail))
        wanted = [id for id in known if id not in searched][:LONGEST_THREAD]
        if not wanted or len(found) >= LONGEST_THREAD:
            break
        searched.update(wanted)
        for name in filter(None, dict.fromkeys(places)):
            opened = folders.open(name)
            uids = searching.newest(client, opened.total, _mentioning(wanted), LONGEST_THREAD)
            for filed in heads(client, opened, uids):
                found.setdefault((filed.mail.message_id or filed.id, filed.size), filed)
    others = sorted((f for f in found.values() if f is not start), key=_in_order)
    return sorted([start, *others[1 - LONGEST_THREAD :]], key=_in_order)


def _in_order(filed: Filed) -> tuple[float, int]:
    return filed.arrived, len(filed.mail.message_ids("References"))


def _relatives(mail: Mail) -> list[str]:
    """The Message-IDs of a mail, its parent and its thread's first mail."""
    earlier = mail.message_ids("References")
    own, parent = mail.message_ids("Message-ID")[:1], mail.message_ids("In-Reply-To")[:1]
    return [*earlier[:1], *earlier[-1:], *parent, *own]


def _mentioning(message_ids: Sequence[str]) -> list[Any]:
    headers = ("Message-ID", "In-Reply-To", "References")
    return ["UNDELETED", *searching.in_any_header(headers, message_ids)]
