"""Finds the rows that hold totals, which a sum over the table would count twice.

A total equals the sum of the rows beside it, but so does the last of 1, 2, 3. So each row that
adds up gets odds against chance: from how many rows and digits agree, and from what else sets it
apart. The odds decide whether it is left out, and whether the sender is told.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tools.builtin.files.columns import MISSING, Column

LIKELY, SURE = 20, 1000
SIGN, STRONG_SIGN = 10, 100  # What something that sets a row apart multiplies its odds by.
ROUNDING = 0.011
NEARBY = 20  # How many of the summed rows a total is compared with.
WATCHED = 4  # How many columns are followed row by row.
# One more sign. A total needs no such word, and such a word makes no total: Total may be a firm.
FAMILIAR = re.compile(
    r"\b(((grand|sub)[ -]?)?total(s|es?|i)?|sum|(gesamt|zwischen)?(summe|ergebnis)|gesamt|suma"
    r"|итого?|всего)\b|[合总總小] *[计計]|汇总",
    re.IGNORECASE,
)


class Totals(NamedTuple):
    """Places among a table's rows."""

    left_out: list[int]
    unsure: list[int]  # Left out, though they could be ordinary rows.
    kept: list[int]  # They add up, but more likely by chance.
    wrong: list[int]  # They stand like totals, but do not add up.


class _Match(NamedTuple):
    odds: float
    is_marked: bool  # Something besides its arithmetic sets it apart.
    is_partial: bool = False  # It has other labels and figures, perhaps of a table beside this one.


def find(lines: Sequence[int], columns: Sequence[Column]) -> Totals:
    """Judge a table's rows. `lines` holds their numbers in the file."""
    figures = {n: values for n, column in enumerate(columns) if (values := column.figures())}
    if not figures:
        return Totals([], [], [], [])
    table = _Table(lines, columns, figures)
    found, kept = table.search_both_ways()
    if table.discount_gappy_columns(found) and (found or kept):
        found, kept = table.search_both_ways()
    is_pattern = len(found) > 1 and (0 in found or table.last in found)
    unsure = [
        place
        for place, match in found.items()
        if match.is_partial or not (match.is_marked and (match.odds >= SURE or is_pattern))
    ]
    kept = [place for place in kept if place not in found]
    wrong = sorted(table.not_adding_up(found, kept) - set(kept))
    return Totals(sorted(found), sorted(unsure), kept, wrong)


