"""Picks out the new mail that a watch waits for, and judges whether it is safe to answer."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from storage.ids import ConnectionId
from storage.reminders import Watch
from tools.builtin.mail import bodies, senders
from tools.builtin.mail.message import is_sayso_id
from tools.connections.mailbox import Mailbox, SearchUnsupported, Summary
from tools.documents.mail import Mail
from tools.interface import with_connection
from tools.support.redaction import scrub

FEW = 5  # More mails at once are a flood, for which no instruction is followed.
LISTED = 10  # How many mails of a flood are named.
LONGEST_LINE, LONGEST_TEXT = 200, 6000  # Characters.


class Correspondent(NamedTuple):
    """What loop detection needs to know of a mail's writer. The addresses have no +tag."""

    address: str
    reply_addresses: list[str]
    is_colleague: bool  # The address is in the domain that Sayso sends from.
    answers_sayso: bool  # The mail says that it answers one from Sayso.


class Arrival(NamedTuple):
    """A new mail that matches a watch."""

    id: str
    arrived: float
    sender: str
    subject: str
    text: str  # The mail as the model reads it. It is empty unless an instruction may be followed.
    correspondent: Correspondent


class News(NamedTuple):
    """All that has come for a watch since its cursor."""

    cursor: str  # The cursor to store once the news has been dealt with.
    total: int  # How many mails match.
    first: list[Arrival]  # The first `LISTED` of them.
    answered: bool  # At least one is neither a bounce nor an automatic reply.


@dataclass(frozen=True)
class WatchMatcher:
    """Matches watches against one mailbox's new mail."""

    mailbox: Mailbox
    own_address: str  # The address that Sayso sends from. It is empty if Sayso cannot send.
    connection_id: ConnectionId | None = None  # None for `main`.
    all_addresses: Collection[str] = ()  # Those of all the connections, as `untagged` gives them.

    async def news(self, watch: Watch, with_text: bool) -> News:
        """Find what is new to a watch. `with_text` fetches a few mails for its instruction."""
        cursor = watch.cursor
        first: list[Summary] = []
        total = 0
        answered = False
        async for page in self.mailbox.changes(watch.cursor):
            cursor = page.cursor
            for mail in await self._matching(watch, page.mails):
                if answered and watch.once:
                    break
                total += 1
                if len(first) < LISTED:
                    first.append(mail)
                answered = answered or not senders.is_automatic_reply(mail.headers)
        wants_text = with_text and total <= FEW
        answerable = [mail for mail in first if wants_text and self._is_personal(mail.headers)]
        fetched = await bodies.fetch(self.mailbox, answerable, bodies.BEGINNING)
        arrivals = [self._arrival(mail, fetched.get(mail.id)) for mail in first]
        return News(cursor, total, arrivals, answered)

    async def _matching(self, watch: Watch, mails: list[Summary]) -> list[Summary]:
        # No server matches a sender exactly, so that is always done here.
        mails = [
            mail
            for mail in mails
            if not self._is_own(mail.headers) and senders.is_from(mail.headers, watch.sender)
        ]
        if not (mails and watch.text):
            return mails
        try:
            hits = await self.mailbox.containing(mails, watch.text)
        except SearchUnsupported:
            return await bodies.containing(self.mailbox, mails, watch.text, bodies.BEGINNING)
        return await bodies.confirmed(self.mailbox, hits, watch.text)

    def _is_own(self, mail: Mail) -> bool:
        """Tell whether this Sayso sent it. A Message-ID alone could be any Sayso's."""
        sender = mail.sender_address.casefold()
        if self.connection_id is not None and not is_sayso_id(mail.message_id):
            return False  # People also write to themselves, from their own mail programs.
        # Some servers put the login's own address on whatever is sent through them.
        is_rewritten = sender == self.mailbox.user.casefold() and is_sayso_id(mail.message_id)
        return bool(sender) and (sender == self.own_address.casefold() or is_rewritten)

    def _is_personal(self, mail: Mail) -> bool:
        """Tell whether a person other than the mailbox's owner seems to have written it."""
        sender = mail.sender_address.casefold()
        if sender in ("", self.mailbox.user.casefold(), self.own_address.casefold()):
            return False
        # Mail that Sayso sent for a colleague must not start a turn. Otherwise several people's
        # watches could answer each other, or pass a mail round in a ring.
        if is_sayso_id(mail.message_id) and senders.untagged(sender) in self.all_addresses:
            return False
        return not senders.is_bulk(mail)  # An answer to a list or a program could start a loop.

    def _arrival(self, mail: Summary, fetched: bodies.Fetched | None) -> Arrival:
        id = with_connection(self.connection_id, mail.id)
        return Arrival(
            id=id,
            arrived=mail.arrived,
            sender=_shortened(mail.headers.sender),
            subject=_shortened(mail.headers.subject),
            text=_for_the_model(id, fetched) if fetched else "",
            correspondent=self._correspondent(mail.headers),
        )

    def _correspondent(self, mail: Mail) -> Correspondent:
        address = senders.untagged(mail.sender_address)
        own_domain = self.own_address.casefold().rpartition("@")[2]
        thread = [*mail.message_ids("In-Reply-To"), *mail.message_ids("References")]
        return Correspondent(
            address=address,
            reply_addresses=[senders.untagged(one) for _name, one in mail.addresses("Reply-To")],
            is_colleague=address.rpartition("@")[2] == own_domain,
            answers_sayso=any(map(is_sayso_id, thread)),
        )


def _for_the_model(id: str, fetched: bodies.Fetched) -> str:
    mail, body = fetched
    headers = {"id": id} | {name: mail.people(name) for name in ("From", "Reply-To", "To", "Cc")}
    headers |= {
        "Date": mail.header("Date"),
        "Subject": mail.subject,
        "Attachments": ", ".join(file.name for file in body.attachments),
    }
    lines = [f"{name}: {_shortened(value)}" for name, value in headers.items() if value]
    text = scrub(body.text)
    if len(text) > LONGEST_TEXT or len(mail.raw) >= bodies.BEGINNING:
        text = f"{text[:LONGEST_TEXT]}\n(Cut. read_mail gives the rest.)"
    return "\n".join([*lines, "", text])


def _shortened(text: str) -> str:
    """Cut a long line in the middle, since a sender's address comes last."""
    text = scrub(text)
    half = LONGEST_LINE // 2
    return text if len(text) <= LONGEST_LINE else f"{text[:half]}…{text[-half:]}"
