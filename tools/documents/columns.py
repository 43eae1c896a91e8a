"""Infers a column's type. A column with ambiguous values stays text, and records why."""

import datetime
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tools.documents import amounts, dates
from tools.documents.grids import SAMPLE, as_text
from tools.i18n import _

# MISSING holds the ways to write an empty cell, in every mix of upper and lower case.
MISSING = {
    "".join(letters)
    for word in ("", "-", "–", "—", "n/a", "na", "n.a.", "#n/a", "null", "none", "nan", "\\n")
    for letters in itertools.product(*zip(word, word.upper(), strict=True))
}
# PLAIN matches a number that means the same in every locale.
PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:[.,](?:\d{1,2}|\d{4,}))?")
# CODE matches digits that are no quantity: a postcode, a phone number or a long id.
CODE = re.compile(r"\D*0\d+|\+\d[\d\s]{7,}|\d{19,}")
DATE_SHAPE = re.compile(r"\d\d?([./-])\d\d?\1\d{4}\b|\d{4}-\d\d-\d\d[ T]\d\d?:")
# DATE_HEADING matches a heading that says "date". "Sales to date" and "Candidates" do not.
DATE_HEADING = re.compile(
    r"(?i)(?<!to[ _-])(?<![^\W_])(date|dob|fecha|дата|tarih)(?![^\W_])"
    r"|(?-i:(?<!To)(?<=[a-z])Date(?![a-z]))|datum|birth(day|date)|日期|日付|날짜"
)
# DATE_HINT matches a column name under which numbers may be dates, or may be amounts.
DATE_HINT = re.compile(
    r"(^|_)(day|data|dates|due|when|month|time|timestamp|created|updated|start|end|deadline)(_|$)"
    r"|_(at|on)$|date$"
)
# As serial dates, these numbers are the years 1927 to 2091, and 1982 to 2064.
POSSIBLE_SERIALS = range(10_000, 70_000)
LIKELY_SERIALS = range(30_000, 60_000)


