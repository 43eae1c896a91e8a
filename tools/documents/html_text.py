"""The text that a person would see in an HTML mail.

Hidden text is a common place for words aimed at a model. This knows the usual ways to hide it, not
all that CSS allows, so what it returns is as untrusted as the mail.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

LONGEST_HTML = 2_000_000  # Characters beyond this many are left out.
NEVER_SHOWN = {"title", "script", "style", "template", "noembed", "noframes", "iframe", "datalist"}
BLOCKS = {
    *("p", "div", "br", "hr", "tr", "li", "dt", "dd", "table", "blockquote", "pre"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "address"),
}
COLOURS = {"white": "#ffffff", "black": "#000000"}

Style = dict[str, str]


class _Appearance(NamedTuple):
    """The style that an element's children inherit. They can override all of it but `gone`."""

    gone: bool = False
    invisible: bool = False
    tiny: bool = False
    colour: str = "#000000"
    background: str = "#ffffff"
    preformatted: bool = False

    @property
    def shows(self) -> bool:
        unreadable = self.colour in (self.background, "transparent")
        return not (self.gone or self.invisible or self.tiny or unreadable)


def visible_text(html: str) -> str:
    """Convert HTML to plain text, leaving out whatever a reader would not see."""
    from lxml import etree

    # A parser that reports to a target builds no tree, so no nesting is too deep for it.
    reader = _Reader(_style_rules(html[:LONGEST_HTML]))
    parser = etree.HTMLParser(target=reader, huge_tree=True, encoding="utf-8")
    parser.feed(html[:LONGEST_HTML].encode(errors="replace") or b" ")
    parser.close()
    text = "\n".join(line.rstrip() for line in "".join(reader.pieces).split("\n"))
    cut = "\n(The rest is too long to read.)" if len(html) > LONGEST_HTML else ""
    return re.sub(r"\n{3,}", "\n\n", text).strip() + cut


class _Reader:
    """A target for lxml's parser that collects the visible text."""

    def __init__(self, rules: Mapping[str, Style]) -> None:
        self.pieces = ["\n"]
        self._rules = rules
        self._previous_tag = ""
        # This stack holds each open element's appearance and link.
        self._open = [(_Appearance(), "")]

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        look = _appearance(self._open[-1][0], tag, self._style(tag, attributes))
        self._open.append((look, attributes.get("href", "") if tag == "a" else ""))
        if look.gone:
            return
        if tag == "br":
            self.pieces.append("\n")
        elif tag in BLOCKS:
            self._end_line()
        elif tag == "sup":
            self.pieces.append("^")
        elif tag in ("td", "th") and self._previous_tag != "tr":
            # An empty cell gets a separator too, or the columns would shift.
            self.pieces.append(" | ")
        self._previous_tag = tag

    def end(self, tag: str) -> None:
        look, link = self._open.pop() if len(self._open) > 1 else self._open[0]
        is_link = re.fullmatch(r"(?:https?://|mailto:)\S{1,500}", link)
        if look.shows and is_link and link.removeprefix("mailto:") != self.pieces[-1].strip():
            self.pieces.append(f" ({link})")
        if tag in BLOCKS and not look.gone:
            self._end_line()

    def data(self, text: str) -> None:
        look = self._open[-1][0]
        if not look.preformatted:
            text = re.sub(r"\s+", " ", text)
            text = text.lstrip() if self.pieces[-1][-1].isspace() else text
        if text and look.shows:
            self.pieces.append(text)

    def close(self) -> None:
        """The parser requires this of its target."""

    def _end_line(self) -> None:
        if not self.pieces[-1].endswith("\n"):
            self.pieces.append("\n")

    def _style(self, tag: str, attributes: Mapping[str, str]) -> Style:
        """Combine an element's old-style attributes, its CSS rules and its inline style."""
        older = {"color": "color", "bgcolor": "background"}
        style = {older[name]: value.lower() for name, value in attributes.items() if name in older}
        if "background" in attributes:
            style["background-image"] = "url()"
        if "hidden" in attributes:
            style["display"] = "none"
        names = [f".{name}" for name in attributes.get("class", "").split()]
        names.append(f"#{attributes.get('id', '')}")
        for selector in (tag, *(prefix + name for name in names for prefix in ("", tag))):
            style |= self._rules.get(selector.lower(), {})
        return style | _declarations(attributes.get("style", ""))


