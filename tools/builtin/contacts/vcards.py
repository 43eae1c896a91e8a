"""Reads, writes and searches vCards."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from storage.contacts import Contact
from tools.builtin.mail.send import bare_address
from tools.support.text import fold

BEGINNING = re.compile(r"(?im)^(?=BEGIN:VCARD)")
PICTURE = re.compile(r"(?im)^(?:PHOTO|LOGO|SOUND)[;:].*(?:\n[ \t].*)*\n")
LONGEST_NAME = 80


class Folded(NamedTuple):
    """A card, ready to be searched."""

    text: str  # Without its pictures.
    letters: str


def split(text: str) -> list[str]:
    """Each card's own text, without its pictures."""
    return BEGINNING.split(PICTURE.sub("", text))[1:]


def read(cards: Iterable[str]) -> Iterator[Contact]:
    """A card that is broken, or has no way to reach anybody, is passed over."""
    import vobject

    for text in cards:
        with contextlib.suppress(Exception):  # The library raises all kinds on a broken card.
            card = vobject.readOne(text, ignoreUnreadable=True, allowQP=True)
            emails, phones = list(_addresses(_values(card, "email"))), _values(card, "tel")
            company = "".join(_values(card, "org")[:1])
            name = [*_values(card, "fn"), *_values(card, "n"), company, *emails, *phones]
            if emails or phones:
                phones = [phone.removeprefix("tel:") for phone in phones]
                yield Contact(next(filter(None, name)), emails, phones, company)


def _values(card: Any, name: str) -> list[str]:
    found = (line.value for line in card.contents.get(name, ()))
    texts = (" ".join(value) if isinstance(value, list) else str(value) for value in found)
    return [" ".join(text.split())[: 4 * LONGEST_NAME] for text in texts if text.strip()]


def _addresses(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        with contextlib.suppress(ValueError):
            yield bare_address(text.removeprefix("mailto:"))


def write(contact: Contact, uid: str) -> str:
    import vobject

    card = vobject.vCard()
    given, _space, family = contact.name.rpartition(" ")
    card.add("uid").value, card.add("fn").value = uid, contact.name
    card.add("n").value = vobject.vcard.Name(family=family, given=given)
    for name, values in (("email", contact.emails), ("tel", contact.phones)):
        for value in values:
            card.add(name).value = value
    if contact.company:
        card.add("org").value = [contact.company]
    return str(card.serialize())


def folded(card: str) -> Folded:
    text = PICTURE.sub("", card)
    return Folded(text, fold(text))


def holding(cards: Iterable[Folded], searches: Sequence[Sequence[str]]) -> Iterator[str]:
    """Those that could match. Parsing takes far longer than this look at the raw text."""
    for text, letters in cards:
        if any(all(word in letters for word in words) for words in searches):
            yield text


def matching(contacts: Iterable[Contact], words: Sequence[str]) -> list[Contact]:
    """Best first: those whose names have the words whole."""

    def has(contact: Contact) -> bool:
        texts = [*map(fold, (contact.name, contact.company, *contact.emails, *contact.phones))]
        return all(any(word in text for text in texts) for word in words)

    def missing(contact: Contact) -> int:
        return len(set(words) - {fold(part) for part in contact.name.split()})

    return sorted(filter(has, contacts), key=missing)
