"""Clues besides arithmetic that a row is a total: its label, empty cells and gaps around it."""

import re
from collections.abc import Collection, Sequence

from tools.documents.columns import MISSING, Column

SAMPLE = 1000  # This many rows are sampled to see which columns are usually filled.
# Words for "total" are only a clue. A total may lack one, and Total may be a company's name.
FAMILIAR = re.compile(
    r"\b(((grand|sub)[ -]?)?total(s|es?|i)?|sum|(gesamt|zwischen)?(summe|ergebnis)|gesamt|suma"
    r"|итого?|всего)\b|[合总總小] *[计計]|汇总",
    re.IGNORECASE,
)

Figures = list[float | None]


class RowSigns:
    """Answers questions about a table's rows.

    A `place` is a row's index in the table. `lines` holds the rows' numbers in the file.
    """

    def __init__(self, lines: Sequence[int], columns: Sequence[Column]) -> None:
        self.lines = lines
        self.last = len(lines) - 1
        self.figures = {n: found for n, column in enumerate(columns) if (found := column.figures())}
        self.cells = [column.cells for column in columns]
        self._filled = self.cells  # In these columns, an empty cell is unusual enough to be a clue.
        # Some exports put an empty line after every row.
        self.is_spaced = bool(lines) and lines[-1] - lines[0] > 1.5 * len(lines)
        self.familiar: set[int] = set()  # The rows with a label such as Total.
        for column in columns if self.figures else ():
            if column.kind == "TEXT" and FAMILIAR.search("\n".join(column.texts)):
                words = set(filter(FAMILIAR.search, column.texts))
                places = (place for place, cell in enumerate(column.cells) if cell in words)
                self.familiar.update(p for p in places if FAMILIAR.search(self.label(p)))

    def discount_gappy_columns(self, totals: Collection[int]) -> bool:
        """Ignore empty cells in columns that ordinary rows often leave empty.

        Return whether there are such columns.
        """
        count = min(self.last, SAMPLE)

        def gaps(cells: Sequence[object]) -> int:
            blanks = MISSING.intersection(cells[:count])
            places = {p for p in range(count) if cells[p] in blanks} if blanks else set()
            return sum(map(self.has_figures, places.difference(totals, self.familiar)))

        self._filled = [cells for cells in self.cells if gaps(cells) <= 1 + count / 30]
        return len(self._filled) < len(self.cells)

    def labels(self, place: int) -> list[str]:
        """Return the row's cells that are not numbers."""
        return [
            str(cells[place])
            for n, cells in enumerate(self.cells)
            if cells[place] not in MISSING
            and (n not in self.figures or self.figures[n][place] is None)
        ]

    def label(self, place: int) -> str:
        """Return the row's main label, preferring one with a word for "total"."""
        labels = self.labels(place)
        return next(filter(FAMILIAR.search, labels[:2]), labels[0] if labels else "")

    def words(self, places: list[int]) -> set[str]:
        """Return the words in these rows' labels, in lower case."""
        return {word for place in places for word in self.label(place).casefold().split()}

    def has_figures(self, place: int) -> bool:
        return any(values[place] is not None for values in self.figures.values())

    def has_own_name(self, place: int, others: list[int]) -> bool:
        """Whether the row has a label that the others lack, and no label that is a date."""
        labels = set(self.labels(place))
        is_new = labels.difference(*map(self.labels, others))
        return bool(is_new) and not any(label[0].isdigit() for label in labels)

    def closes_section(self, place: int, summed: list[int]) -> bool:
        """Whether an empty row comes next, or headings stand before `summed` and after the row."""
        if not summed[0] < place < self.last:
            return False
        is_headed = not all(map(self.has_figures, (max(summed[0] - 1, 0), summed[0])))
        return self.is_apart(place + 1) or (is_headed and not self.has_figures(place + 1))

    def is_apart(self, place: int) -> bool:
        """Whether there is an empty row above this one."""
        return place > 0 and self.lines[place] > self.lines[place - 1] + 1 + self.is_spaced

    def is_emptier(self, place: int, others: list[int]) -> bool:
        """Whether the row leaves a cell empty that all the others fill."""
        return bool(others) and any(
            cells[place] in MISSING and not any(cells[p] in MISSING for p in others)
            for cells in self._filled
        )

    def has_word_for_figure(self, place: int, others: list[int]) -> bool:
        """Whether the row begins with a word where the others have a date or a serial number."""
        cells = self.cells[0]
        has_word = str(cells[place])[:1].isalpha() and cells[place] not in MISSING
        return has_word and bool(others) and all(str(cells[p])[:1].isdigit() for p in others)
