"""The measures and colours that a PDF and a Word file share. Lengths are in points."""

from collections.abc import Callable

from tools.builtin.document.blocks import FIGURE, Table, text_of

PAGE_WIDTH, PAGE_HEIGHT = 595.3, 841.9  # This is A4.
MARGIN = 62
TEXT_WIDTH = PAGE_WIDTH - 2 * MARGIN
INDENT = 20
GAP = 8  # This follows a paragraph.
ITEM_GAP = 3  # This follows an item of a list.
CELL_PADDING = 5

TEXT_SIZE = 10
SMALL_SIZE = 9
HEADING_SIZES = {1: 20, 2: 14, 3: 12, 4: 11, 5: 10, 6: 10}

ACCENT = "1F3A5F"
GREY = "595959"
LINE = "C5CCD6"
SHADE = "E9EEF5"

LONGEST_WHOLE_WORD = 110  # A column does not widen for a longer word, such as an address.


def table_size(table: Table) -> float:
    """The size of a table's type, which is smaller if there are many columns."""
    return min(SMALL_SIZE, max(6, 12 - len(table.alignments) / 2))


def column_widths(table: Table, measure: Callable[[str], float]) -> list[float]:
    """Share the page's width among the columns. `measure` gives the width of a text.

    Each column first gets room for its longest word, so that no number is broken. What remains
    goes to the columns whose lines would have to wrap.
    """
    padding = 2 * CELL_PADDING + 2
    least, most = [], []
    for column in zip(*table.rows, strict=True):
        text = "\n".join(map(text_of, column))
        lines = set(text.split("\n"))
        words = {word for line in lines for word in line.split(" ")}
        words |= {line for line in lines if FIGURE.fullmatch(line)}  # It keeps its currency.
        least.append(min(max(map(measure, words)), LONGEST_WHOLE_WORD) + padding)
        most.append(min(max(map(measure, lines)), TEXT_WIDTH) + padding)
    if sum(most) <= TEXT_WIDTH:
        widths = most
    elif sum(least) >= TEXT_WIDTH:
        widths = least
    else:
        share = (TEXT_WIDTH - sum(least)) / (sum(most) - sum(least))
        widths = [low + share * (high - low) for low, high in zip(least, most, strict=True)]
    return [width * TEXT_WIDTH / sum(widths) for width in widths]
