"""Finds the rows that hold totals, which a sum over the table would count twice.

A total equals the sum of the rows beside it, but so does the last of 1, 2, 3. So each row that
adds up gets odds against chance: from how many rows and digits agree, and from what else sets it
apart. The odds decide whether it is left out, and whether the sender is told.
"""

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.documents.columns import Column
from tools.documents.row_signs import FAMILIAR, Figures, RowSigns

LIKELY, SURE = 20, 1000  # Odds at which a row is left out, and left out without a word.
SIGN, STRONG_SIGN = 10, 100  # What something that sets a row apart multiplies its odds by.
ROUNDING = 0.011
NEARBY = 20  # How many of the summed rows a total is compared with.
WATCHED = 4  # How many columns are followed row by row.
BLOCK = 50  # How many rows are passed over at once, if none of them can be a total.

Watched = list[tuple[Figures, list[float]]]  # Columns, with the ordinary rows' running sums.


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
    is_notable: bool = False  # Whatever its odds, the sender should hear of it.


def find(lines: Sequence[int], columns: Sequence[Column]) -> Totals:
    """Judge a table's rows. `lines` holds their numbers in the file."""
    rows = RowSigns(lines, columns)
    if not rows.figures:
        return Totals([], [], [], [])
    table = _Table(rows)
    found, kept = table.search_both_ways()
    if rows.discount_gappy_columns(found) and (found or kept):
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
    def __init__(self, rows: RowSigns) -> None:
        self.rows, self.last, self.figures = rows, rows.last, rows.figures
        self._fullest = sorted(self.figures, key=lambda n: (self.figures[n].count(None), -n))[
            :WATCHED
        ]

    def search_both_ways(self) -> tuple[dict[int, _Match], list[int]]:
        """The totals under their rows and over them, and the rows that add up but stay."""
        found, kept = self._search(range(self.last + 1))
        rest = self._without(found)
        if self._opens_with_a_sum(rest):
            found_above, kept_above = self._search(rest[::-1])
            return found | found_above, kept + kept_above
        return found, kept

    def _without(self, found: dict[int, _Match]) -> list[int]:
        return list(itertools.filterfalse(found.__contains__, range(self.last + 1)))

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
            if place in beyond
            or place == order[-1]
            or match.is_marked
            or match.is_notable
            or match.odds >= LIKELY
        ]
        return found, kept

    def _opens_with_a_sum(self, order: Sequence[int]) -> bool:
        """Whether the first row equals the sum of all that follow it, or of the next few."""
        for values in self.figures.values() if len(order) > 2 else ():
            if first := values[order[0]]:
                terms = list(filter(None, map(values.__getitem__, order[1:])))
                sums = list(itertools.accumulate(terms))[1:]
                stands_out = order[0] in self.rows.familiar or self.rows.is_emptier(
                    order[0], [*order[1:3]]
                )
                if not stands_out and min(terms, default=0) < 0 < max(terms):
                    sums = sums[-1:]  # Rows of both signs pass through many sums by chance.
                if _is_among(first, sorted(sums)):
                    return True
        return False

    def not_adding_up(self, found: dict[int, _Match], kept: list[int]) -> set[int]:
        """Rows that a label, empty cells or their size at the table's end make look like totals."""
        labels = {self.rows.label(place) for place in found} - {""}
        ordinary = self._without(found)
        wrong = set()
        for place in self.rows.familiar.difference(found):
            above = [p for p in range(max(0, place - NEARBY), place) if p not in found]
            is_plain = FAMILIAR.fullmatch(self.rows.label(place).rstrip(":："))
            if self.rows.is_emptier(place, above) or (is_plain and place == self.last > 1):
                wrong.add(place)
        for cells in self.rows.cells if labels else ():
            if not labels.isdisjoint(cells):
                wrong.update(
                    p for p in ordinary if cells[p] in labels and self.rows.label(p) in labels
                )
        for count in range(1, min(6, len(ordinary) - 1)):
            *above, place = ordinary[-NEARBY - count : len(ordinary) - count + 1]
            shapes = [above, above[: max(2, len(above) // 2)]]  # Several such rows may end it.
            stands_out = any(
                self.rows.is_emptier(place, others) or self.rows.has_word_for_figure(place, others)
                for others in shapes
            )
            is_large, is_near = self._size(place, ordinary[:-count])
            is_apart = self.rows.is_apart(place) or place - 1 in found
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
        watched = [(self.figures[n], [0.0]) for n in self._fullest]
        starts = [0]  # Where among the ordinary rows a section began, by the totals so far.
        opened, previous = 0, order[0]  # Where the last heading or empty row began one.
        tries = 1  # The more sections and sums since the last total, the more chance can do.

        def eventful() -> Iterator[int]:
            """The places in order, but for blocks of ordinary rows, which are added up at once."""
            nonlocal previous
            for first in range(0, len(order), BLOCK):
                block = order[first : first + BLOCK]
                sections = starts if len(ordinary) == starts[-1] else (starts[-1], opened, 0)
                is_plain = 0 < first < len(order) - BLOCK and self._is_unbroken(previous, block)
                if is_plain and _add_unless_fitting(watched, block, {*sections, opened}):
                    ordinary.extend(block)
                    previous = block[-1]
                else:
                    yield from block

        for place in eventful():
            count, is_end = len(ordinary), place == order[-1]
            sections = starts if count == starts[-1] else (starts[-1], opened, 0)
            fitting = _fitting(watched, place, sections)
            if is_end:
                fitting = [*(fitting or ()), starts[-1], 0]
            for start in sorted(set(fitting) - {count}, reverse=True) if fitting else ():
                is_expected = is_end or place in self.rows.familiar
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
                    words.update(self.rows.label(place).casefold().split())
                    break
                tries += count - start > 1
                if match and (match.odds >= 1 or (match.is_notable and tries <= NEARBY)):
                    passed[place] = match
            else:
                ordinary.append(place)
                for values, sums in watched:
                    sums.append(sums[-1] + (values[place] or 0))
                if fitting is None or place in self.rows.familiar:
                    opened, tries = count + 1, tries + (opened < count)
                elif (
                    abs(self.rows.lines[place] - self.rows.lines[previous]) > 1
                    and not self.rows.is_spaced
                ):
                    opened, tries = count, tries + (opened < count)
            previous = place
        return found, {place: match for place, match in passed.items() if place not in found}

    def _is_unbroken(self, previous: int, block: Sequence[int]) -> bool:
        """Whether the rows follow on with no empty row, heading or familiar label among them."""
        values, lines = self.figures[self._fullest[0]], self.rows.lines
        return (
            abs(lines[block[-1]] - lines[previous]) == len(block)
            and self.rows.familiar.isdisjoint(block)
            and None not in map(values.__getitem__, block)
        )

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
        is_familiar = place in self.rows.familiar
        if not odds and not (zeros and not misses and is_familiar):
            return None
        chance = math.prod(list(odds.values())[:9]) * 4**growth
        near = [p for p in summed[-NEARBY:] if self.rows.has_figures(p)]
        label, labels = self.rows.label(place), len(self.rows.labels(place))
        is_emptier = self.rows.is_emptier(place, near)
        before = {self.rows.label(p) for p in near}
        signs = [
            (is_familiar and label not in before, SURE if is_end else STRONG_SIGN),
            (self.rows.has_word_for_figure(place, near), STRONG_SIGN),
            (is_emptier, SIGN if labels else SURE // 2),
            (is_end and self.rows.is_apart(place), SIGN),
            (self.rows.closes_section(place, summed), SIGN),
            (len(before) == 1 and "" != min(before) != label and min(before) in label, SIGN),
            (not words.isdisjoint(set(label.casefold().split()) - self.rows.words(near)), LIKELY),
        ]
        weight = math.prod(factor for holds, factor in signs if holds)
        if most == 1 and weight <= (SIGN if words or not is_familiar else STRONG_SIGN):
            return None  # Two equal rows are common.
        is_notable = not misses and self._is_notable(place, near)
        if weight > 1 or (misses < len(odds) and labels == 1 and label not in before):
            return _Match(chance * weight, weight > 1, bool(misses) and labels > 1, is_notable)
        # It is as full as the others, or its other figures do not add up.
        if chance < STRONG_SIGN and (labels or misses) and not is_notable:
            return None
        if labels > 1 or label in before:  # Such a row is left out only as one of several.
            return _Match(min(chance, SIGN), False, False, True) if is_notable else _Match(1, True)
        return _Match(chance, False, False, is_notable)

    def _is_notable(self, place: int, summed: list[int]) -> bool:
        """Round figures give low odds. Yet 500, 300, 800 is no series, as 10, 20, 30, 40 is."""
        for values in self.figures.values() if self.rows.has_own_name(place, summed) else ():
            value, terms = values[place], list(filter(None, map(values.__getitem__, summed)))
            if value and len(terms) > 1 and abs(value) > max(9, *map(abs, terms)):
                run = [*terms, value, *filter(None, values[place + 1 : place + 2])]
                if len({round(b - a, 2) for a, b in itertools.pairwise(run)}) > 1:
                    return True
        return False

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
        return is_large, is_near and len(self.rows.labels(place)) == 1


def _fitting(watched: Watched, place: int, starts: Sequence[int]) -> list[int] | None:
    """The starts from which the rows add up to a figure of this row. None if it has no figure."""
    fitting = None
    for values, sums in watched:
        if (value := values[place]) is not None:
            fitting, rest = fitting or [], sums[-1] - value
            for start in starts:
                if -ROUNDING < rest - sums[start] < ROUNDING and value:
                    fitting.append(start)
    return fitting


def _add_unless_fitting(watched: Watched, block: Sequence[int], starts: set[int]) -> bool:
    """Add the rows to the running sums, unless `_fitting` might find something among them."""
    added = []
    for values, sums in watched:
        terms = [values[place] or 0 for place in block]
        added.append(list(itertools.accumulate(terms, initial=sums[-1])))
        rests = sorted(itertools.compress(map(operator.sub, added[-1], terms), terms))
        if any(_is_among(sums[start], rests) for start in starts):
            return False
    for (_values, sums), more in zip(watched, added, strict=True):
        sums += more[1:]
    return True


def _is_among(value: float, ascending: list[float]) -> bool:
    return bisect.bisect(ascending, value - ROUNDING) < bisect.bisect(ascending, value + ROUNDING)