def _appearance(outer: _Appearance, tag: str, style: Style) -> _Appearance:
    """Work out an element's appearance from its parent's and from its own style."""

    def at_most(limit: float, *names: str) -> bool:
        sizes = (_size(style.get(name, "")) for name in names)
        return any(size is not None and size <= limit for size in sizes)

    clipped = "hidden" in style.get("overflow", "")
    gone = (
        tag in NEVER_SHOWN
        or style.get("display") == "none"
        or at_most(0.05, "opacity")
        or at_most(-500, "left", "top", "text-indent", "margin-left", "margin-top")
        or (clipped and at_most(1, "height", "max-height", "width", "max-width"))
    )
    font_size = style.get("font-size", "")
    inherits_size = not font_size or re.search(r"(?<!r)em$|%$|inherit", font_size)
    background = style.get("background-color") or style.get("background", "")
    if "background-image" in style:
        background = "picture"
    # A link has a colour of its own unless it is given one.
    colour = style.get("color", "link" if tag == "a" else "")
    return _Appearance(
        gone=outer.gone or gone,
        invisible=style.get("visibility", "hidden" if outer.invisible else "")
        in ("hidden", "collapse"),
        tiny=at_most(2, "font-size") or bool(outer.tiny and inherits_size),
        colour=outer.colour if colour in ("", "inherit") else _colour(colour),
        background=outer.background
        if background in ("", "none", "transparent", "inherit")
        else _colour(background),
        preformatted=outer.preformatted or tag == "pre",
    )


def _size(value: str) -> float | None:
    """Convert a CSS length roughly to pixels, or return None if it is not one."""
    found = re.fullmatch(r"(-?(?:\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}))([a-z%]*)", value)
    return float(found[1]) * {"em": 16, "rem": 16, "%": 0.16}.get(found[2], 1) if found else None


def _colour(value: str) -> str:
    """Normalise a CSS colour, so that equal colours compare equal."""
    value = value.replace(" ", "")
    if re.fullmatch(r"#[0-9a-f]{3}", value):
        return "#" + "".join(digit * 2 for digit in value[1:])
    if found := re.fullmatch(r"rgba?\((\d{1,3}),(\d{1,3}),(\d{1,3})(?:,([\d.]+))?\)", value):
        if _size(found[4] or "1") == 0:
            return "transparent"
        return "#" + "".join(f"{int(found[n]):02x}" for n in (1, 2, 3))
    return COLOURS.get(value, value)


def _declarations(css: str) -> Style:
    pairs = (item.partition(":") for item in _plain_css(css).split(";"))
    return {name.strip(): value.partition("!")[0].strip() for name, _colon, value in pairs}


def _plain_css(css: str) -> str:
    return re.sub(r"(?s)/\*.*?(?:\*/|\Z)|<!--|-->", "", css).lower()


def _style_rules(html: str) -> dict[str, Style]:
    """Collect the style sheets' rules by selector, skipping nested ones such as `@media`."""
    rules: dict[str, Style] = {}
    for sheet in re.findall(r"(?is)<style[^<>]*>(.*?)(?:</style|\Z)", html):
        selectors: list[str] = []  # This stack holds the selector of each open block.
        pieces = re.split(r"([{}])", _plain_css(sheet))
        for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
            if brace == "{":
                selectors.append(text.rpartition(";")[2])
            elif selectors:
                closed = selectors.pop()
                style = dict(list(_declarations(text).items())[:40])
                for selector in [] if selectors else closed.split(","):
                    merged = rules.get(selector.strip(), {}) | style
                    rules[selector.strip()] = dict(list(merged.items())[-40:])
    return rules
