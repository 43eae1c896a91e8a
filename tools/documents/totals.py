"""Finds the rows that hold totals, which a sum over the table would count twice.

A total equals the sum of the rows beside it, but so does the last of 1, 2, 3. So each row that adds
up gets a score: the odds that this is no coincidence. They grow with the number of rows and digits
that agree, and with the clues in `row_signs`. The odds decide whether the row is left out, and
whether the sender is warned.
"""

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.documents.columns import Column
from tools.documents.row_signs import FAMILIAR, Figures, RowSigns

LIKELY = 20  # At these odds a row is left out.
SURE = 1000  # At these odds a row can be left out without a warning.
SIGN = 10  # An ordinary clue multiplies the odds by this.
STRONG_SIGN = 100  # A strong clue multiplies the odds by this.
ROUNDING = 0.011  # A total may be off by a cent.
NEARBY = 20  # How many of the summed rows a total is compared with.
WATCHED = 4  # Running sums are kept for this many columns.
BLOCK = 50  # This many rows are skipped at once if none of them can be a total.

Watched = list[tuple[Figures, list[float]]]  # Columns, with the ordinary rows' running sums.


class Totals(NamedTuple):
    """The rows that are or resemble totals, as indexes into the table's rows."""

    left_out: list[int]
    unsure: list[int]  # These are left out too, though they could be ordinary rows.
    kept: list[int]  # They add up, but more likely by chance.
    wrong: list[int]  # They look like totals, but do not add up.


class _Match(NamedTuple):
    """The evidence that one row is a total."""

    odds: float
    is_marked: bool  # Something besides its arithmetic sets it apart.
    is_partial: bool = False  # It has other labels and figures, perhaps of a table beside this one.
    is_notable: bool = False  # The sender should be warned, whatever the odds.


