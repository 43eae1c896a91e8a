"""Works out how each element of an HTML mail looks, and whether a person can see it.

Hidden text is a common place for words aimed at a model. This knows the usual ways to hide it, not
all that CSS allows, so what is left is as untrusted as the mail.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import cssselect2
import tinycss2
from tinycss2.color4 import parse_color

SCREENS = (1000, 375)  # The widths of a computer's and a phone's window, in pixels.
NEVER_SHOWN = {"title", "script", "style", "template", "noembed", "noframes", "iframe", "datalist"}
INLINE = {"span", "a", "b", "i", "u", "em", "strong", "font"}
PIXELS = {"em": 16, "rem": 16, "ex": 8, "ch": 8, "pc": 16, "in": 96, "cm": 38, "mm": 3.8}
PIXELS |= {"vw": 10, "vh": 8, "vmin": 8, "vmax": 10, "%": 8}
LEAST_CONTRAST = 0.03  # Colours whose channels all differ by less than this look the same.
MOST_CACHED = 1000  # This many of a document's combinations of styles are remembered.

Style = dict[str, str]
Colour = tuple[float, ...] | str  # Red, green, blue and alpha, or the text of any other value.


class Declaration(NamedTuple):
    name: str
    value: str
    is_important: bool


class Appearance(NamedTuple):
    """The style that an element's children inherit. They cannot undo `gone` or `struck`."""

    gone: bool = False
    invisible: bool = False
    indented_away: bool = False
    font_size: float = 16
    colour: Colour = (0, 0, 0, 1)
    background: Colour = (1, 1, 1, 1)
    outlined: bool = False  # A shadow or a fill makes the letters readable in any colour.
    preformatted: bool = False
    struck: bool = False

    @property
    def shows_pictures(self) -> bool:
        return not (self.gone or self.invisible or self.indented_away)

    @property
    def shows_text(self) -> bool:
        is_readable = self.outlined or _contrasts(self.colour, self.background)
        return self.shows_pictures and self.font_size > 2 and is_readable


class Styled(NamedTuple):
    """How an element is styled. Elements that are alike share one of these."""

    style: Style  # On a computer's screen.
    looks: tuple[Appearance, ...]  # There is one for each of `SCREENS`.
    is_gone: bool = False  # No screen shows it, or anything in it.
    text_look: Appearance | None = None  # The first look in which its text can be read.


UNSTYLED = Styled({}, (Appearance(),) * len(SCREENS), text_look=Appearance())


class StyleSheets:
    """The rules of all of a document's style sheets."""

    def __init__(self, root: Any) -> None:
        self._matcher = cssselect2.Matcher()  # It gives indexes into `_rules`.
        self._rules: list[tuple[set[int], list[Declaration]]] = []
        # A newsletter repeats a few styles many times, and parsing CSS is slow.
        self._cached_cascade = functools.lru_cache(MOST_CACHED)(self._cascade)
        for sheet in root.iter("style"):
            rules = tinycss2.parse_stylesheet(sheet.text or "")
            self._add(rules, _screens_for(sheet.get("media", "")))

    def styled(self, element: cssselect2.ElementWrapper, parent: Styled) -> Styled:
        """Work out how an element is styled, given how its parent is."""
        tag, attributes = element.etree_element.tag, element.etree_element.attrib
        matches = self._matcher.match(element) if self._rules else ()
        matching = tuple(index for _, _, pseudo, index in matches if not pseudo)
        older = tuple(_from_attributes(tag, attributes).items())
        return self._cached_cascade(parent.looks, tag, older, matching, attributes.get("style"))

    def _cascade(
        self,
        inherited: tuple[Appearance, ...],
        tag: str,
        older: tuple[tuple[str, str], ...],
        matching: tuple[int, ...],
        inline: str | None,
    ) -> Styled:
        """Combine the old-style attributes, the matching rules and the `style` attribute."""
        rules = [self._rules[index] for index in matching]
        if inline:
            rules.append((set(SCREENS), list(_declarations(inline))))
        styles = []
        for screen in SCREENS:
            found = [one for screens, rule in rules if screen in screens for one in rule]
            found.sort(key=lambda one: one.is_important)
            styles.append(dict(older) | {one.name: one.value for one in found})
        looks = tuple(
            _appearance(outer, tag, style) for outer, style in zip(inherited, styles, strict=True)
        )
        text_look = next((look for look in looks if look.shows_text), None)
        return Styled(styles[0], looks, all(look.gone for look in looks), text_look)

    def _add(self, rules: list[Any], screens: set[int]) -> None:
        for rule in rules:
            if rule.type == "qualified-rule":
                self._rules.append((screens, list(_declarations(rule.content))))
                # Browsers skip a rule with a malformed selector too.
                with contextlib.suppress(cssselect2.SelectorError, SyntaxError, RecursionError):
                    for selector in cssselect2.compile_selector_list(rule.prelude):
                        self._matcher.add_selector(selector, len(self._rules) - 1)
            elif rule.type == "at-rule" and rule.lower_at_keyword == "media" and rule.content:
                matching = _screens_for(tinycss2.serialize(rule.prelude))
                self._add(tinycss2.parse_rule_list(rule.content), screens & matching)


