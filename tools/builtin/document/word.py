"""Writes a document as a Word file, with real styles and lists so that it can be edited."""

import datetime
import io
import itertools
import unicodedata
from collections.abc import Sequence
from typing import Any

import docx
from docx.document import Document
from docx.enum.table import WD_TABLE_DIRECTION
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph as WordParagraph

from tools.builtin.document import blocks, design
from tools.builtin.document.blocks import Block, Marker, Paragraph, Span, Table, text_of

FONT, CODE_FONT = "Arial", "Courier New"
TWIPS = 20  # Word measures in twentieths of a point.


def write(title: str, content: Sequence[Block]) -> bytes:
    document = docx.Document()
    about = document.core_properties
    about.title = title
    about.author = about.comments = ""  # The template names its library in both.
    about.created = about.modified = datetime.datetime.now(datetime.UTC)
    _set_up_page(document)
    _set_up_styles(document)
    lists: dict[int, int] = {}
    for before, block, following in zip(
        [None, *content], content, [*content[1:], None], strict=False
    ):
        if isinstance(block, Table):
            if isinstance(before, Table):  # Word joins tables that touch.
                document.add_paragraph()
            _table(document, block)
            continue
        written = document.add_paragraph()
        if isinstance(block, Paragraph):
            _paragraph(document, written, block, lists)
            if block.marker and isinstance(following, Paragraph) and following.marker:
                written.paragraph_format.space_after = Pt(design.ITEM_GAP)
        else:
            _add(_add(_properties(written), "pBdr"), "bottom", val="single", color=design.LINE)
            written.paragraph_format.line_spacing = Pt(4)
        if isinstance(before, Table):
            written.paragraph_format.space_before = Pt(1.5 * design.GAP)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _add(parent: Any, tag: str, **attributes: object) -> Any:
    """Append an element that python-docx has no method for."""
    named = {qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    parent.append(element := OxmlElement(f"w:{tag}", named))
    return element


def _properties(paragraph: WordParagraph) -> Any:
    return paragraph.paragraph_format.element.get_or_add_pPr()


def _set_up_page(document: Document) -> None:
    page = document.sections[0]
    page.page_width, page.page_height = Pt(design.PAGE_WIDTH), Pt(design.PAGE_HEIGHT)
    page.left_margin = page.right_margin = Pt(design.MARGIN)
    page.top_margin = page.bottom_margin = Pt(design.MARGIN)
    page.different_first_page_header_footer = True
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add(footer.paragraph_format.element, "fldSimple", instr="PAGE")


def _set_up_styles(document: Document) -> None:
    normal = document.styles["Normal"]
    normal.font.name = FONT
    normal.font.size = Pt(design.TEXT_SIZE + 0.5)
    normal.paragraph_format.space_after = Pt(design.GAP)
    document.styles["Quote"].font.color.rgb = RGBColor.from_string(design.GREY)
    for level, size in design.HEADING_SIZES.items():
        heading = document.styles[f"Heading {level}"]
        heading.element.rPr.rFonts.attrib.clear()  # The theme's font would win over ours.
        heading.font.name = FONT
        heading.font.size = Pt(size)
        heading.font.bold = True
        heading.font.color.rgb = RGBColor.from_string(design.ACCENT)
        heading.paragraph_format.space_before = Pt(1.5 * design.GAP)
        heading.paragraph_format.space_after = Pt(design.GAP if level == 1 else design.ITEM_GAP)


def _paragraph(
    document: Document, written: WordParagraph, paragraph: Paragraph, lists: dict[int, int]
) -> None:
    """`lists` holds Word's number for each list that has begun."""
    if paragraph.heading:
        written.style = f"Heading {paragraph.heading}"
    elif paragraph.quoted:
        written.style = "Quote"
    if marker := paragraph.marker:
        if marker.list_id not in lists:
            lists[marker.list_id] = _new_list(document, marker, paragraph.depth)
        numbering = _properties(written).get_or_add_numPr()
        _add(numbering, "ilvl", val=0)
        _add(numbering, "numId", val=lists[marker.list_id])
    _fill(written, paragraph.spans, blocks.is_right_to_left(text_of(paragraph.spans)))
    if paragraph.depth and not marker:
        written.paragraph_format.left_indent = Pt(paragraph.depth * design.INDENT)


def _new_list(document: Document, first: Marker, depth: int) -> int:
    """Define a list of its own, so that it does not continue the numbers of the one before."""
    numbering = document.part.numbering_part.element
    key = 1 + max(map(int, numbering.xpath("w:abstractNum/@w:abstractNumId")))
    definition = _add(numbering, "abstractNum", abstractNumId=key)
    numbering.insert(0, definition)  # Definitions must come before their uses.
    level = _add(definition, "lvl", ilvl=0)
    _add(level, "start", val=1 if first.number is None else first.number)
    _add(level, "numFmt", val="bullet" if first.number is None else "decimal")
    _add(level, "lvlText", val="•" if first.number is None else "%1.")
    indent = design.INDENT * TWIPS
    _add(_add(level, "pPr"), "ind", left=depth * indent, hanging=indent)
    return int(numbering.add_num(key).numId)


def _fill(
    paragraph: WordParagraph,
    spans: Sequence[Span],
    runs_from_right: bool,
    bold: bool = False,
    size: float = 0,
) -> None:
    """Add the text. Call it before setting spacing or alignment, which follow `bidi` in the XML."""
    if runs_from_right:
        _add(_properties(paragraph), "bidi")
    for span in spans:
        for text, from_right in _by_direction(span.text):
            font = paragraph.add_run(text).font
            # None leaves the matter to the paragraph's style.
            font.bold = font.cs_bold = bold or span.bold or None
            font.italic = font.cs_italic = span.italic or None
            font.strike = span.struck or None
            font.rtl = from_right or None
            if span.code:
                font.name = CODE_FONT
            if size:
                font.size = Pt(size)


def _by_direction(text: str) -> list[tuple[str, bool]]:
    """Split text where its letters change direction, since Word marks that on each run."""
    from_right = blocks.is_right_to_left(text)

    def direction(char: str) -> bool:
        nonlocal from_right
        if char.isalpha():
            from_right = blocks.has_right_to_left(char)
        return from_right

    return [("".join(run), key) for key, run in itertools.groupby(text, direction)]


def _table(document: Document, table: Table) -> None:
    size = design.table_size(table)

    def estimate(text: str) -> float:
        """The reader's fonts are unknown, so a width cannot be measured."""
        return size * sum(1 if unicodedata.east_asian_width(c) in "WF" else 0.7 for c in text)

    widths = design.column_widths(table, estimate)
    written = document.add_table(0, len(widths))
    written.autofit = False
    from_right = blocks.is_right_to_left("".join(map(text_of, table.rows[0])))
    if from_right:
        written.table_direction = WD_TABLE_DIRECTION.RTL
    for column, width in zip(written.columns, widths, strict=True):
        column.width = Pt(width)
    for cells in table.rows[0 if any(table.rows[0]) else 1 :]:
        is_heading = cells is table.rows[0]
        row = written.add_row()
        for cell, spans, align in zip(row.cells, cells, table.alignments, strict=True):
            paragraph = cell.paragraphs[0]
            _fill(paragraph, spans, from_right, is_heading, size)
            paragraph.alignment = WD_ALIGN_PARAGRAPH.from_xml(align)
            form = paragraph.paragraph_format
            form.space_before = form.space_after = Pt(3)
            form.keep_with_next = is_heading or None
            cell_element = form.element.getparent()
            properties = cell_element.get_or_add_tcPr()
            _add(_add(properties, "tcBorders"), "bottom", val="single", sz=4, color=design.LINE)
            if is_heading:
                _add(properties, "shd", val="clear", fill=design.SHADE)
        row_properties = cell_element.getparent().get_or_add_trPr()
        _add(row_properties, "cantSplit")
        if is_heading:
            _add(row_properties, "tblHeader")  # It is repeated on each page.
