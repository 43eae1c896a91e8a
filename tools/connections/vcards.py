"""Reads and writes vCards, for CardDAV servers and for .vcf files that people upload."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from storage.contacts import Contact
from tools.connections.addresses import bare_address

PROPERTIES = ("FN", "N", "NICKNAME", "ORG", "EMAIL", "TEL", "ADR", "BDAY", "X-ABLABEL")
WANTED = re.compile(rf"(?i)(?:[\w-]+\.)?(?:{'|'.join(PROPERTIES)})[;:]")
BEGINNING = re.compile(r"(?im)(?=BEGIN:VCARD[ \t\r]*$)")
PICTURE = re.compile(r"(?im)^(?:[\w-]+\.)?(?:PHOTO|LOGO|SOUND)[;:].*(?:\n[ \t].*)*\n")
PART = re.compile(r"(?s)((?:\\.?|[^\\;])*)(?:;|\Z)")
LONGEST_NAME = 80
# The standard's types that mean something to a person, and the label of each.
LABELS = {name: name for name in ("home", "work", "fax", "pager", "main", "other", "car", "iphone")}
LABELS |= {"cell": "mobile"}


class Card(NamedTuple):
    """What could be read of one vCard."""

    contact: Contact
    unread: list[str]  # The lines and email addresses that make no sense.

    @property
    def is_useful(self) -> bool:
        """Whether it tells more than a name."""
        return any(self.contact[1:])


def without_pictures(text: str) -> str:
    """Remove photos, logos and sounds, which are most of a card's size."""
    return PICTURE.sub("", text)


def split(text: str) -> list[str]:
    """Split a .vcf file into the text of each card, without pictures."""
    return BEGINNING.split(without_pictures(re.sub(r"\r+\n?", "\n", text)))[1:]


def read(cards: Iterable[str]) -> Iterator[Contact]:
    """Parse cards, and skip those that tell no more than a name."""
    return (card.contact for card in map(parse, cards) if card.is_useful)


def parse(text: str) -> Card:
    """Parse a vCard of version 2.1, 3 or 4."""
    lines, unread = _lines(text)
    # Apple puts a label on a line of its own, in one group with the line that it describes.
    grouped = {one.group.lower(): _text(one) for one in lines["X-ABLABEL"] if one.group}
    labels: dict[str, str] = {}

    def labelled(name: str) -> list[str]:
        values = []
        for line in lines[name]:
            value = ", ".join(filter(None, _parts(line))) if name == "ADR" else _text(line)
            value = re.sub(r"(?i)^(tel|mailto):", "", value)
            try:
                value = value and (bare_address(value) if name == "EMAIL" else value)
            except ValueError:
                unread.append(value)
                continue
            values.append(value)
            label = _label(line, grouped.get((line.group or "").lower(), ""))
            if value and label and label != labels.get(value):
                labels[value] = f"{labels.get(value, '')} {label}".strip()
        return list(dict.fromkeys(filter(None, values)))

    emails, phones, streets = map(labelled, ("EMAIL", "TEL", "ADR"))
    company = " ".join(part for line in lines["ORG"][:1] for part in _parts(line) if part)
    nickname = ", ".join(filter(None, map(_text, lines["NICKNAME"])))
    birthday = "".join(map(_birthday, lines["BDAY"][:1]))
    names = [*map(_text, lines["FN"]), *map(_full_name, lines["N"]), nickname, company]
    name = next(filter(None, [*names, *emails, *phones, *streets]), "")
    return Card(Contact(name, emails, phones, company, nickname, streets, birthday, labels), unread)


def _lines(text: str) -> tuple[dict[str, list[Any]], list[str]]:
    """Parse the wanted lines singly, since the library refuses a whole card for one odd line."""
    from vobject.base import VObjectError, getLogicalLines, textLineToContentLine

    lines: dict[str, list[Any]] = {name: [] for name in PROPERTIES}
    unread = []
    for written, _number in getLogicalLines(io.StringIO(without_pictures(text)), allowQP=True):
        if WANTED.match(written):
            try:
                line = textLineToContentLine(written)
                lines[line.name].append(line)
            except (VObjectError, ValueError, LookupError):
                unread.append(_plain(written))
    return lines, unread


def _plain(value: str) -> str:
    """Undo a value's escapes, and put it on one line."""
    value = re.sub(r"\\([\\,;:nN])", lambda found: "\n" if found[1] in "nN" else found[1], value)
    rows = (" ".join(row.split()) for row in value.replace("\0", "").splitlines())
    return ", ".join(filter(None, rows))[: 4 * LONGEST_NAME]


def _text(line: Any) -> str:
    return _plain(line.value)


def _parts(line: Any) -> list[str]:
    return [_plain(part) for part in PART.findall(line.value)]


def _full_name(line: Any) -> str:
    family, given, middle, prefix, suffix = [*_parts(line), *[""] * 5][:5]
    return " ".join(filter(None, [prefix, given, middle, family, suffix]))


def _label(line: Any, own: str) -> str:
    if own:
        usual = re.fullmatch(r"_\$!<(.*)>!\$_", own)  # Apple marks the labels that it translates.
        return usual[1].lower() if usual else own
    written = ",".join([*line.params.get("TYPE", []), *line.singletonparams]).split(",")
    # Android writes a label that somebody made up as a type that begins with X-.
    labels = (one[2:] if one[:2].upper() == "X-" else LABELS.get(one.lower()) for one in written)
    return _plain(" ".join(dict.fromkeys(filter(None, labels))))


def _birthday(line: Any) -> str:
    if not (date := re.fullmatch(r"(\d{4}|--)-?(\d\d)-?(\d\d)(T.*)?", _text(line))):
        return _text(line)
    # Apple writes the year 1604 for a birthday whose year is not known.
    no_year = date[1] in ("--", "0000", "1604", *line.params.get("X-APPLE-OMIT-YEAR", []))
    return f"{'-' if no_year else date[1]}-{date[2]}-{date[3]}"


def write(contact: Contact, uid: str) -> str:
    """Write a contact as a vCard 3.0."""
    import vobject

    card = vobject.vCard()
    given, _space, family = contact.name.rpartition(" ")
    card.add("uid").value, card.add("fn").value = uid, contact.name
    card.add("n").value = vobject.vcard.Name(family=family, given=given)
    types = {label: name.upper() for name, label in LABELS.items()}
    for name, values in (
        ("email", contact.emails),
        ("tel", contact.phones),
        ("adr", contact.streets),
    ):
        for number, value in enumerate(values, 1):
            line = card.add(name)
            line.value = vobject.vcard.Address(street=value) if name == "adr" else value
            label = contact.labels.get(value, "")
            if not all(word in types for word in label.split()):
                line.group = f"{name}{number}"
                card.add("x-ablabel", group=line.group).value = label
            elif label:
                line.params["TYPE"] = [types[word] for word in label.split()]
    for name, value in (("nickname", contact.nickname), ("bday", contact.birthday)):
        if value:
            card.add(name).value = value
    if contact.company:
        card.add("org").value = [contact.company]
    return str(card.serialize())