def find(lines: Sequence[int], columns: Sequence[Column]) -> Totals:
    """Find the totals among a table's rows. `lines` holds their numbers in the file."""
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
    """Searches one table for totals."""

    def __init__(self, rows: RowSigns) -> None:
        self.rows = rows
        self.last = rows.last
        self.figures = rows.figures
        self._fullest = sorted(self.figures, key=lambda n: (self.figures[n].count(None), -n))[
            :WATCHED
        ]

    def search_both_ways(self) -> tuple[dict[int, _Match], list[int]]:
        """Return the totals below or above their rows, and the rows that add up but are kept."""
        found, kept = self._search(range(self.last + 1))
        rest = self._without(found)
        if self._starts_with_total(rest):
            found_above, kept_above = self._search(rest[::-1])
            return found | found_above, kept + kept_above
        return found, kept

    def _without(self, found: dict[int, _Match]) -> list[int]:
        return list(itertools.filterfalse(found.__contains__, range(self.last + 1)))

    def _search(self, order: Sequence[int]) -> tuple[dict[int, _Match], list[int]]:
        """Search in one direction. Return the totals, and the kept rows that deserve a warning.

        Subtotals with low odds confirm one another if they form a chain to the end of the table.
        """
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

    def _starts_with_total(self, order: Sequence[int]) -> bool:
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
        """Find rows that look like totals by their label, empty cells or size, but are no sum."""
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
            # Several total-like rows may end the table, so also compare with earlier rows.
            shapes = [above, above[: max(2, len(above) // 2)]]
            stands_out = any(
                self.rows.is_emptier(place, others) or self.rows.has_word_for_figure(place, others)
                for others in shapes
            )
            is_large, is_near = self._compare_size(place, ordinary[:-count])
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
        """Go through the rows in `order`, comparing each with the running sums before it.

        Return the rows that add up with at least `enough` odds, and those that add up with less.
        """
        found: dict[int, _Match] = {}
        passed: dict[int, _Match] = {}
        words: set[str] = set()  # These are the words in the labels of the totals found so far.
        ordinary: list[int] = []
        watched = [(self.figures[n], [0.0]) for n in self._fullest]
        starts = [0]  # These index `ordinary` where a section starts after a total.
        opened = 0  # This indexes `ordinary` after the last heading or empty row.
        previous = order[0]
        tries = 1  # Each sum tried since the last total makes a coincidence more likely.

        def candidates() -> Iterator[int]:
            """Yield the rows to examine. Blocks that can hold no total are summed and skipped."""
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

        for place in candidates():
            count = len(ordinary)
            is_end = place == order[-1]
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
                    found[place] = match
                    opened = count
                    tries = 1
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
        """Whether the block follows `previous` with no empty row, heading or word for "total"."""
        values = self.figures[self._fullest[0]]
        lines = self.rows.lines
        return (
            abs(lines[block[-1]] - lines[previous]) == len(block)
            and self.rows.familiar.isdisjoint(block)
            and None not in map(values.__getitem__, block)
        )

    def _match(self, place: int, summed: list[int], is_end: bool, words: set[str]) -> _Match | None:
        """Score a row as the total of the `summed` rows. Return None if nothing suggests it."""
        # The key is the sum divided by its terms' common step, so that proportional columns count
        # once.
        odds: dict[int, int] = {}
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
                odds[steps] = min(steps, SURE**2)
                most = max(most, len(terms))
                if abs(value) > max(map(abs, terms)):  # Rows of both signs can cancel out.
                    growth = max(growth, min(len(terms) - 2, 9))
        is_familiar = place in self.rows.familiar
        if not odds and not (zeros and not misses and is_familiar):
            return None
        chance = math.prod(list(odds.values())[:9]) * 4**growth
        near = [p for p in summed[-NEARBY:] if self.rows.has_figures(p)]
        label = self.rows.label(place)
        labels = len(self.rows.labels(place))
        is_emptier = self.rows.is_emptier(place, near)
        before = {self.rows.label(p) for p in near}
        # Each pair is a clue, and the factor by which it raises the odds.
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
        """Whether a sum of round numbers deserves a warning despite its low odds.

        A named row of 800 after 500 and 300 does. An even series such as 10, 20, 30 does not.
        """
        for values in self.figures.values() if self.rows.has_own_name(place, summed) else ():
            value = values[place]
            terms = list(filter(None, map(values.__getitem__, summed)))
            if value and len(terms) > 1 and abs(value) > max(9, *map(abs, terms)):
                run = [*terms, value, *filter(None, values[place + 1 : place + 2])]
                if len({round(b - a, 2) for a, b in itertools.pairwise(run)}) > 1:
                    return True
        return False

    def _compare_size(self, place: int, above: list[int]) -> tuple[bool, bool]:
        """Return whether the row has an unusually large number, and one near the sum above it."""
        is_large = is_near = False
        for values in self.figures.values():
            value = values[place]
            terms = list(filter(None, map(values.__getitem__, above)))
            if value and len(terms) > 1:
                largest = max(map(abs, terms))
                total = sum(terms)
                is_close = abs(value - total) < abs(total) / 10
                is_large |= is_close or (abs(value) > largest and abs(value) > abs(total) / 2)
                is_near |= is_close and len(terms) > 2 and abs(value) > 1.3 * largest
        return is_large, is_near and len(self.rows.labels(place)) == 1


def _fitting(watched: Watched, place: int, starts: Sequence[int]) -> list[int] | None:
    """Return the section starts from which the rows add up to a number in this row.

    The result is None if the row has no number.
    """
    fitting = None
    for values, sums in watched:
        if (value := values[place]) is not None:
            fitting = fitting or []
            rest = sums[-1] - value
            for start in starts:
                if -ROUNDING < rest - sums[start] < ROUNDING and value:
                    fitting.append(start)
    return fitting


def _add_unless_fitting(watched: Watched, block: Sequence[int], starts: set[int]) -> bool:
    """Add a block to the running sums unless it may hold a total. Return whether it was added."""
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
    """Whether a sorted list holds the value, allowing for rounding."""
    return bisect.bisect(ascending, value - ROUNDING) < bisect.bisect(ascending, value + ROUNDING)
