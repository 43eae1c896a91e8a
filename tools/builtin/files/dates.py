"""Dates as people spell them, each cell in its own way."""

import contextlib
import datetime
import re
from collections.abc import Sequence

TIME = re.compile(r"[ T,]+(\d{1,2}):(\d\d)(?::(\d\d))? ?([AP]M)?$", re.IGNORECASE)
NOISE = re.compile(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b|(?<=[a-z])\.", re.IGNORECASE)
PLAIN = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"] + [
    shape.replace("%b", month)
    for shape in ("%d %b %Y", "%d. %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
SHAPES = {
    "day first": PLAIN + [f"%d{s}%m{s}{year}" for s in "./-" for year in ("%Y", "%y")],
    "month first": PLAIN + [f"%m{s}%d{s}{year}" for s in "/-" for year in ("%Y", "%y")],
}


def readings(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each order of day and month that fits all of the texts, their ISO spelling."""
    found = {}
    for order, shapes in SHAPES.items() if texts else ():
        with contextlib.suppress(ValueError):
            reader = _Reader(shapes)
            found[order] = {text: reader.iso(text) for text in texts}
    return found


def first_stray(texts: Sequence[str]) -> str | None:
    """The first text that is a date in neither order."""
    readers = [_Reader(shapes) for shapes in SHAPES.values()]
    return next((text for text in texts if not any(r.fits(text) for r in readers)), None)


class _Reader:
    def __init__(self, shapes: list[str]) -> None:
        self._shapes, self._latest = shapes, shapes[0]
        self._days: dict[str, str | None] = {}

    def fits(self, text: str) -> bool:
        try:
            return bool(self.iso(text))
        except ValueError:
            return False

    def iso(self, text: str) -> str:
        if not (clock := TIME.search(text)):
            return self._day(text)
        hour = int(clock[1]) % 12 + 12 * (clock[4].upper() == "PM") if clock[4] else int(clock[1])
        time = datetime.time(hour, int(clock[2]), int(clock[3] or 0))
        return f"{self._day(text[: clock.start()])} {time}".removesuffix(" 00:00:00")

    def _day(self, text: str) -> str:
        if text not in self._days:
            self._days[text] = self._parsed(NOISE.sub("", text))
        if not (day := self._days[text]):
            raise ValueError(text)
        return day

    def _parsed(self, text: str) -> str | None:
        for shape in (self._latest, *self._shapes):
            with contextlib.suppress(ValueError):
                day = datetime.datetime.strptime(text, shape)  # noqa: DTZ007
                self._latest = shape
                return day.date().isoformat()
        return None