def _appearance(outer: Appearance, tag: str, style: Style) -> Appearance:
    """Work out an element's appearance from its parent's and from its own style."""
    background = _colour(style.get("background-color", ""), outer.background)
    if not isinstance(background, str) and background[3] < 1:
        background = _blended(background, outer.background)
    if style.get("background-image", "none") != "none":
        background = "a picture"
    visibility = style.get("visibility", "inherit")
    indent = pixels(style.get("text-indent", ""))
    has_fill = "text" in (style.get("background-clip"), style.get("-webkit-background-clip"))
    return Appearance(
        gone=outer.gone or _is_gone(tag, style),
        invisible=visibility in ("hidden", "collapse")
        or (outer.invisible and visibility not in ("visible", "initial")),
        indented_away=outer.indented_away if indent is None else indent <= -500,
        font_size=_font_size(style.get("font-size", ""), outer.font_size),
        colour=_colour(style.get("color", ""), outer.colour),
        background=background,
        outlined=outer.outlined or has_fill or style.get("text-shadow", "none") != "none",
        preformatted=style["white-space"].startswith("pre")
        if "white-space" in style
        else outer.preformatted,
        struck=outer.struck or "line-through" in style.get("text-decoration-line", ""),
    )


def pixels(length: str) -> float | None:
    """Convert a CSS length roughly to pixels, or return None if it is not one."""
    found = re.fullmatch(r"(-?(?:\d{1,9}(?:\.\d*)?|\.\d+))([a-z%]*)", length)
    return float(found[1]) * PIXELS.get(found[2], 1) if found else None


def _is_gone(tag: str, style: Style) -> bool:
    def at_most(limit: float, *names: str) -> bool:
        sizes = (pixels(style.get(name, "")) for name in names)
        return any(size is not None and size <= limit for size in sizes)

    # A table and its cells grow to fit their text, and an inline element has no size to set.
    can_clip = tag not in {"table", "tr", "td", "th", *INLINE} or "display" in style
    is_padded = any(re.search("[1-9]", v) for k, v in style.items() if k.startswith("padding"))
    clips = "hidden" in style.get("overflow", "") and can_clip and not is_padded
    is_positioned = style.get("position", "static") != "static"
    return (
        tag in NEVER_SHOWN
        or style.get("display") == "none"
        or at_most(0.05, "opacity")
        or at_most(-500, "margin-left", "margin-top")
        or (is_positioned and at_most(-500, "left", "top"))
        or (clips and at_most(1, "height", "width"))
        or ("hidden" in style.get("overflow", "") and at_most(1, "max-height", "max-width"))
        or (is_positioned and "hidden" in style.get("overflow", "") and at_most(1, "height"))
    )


def _font_size(value: str, inherited: float) -> float:
    if value in ("", "inherit", "unset", "smaller", "larger"):
        return inherited
    size = pixels(value)
    if size is None:
        return 16
    if relative := re.search(r"(?<!r)em$|%$", value):
        return inherited * size / PIXELS[relative[0]] / (100 if relative[0] == "%" else 1)
    return size


