"""What sets a row apart from those near it, besides its arithmetic: labels, gaps, empty cells."""

import re
from collections.abc import Collection, Sequence

from tools.documents.columns import MISSING, Column

SAMPLE = 1000  # Rows that show which columns are usually filled.
# A total needs no such word, and such a word makes no total: Total may be a firm.
FAMILIAR = re.compile(
    r"\b(((grand|sub)[ -]?)?total(s|es?|i)?|sum|(gesamt|zwischen)?(summe|ergebnis)|gesamt|suma"
    r"|итого?|всего)\b|[合总總小] *[计計]|汇总",
    re.IGNORECASE,
)

Figures = list[float | None]


class RowSigns:
    """A row is named by its place in the table. `lines` holds the rows' numbers in the file."""

    def __init__(self, lines: Sequence[int], columns: Sequence[Column]) -> None:
        self.lines, self.last = lines, len(lines) - 1
        self.figures = {n: found for n, column in enumerate(columns) if (found := column.figures())}
        self.cells = [column.cells for column in columns]
        self._filled = self.cells  # The columns in which an empty cell is a sign.
        self.is_spaced = bool(lines) and lines[-1] - lines[0] > 1.5 * len(lines)
        self.familiar: set[int] = set()  # The rows with a label such as Total.
        for column in columns if self.figures else ():
            if column.kind == "TEXT" and FAMILIAR.search("\n".join(column.texts)):
                words = set(filter(FAMILIAR.search, column.texts))
                places = (place for place, cell in enumerate(column.cells) if cell in words)
                self.familiar.update(p for p in places if FAMILIAR.search(self.label(p)))

    def discount_gappy_columns(self, totals: Collection[int]) -> bool:
        """Take no sign from a column that ordinary rows leave empty too. True if there is one."""
        count = min(self.last, SAMPLE)

        def gaps(cells: Sequence[object]) -> int:
            blanks = set(filter(_is_blank, set(cells[:count])))
            places = {p for p in range(count) if cells[p] in blanks} if blanks else set()
            return sum(map(self.has_figures, places.difference(totals, self.familiar)))

        self._filled = [cells for cells in self.cells if gaps(cells) <= 1 + count / 30]
        return len(self._filled) < len(self.cells)

    def labels(self, place: int) -> list[str]:
        """The row's cells that are not numbers."""
        return [
            str(cells[place])
            for n, cells in enumerate(self.cells)
            if not _is_blank(cells[place])
            and (n not in self.figures or self.figures[n][place] is None)
        ]

    def label(self, place: int) -> str:
        labels = self.labels(place)
        return next(filter(FAMILIAR.search, labels[:2]), labels[0] if labels else "")

    def words(self, places: list[int]) -> set[str]:
        return {word for place in places for word in self.label(place).casefold().split()}

    def has_figures(self, place: int) -> bool:
        return any(values[place] is not None for values in self.figures.values())

    def has_own_name(self, place: int, others: list[int]) -> bool:
        """Whether it has a label that the others lack, and none that is a date."""
        labels = set(self.labels(place))
        is_new = labels.difference(*map(self.labels, others))
        return bool(is_new) and not any(label[0].isdigit() for label in labels)

    def closes_section(self, place: int, summed: list[int]) -> bool:
        """Whether the rows follow a heading, and a heading or an empty row comes next."""
        if not summed[0] < place < self.last:
            return False
        is_headed = not all(map(self.has_figures, (max(summed[0] - 1, 0), summed[0])))
        return self.is_apart(place + 1) or (is_headed and not self.has_figures(place + 1))

    def is_apart(self, place: int) -> bool:
        """Whether an empty row stands over it."""
        return place > 0 and self.lines[place] > self.lines[place - 1] + 1 + self.is_spaced

    def is_emptier(self, place: int, others: list[int]) -> bool:
        return bool(others) and any(
            _is_blank(cells[place]) and not any(_is_blank(cells[p]) for p in others)
            for cells in self._filled
        )

    def has_word_for_figure(self, place: int, others: list[int]) -> bool:
        """Whether it has a word where the others begin with a date or a serial number."""
        cells = self.cells[0]
        has_word = str(cells[place])[:1].isalpha() and not _is_blank(cells[place])
        return has_word and bool(others) and all(str(cells[p])[:1].isdigit() for p in others)


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING
