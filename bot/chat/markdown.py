"""Writes styled text as Markdown, escaping everything that is not meant as formatting.

It keeps to what Discord and CommonMark read alike, since it serves both Discord and the API.
"""

import re
import unicodedata
from urllib.parse import quote

from bot.chat.layout import stretches
from bot.chat.markup import Styled

# What must be escaped. Besides the signs for emphasis and tags, a colon may begin an emoji or a
# link, and the first sign on a line may make a list or a heading. The dot after "discord" is
# escaped because an invitation gets a preview whatever the message's flags say.
SPECIAL = re.compile(
    r"[\\*_~`|<>\[\]]|:(?!\s)|@(?=everyone|here)|(?<=discord)\.|^ *(?:[-+#]|\d+\.(?!\S))",
    re.MULTILINE | re.IGNORECASE,
)
EMPHASES = {"italic": "*", "bold": "**", "strikethrough": "~~"}
SIGNS = ("*", "~", "`")
# This invisible character separates a closing sign from an opening sign that follows it.
APART = "\u2060"
EMOJI_MARKS = "\ufe0f\u20e3"  # These turn the ordinary character before them into an emoji.
LONGEST_URL = 1000  # A longer one would leave no room in a message.


def written(styled: Styled) -> str:
    """Return the text as Markdown. A quote is kept only if it covers whole lines."""
    text, pieces, at = styled.text, [], 0
    for start, end, *_rest in sorted(mark for mark in styled.marks if mark.style == "quote"):
        fills_lines = text[start - 1 : start] in ("", "\n") and text[end : end + 1] in ("", "\n")
        if fills_lines and start >= at:
            quoted = _inline(_cut(styled, start, end)).replace("\n", "\n> ")
            pieces += [_inline(_cut(styled, at, start)), "> ", quoted]
            at = end
    return "".join([*pieces, _inline(_cut(styled, at, len(text)))])


def _cut(styled: Styled, start: int, end: int) -> Styled:
    """Return a slice of the text, with its marks."""
    marks = [
        mark._replace(start=max(mark.start, start) - start, end=min(mark.end, end) - start)
        for mark in styled.marks
        if mark.start < end and mark.end > start
    ]
    return Styled(styled.text[start:end], marks)


def _inline(styled: Styled) -> str:
    pieces = [""]
    for text, styles in stretches(styled):
        piece = _stretch(text, styles)
        pieces.append(APART + piece if pieces[-1].endswith(SIGNS) and piece[0] in SIGNS else piece)
    return "".join(pieces)


def _stretch(text: str, styles: dict[str, str]) -> str:
    """Write one run of text that has the same styles throughout.

    Nothing can be escaped inside code. So code gets no emphasis, which a sign in it could end, and
    code that contains its own closing sign is shown as plain text.
    """
    if not (core := text.strip()):
        return text
    if "pre" in styles and "```" not in text:
        before, code, after = text.partition(text.strip("\n"))
        return f"{before}```{styles['pre'] if styles['pre'].isascii() else ''}\n{code}\n```{after}"
    before, _core, after = text.partition(core)
    if "code" in styles and not set(core) & set("`\n"):
        return f"{before}`{core}`{after}"
    if styles.get("mention", "").isdecimal():
        return f"{before}<@{styles['mention']}>{after}"
    shown = SPECIAL.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", core)
    url = quote(styles.get("link", ""), safe="%/:?#@!$&'+,;=[]")
    if url and len(url) <= LONGEST_URL:
        if core == styles["link"]:
            shown = f"<{url}>"
        else:
            shown = f"[{core}](<{url}>)" if _can_be_label(core) else f"{shown} <{url}>"
    for style, sign in EMPHASES.items():
        shown = f"{sign}{shown}{sign}" if style in styles else shown
    return before + shown + after


def _can_be_label(text: str) -> bool:
    """Whether Discord would show this text as it is, as the label of a link.

    Escapes do not work in a label, and an emoji or a URL in one stops it from being a link.
    """
    has_emoji = any(unicodedata.category(c) == "So" or c in EMOJI_MARKS for c in text)
    return not (has_emoji or "\n" in text or SPECIAL.search(text))
