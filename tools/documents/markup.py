"""Reads HTML tables and XML Spreadsheet 2003 into grids. Banks export both as `.xls`."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from tools.documents.grids import Cell, Grid, unmerged

OFFICE = "{urn:schemas-microsoft-com:office:spreadsheet}"


def sheets(text: str) -> list[Grid]:
    """Return a grid for each table in a page, or for each sheet in an XML workbook."""
    content = text.strip().encode()
    if re.search(r"<(\w+:)?Worksheet\b", text) and OFFICE[1:-1] in text:
        parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, recover=True)
        book = etree.fromstring(content, parser)
        return [] if book is None else list(map(_worksheet, book.iter(f"{OFFICE}Worksheet")))
    page = etree.fromstring(content, etree.HTMLParser(encoding="utf-8", huge_tree=True))
    return [] if page is None else list(_tables(page))


def _tables(page: Any) -> Iterator[Grid]:
    etree.strip_elements(page, "script", "style", "title", etree.Comment, with_tail=False)
    for element in page.iter("br", "p", "div", "td", "th", "h1", "h2", "h3", "caption"):
        element.tail = " " + (element.tail or "")
    found = []
    # A table that contains another is only page layout.
    for table in page.xpath("//table[not(.//table)]"):
        rows = sorted(table.iter("tr"), key=lambda row: row.getparent().tag == "tfoot")
        found.append([list(map(_html_cell, row.iter("td", "th"))) for row in rows])
        words = " ".join(map(_words, table.findall("caption")))
        table.clear(keep_tail=True)
        # This private-use character marks the table's place in the page's text.
        table.text = words + "\ue000"
    *captions, after = _words(page).split("\ue000")
    waiting: list[list[Cell]] = []  # A header is often a table of its own, above the rows.
    before = ""
    for number, (cells, caption) in enumerate(zip(found, captions, strict=False), 1):
        waiting = waiting + cells
        before = before + caption
        if len(cells) > 1 or number == len(found):
            words = before + after if number == len(found) else before
            yield unmerged("", dict(enumerate(waiting, 1)), words.strip())
            waiting = []
            before = ""


def _html_cell(cell: Any) -> Cell:
    return Cell(_words(cell), _count(cell.get("colspan")) or 1, _count(cell.get("rowspan")) or 1)


def _worksheet(sheet: Any) -> Grid:
    rows = {}
    line = 0
    for row in sheet.iter(f"{OFFICE}Row"):
        line = max(line + 1, _count(_attribute(row, "Index")))
        rows[line] = [
            Cell(
                _value(cell.find(f"{OFFICE}Data")),
                _count(_attribute(cell, "MergeAcross")) + 1,
                _count(_attribute(cell, "MergeDown")) + 1,
                _count(_attribute(cell, "Index")),
            )
            for cell in row.iterchildren(f"{OFFICE}Cell")
        ]
    return unmerged(_attribute(sheet, "Name"), rows)


def _value(data: Any) -> Any:
    if data is None:
        return ""
    text = _words(data)
    kind = _attribute(data, "Type")
    with contextlib.suppress(ValueError):
        if kind == "Number" and re.fullmatch(r"[-+.\d]{1,40}([eE][-+]?\d\d?)?", text):
            return float(text)
        if kind == "DateTime":
            return datetime.datetime.fromisoformat(text)
    return text == "1" if kind == "Boolean" else text


def _attribute(element: Any, name: str) -> str:
    return str(element.get(OFFICE + name) or element.get(name, ""))


def _words(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def _count(text: str | None) -> int:
    return int(digits[1]) if (digits := re.match(r"\s*(\d{1,9})", text or "")) else 0
