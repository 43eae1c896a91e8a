"""Finds the mail that is new to a watch. It blocks, and costs the same in any size of mailbox."""

import datetime
import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from imapclient import IMAPClient

from storage.values import Cursor, Watch
from tools.builtin.mail import bodies, searching, senders
from tools.builtin.mail.folders import INBOX, mail_id
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.message import is_sayso_id
from tools.documents.mail import Mail
from tools.support.redaction import scrub

FEW, LISTED = 5, 10  # More mails at once are a flood; so many of those are named.
KNOWN = 100  # Mails that a cursor can tell again under other UIDs. Also those in one FETCH.
DAY = 86400  # The most that a server's clock, or its idea of a date, is taken to be off.
HEADER_BYTES, MAIL_BYTES = 65_536, 500_000
LONGEST_LINE, LONGEST_TEXT = 200, 6000  # Characters.
LIST_HEADERS = ("List-Id", "List-Post", "List-Unsubscribe")


class End(NamedTuple):
    """Where the inbox ends. It changes whenever a mail comes."""

    validity: int
    uid: int


class Correspondent(NamedTuple):
    """Who wrote a mail, as far as is needed to tell a loop. Addresses have no +tag."""

    address: str
    reply_addresses: list[str]
    is_colleague: bool  # The address is in the domain that Sayso sends from.
    answers_sayso: bool  # The mail says that it answers one from Sayso.


class Arrival(NamedTuple):
    id: str
    arrived: float
    sender: str
    subject: str
    text: str  # The mail, for the model. Empty unless an instruction may be followed for it.
    correspondent: Correspondent


class News(NamedTuple):
    cursor: Cursor
    total: int
    first: list[Arrival]
    answered: bool  # Not all of it is bounces and automatic replies.


