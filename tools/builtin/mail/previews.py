"""Makes previews: the first words that a mail's own writer wrote, as a person would see them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tools.builtin.mail import bodies
from tools.connections.mailbox import Mailbox, Summary
from tools.documents.mail import Mail

LONGEST = 300  # Characters.
FETCHED_BYTES = 100_000
SCANNED = 20_000  # Characters.
# A signature begins here, or an earlier mail that is repeated without quotation marks.
END_OF_OWN_WORDS = re.compile(
    r"(?m)^(?:-- $|-{2,20} ?[^\W\d][\w ]{2,40} ?-{2,20}$|"
    r"(?:From|Von|De|От|发件人|寄件者) ?[:\uff1a].{1,200}\n{1,2}[\w ]{1,20}[:\uff1a])"
)


class Preview(NamedTuple):
    mail: Mail
    text: str
    is_whole: bool  # Reading the mail would show no more words, and no attachment or invitation.


async def of(mailbox: Mailbox, mails: Sequence[Summary]) -> dict[str, Preview]:
    """Make each mail's preview, by id."""
    fetched = await bodies.fetch(mailbox, mails, FETCHED_BYTES)
    return {id: _preview(one) for id, one in fetched.items()}


def _preview(fetched: bodies.Fetched) -> Preview:
    mail, body = fetched
    text = own_words(body.text)
    was_read = len(mail.raw) < FETCHED_BYTES and body not in (bodies.UNREADABLE, bodies.INTERRUPTED)
    has_more = body.attachments or body.calendars or text.split() != body.text.split()
    return Preview(mail, text, was_read and not has_more)


def own_words(text: str) -> str:
    """Drop quotations and the signature. A mail that has nothing else, as a forward, keeps them."""
    text = text[:SCANNED]
    kept: list[str] = []
    for line in END_OF_OWN_WORDS.split(text, maxsplit=1)[0].splitlines():
        if line.lstrip().startswith(">"):
            if kept and _introduces_a_quotation(kept[-1]):
                kept.pop()
        elif line.strip():
            kept.append(line.strip())
    return shortened(" ".join((" ".join(kept) or text).split()), LONGEST)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"


def _introduces_a_quotation(line: str) -> bool:
    """In any language, such a line has a date or an address, and ends with a colon."""
    return line.endswith((":", "\uff1a")) and bool(re.search(r"[\d@]|wrote", line))
