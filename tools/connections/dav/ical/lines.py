r"""Reads and writes an iCalendar file so that the lines that nobody changed stay as they were.

The library alone would alter some: it writes the text `\N` as a line break, escapes the commas of
a list such as RESOURCES, and drops what it cannot parse.
"""

from collections.abc import Iterator
from typing import Any

import icalendar
from icalendar.parser import Contentline, Contentlines

from tools.connections.dav.ical.events import every, parse

# Sayso calculates with these properties, so they stay parsed. They hold no free text.
CALCULATED = {"DTSTART", "DTEND", "DURATION", "RECURRENCE-ID", "RRULE", "RDATE", "EXDATE"}
CALCULATED |= {"SEQUENCE", "TZOFFSETFROM", "TZOFFSETTO"}
UNREADABLE = "X-UNREADABLE"  # The name under which a component keeps its malformed lines.
ESCAPES = str.maketrans({"\\": r"\\", ";": r"\;", ",": r"\,", "\n": r"\n", "\r": r"\n"})


class Text(icalendar.vText):
    """A property's value. If it came from a file, it is written back as that very line."""

    line = ""

    def to_ical(self) -> bytes:
        return self.replace("\r\n", "\n").translate(ESCAPES).encode()


def load(text: str) -> Any:
    """Parse a file. Each value becomes a `Text`, unless its property is in `CALCULATED`."""
    calendar = parse(text)
    components = iter(calendar.walk())  # In the order of their BEGIN lines.
    inside: list[Any] = []
    for line in filter(None, Contentlines.from_ical(text)):  # type: ignore[no-untyped-call]
        name, value = _read(line)
        if name == "BEGIN":
            inside.append(component := next(components))
            for other in set(component) - CALCULATED:
                del component[other]
        elif name == "END":
            inside.pop()
        elif inside and name not in CALCULATED:
            inside[-1].add(name, value, encode=False)
    return calendar


def _read(line: Contentline) -> tuple[str, Text]:
    try:
        name, parameters, text = line.parts()
        value = Text(text, params=parameters)
    except ValueError:
        name, value = UNREADABLE, Text(str(line))
    value.line = str(line)
    return name.upper(), value


def properties(component: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each property, without those of subcomponents."""
    return ((name, value) for name in component for value in every(component, name))


def dump(component: Any) -> str:
    """Write a component. A value that came from a file is written as its original line."""
    own = Contentlines(
        Contentline(value.line)  # type: ignore[no-untyped-call]
        if isinstance(value, Text) and value.line
        else component.content_line(name, value)
        for name, value in properties(component)
    )
    written = own.to_ical().decode() if own else ""  # type: ignore[no-untyped-call]
    inner = [written, *map(dump, component.subcomponents)]
    return f"BEGIN:{component.name}\r\n{''.join(inner)}END:{component.name}\r\n"


def set_parameter(value: Any, name: str, word: str) -> None:
    """Give a property a parameter whose value needs no quotes."""
    if isinstance(value, Text) and value.line and value.params.get(name) != word:
        line = Contentline(value.line)  # type: ignore[no-untyped-call]
        if name in value.params:
            value.line = ""
        else:
            colon = line.value_separator_index()
            value.line = f"{line[:colon]};{name}={word}{line[colon:]}"
    value.params[name] = word