def _colour(value: str, inherited: Colour) -> Colour:
    if value in ("", "none", "inherit", "unset", "currentcolor"):
        return inherited
    with contextlib.suppress(ValueError, ArithmeticError):
        colour = parse_color(value)
        if getattr(colour, "space", "") in ("srgb", "hsl", "hwb"):
            return (*(channel or 0 for channel in colour.to("srgb").coordinates), colour.alpha)
    return value


def _blended(front: tuple[float, ...], back: Colour) -> Colour:
    if isinstance(back, str):
        return back
    alpha = front[3]
    return (*(front[n] * alpha + back[n] * (1 - alpha) for n in range(3)), 1)


def _contrasts(colour: Colour, background: Colour) -> bool:
    if isinstance(colour, str):
        return colour != background
    if isinstance(background, str):
        return colour[3] > LEAST_CONTRAST
    return any(abs(colour[n] - background[n]) * colour[3] > LEAST_CONTRAST for n in range(3))


def _screens_for(media: str) -> set[int]:
    """Return the screens that a media query matches. Any feature but width matches none."""

    def holds(term: str, width: int) -> bool:
        if found := re.fullmatch(r"\((min|max)-(?:device-)?width:(.+)\)", term):
            limit = pixels(found[2]) or 0
            return width >= limit if found[1] == "min" else width <= limit
        return term.removeprefix("only") in ("", "all", "screen")

    queries = [query.split("and") for query in "".join(media.lower().split()).split(",")]
    return {w for w in SCREENS if any(all(holds(term, w) for term in q) for q in queries)}


def _from_attributes(tag: str, attributes: Mapping[str, str]) -> Style:
    """Return the style that a tag and its old-style attributes give, before any CSS."""
    style = {}
    if tag == "a" and "href" in attributes:
        style["color"] = "blue"
    if tag in ("s", "strike", "del"):
        style["text-decoration-line"] = "line-through"
    if tag == "pre":
        style["white-space"] = "pre"
    if tag == "font" and "size" in attributes:
        style["font-size"] = "medium"
    for old, name in (("color", "color"), ("text", "color"), ("bgcolor", "background-color")):
        if old in attributes and (value := attributes[old].strip().lower()):
            style[name] = f"#{value}" if re.fullmatch("[0-9a-f]{6}", value) else value
    if tag == "img":
        style |= {name: attributes[name] for name in ("width", "height") if name in attributes}
    if attributes.get("background"):
        style["background-image"] = "url()"
    if "hidden" in attributes:
        style["display"] = "none"
    return style


def _declarations(css: Any) -> Iterator[Declaration]:
    for found in tinycss2.parse_blocks_contents(css):
        if found.type == "declaration":
            tokens = [one for one in found.value if one.type not in ("whitespace", "comment")]
            words = [one.serialize().lower() for one in tokens]
            for name, value in _longhands(found.lower_name, words).items():
                yield Declaration(name, value, found.important)


def _longhands(name: str, words: list[str]) -> Style:
    """Split a shorthand such as `background` into those of its properties that matter here."""
    if name == "background":
        colours = [word for word in words if _is_colour(word)]
        pictures = [word for word in words if "(" in word and word not in colours]
        return {
            "background-color": colours[-1] if colours else "transparent",
            "background-image": pictures[0] if pictures else "none",
        }
    if name == "font":
        # A bare number other than zero is the font's weight.
        sizes = (w for w in words if w == "0" or (pixels(w) is not None and not w.isdigit()))
        return {"font-size": next(sizes, "inherit" if words == ["inherit"] else "medium")}
    longhand = {"text-decoration": "text-decoration-line", "list-style": "list-style-type"}
    return {longhand.get(name, name): " ".join(words)}


def _is_colour(word: str) -> bool:
    with contextlib.suppress(ValueError, ArithmeticError):
        return word.startswith("var(") or parse_color(word) is not None
    return False
