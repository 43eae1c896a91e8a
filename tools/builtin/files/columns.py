"""Works out a column's type. One whose spelling could mean two things stays text, and says so."""

import datetime
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from tools.builtin.files import dates
from tools.builtin.files.grids import as_text
from tools.support.i18n import _

MISSING = {"", "-", "–", "—", "n/a", "na", "n.a.", "#n/a", "null", "none", "nan", "\\n"}
UNIT = r"[$€£¥￥₽₹₩%元]|(?:US|R)\$|USD|EUR|GBP|CHF|RUB|CNY|JPY|руб\.?"
AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+])?\s?(?P<before>{UNIT})?\s?(?P<inner>[-−])?"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d{{1,2}})?)"
    rf"\s?(?P<after>{UNIT})?(?P<trailing>-)?(?(open)\))"
)
SPELLINGS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:(?:[{group}'’\s]\d{{3}})+|(?:,\d\d)+,\d{{3}}))"
        rf"(?:[{mark}](\d+))?([eE].+)?"
    )
    for mark, group in (".,", ",.")
}
PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.(?:\d{1,2}|\d{4,}))?")
CODE = re.compile(r"0\d+|\+\d[\d\s]{7,}|\d{19,}")  # A postcode, a phone number, a long id.
DATE_SHAPE = re.compile(r"\d\d?([./-])\d\d?\1\d{4}\b")
DATE_NAME = re.compile(r"date|day|datum|fecha|дата|日期")


@dataclass
class Column:
    """Each distinct cell is looked at once."""

    name: str
    cells: Sequence[Any]
    lines: Sequence[int]
    kind: str = "TEXT"
    unit: str = ""
    doubt: str = ""
    meanings: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._texts = [
            c for c in dict.fromkeys(self.cells) if isinstance(c, str) and c.lower() not in MISSING
        ]
        self._typed = {type(cell) for cell in self.cells} - {str}
        self._unusual = {t: AMOUNT.fullmatch(t) for t in self._texts if not PLAIN.fullmatch(t)}
        digits = [found["digits"] for found in self._unusual.values() if found]
        self.marks = {
            m for m, spelling in SPELLINGS.items() if all(map(spelling.fullmatch, digits))
        }
        if any("." in text and text not in self._unusual for text in self._texts):
            self.marks &= {"."}
        self.is_numeric = (
            self._typed <= {int, float, bool}
            and bool(self.marks)
            and all(self._unusual.values())
            and not any(map(CODE.fullmatch, self._unusual))
        )
        self.dates = {} if self.is_numeric else dates.readings(self._texts)

    def settle(self, marks: set[str], orders: set[str]) -> None:
        """`marks` and `orders` are what the rest of the file shows of its decimals and dates."""
        if self.is_numeric and (self._texts or self._typed):
            self._settle_numbers(self.marks & marks or self.marks)
        elif self.dates or (not self._texts and datetime.date in self._typed):
            self._settle_dates(orders)
        elif all(text.lower() in ("true", "false") for text in self._texts):
            self.meanings = {text: text.lower() for text in self._texts}
        elif not any(map(CODE.fullmatch, self._unusual)):
            self._note_strays()

    def values(self) -> list[Any]:
        if self.kind == "TEXT":
            return [self.meanings.get(cell) or as_text(cell) or None for cell in self.cells]
        other = as_text if self.kind == "DATE" else _number
        return [self.meanings.get(c) if isinstance(c, str) else other(c) for c in self.cells]

    def _settle_numbers(self, marks: set[str]) -> None:
        amounts = {text: found for text, found in self._unusual.items() if found}
        units = {found["before"] or found["after"] for found in amounts.values()} - {None}
        readings = [
            {text: _amount(found, mark) for text, found in amounts.items()}
            for mark in sorted(marks)
        ]
        if len(units) > 1:
            self.doubt = _("It mixes {units}.", units=", ".join(sorted(units)))
        elif odd := next((t for t in amounts if readings[0][t] != readings[-1][t]), None):
            self.doubt = _(
                "{value} could be {one} or {other}.",
                value=self._cite(odd),
                one=readings[0][odd],
                other=readings[-1][odd],
            )
        else:
            self.meanings = readings[0] | {
                t: _number(float(t)) for t in self._texts if t not in amounts
            }
            self.unit = "".join(units)
            typed = (cell for cell in self.cells if isinstance(cell, float))
            whole = all(n == int(n) for n in itertools.chain(self.meanings.values(), typed))
            self.kind = "INTEGER" if whole else "REAL"
            if DATE_NAME.search(self.name) and all(
                30_000 < n < 60_000 for n in filter(None, self.values())
            ):
                self.unit = "days since 1899-12-30, it seems, which is how Excel counts dates"

    def _settle_dates(self, orders: set[str]) -> None:
        readings = [reading for order, reading in self.dates.items() if order in orders]
        first, *others = readings or list(self.dates.values()) or [{}]
        if odd := next(
            (text for other in others for text in first if first[text] != other[text]), None
        ):
            self.doubt = _("In {value} I cannot tell day and month apart.", value=self._cite(odd))
        else:
            self.kind, self.meanings = "DATE", first

    def _note_strays(self) -> None:
        strays = [text for text, found in self._unusual.items() if not found]
        figures = len(self._texts) - len(strays) + (float in self._typed) * len(strays)
        if 2 * sum(bool(DATE_SHAPE.match(text)) for text in self._texts) >= len(self._texts):
            odd = dates.first_stray(self._texts)
            self.doubt = (
                _("{value} is not a date.", value=self._cite(odd))
                if odd
                else _("It has dates with the day first, and others with the month first.")
            )
        elif strays and figures >= len(strays):
            self.doubt = _("{value} is not a number.", value=self._cite(strays[0]))
        elif not strays and self._unusual and any("," in text for text in self._unusual):
            self.doubt = _(
                "It mixes ways to write numbers, such as {value}.",
                value=self._cite(next(iter(self._unusual))),
            )

    def _cite(self, text: str) -> str:
        return _("“{text}” in row {row}", text=text[:40], row=self.lines[self.cells.index(text)])


def _number(value: float) -> float:
    return int(value) if value == int(value) and abs(value) < 2**53 else value


def _amount(found: re.Match[str], mark: str) -> float:
    parts = SPELLINGS[mark].fullmatch(found["digits"])
    assert parts
    whole = re.sub(r"\D", "", parts[1]) or "0"
    number = Decimal(f"{whole}.{parts[2] or 0}{parts[3] or ''}")
    if found["open"] or found["inner"] or found["trailing"] or found["sign"] in ("-", "−"):
        number = -number
    return int(number) if number == int(number) and abs(number) < 2**63 else float(number)
