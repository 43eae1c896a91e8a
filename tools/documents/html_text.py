"""Turns an HTML mail into the text that a person would see on a computer or on a phone.

What changes the meaning is kept in Markdown's notation: quotations, struck-out words and lists.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder

from cssselect2 import ElementWrapper

from tools.documents.html_styles import UNSTYLED, Style, Styled, StyleSheets, pixels

LONGEST_HTML = 2_000_000  # Characters beyond this many are left out.
LONGEST_MARGIN = 60  # Characters. Deeper quotations and lists are indented no further.
LONGEST_FOOTER = 300  # A mail of pictures may have this many characters of text beside them.
BANNER_WIDTH = 300  # Pixels. A picture as wide as this is more than a logo.
BLOCKS = {
    *("p", "div", "hr", "tr", "li", "dt", "dd", "table", "blockquote", "pre", "ol", "ul"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "address"),
}
LIST_TYPES = {"decimal": "1", "lower-alpha": "a", "upper-alpha": "A", "lower-latin": "a"}
LIST_TYPES |= {"upper-latin": "A", "lower-roman": "i", "upper-roman": "I", "none": "none"}
ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
SPACES = re.compile(r"\s+")


class Reading(NamedTuple):
    text: str
    is_mostly_pictures: bool = False


def visible_text(html: str) -> str:
    """Convert HTML to plain text, leaving out whatever a reader would not see."""
    return read(html).text


def read(html: str) -> Reading:
    """Return the visible text, and whether the message seems to be in pictures instead."""
    from lxml import etree

    parser = etree.HTMLParser(target=_Tree(), huge_tree=True, encoding="utf-8")
    parser.feed(html[:LONGEST_HTML].encode(errors="replace") or b" ")
    reader = _Reader(parser.close())
    text = re.sub(r"\n{3,}", "\n\n", reader.read()).strip()
    cut = "\n(The rest is too long to read.)" if len(html) > LONGEST_HTML else ""
    return Reading(text + cut, reader.is_mostly_pictures)


class _Tree:
    """A target for lxml's parser. Unlike lxml's own tree, this one may be of any depth."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._root = self._builder.start("document", {})  # Mail often has text after </html>.

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._builder.start(tag, dict(attributes))

    def end(self, tag: str) -> None:
        self._builder.end(tag)

    def data(self, text: str) -> None:
        self._builder.data(text)

    def close(self) -> Element:
        self._builder.end("document")
        return self._root


@dataclass
class _List:
    type: str  # As in HTML's `type` attribute, or "-" for bullets.
    next: int = 1
    step: int = 1


@dataclass
class _Open:
    """An element whose end has not been reached."""

    element: Element
    children: Iterator[Any]
    styled: Styled
    margin: str = ""  # What each of its lines begins with.
    list: _List | None = None
    link: str = ""


class _Lines:
    """Collects text into lines, each with its margin and with its struck-out words marked."""

    def __init__(self) -> None:
        self.done: list[str] = []
        self.first_margin = ""  # A list item's number, which replaces the next line's margin.
        self._margin = ""
        self._runs: list[tuple[bool, list[str]]] = []

    @property
    def last_piece(self) -> str:
        return self._runs[-1][1][-1] if self._runs else ""

    def add(self, text: str, margin: str, struck: bool = False) -> None:
        if not self._runs:
            self._margin = self.first_margin + margin[len(self.first_margin) :]
            self.first_margin = ""
        if not self._runs or self._runs[-1][0] != struck:
            self._runs.append((struck, []))
        self._runs[-1][1].append(text)

    def end_line(self, even_if_empty: bool = False) -> None:
        if self._runs or even_if_empty:
            runs = ((struck, "".join(pieces)) for struck, pieces in self._runs)
            line = "".join(_struck(text) if struck else text for struck, text in runs)
            self.done.append((self._margin + line).rstrip())
        self._runs = []
        self._margin = ""


