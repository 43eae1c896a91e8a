"""Parses Markdown into the paragraphs and tables that both kinds of document are made of.

HTML stays text, a link's address is written out, and a picture is refused. So nothing that the
writers get can name a thing to fetch.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tools import ToolError

MOST_COLUMNS = 14
DEEPEST = 8  # This limits lists and quotations within each other.
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
FIGURE = re.compile(r"[-−+(]?(?:[^\w\s]|[A-Z]{3})?\s?\d[\d\s.,'’]*[^\d\s]{0,4}")
CELL_BORDER = re.compile(r"(?<!\\)\|")


@dataclass(frozen=True)
class Span:
    """A piece of text in one style."""

    text: str
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False


@dataclass(frozen=True)
class Marker:
    """The bullet or the number of a list's item."""

    list_id: int
    number: int | None


@dataclass(frozen=True)
class Paragraph:
    spans: list[Span]
    heading: int = 0  # This is the heading's level, or 0 for other text.
    depth: int = 0  # This counts the lists and quotations around it.
    quoted: bool = False
    marker: Marker | None = None


@dataclass(frozen=True)
class Table:
    rows: list[list[list[Span]]]  # The first row holds the headings.
    alignments: list[str]  # Each is "left", "center" or "right".


class Rule:
    """A line across the page."""


Block = Paragraph | Table | Rule


def parse(markdown: str) -> list[Block]:
    """Raises `ToolError` for anything that would otherwise be left out of the document."""
    # A tab becomes spaces, since fonts have no glyph for it.
    text = CONTROLS.sub("", "\n".join(markdown.splitlines())).expandtabs(4)
    parser = MarkdownIt("js-default").disable("reference")  # It would hide "[1]: a source".
    tree = SyntaxTreeNode(parser.parse(text))
    blocks = list(_blocks(tree.children, Paragraph([]), text.split("\n")))
    if not all_text(blocks).strip():
        raise ToolError("The document has no text.")
    return blocks


def text_of(spans: Sequence[Span]) -> str:
    return "".join(span.text for span in spans)


def all_text(blocks: Sequence[Block]) -> str:
    return text_of(all_spans(blocks))


def all_spans(blocks: Sequence[Block]) -> list[Span]:
    spans = []
    for block in blocks:
        if isinstance(block, Paragraph):
            spans += block.spans
        elif isinstance(block, Table):
            spans += [span for row in block.rows for cell in row for span in cell]
    return spans


def title_of(blocks: Sequence[Block]) -> str:
    """The first heading, if there is one."""
    headings = (block for block in blocks if isinstance(block, Paragraph) and block.heading)
    return next((text_of(heading.spans)[:200] for heading in headings), "")


def has_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(char) in ("R", "AL") for char in text)


def is_right_to_left(text: str) -> bool:
    """Whether the text runs from the right, which its first letter decides."""
    return has_right_to_left(next(filter(str.isalpha, text), ""))


def _blocks(
    nodes: Sequence[SyntaxTreeNode], setting: Paragraph, lines: list[str]
) -> Iterator[Block]:
    """Flatten the tree. `setting` is an empty paragraph with the depth that these nodes have."""
    if setting.depth > DEEPEST:
        raise ToolError(f"Lists and quotations may be nested {DEEPEST} deep.")
    deeper = replace(setting, depth=setting.depth + 1)
    for node in nodes:
        match node.type:
            case "heading":
                yield replace(setting, spans=list(_spans(node)), heading=int(node.tag[1]))
            case "paragraph":
                yield replace(setting, spans=list(_spans(node)))
            case "fence" | "code_block":
                yield replace(setting, spans=[Span(node.content.rstrip("\n"), code=True)])
            case "blockquote":
                yield from _blocks(node.children, replace(deeper, quoted=True), lines)
            case "bullet_list" | "ordered_list":
                yield from _items(node, deeper, lines)
            case "table":
                yield _table(node, lines)
            case "hr":
                yield Rule()


def _items(node: SyntaxTreeNode, setting: Paragraph, lines: list[str]) -> Iterator[Block]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        marker = Marker(id(node), number if node.type == "ordered_list" else None)
        blocks = list(_blocks(item.children, setting, lines))
        first = blocks.pop(0) if blocks and item.children[0].type == "paragraph" else setting
        assert isinstance(first, Paragraph)
        yield replace(first, marker=marker)
        yield from blocks


def _table(node: SyntaxTreeNode, lines: list[str]) -> Table:
    rows = [row for part in node.children for row in part.children]
    headings = rows[0].children
    if len(headings) > MOST_COLUMNS:
        raise ToolError(f"A page has room for {MOST_COLUMNS} columns. Split the table.")
    for row in rows[1:]:
        # Markdown drops surplus cells without a word, and one of them may be the price.
        assert row.map
        line = lines[row.map[0]].lstrip("> ").removeprefix("|")
        if "".join(CELL_BORDER.split(line)[len(headings) :]).strip():
            raise ToolError(f"Line {row.map[0] + 1} has more cells than its table has headings.")
    cells = [[list(_spans(cell)) for cell in row.children] for row in rows]
    alignments = []
    for place, heading in enumerate(headings):
        texts = [text for row in cells[1:] if (text := text_of(row[place]))]
        usual = "right" if texts and all(map(FIGURE.fullmatch, texts)) else "left"
        alignments.append(str(heading.attrs.get("style", usual)).removeprefix("text-align:"))
    return Table(cells, alignments)


def _spans(parent: SyntaxTreeNode, style: Span = Span("")) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "text":
                # <br> is the only way to break a line in a table's cell.
                text = re.sub(r"<br ?/?>", "\n", node.content)
                if text:
                    yield replace(style, text=CONTROLS.sub("", text))
            case "code_inline":
                yield replace(style, text=node.content, code=True)
            case "softbreak" | "hardbreak":  # An address keeps its lines.
                yield replace(style, text="\n")
            case "strong":
                yield from _spans(node, replace(style, bold=True))
            case "em":
                yield from _spans(node, replace(style, italic=True))
            case "s":
                yield from _spans(node, replace(style, struck=True))
            case "link":
                label = list(_spans(node, style))
                yield from label
                address = str(node.attrs["href"]).removeprefix("mailto:")
                if address and node.markup != "autolink" and address != text_of(label):
                    yield replace(style, text=f" ({address})")
            case "image":
                raise ToolError("A document cannot hold pictures. Leave them out.")
            case _:
                yield from _spans(node, style)
