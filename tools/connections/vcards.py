"""Reads and writes vCards, for CardDAV servers and for .vcf files that people upload."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from storage.contacts import Contact
from tools.connections.addresses import bare_address

BEGINNING = re.compile(r"(?im)^(?=BEGIN:VCARD)")
PICTURE = re.compile(r"(?im)^(?:PHOTO|LOGO|SOUND)[;:].*(?:\n[ \t].*)*\n")
LONGEST_NAME = 80


def without_pictures(text: str) -> str:
    """Remove photos, logos and sounds, which are most of a card's size."""
    return PICTURE.sub("", text)


def split(text: str) -> list[str]:
    """Split a .vcf file into the text of each card, without pictures."""
    return BEGINNING.split(without_pictures(text))[1:]


def read(cards: Iterable[str]) -> Iterator[Contact]:
    """Parse cards. One that is broken, or has no address or phone number, is skipped."""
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
    """Write a contact as a vCard 3.0."""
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
