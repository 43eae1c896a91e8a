"""Fetches mails' bodies and parses them in a worker, since a crafted one can take hours."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

from tools.connections.mailbox import Mailbox, NoSuchMail, Summary
from tools.documents.mail import Mail
from tools.interface import File, OutcomeUnknown, ToolError
from tools.workers import time_budget, worker

log = logging.getLogger(__name__)

LARGEST_MAIL = 50_000_000  # Bytes. Of a larger mail, only the beginning is fetched.
BEGINNING = 500_000  # Bytes.
SEARCHED_BYTES = 65_536  # How much of a mail is searched here when the server cannot do it.
SEARCH_BATCH = 25  # Mails.
MAIL_SECONDS = 6.0  # The processor time that parsing one mail may take.
WORKER_SECONDS = 60
REUSABLE = True  # See `worker.run`.
MOST_ATTACHMENTS = 1000


class Body(NamedTuple):
    text: str
    attachments: list[File]
    calendars: Sequence[str] = ()  # The text of each iCalendar part.


UNREADABLE = Body("(This mail is too intricate to be read.)", [])
INTERRUPTED = Body("(Reading this mail was interrupted. It may work if you try again.)", [])


class Fetched(NamedTuple):
    """A mail with all of its headers and its parsed body."""

    mail: Mail
    body: Body


async def whole(mailbox: Mailbox, mail: Summary) -> Fetched:
    """Fetch all of a mail, or only its beginning if it is larger than `LARGEST_MAIL`."""
    found = await fetch(mailbox, [mail], None if mail.size <= LARGEST_MAIL else BEGINNING)
    if mail.id not in found:
        raise NoSuchMail(mail.id)
    return found[mail.id]


async def fetch(
    mailbox: Mailbox, mails: Sequence[Summary], limit: int | None
) -> dict[str, Fetched]:
    """Fetch and parse the first `limit` bytes of each mail that is still there, by id."""
    contents = await mailbox.contents(mails, limit) if mails else {}
    if not contents:
        return {}
    parsed = await _parsed([*contents.values()])
    mails_read = await asyncio.to_thread(lambda: [Mail(raw) for raw in contents.values()])
    return {
        id: Fetched(mail, body or UNREADABLE)
        for id, mail, body in zip(contents, mails_read, parsed, strict=True)
    }


async def _parsed(raws: list[bytes]) -> Sequence[Body | None]:
    """Parse mails in a worker, and in a second if that fails, since a watch sees a mail once."""
    for _attempt in range(2):
        try:
            return await worker.run(parse, raws, MAIL_SECONDS, seconds=WORKER_SECONDS)
        except (ToolError, OutcomeUnknown) as error:
            log.warning("A mail could not be read: %s", error)
    return [INTERRUPTED] * len(raws)


async def containing(
    mailbox: Mailbox, mails: Sequence[Summary], text: str, limit: int = SEARCHED_BYTES
) -> list[Summary]:
    """Pick the mails that have each word in their first `limit` bytes."""
    verdicts = await _have_words(mailbox, mails, text, limit)
    return [mail for mail in mails if verdicts.get(mail.id)]


async def confirmed(mailbox: Mailbox, hits: Sequence[Summary], text: str) -> list[Summary]:
    """Drop those of a server's hits that can be read whole here, and lack one of the words."""
    small = [mail for mail in hits if mail.size <= BEGINNING]
    verdicts = await _have_words(mailbox, small, text, BEGINNING)
    return [mail for mail in hits if verdicts.get(mail.id, True)]


async def _have_words(
    mailbox: Mailbox, mails: Sequence[Summary], text: str, limit: int
) -> dict[str, bool]:
    """Tell by id whether each mail has all the words. A mail is left out if that is not known."""
    words = text.casefold().split()
    if not words:
        return {mail.id: True for mail in mails}
    verdicts = {}
    for start in range(0, len(mails), SEARCH_BATCH):
        fetched = await fetch(mailbox, mails[start : start + SEARCH_BATCH], limit)
        for id, (mail, body) in fetched.items():
            parts = [mail.sender, mail.people("To"), mail.people("Cc"), mail.subject, body.text]
            visible = " ".join([*parts, *(file.name for file in body.attachments)]).casefold()
            has_words = all(word in visible for word in words)
            if has_words or body is not UNREADABLE:
                verdicts[id] = has_words
    return verdicts


def warm_up() -> None:
    """Load the HTML parser and the table of media types."""
    _body(b"Content-Type: text/html\n\n<p style='color: #fff'>A")
    _body(b"Content-Type: image/png\n\nA")


def parse(raws: list[bytes], seconds: float) -> list[Body | None]:
    """Parse each mail in the worker. A mail that is too slow or has too many parts gives None."""
    return list(time_budget.each(_body, raws, seconds))


def _body(raw: bytes) -> Body | None:
    mail = Mail(raw)
    if len(mail.attachments) > MOST_ATTACHMENTS:
        return None
    return Body(mail.text, mail.attachments, mail.calendars)
