"""Lays out a document as a PDF, with the fonts that it needs embedded."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from fpdf import FPDF, FontFace
from fpdf.enums import CellBordersLayout
from matplotlib.ft2font import FT2Font

from tools import ToolError
from tools.builtin.chart import fonts
from tools.builtin.document import blocks, design
from tools.builtin.document.blocks import Block, Paragraph, Span, Table, text_of

LEADING = 1.4
ROOM_AFTER_HEADING = 60  # With less than this below it, a heading moves to the next page.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # With Japanese kana.
# A word or an ideograph, with the punctuation and spaces that may not begin a line.
UNBROKEN = re.compile(rf"\n|(?:[^\n {IDEOGRAPHS}]+|.)[，。、；：！？）」』”》]* *")
FACES = {"": "", "B": "-Bold", "I": "-Oblique", "BI": "-BoldOblique"}


class Pages(FPDF):
    def footer(self) -> None:
        if self.page_no() > 1:
            self.set_y(-design.MARGIN * 0.7)
            self.set_font("sans", size=8)
            self.set_text_color(f"#{design.GREY}")
            self.cell(0, text=str(self.page_no()), align="C")


def write(title: str, content: Sequence[Block]) -> bytes:
    """Raises `ToolError` if no installed font has one of the characters."""
    pdf = Pages(unit="pt", format="A4")
    pdf.alias_nb_pages("")  # Otherwise "{nb}" in the text would become the number of pages.
    pdf.set_title(title)
    pdf.set_margin(design.MARGIN)
    pdf.c_margin = 0
    _add_fonts(pdf, content)
    pdf.add_page()
    pdf.set_draw_color(f"#{design.LINE}")
    pdf.set_line_width(0.6)
    for block, following in zip(content, [*content[1:], None], strict=True):
        pdf.set_text_shaping(_needs_shaping(blocks.all_text([block])))
        if isinstance(block, Paragraph):
            _paragraph(pdf, block)
            in_list = block.marker and isinstance(following, Paragraph) and following.marker
            pdf.ln(design.ITEM_GAP if in_list or block.heading > 1 else design.GAP)
        elif isinstance(block, Table):
            _table(pdf, block)
        else:
            pdf.line(pdf.l_margin, pdf.y + 4, pdf.w - pdf.r_margin, pdf.y + 4)
            pdf.ln(2 * design.GAP)
    return bytes(pdf.output())


def _add_fonts(pdf: FPDF, content: Sequence[Block]) -> None:
    """Load only the fonts that the text needs, since a large one is slow to read."""
    text = blocks.all_text(content)
    main, *others = fonts.files_for(text)
    needed = {("sans", ""), ("sans", "B")}
    for span in blocks.all_spans(content):
        family, face = _font_of(span)
        needed |= {(family, face), (family, _font_of(span, bold=True)[1])}
    for family, face in sorted(needed):
        stem = "DejaVuSansMono" if family == "mono" else "DejaVuSans"
        pdf.add_font(family, face, main.with_stem(stem + FACES[face]))
    fallbacks = ["sans"]
    missing = _lacking(main, set(text) - {"\n"})
    for number, file in enumerate(others):
        if (rest := _lacking(file, missing)) != missing:
            fallbacks.append(f"fallback{number}")
            pdf.add_font(fallbacks[-1], "", file)
            missing = rest
    pdf.set_fallback_fonts(fallbacks, exact_match=False)
    pdf.set_font("sans", size=design.TEXT_SIZE)


def _needs_shaping(text: str) -> bool:
    """Whether letters must be joined, reordered or stacked, as in Arabic, Hebrew or Hindi.

    Other text is not shaped, because shaped text is harder for readers to search and copy.
    """
    has_marks = any(unicodedata.category(char).startswith("M") for char in text)
    return has_marks or blocks.has_right_to_left(text)


def _lacking(file: Path, characters: set[str]) -> set[str]:
    font = FT2Font(str(file))
    return {char for char in characters if not font.get_char_index(ord(char))}


def _font_of(span: Span, bold: bool = False) -> tuple[str, str]:
    """The family and the face, as fpdf2 names them."""
    return "mono" if span.code else "sans", "B" * (bold or span.bold) + "I" * span.italic


def _set_font(pdf: FPDF, span: Span, size: float, bold: bool = False) -> None:
    family, face = _font_of(span, bold)
    pdf.set_font(family, face + "S" * span.struck, size)


def _joined(spans: Sequence[Span]) -> Span:
    """One span for the places where fpdf2 takes only one style: it has what they all share."""
    styles = {(span.bold, span.italic, span.struck, span.code) for span in spans}
    if len(styles) == 1:
        return Span(text_of(spans), *styles.pop())
    # Emphasis can be spared, but a price that was struck out must not look like a valid one.
    if any(span.struck for span in spans):
        raise ToolError(
            "In a PDF, strike out all or none of a table's cell or a right-to-left paragraph."
        )
    return Span(text_of(spans), bold=all(span.bold for span in spans))


def _with_breaks(pdf: FPDF, text: str, width: float) -> str:
    """Break the lines of Chinese and Japanese text, which fpdf2 would break only at spaces."""
    if not re.search(f"[{IDEOGRAPHS}]", text):
        return text
    measure = functools.cache(pdf.get_string_width)
    pieces = []
    used = 0.0
    for piece in UNBROKEN.findall(text):
        if piece == "\n":
            used = 0
        elif used and used + measure(piece) > width - 1:
            pieces.append("\n")
            used = measure(piece)
        else:
            used += measure(piece)
        pieces.append(piece)
    return "".join(pieces)


def _paragraph(pdf: FPDF, paragraph: Paragraph) -> None:
    text = text_of(paragraph.spans)
    is_heading = bool(paragraph.heading)
    size = design.HEADING_SIZES.get(paragraph.heading, design.TEXT_SIZE)
    height = size * LEADING
    if is_heading and pdf.y > pdf.t_margin:
        pdf.ln(design.GAP)
    if pdf.will_page_break(height + is_heading * ROOM_AFTER_HEADING):
        pdf.add_page()
    colour = design.ACCENT if is_heading else design.GREY if paragraph.quoted else "000000"
    pdf.set_text_color(f"#{colour}")
    from_right = blocks.is_right_to_left(text)
    indent = paragraph.depth * design.INDENT
    left = pdf.l_margin + (0 if from_right else indent)
    width = pdf.epw - indent
    if paragraph.marker:
        number = paragraph.marker.number
        mark = "•" if number is None else f".{number}" if from_right else f"{number}."
        pdf.set_font("sans", size=size)
        x = left + width + 5 if from_right else left - 5 - pdf.get_string_width(mark)
        pdf.set_x(x)
        pdf.cell(h=height, text=mark)
    pdf.set_x(left)
    if len(paragraph.spans) <= 1 or blocks.has_right_to_left(text):
        # Only `multi_cell` puts words of both directions in their order.
        _set_font(pdf, _joined(paragraph.spans), size, is_heading)
        align = "R" if from_right else "L"
        text = _with_breaks(pdf, text, width)
        pdf.multi_cell(width, height, text, align=align, new_x="LMARGIN", new_y="NEXT")
        return
    pdf.set_font("sans", size=size)

    with pdf.text_columns(l_margin=left, line_height=LEADING) as column:
        for span in paragraph.spans:
            _set_font(pdf, span, size, is_heading)
            column.write(span.text)


def _table(pdf: FPDF, table: Table) -> None:
    size = design.table_size(table)
    pdf.set_text_color("#000000")
    pdf.set_font("sans", "B", size)  # Bold is the widest that a cell can be.
    widths = design.column_widths(table, pdf.get_string_width)
    pdf.set_font("sans", "", size)
    from_right = blocks.is_right_to_left("".join(map(text_of, table.rows[0])))
    order = slice(None, None, -1 if from_right else 1)
    has_headings = any(table.rows[0])
    try:
        with pdf.table(
            col_widths=widths[order],
            line_height=size * LEADING,
            padding=(4, design.CELL_PADDING),
            v_align="TOP",
            first_row_as_headings=has_headings and len(table.rows) > 1,
            headings_style=FontFace(emphasis="B", fill_color=f"#{design.SHADE}"),
        ) as drawn:
            for cells in table.rows[0 if has_headings else 1 :]:
                row = drawn.row()
                for cell, align in list(zip(cells, table.alignments, strict=True))[order]:
                    span = _joined(cell)
                    family, face = _font_of(span, bold=cells is table.rows[0])
                    row.cell(
                        span.text,
                        align="RIGHT" if from_right and align == "left" else align.upper(),
                        style=FontFace(family, face + "S" * span.struck),
                        border=CellBordersLayout.BOTTOM,
                    )
    except ValueError as error:
        raise ToolError(f"A table does not fit on the page: {error}") from error
    pdf.ln(1.5 * design.GAP)