class _Table:
    def __init__(
        self,
        lines: Sequence[int],
        columns: Sequence[Column],
        figures: dict[int, list[float | None]],
    ) -> None:
        self.lines, self.last, self.figures = lines, len(lines) - 1, figures
        self.cells = [column.cells for column in columns]
        self.full = self.cells  # The columns in which an empty cell is a sign.
        self.familiar: set[int] = set()
        for column in columns:
            if column.kind == "TEXT" and FAMILIAR.search("\n".join(column.texts)):
                words = set(filter(FAMILIAR.search, column.texts))
                places = (place for place, cell in enumerate(column.cells) if cell in words)
                self.familiar.update(p for p in places if FAMILIAR.search(self._label(p)))
        self.is_spaced = lines[-1] - lines[0] > 1.5 * len(lines)

    def search_both_ways(self) -> tuple[dict[int, _Match], list[int]]:
        """The totals under their rows and over them, and the rows that add up but stay."""
        found, kept = self._search(range(self.last + 1))
        rest = [place for place in range(self.last + 1) if place not in found]
        if self._opens_with_a_sum(rest):
            found_above, kept_above = self._search(rest[::-1])
            return found | found_above, kept + kept_above
        return found, kept

    def discount_gappy_columns(self, found: dict[int, _Match]) -> bool:
        """Take no sign from a column that ordinary rows leave empty too. True if there is one."""
        full = []
        for cells in self.cells:
            sample = range(min(self.last, SURE))
            blank = [p for p in sample if _is_blank(cells[p]) and self._has_figures(p)]
            if (
                sum(p not in found and p not in self.familiar for p in blank)
                <= 1 + len(sample) / 30
            ):
                full.append(cells)
        self.full = full
        return len(full) < len(self.cells)

    def _search(self, order: Sequence[int]) -> tuple[dict[int, _Match], list[int]]:
        """Subtotals that are each too weak bear one another out, if they run to the end."""
        found, passed = self._walk(order, LIKELY)
        if passed:
            chain = self._walk(order, 2)[0]
            odds = math.prod(min(match.odds, SURE) for match in list(chain.values())[:9])
            if len(chain) > max(1, len(found)) and odds >= LIKELY and order[-1] in chain:
                return chain, []
        beyond = set(order[order.index(next(reversed(found))) :]) if found and passed else set()
        kept = [
            place
            for place, match in passed.items()
            if place in beyond or place == order[-1] or match.is_marked or match.odds >= LIKELY
        ]
        return found, kept

    def _opens_with_a_sum(self, order: Sequence[int]) -> bool:
        """Whether the first row equals the sum of all that follow it, or of the next few."""
        for values in self.figures.values() if len(order) > 2 else ():
            if first := values[order[0]]:
                terms = list(filter(None, map(values.__getitem__, order[1:])))
                sums = list(itertools.accumulate(terms))[1:]
                stands_out = order[0] in self.familiar or self._is_emptier(order[0], [*order[1:3]])
                if not stands_out and min(terms, default=0) < 0 < max(terms):
                    sums = sums[-1:]  # Rows of both signs pass through many sums by chance.
                if any(abs(first - total) < ROUNDING for total in sums):
                    return True
        return False

    def not_adding_up(self, found: dict[int, _Match], kept: list[int]) -> set[int]:
        """Rows that a label, empty cells or their size at the table's end make look like totals."""
        labels = {self._label(place) for place in found} - {""}
        ordinary = [place for place in range(self.last + 1) if place not in found]
        wrong = set()
        for place in self.familiar.difference(found):
            above = [p for p in range(max(0, place - NEARBY), place) if p not in found]
            is_plain = FAMILIAR.fullmatch(self._label(place).rstrip(":："))
            if self._is_emptier(place, above) or (is_plain and place == self.last > 1):
                wrong.add(place)
        for cells in self.cells if labels else ():
            if not labels.isdisjoint(cells):
                wrong.update(p for p in ordinary if cells[p] in labels and self._label(p) in labels)
        for count in range(1, min(6, len(ordinary) - 1)):
            *above, place = ordinary[-NEARBY - count : len(ordinary) - count + 1]
            shapes = [above, above[: max(2, len(above) // 2)]]  # Several such rows may end it.
            stands_out = any(
                self._is_emptier(place, rows) or self._has_word_for_figure(place, rows)
                for rows in shapes
            )
            is_large, is_near = self._size(place, ordinary[:-count])
            is_apart = self._is_apart(place) or place - 1 in found
            follows_total = place == self.last and (place - 1 in found or place - 1 in kept[-1:])
            follows_total &= bool(found)
            if (stands_out and (is_large or is_apart)) or (is_near and count == 1) or follows_total:
                wrong.add(place)
            if not stands_out:
                break
        return {p for p in wrong if any(values[p] for values in self.figures.values())}

    def _walk(
        self, order: Sequence[int], enough: int
    ) -> tuple[dict[int, _Match], dict[int, _Match]]:
        """The rows that add up with `enough` odds, and those that add up with less."""
        found: dict[int, _Match] = {}
        passed: dict[int, _Match] = {}
        words: set[str] = set()  # Of the totals' labels so far.
        ordinary: list[int] = []
        fullest = sorted(self.figures, key=lambda n: (self.figures[n].count(None), -n))
        watched = [(self.figures[n], [0.0]) for n in fullest[:WATCHED]]  # With running sums.
        starts = [0]  # Where among the ordinary rows a section began, by the totals so far.
        opened, previous = 0, order[0]  # Where the last heading or empty row began one.
        tries = 1  # The more sections and sums since the last total, the more chance can do.
        for place in order:
            count, is_end = len(ordinary), place == order[-1]
            sections = starts if count == starts[-1] else (starts[-1], opened, 0)
            fitting = _fitting(watched, place, sections)
            if is_end:
                fitting = [*(fitting or ()), starts[-1], 0]
            for start in sorted(set(fitting) - {count}, reverse=True) if fitting else ():
                is_expected = is_end or place in self.familiar
                if tries > NEARBY and count - start > SURE and not is_expected:
                    continue
                match = self._match(place, ordinary[start:], is_end, words)
                if match and not is_expected:
                    match = match._replace(odds=match.odds / tries)
                # One total alone, in the middle of a table, is rare.
                is_alone = not (is_end or found or enough < LIKELY)
                if match and match.odds >= (STRONG_SIGN if is_alone else enough):
                    found[place], opened, tries = match, count, 1
                    starts = [0, *(s for s in starts[-3 * NEARBY :] if 0 < s <= start), count]
                    words.update(self._label(place).casefold().split())
                    break
                tries += count - start > 1
                if match and match.odds >= 1:
                    passed[place] = match
            else:
                ordinary.append(place)
                for values, sums in watched:
                    sums.append(sums[-1] + (values[place] or 0))
                if fitting is None or place in self.familiar:
                    opened, tries = count + 1, tries + (opened < count)
                elif abs(self.lines[place] - self.lines[previous]) > 1 and not self.is_spaced:
                    opened, tries = count, tries + (opened < count)
            previous = place
        return found, {place: match for place, match in passed.items() if place not in found}

    def _match(self, place: int, summed: list[int], is_end: bool, words: set[str]) -> _Match | None:
        """The odds that a row is the total of others. None if nothing suggests it."""
        odds: dict[int, int] = {}  # By the sum in its own steps, so that like columns count once.
        misses = zeros = most = growth = 0
        for values in self.figures.values():
            if (value := values[place]) is None:
                continue
            terms = list(filter(None, map(values.__getitem__, summed)))
            if abs(math.fsum(terms) - value) >= ROUNDING:
                misses += 1
            elif not value:
                zeros += 1
            elif terms and abs(math.fsum(terms) - value) < abs(value) / 50:
                step = math.gcd(*(round(term * 100) for term in terms[:NEARBY])) or 1
                steps = max(2, round(abs(value) * 100 / step)) if len(terms) > 1 else 1
                odds[steps], most = min(steps, SURE**2), max(most, len(terms))
                if abs(value) > max(map(abs, terms)):  # Rows of both signs can cancel out.
                    growth = max(growth, min(len(terms) - 2, 9))
        is_familiar = place in self.familiar
        if not odds and not (zeros and not misses and is_familiar):
            return None
        chance = math.prod(list(odds.values())[:9]) * 4**growth
        near = [p for p in summed[-NEARBY:] if self._has_figures(p)]
        label, labels = self._label(place), len(self._labels(place))
        is_emptier = self._is_emptier(place, near)
        before = {self._label(p) for p in near}
        signs = [
            (is_familiar and label not in before, SURE if is_end else STRONG_SIGN),
            (self._has_word_for_figure(place, near), STRONG_SIGN),
            (is_emptier, SIGN if labels else SURE // 2),
            (is_end and self._is_apart(place), SIGN),
            (self._closes_section(place, summed), SIGN),
            (len(before) == 1 and "" != min(before) != label and min(before) in label, SIGN),
            (not words.isdisjoint(set(label.casefold().split()) - self._words(near)), LIKELY),
        ]
        weight = math.prod(factor for holds, factor in signs if holds)
        if most == 1 and weight <= (SIGN if words or not is_familiar else STRONG_SIGN):
            return None  # Two equal rows are common.
        if weight == 1 and (misses >= len(odds) or labels != 1 or label in before):
            # It is as full as the others, or its other figures do not add up.
            if chance < STRONG_SIGN and (labels or misses):
                return None
            return _Match(1, True) if labels > 1 or label in before else _Match(chance, False)
        return _Match(chance * weight, weight > 1, bool(misses) and labels > 1)

    def _size(self, place: int, above: list[int]) -> tuple[bool, bool]:
        """Whether a figure of the row is larger than all above it, and whether near their sum."""
        is_large = is_near = False
        for values in self.figures.values():
            value, terms = values[place], list(filter(None, map(values.__getitem__, above)))
            if value and len(terms) > 1:
                largest, total = max(map(abs, terms)), sum(terms)
                is_close = abs(value - total) < abs(total) / 10
                is_large |= is_close or (abs(value) > largest and abs(value) > abs(total) / 2)
                is_near |= is_close and len(terms) > 2 and abs(value) > 1.3 * largest
        return is_large, is_near and len(self._labels(place)) == 1

    def _labels(self, place: int) -> list[str]:
        """The row's cells that are not numbers."""
        return [
            str(cells[place])
            for n, cells in enumerate(self.cells)
            if not _is_blank(cells[place])
            and (n not in self.figures or self.figures[n][place] is None)
        ]

    def _label(self, place: int) -> str:
        labels = self._labels(place)
        return next(filter(FAMILIAR.search, labels[:2]), labels[0] if labels else "")

    def _words(self, places: list[int]) -> set[str]:
        return {word for place in places for word in self._label(place).casefold().split()}

    def _has_figures(self, place: int) -> bool:
        return any(values[place] is not None for values in self.figures.values())

    def _closes_section(self, place: int, summed: list[int]) -> bool:
        """Whether the rows follow a heading, and a heading or an empty row comes next."""
        if not summed[0] < place < self.last:
            return False
        is_headed = not all(map(self._has_figures, (max(summed[0] - 1, 0), summed[0])))
        return self._is_apart(place + 1) or (is_headed and not self._has_figures(place + 1))

    def _is_apart(self, place: int) -> bool:
        return place > 0 and self.lines[place] > self.lines[place - 1] + 1 + self.is_spaced

    def _is_emptier(self, place: int, others: list[int]) -> bool:
        return bool(others) and any(
            _is_blank(cells[place]) and not any(_is_blank(cells[p]) for p in others)
            for cells in self.full
        )

    def _has_word_for_figure(self, place: int, others: list[int]) -> bool:
        """Whether it has a word where the others begin with a date or a serial number."""
        cells = self.cells[0]
        has_word = str(cells[place])[:1].isalpha() and not _is_blank(cells[place])
        return has_word and bool(others) and all(str(cells[p])[:1].isdigit() for p in others)


def _fitting(
    watched: list[tuple[list[float | None], list[float]]], place: int, starts: Sequence[int]
) -> list[int] | None:
    """The starts from which the rows add up to a figure of this row. None if it has no figure."""
    fitting = None
    for values, sums in watched:
        if (value := values[place]) is not None:
            fitting, rest = fitting or [], sums[-1] - value
            for start in starts:
                if -ROUNDING < rest - sums[start] < ROUNDING and value:
                    fitting.append(start)
    return fitting


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING
