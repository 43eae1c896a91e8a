"""Turns spans, and the model's Markdown, into plain text with marked ranges.

Models write `List<String>`, `2*3*4` and `C:\\temp` without escaping them, so whatever is not
clearly formatting stays in the text.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from bot.chat import urls
from bot.chat.messages import SEAL, Span
from tools.support.redaction import scrub
from tools.support.text import aligned

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode as Node

    InlineRule = Callable[[StateInline, bool], bool]

EMPHASES = {"strong": "bold", "em": "italic", "s": "strikethrough"}
MAY_BE_MARKDOWN = re.compile(r"[*_`~\[|\\]|^\s*[-#>]|^ {4}", re.MULTILINE)
# An asterisk right after one of these characters is part of a word, and opens no emphasis.
GLUED = re.compile(r"""[^\s(\[{"'*_~:\x80-\U0010ffff]""")
WINDOWS_PATH = re.compile(r":\\|\\[A-Za-z]")
LINK = re.compile(r"https?://[^\s/]+\.[^\s/]", re.IGNORECASE)
LOCKS = re.compile("[🔏🔐🔒🔓]")  # The seal, and what could be taken for it.
LANGUAGE = re.compile(r"[\w+#.-]{1,30}")
TABLE_RULE = re.compile(r"[\s>|:-]+")  # The line under a table's header.
MOST_MISSING_CELLS = 2000  # A long text may lack more, in proportion to its length.


class Mark(NamedTuple):
    """A range of text with one style. `start` and `end` count code points.

    `detail` is a link's URL, a code block's language or a mentioned person's id.
    """

    start: int
    end: int
    style: str
    detail: str = ""


class Styled(NamedTuple):
    """Plain text, and the marks that style it."""

    text: str = ""
    marks: Sequence[Mark] = ()

    def marked(self, style: str, detail: str = "") -> "Styled":
        """Return this text with one more style over all of it."""
        # A style is never nested in itself, and a link holds no code.
        banned = {style, "code"} if style == "link" else {style}
        inner = [mark for mark in self.marks if mark.style not in banned]
        if not self.text:
            return Styled()
        return Styled(self.text, [Mark(0, len(self.text), style, detail), *inner])


def join(parts: Iterable[Styled], between: str = "") -> Styled:
    """Concatenate styled texts, moving their marks to match."""
    texts: list[str] = []
    marks: list[Mark] = []
    at = 0
    for part in parts:
        texts.append(part.text)
        marks += [Mark(m.start + at, m.end + at, m.style, m.detail) for m in part.marks]
        at += len(part.text) + len(between)
    return Styled(between.join(texts), marks)


def render(spans: Iterable[Span]) -> Styled:
    """Turn spans into styled text, hiding secrets and any imitation of the seal."""
    return join(map(_span, spans))


def _span(span: Span) -> Styled:
    text = scrub(span.text)
    if span.style == "markdown":
        return _with_known_links(from_markdown(LOCKS.sub("", text)), span.known_links)
    if span.style == "seal":
        return Styled(text)
    text = text.replace(SEAL.text[0], f"⟨U+{ord(SEAL.text[0]):X}⟩")
    return Styled(text).marked(span.style, scrub(span.url)) if span.style else Styled(text)


def _with_known_links(styled: Styled, known: Sequence[str]) -> Styled:
    """Keep only links to `known` URLs, and show the host of each.

    Any other URL is shown in full as code, so that it cannot be tapped.
    """
    if not styled.marks and not urls.may_be_in(styled.text):
        return styled
    for link in sorted((m for m in styled.marks if m.style == "link"), reverse=True):
        label, host = styled.text[link.start : link.end], urls.host(link.detail)
        if urls.key(link.detail) in known:
            shows_host = urls.key(label) == urls.key(link.detail) and label.isascii()
            styled = _inserted(styled, link.end, "" if shows_host else f" ({host})")
        else:
            marks = [m for m in styled.marks if (m.start, m.style) != (link.start, "link")]
            added = "" if label == link.detail else f" ({link.detail})"
            styled = _inserted(Styled(styled.text, marks), link.end, added)
    covered = bytearray(len(styled.text))
    for mark in styled.marks:
        if mark.style in ("code", "pre", "link"):
            covered[mark.start : mark.end] = b"\1" * (mark.end - mark.start)
    free = "".join(" " if hidden else c for c, hidden in zip(styled.text, covered, strict=True))
    hosts, marks = {urls.host(key) for key in known}, list(styled.marks)
    for found in urls.TAPPABLE.finditer(free):
        if (url := urls.trimmed(found[0])) not in hosts and urls.key(url) not in known:
            marks.append(Mark(found.start(), found.start() + len(url), "code"))
    return Styled(styled.text, marks)


def _inserted(styled: Styled, at: int, text: str) -> Styled:
    """Insert text at an offset. A mark that ends exactly there does not grow to cover it."""
    if not text:
        return styled

    def moved(mark: Mark) -> Mark:
        start = mark.start + len(text) if mark.start >= at else mark.start
        end = mark.end + len(text) if mark.end > at else mark.end
        return mark._replace(start=start, end=end)

    return Styled(styled.text[:at] + text + styled.text[at:], list(map(moved, styled.marks)))


def from_markdown(source: str) -> Styled:
    """Parse Markdown. If that would lose any letter or digit, the source is returned as it is."""
    if not MAY_BE_MARKDOWN.search(source):
        return Styled(source)
    from markdown_it.tree import SyntaxTreeNode

    source = source.replace("\r\n", "\n").replace("\r", "\n")
    if _missing_cells(source) > MOST_MISSING_CELLS + len(source) // 4:
        return Styled(source)
    try:
        styled = _blocks(SyntaxTreeNode(_parser().parse(source)), source.split("\n"))
    except RecursionError:
        return Styled(source)
    # The parser drops deeply nested text and a table's surplus cells, so check for losses.
    kept = Counter(styled.text + "".join(mark.detail for mark in styled.marks))
    lost = any(character.isalnum() for character in Counter(source) - kept)
    return Styled(source) if lost or not styled.text.strip() else styled


def _missing_cells(source: str) -> int:
    """Estimate how many empty cells the parser would add to the short rows of tables.

    A few lines under a very wide header would cost as much as a huge table.
    """
    missing = width = 0
    for line in source.split("\n"):
        if not line.strip(" \t"):
            width = 0
        elif TABLE_RULE.fullmatch(line):
            width = max(width, line.count("|"))
        missing += max(0, width - line.count("|"))
    return missing


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import emphasis, escape, strikethrough

    def careful_escape(state: "StateInline", silent: bool) -> bool:
        """Treat a backslash as an escape only before Markdown's signs, and never in a path."""
        if state.src[state.pos] != "\\" or state.src[state.pos + 1 : state.pos + 2] not in "*_`|#~":
            return False
        nearby = state.src[max(0, state.pos - 100) : state.pos + 100]
        return not WINDOWS_PATH.search(nearby) and escape(state, silent)

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return bool(LINK.match(url))

        def normalizeLink(self, url: str) -> str:
            return url

    parser = Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.core.ruler.before("inline", "lay_out_tables", _lay_out_tables)
    parser.inline.ruler.at("escape", careful_escape)
    parser.inline.ruler.at("emphasis", _allowing_cjk(emphasis.tokenize))
    parser.inline.ruler.at("strikethrough", _allowing_cjk(strikethrough.tokenize))
    return parser.disable(["entity", "reference", "lheading", "autolink", "image"])


def _allowing_cjk(rule: "InlineRule") -> "InlineRule":
    """Wrap an emphasis rule so that it works next to Chinese, Japanese and Korean characters.

    CommonMark requires a space outside a delimiter that has punctuation inside it, as in `**a:**
    b`. Those languages put no space there.
    """

    def tokenize(state: "StateInline", silent: bool) -> bool:
        start, known = state.pos, len(state.delimiters)
        if not rule(state, silent):
            return False
        sign = state.src[start : state.pos]
        beside = (state.src[start - 1 : start] + state.src[state.pos : state.pos + 1]).strip()
        may_multiply = sign == "*" and set(beside) & set("()（）")
        if len(beside) == 2 and _has_cjk(beside) and "_" not in sign and not may_multiply:
            for delimiter in state.delimiters[known:]:
                delimiter.open = delimiter.close = True
        return True

    return tokenize


def _has_cjk(text: str) -> bool:
    return any(unicodedata.east_asian_width(character) in ("W", "F", "H") for character in text)


def _blocks(parent: "Node", lines: list[str], depth: int = 0) -> Styled:
    """Render a node's blocks, with an empty line between two only where the source has one."""
    parts: list[Styled] = []
    for node in parent.children:
        if parts:
            above = lines[node.map[0] - 1] if node.map else ""
            parts.append(Styled("\n" if above.strip(" >") else "\n\n"))
        parts.append(_block(node, lines, depth))
    return join(parts)


def _block(node: "Node", lines: list[str], depth: int) -> Styled:
    match node.type:
        case "paragraph":
            return _inline(node.children[0])
        case "heading":
            return _inline(node.children[0]).marked("bold")
        case "fence" | "code_block":
            info, code = node.info.strip(), Styled(node.content.removesuffix("\n"))
            if not info or (LANGUAGE.fullmatch(info) and code.text):
                return code.marked("pre", info)
            return join([Styled(info), code.marked("pre")], "\n")
        case "blockquote":
            return _blocks(node, lines, depth).marked("quote")
        case "list_item":
            bullet = "•" if node.markup in "-*" else node.info + node.markup
            return join([Styled(f"{'   ' * depth}{bullet} "), _blocks(node, lines, depth + 1)])
        case "table":
            return Styled(node.content).marked("pre")
        case "hr":
            return Styled("———")
    return _blocks(node, lines, depth)


def _inline(parent: "Node") -> Styled:
    parts: list[Styled] = []
    nodes = parent.children
    for place, node in enumerate(nodes):
        if node.type in EMPHASES:
            before = parts[-1].text[-1:] if parts else ""
            after = nodes[place + 1] if place + 1 < len(nodes) else None
            parts.append(_emphasis(node, before, after.content if after and after.token else ""))
        elif node.type == "link":
            url, label = str(node.attrs["href"]), _inline(node)
            parts.append((label if label.text.strip() else Styled(url)).marked("link", url))
            parts.append(Styled(f" ({node.attrs['title']})" if "title" in node.attrs else ""))
        elif node.type == "code_inline":
            parts.append(Styled(node.content).marked("code"))
        else:
            parts.append(Styled("\n" if node.type.endswith("break") else node.content))
    return join(parts)


def _emphasis(node: "Node", before: str, after: str) -> Styled:
    """Render emphasis, given the text on each side. If it is not clearly meant, keep its signs."""
    inner = _inline(node)
    if node.markup == "*":
        glued = before == "）" or bool(GLUED.match(before) or re.match("[A-Za-z0-9]", after))
    else:  # CJK text follows a Latin word with no space, so that does not count as glued.
        glued = not _has_cjk(inner.text[:1]) and bool(GLUED.match(before))
    # This is probably arithmetic, a glob pattern, or a name like Python's __init__.
    if glued or inner.text.endswith("/") or node.markup == "__":
        return join([Styled(node.markup), inner, Styled(node.markup)])
    return inner.marked(EMPHASES[node.type])


def _lay_out_tables(state: "StateCore") -> None:
    """Replace each table's tokens with one token that holds the table as aligned text.

    A tree of a large table's cells has so many objects that garbage collection would stall every
    thread.
    """
    kept: list[Token] = []
    rows: list[list[str]] | None = None  # It is None outside a table.
    waiting = state.tokens[::-1]
    state.tokens = kept
    while waiting:
        token = waiting.pop()  # Freeing all the tokens at once would stall every thread too.
        if rows is None:
            kept.append(token)
            if token.type == "table_open":
                rows = []
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(_cell(token.content))
        elif token.type == "table_close":
            kept[-1] = kept[-1].copy(type="table", nesting=0, content=aligned(rows))
            rows = None


def _cell(source: str) -> str:
    """Return a cell's text, with its links written out. Most cells need no parsing."""
    from markdown_it.tree import SyntaxTreeNode

    if not MAY_BE_MARKDOWN.search(source):
        return source
    styled = _inline(SyntaxTreeNode(_parser().parseInline(source)[0].children or []))
    return styled.text + "".join(f" ({m.detail})" for m in styled.marks if m.style == "link")