class _Reader:
    """Walks a document, without recursion, and writes down what can be seen."""

    def __init__(self, root: Element) -> None:
        self._sheets = StyleSheets(root)
        self._lines = _Lines()
        children = ElementWrapper.from_html_root(root).iter_children()
        self._open = [_Open(root, children, UNSTYLED)]
        self._previous_tag = ""
        self._picture_widths: list[float] = []
        self._characters = 0  # Those of links and of pictures' descriptions are not counted.

    @property
    def is_mostly_pictures(self) -> bool:
        widths = self._picture_widths
        if not widths or self._characters > LONGEST_FOOTER:
            return False
        return not self._characters or len(widths) > 1 or widths[0] >= BANNER_WIDTH

    def read(self) -> str:
        while self._open:
            child = next(self._open[-1].children, None)
            if child is None:
                self._end()
            else:
                self._start(child)
        self._lines.end_line()
        return "\n".join(self._lines.done)

    def _start(self, wrapper: Any) -> None:
        outer, element = self._open[-1], wrapper.etree_element
        tag = element.tag
        styled = self._sheets.styled(wrapper, outer.styled)
        if styled.is_gone:
            self._write(element.tail)
            return
        link = element.get("href", "") if tag == "a" else outer.link
        here = _Open(element, wrapper.iter_children(), styled, outer.margin, outer.list, link)
        self._open.append(here)
        if tag in BLOCKS or tag == "br":
            self._lines.end_line(even_if_empty=tag == "br")
        if tag == "blockquote" and not _only_indents(element, styled.style):
            here.margin += "> "
        elif tag in ("ol", "ul"):
            here.list = _list(element, styled.style)
            here.margin += "  " if outer.element.tag in ("ol", "ul") else ""
        elif tag == "li":
            marker = _next_marker(here.list or _List("-"), element, styled.style)
            waiting = self._lines.first_margin
            self._lines.first_margin = waiting + here.margin[len(waiting) :] + marker
            here.margin += " " * len(marker)
        elif tag == "img":
            self._picture(here)
        elif tag == "sup":
            self._write("^")
        elif tag in ("td", "th") and self._previous_tag != "tr":
            # An empty cell gets a separator too, or the columns would shift.
            self._lines.add(" | ", here.margin)
        here.margin = here.margin[:LONGEST_MARGIN]
        self._previous_tag = tag
        self._write(element.text)

    def _end(self) -> None:
        here = self._open[-1]
        tag = here.element.tag
        is_link = tag == "a" and re.fullmatch(r"(?:https?://|mailto:)\S{1,500}", here.link)
        if is_link and here.link.removeprefix("mailto:") != self._lines.last_piece.strip():
            self._write(f" ({here.link})")
        if tag in BLOCKS:
            self._lines.end_line()
        if tag == "li":
            self._lines.first_margin = ""
        self._open.pop()
        if self._open:
            self._write(here.element.tail)

    def _write(self, text: str | None) -> None:
        here = self._open[-1]
        look = here.styled.text_look
        if not text or look is None:
            return
        self._characters += 0 if here.link else len(text.strip(" \t\r\n\xa0|"))
        if not look.preformatted:
            text = SPACES.sub(" ", text)
            text = text if self._lines.last_piece[-1:].strip() else text.lstrip()
        for number, line in enumerate(text.split("\n")):
            if number:
                self._lines.end_line(even_if_empty=True)
            if line:
                self._lines.add(line, here.margin, look.struck)

    def _picture(self, here: _Open) -> None:
        style, looks = here.styled.style, here.styled.looks
        width, height = (pixels(style.get(name, "")) for name in ("width", "height"))
        is_dot = any(size is not None and size <= 2 for size in (width, height))
        if is_dot or not any(look.shows_pictures for look in looks):
            return
        self._picture_widths.append(width or 0)
        if words := " ".join(here.element.get("alt", "").split()):
            self._lines.add(f"[Picture: {words}]", here.margin, looks[0].struck)


def _struck(text: str) -> str:
    words = text.strip()
    return text.replace(words, f"~~{words}~~", 1) if words else text


def _only_indents(element: Element, style: Style) -> bool:
    """Gmail's indent button makes a blockquote without the line that a quotation has."""
    has_no_line = style.get("border") == "none" and "border-left" not in style
    return has_no_line and element.get("type") != "cite" and "40px" in style.get("margin", "")


def _list_type(element: Element, style: Style, default: str) -> str:
    named = (LIST_TYPES.get(word) for word in style.get("list-style-type", "").split())
    given = element.get("type", "")
    return next(filter(None, named), given if given in LIST_TYPES.values() else default)


def _list(element: Element, style: Style) -> _List:
    type = _list_type(element, style, "1" if element.tag == "ol" else "-")
    if "reversed" in element.attrib:
        return _List(type, _number(element.get("start"), len(element.findall("li"))), step=-1)
    return _List(type, _number(element.get("start"), 1))


def _next_marker(items: _List, item: Element, style: Style) -> str:
    """Count an item, and return its bullet or number."""
    number = _number(item.get("value"), items.next)
    items.next = number + items.step
    type = _list_type(item, style, items.type)
    if type in ("none", "-"):
        return "- " if type == "-" else ""
    if type == "1" or not 0 < number < 4000:
        return f"{number}. "
    label = ""
    if type in "aA":
        while number:
            number, letter = divmod(number - 1, 26)
            label = chr(ord("a") + letter) + label
    else:
        for letters, value in ROMAN.items():
            count, number = divmod(number, value)
            label += letters * count
    return f"{label.upper() if type.isupper() else label}. "


def _number(text: str | None, default: int) -> int:
    return int(found[0]) if (found := re.match(r"\s*-?\d{1,9}", text or "")) else default