class _Head(NamedTuple):
    uid: int
    arrived: float
    mail: Mail  # Only its headers.

    @property
    def digest(self) -> str:
        same = [self.arrived, *map(self.mail.header, ("Message-ID", "From", "Subject"))]
        return hashlib.sha256(ascii(same).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Inbox:
    mailbox: Mailbox
    own_address: str  # What Sayso sends from, if it sends.

    def open(self, client: IMAPClient) -> End:
        return self._open(client)[0]

    def start(self, client: IMAPClient) -> Cursor:
        """A cursor to which all the mail that is there now is old."""
        end, total = self._open(client)
        latest = searching.search(client, [f"{max(1, total - KNOWN)}:*"]) if total else []
        cursor = Cursor(self._numbering(end), end.uid, time.time() - DAY, {})
        for head in _heads(client, [uid for uid in latest if uid <= end.uid]):
            cursor = _knowing(cursor, head)
        return cursor

    def news(self, client: IMAPClient, end: End, watch: Watch, whole: bool) -> News:
        """What has come up to `end`. With `whole`, a few mails are fetched for an instruction."""
        old, numbering = watch.cursor, self._numbering(end)
        renumbered = numbering != old.numbering
        after = 0 if renumbered else old.uid
        cursor = old._replace(numbering=numbering, uid=max(after, end.uid))
        first: list[_Head] = []
        total, answered = 0, False
        for head in _heads(client, _matching(client, watch, after + 1, end.uid)):
            # A new UID is no proof: old mail gets one when it is moved back, or numbered anew.
            is_old = head.arrived <= old.since if renumbered else head.arrived < old.since
            if is_old or head.digest in old.known or self._is_own(head.mail):
                continue
            if not senders.is_from(head.mail, watch.sender):
                continue
            cursor, total, first = _knowing(cursor, head), total + 1, [*first, head][:LISTED]
            answered = answered or not _is_automatic_reply(head.mail)
            if answered and watch.once:
                break
        arrivals = [self._arrival(client, end, head, whole and total <= FEW) for head in first]
        return News(cursor, total, arrivals, answered)

    def _open(self, client: IMAPClient) -> tuple[End, int]:
        state = client.select_folder(INBOX, readonly=True)
        total = state[b"EXISTS"]
        last = searching.search(client, ["UID", "*"]) if total else []  # UIDNEXT may be missing.
        return End(state[b"UIDVALIDITY"], max(last, default=0)), total

    def _numbering(self, end: End) -> str:
        account = hashlib.sha256(self.mailbox.login.identity.encode()).hexdigest()[:16]
        return f"{account} {end.validity}"

    def _is_own(self, mail: Mail) -> bool:
        """A Message-ID alone proves nothing, since every Sayso makes them alike."""
        sender = mail.sender_address.casefold()
        # Some servers put the account's own address on whatever is sent through them.
        is_rewritten = sender == self._account and is_sayso_id(mail.message_id)
        return bool(sender) and (sender == self.own_address.casefold() or is_rewritten)

    @property
    def _account(self) -> str:
        return (self.mailbox.login.url.user or "").casefold()

    def _correspondent(self, mail: Mail) -> Correspondent:
        address = senders.untagged(mail.sender_address)
        thread = [*mail.message_ids("In-Reply-To"), *mail.message_ids("References")]
        return Correspondent(
            address,
            [senders.untagged(one) for _name, one in mail.addresses("Reply-To")],
            address.rpartition("@")[2] == self.own_address.casefold().rpartition("@")[2],
            any(map(is_sayso_id, thread)),
        )

    def _arrival(self, client: IMAPClient, end: End, head: _Head, whole: bool) -> Arrival:
        mail, id = head.mail, mail_id(INBOX, end.validity, head.uid)
        nobody = ("", self._account)
        is_personal = not _is_automatic(mail) and mail.sender_address.casefold() not in nobody
        text = _text(client, head.uid, id) if whole and is_personal else ""
        sender, subject = _line(mail.sender), _line(mail.subject)
        return Arrival(id, head.arrived, sender, subject, text, self._correspondent(mail))


def _matching(client: IMAPClient, watch: Watch, first: int, last: int) -> list[int]:
    """The new mail that has the watch's words. A server cannot match a sender exactly."""
    if first > last:
        return []
    day = datetime.datetime.fromtimestamp(max(0, watch.cursor.since - DAY), datetime.UTC).date()
    new: list[Any] = ["UID", f"{first}:{last}", "SINCE", day]
    try:
        return searching.search(client, new + searching.criteria(watch.text))
    except searching.CharsetRefused:
        return searching.sift(client, searching.search(client, new), watch.text, sender="")


def _heads(client: IMAPClient, uids: Sequence[int]) -> Iterator[_Head]:
    wanted = ["INTERNALDATE", f"BODY.PEEK[HEADER]<0.{HEADER_BYTES}>"]
    for start in range(0, len(uids), KNOWN):
        for uid, data in sorted(client.fetch(uids[start : start + KNOWN], wanted).items()):
            if arrived := data.get(b"INTERNALDATE"):  # Otherwise it was deleted just now.
                yield _Head(uid, arrived.timestamp(), Mail(searching.body_in(data)))


def _knowing(cursor: Cursor, head: _Head) -> Cursor:
    """With one more known mail. The oldest makes room, and is then told by its time alone."""
    known, since = cursor.known | {head.digest: head.arrived}, cursor.since
    if len(known) > KNOWN:
        oldest = known.pop(min(known, key=known.__getitem__))
        since = max(since, min(oldest, time.time()))
    return cursor._replace(since=since, known=known)


def _is_automatic_reply(mail: Mail) -> bool:
    """A bounce, or word that somebody is away."""
    return bool(
        mail.header("Auto-Submitted").lower().startswith("auto-replied")
        or mail.header("Precedence").lower() == "auto_reply"
        or mail.header("X-Autoreply")
        or mail.header("X-Autorespond")
        or mail.header("Return-Path").replace(" ", "") == "<>"
        or mail.header("Content-Type").lower().startswith("multipart/report")
        or re.match(r"(?i)(mailer-daemon|postmaster)@", mail.sender_address)
    )


def _is_automatic(mail: Mail) -> bool:
    """To answer such mail could start a loop (RFC 3834)."""
    return (
        _is_automatic_reply(mail)
        or not re.match(r"(?i)no\b|$", mail.header("Auto-Submitted"))
        or mail.header("Precedence").lower() in ("bulk", "list", "junk")
        or any(map(mail.header, LIST_HEADERS))
    )


def _text(client: IMAPClient, uid: int, id: str) -> str:
    if not (data := client.fetch([uid], [f"BODY.PEEK[]<0.{MAIL_BYTES}>"]).get(uid)):
        return ""
    mail = Mail(searching.body_in(data))
    (body,) = bodies.read([mail])
    headers = {"id": id} | {name: mail.people(name) for name in ("From", "Reply-To", "To", "Cc")}
    headers |= {
        "Date": mail.header("Date"),
        "Subject": mail.subject,
        "Attachments": ", ".join(file.name for file in body.attachments),
    }
    lines = [f"{name}: {_line(value)}" for name, value in headers.items() if value]
    text = scrub(body.text)
    if len(text) > LONGEST_TEXT or len(mail.raw) >= MAIL_BYTES:
        text = f"{text[:LONGEST_TEXT]}\n(Cut. read_mail gives the rest.)"
    return "\n".join([*lines, "", text])


def _line(text: str) -> str:
    """Cut in the middle, since a sender's address comes last."""
    text, half = scrub(text), LONGEST_LINE // 2
    return text if len(text) <= LONGEST_LINE else f"{text[:half]}…{text[-half:]}"