@dataclass
class Column:
    """One column of a table. Call `settle` to decide its type, then `values` for its cells.

    Each distinct text is parsed only once, which keeps long columns fast.
    """

    name: str
    heading: str
    cells: Sequence[Any]
    lines: Sequence[int]
    kind: str = "TEXT"
    unit: str = ""
    doubt: str = ""  # Why it stays text.
    guess: str = ""  # What had to be assumed to read it.
    meanings: dict[Any, Any] = field(default_factory=dict)  # The parsed value of each text.

    def __post_init__(self) -> None:
        distinct = dict.fromkeys(self.cells)
        self.texts = [c for c in distinct if isinstance(c, str) and c not in MISSING]
        self._typed = set(map(type, self.cells)) - {str}
        unusual = list(itertools.filterfalse(PLAIN.fullmatch, self.texts))
        self._plain = list(itertools.filterfalse(set(unusual).__contains__, self.texts))
        self._amounts = _amounts_among(unusual, len(self._plain))
        is_whole_column = len(self._amounts) == len(self.texts) and not self._typed
        if not amounts.has_true_units(self._amounts.values(), is_whole_column):
            self._amounts = {
                text: amount
                for text, amount in self._amounts.items()
                if not amount.unit or amounts.is_money(amount.unit)
            }
        self._non_numbers = [text for text in unusual if text not in self._amounts]
        digits = [a.digits for a in self._amounts.values()]
        plain = "".join(self._plain)
        self.marks = {
            mark
            for mark, other in (".,", ",.")
            if other not in plain and all(map(amounts.SPELLINGS[mark].fullmatch, digits))
        }
        self._has_codes = any(map(CODE.fullmatch, self._amounts))
        self.is_numeric = (
            self._typed <= {int, float, bool}
            and bool(self.marks)
            and not (self._non_numbers or self._has_codes)
        )
        self.dates = {} if self.is_numeric else dates.readings(self.texts)
        self._values: list[Any] | None = None

    def settle(self, marks: set[str], orders: set[str], commas_separate: bool) -> None:
        """Decide the column's type.

        `marks` and `orders` are the decimal marks and date orders that other columns have proved.
        They resolve values that would be ambiguous in this column alone.
        """
        if self.is_numeric and (self.texts or self._typed):
            likely = self._likely_marks(marks, commas_separate)
            if len(likely) > 1 and not marks:
                likely = self._marks_of_counts(commas_separate)
            self._settle_numbers(likely)
        elif self.dates or (not self.texts and {datetime.date, datetime.datetime} & self._typed):
            self._settle_dates(orders)
        elif all(text.lower() in ("true", "false") for text in self.texts):
            self.meanings = {text: text.lower() for text in self.texts}
        elif not self._has_codes:
            self._explain_text()

    def values(self) -> list[Any]:
        """Return the cells as they will be stored, with None for an empty one."""
        if self._values is None:
            meanings = self.meanings
            if self.kind == "TEXT":
                meanings = {c: c for c in dict.fromkeys(self.cells) if c != ""} | meanings
            if self._typed:
                other = amounts.tidy if self.kind in ("INTEGER", "REAL") else as_text
                serials = meanings if self.kind == "DATE" else {}
                self._values = [
                    meanings.get(c) if isinstance(c, str) or c in serials else other(c)
                    for c in self.cells
                ]
            else:
                self._values = list(map(meanings.get, self.cells))
        return self._values

    def figures(self) -> list[float | None] | None:
        """Return the cells as numbers if most of them are numbers, even in a text column."""
        if self.kind in ("INTEGER", "REAL"):
            return self.values()
        numbers = len(self._plain) + len(self._amounts)
        is_mostly = numbers > len(self._non_numbers) or (
            float in self._typed and len(self._non_numbers) < 9
        )
        if self.kind == "DATE" or self._has_codes or not self.marks or not is_mostly:
            return None
        meanings = self._numbers(max(self.marks))
        return [
            cell if isinstance(cell, int | float) else meanings.get(cell) for cell in self.cells
        ]

    def _likely_marks(self, shown: set[str], commas_separate: bool) -> set[str]:
        """Narrow the possible decimal marks, using those `shown` by the other columns."""
        if len(self.marks) == 1 or len(shown) == 1:
            return self.marks & shown or self.marks
        has_hundreds = any(len(text) > 2 and text.isdigit() for text in self._plain)
        if marks := amounts.mark_of_money(self._amounts.values(), has_hundreds):
            return marks
        # Where commas separate cells, a point is a decimal point unless the file shows otherwise.
        is_usual = commas_separate and not shown and not any("," in t for t in self._amounts)
        return {"."} if is_usual else self.marks

    def _marks_of_counts(self, commas_separate: bool) -> set[str]:
        """Narrow the possible decimal marks in a column of whole numbers such as 6,718.

        A file that is separated by commas seldom has decimal commas. Nothing in this file proves
        it, so the sender is told of the guess.
        """
        grouped = [text for text, amount in self._amounts.items() if "," in amount.digits]
        bare = [text.lstrip("-") for text in self._plain]
        if not commas_separate or not grouped or len(self.texts) < 2:
            return self.marks
        if any(len(text) > 3 for text in bare):
            return self.marks  # This column does not group its thousands.
        self.guess = _(
            "I read {value} as {number}, taking the comma to mark thousands.",
            value=self._cite(grouped[0]),
            number=self._amounts[grouped[0]].value("."),
        )
        return {"."}

    @property
    def groups_thousands(self) -> bool:
        """Whether numbers such as 6,718 stand beside bare hundreds, and beside nothing longer."""
        longest = max((len(text.lstrip("-")) for text in self._plain), default=0)
        has_commas = any("," in amount.digits for amount in self._amounts.values())
        return self.is_numeric and len(self.marks) > 1 and has_commas and longest == 3

    def _numbers(self, mark: str) -> dict[str, float]:
        plain: dict[str, float] = {
            text: int(text) if text.isdigit() else amounts.tidy(float(text.replace(",", ".")))
            for text in self._plain
        }
        return plain | {text: amount.value(mark) for text, amount in self._amounts.items()}

    def _settle_numbers(self, marks: set[str]) -> None:
        units = {amount.unit.rstrip(".") for amount in self._amounts.values()} - {""}
        either = self._amounts if len(marks) > 1 else {}
        if len(units) > 1:
            self.doubt = _("It mixes {units}.", units=", ".join(sorted(units)))
        elif odd := next((t for t, a in either.items() if a.value(",") != a.value(".")), None):
            self._note_ambiguity(odd, either[odd].value(","), either[odd].value("."))
        elif odd := self._outline_number():
            self.doubt = _(
                "{value} looks like the number of a clause or a version.", value=self._cite(odd)
            )
        else:
            self.meanings = self._numbers(max(marks))
            self.unit = "".join(units)
            self.kind = "INTEGER"
            if float in set(map(type, self.values())):
                self.kind = "REAL"
            if not self.unit:
                self._settle_serials()

    def _settle_serials(self) -> None:
        """Read numbers under a date's heading as the serial dates that spreadsheets store."""
        is_date = DATE_HEADING.search(self.heading)
        if not (is_date or DATE_HINT.search(self.name)):
            return
        numbers = {c: n for c, n in zip(self.cells, self.values(), strict=True) if n is not None}
        serials = POSSIBLE_SERIALS if is_date else LIKELY_SERIALS
        fitting = [cell for cell, number in numbers.items() if int(number) in serials]
        if is_date and fitting and len(fitting) == len(numbers):
            self.kind = "DATE"
            self.meanings = {}
            self._read_serials(numbers)
        elif fitting and (is_date or len(fitting) == len(numbers)):
            self.unit = "days since 1899-12-30, perhaps, which is how Excel counts dates"
            self.guess = _(
                "I keep {value} as a number, but it may be a spreadsheet's way to write {date}.",
                value=self._cite(fitting[0]),
                date=dates.from_serial(numbers[fitting[0]]),
            )

    def _read_serials(self, numbers: dict[Any, float]) -> None:
        """Store these cells as dates, and tell the sender."""
        self.meanings = self.meanings | {c: dates.from_serial(n) for c, n in numbers.items()}
        self._values = None
        first = next(iter(numbers))
        self.guess = _(
            "I read {value} as {date}, which is how a spreadsheet counts days.",
            value=self._cite(first),
            date=self.meanings[first],
        )

    def _outline_number(self) -> str | None:
        """Find a value that looks like a clause number, such as 4.10 beside 4.1 or 4.9.

        A value such as 4.05 proves that the column holds decimals, so then there is none.
        """
        listed = "\n".join([*self._plain, ""])
        if self._amounts or "-" in listed or "." not in listed or re.search(r"\.0\d", listed):
            return None
        known = set(self._plain)
        for whole, tens in re.findall(r"(?m)^(\d+)\.([12])0$", listed):
            if f"{whole}.{tens}" in known or (tens == "1" and f"{whole}.9" in known):
                return f"{whole}.{tens}0"
        return None

    def _settle_dates(self, orders: set[str]) -> None:
        readings = {o: r for o, r in self.dates.items() if o in orders} or self.dates
        first, *others = list(readings.values()) or [{}]
        for other in others:
            if other is not first and (odd := next((t for t in first if first[t] != other[t]), "")):
                if first[odd][5:7] == other[odd][8:10] and first[odd][:4] == other[odd][:4]:
                    cited = self._cite(odd)
                    self.doubt = _("In {value} I cannot tell day and month apart.", value=cited)
                else:
                    self._note_ambiguity(odd, first[odd], other[odd])
                return
        # In a workbook, a date that has lost its format is a number among the dates.
        numbers = {cell: cell for cell in self.cells if type(cell) in (int, float)}
        if strays := [number for number in numbers if int(number) not in POSSIBLE_SERIALS]:
            self.doubt = _("{value} is not a date.", value=self._cite(strays[0]))
            return
        offsets = {text: ahead for text in first if (ahead := dates.offset(text)) is not None}
        if len(set(offsets.values())) > 1 and len(offsets) < len(first):
            bare = next(text for text in first if text not in offsets)
            self.doubt = _("{value} names no time zone, but others do.", value=self._cite(bare))
            return
        self.kind = "DATE"
        self.meanings = first
        if offsets:
            self._settle_offsets(offsets)
        if numbers:
            self._read_serials(numbers)
        if short := dates.unsure_century(first):
            self.guess = _(
                "{value} names no century. I read it as {date}.",
                value=self._cite(short),
                date=first[short],
            )

    def _settle_offsets(self, offsets: dict[str, datetime.timedelta]) -> None:
        """Put times on one clock, so that they sort: their own if they share one, or else UTC."""
        shared, *others = set(offsets.values())
        if not others:
            self.unit = str(datetime.timezone(shared))
            return
        self.unit = "UTC"
        self.meanings = {text: dates.in_utc(self.meanings[text], offsets[text]) for text in offsets}
        self.guess = _(
            "The times in {name} are in several time zones. I converted them to UTC.",
            name=self.name,
        )

    def _explain_text(self) -> None:
        """Record why a column that is mostly dates or numbers had to stay text."""
        strays = self._non_numbers
        sample = self.texts[:20]
        figures = len(self.texts) if float in self._typed else len(self.texts) - len(strays)
        dated = sum(bool(DATE_SHAPE.match(text)) or dates.is_date(text) for text in sample)
        if 2 * dated >= len(sample) or datetime.date in self._typed:
            odd = next(itertools.filterfalse(dates.is_date, self.texts), None)
            self.doubt = (
                _("{value} is not a date.", value=self._cite(odd))
                if odd
                else _("It has dates with the day first, and others with the month first.")
            )
        elif strays and figures >= len(strays):
            self.doubt = _("{value} is not a number.", value=self._cite(strays[0]))
        elif not strays and (odd := next((text for text in self.texts if "," in text), None)):
            self.doubt = _(
                "It mixes ways to write numbers, such as {value}.", value=self._cite(odd)
            )

    def _note_ambiguity(self, text: str, one: object, other: object) -> None:
        self.doubt = _(
            "{value} could be {one} or {other}.", value=self._cite(text), one=one, other=other
        )

    def _cite(self, cell: Any) -> str:
        """Quote a cell with its row number, for a message to the sender."""
        row = self.lines[self.cells.index(cell)]
        return _("“{text}” in row {row}", text=as_text(cell)[:40], row=row)


def _amounts_among(texts: list[str], plain: int) -> dict[str, amounts.Amount]:
    """Parse the texts that are amounts. `plain` counts the column's other, plain numbers.

    To save time, a long column is skipped if its first texts show that it holds no amounts.
    """
    if len(texts) > 10 * max(SAMPLE, plain):
        first = [amount for amount in map(amounts.parse, texts[:SAMPLE]) if amount]
        if not first or (not amounts.has_true_units(first, True) and all(a.unit for a in first)):
            return {}
    return {text: amount for text in texts if (amount := amounts.parse(text))}
