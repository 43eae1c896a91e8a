"""URLs in text. In the model's words, only one that was typed or found may be a link."""

import re
from collections.abc import Iterator

from yarl import URL

# Chinese puts no space after a URL, while a URL may itself hold Chinese: both readings count.
_WORDS = re.compile(r"[^\s<>\"“”«»，。]+"), re.compile(r"[!#-;=?-~]+")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_TRAILING = ".,;:!?)]*'`？！"
# What an app makes a link of: anything with a scheme, or a name with a dot that is no mail address.
TAPPABLE = re.compile(
    r"(?<![\w+.-])[A-Za-z][\w+.-]{0,20}://[^\s<>\"，。]+"
    r"|(?<![\w@.%+-])(?:(?:[\w-]{1,63}\.){1,20}[^\W\d_]{2,24}|\d{1,3}(?:\.\d{1,3}){3})(?![\w@.-]*@)"
    r"(?:[:/?#][^\s<>\"，。]*)?"
)
_FRONT = re.compile("[/?#]")  # Ends the login, host and port.
LONGEST_FRONT = 600  # No host has over 253 characters, and a huge one is slow to encode.


def key(text: str) -> str | None:
    """A URL in the form in which it is compared. It drops only what can carry no data."""
    if len(_FRONT.split(text.split("://", 1)[-1], 1)[0]) > LONGEST_FRONT:
        return None
    try:
        url = URL(text if "://" in text else f"https://{text}")
        if url.scheme not in ("http", "https") or not url.host:
            return None
    except ValueError:
        return None
    # A browser sends escapes as they are written, so the choice of them could carry data.
    escapes = _ESCAPE.findall(text)
    if (escapes != _ESCAPE.findall(str(url)) and escapes) or "/../" in text:
        return text.split("://", 1)[-1]
    return str(url).partition("://")[2].removeprefix("www.").removesuffix("/")


def host(url: str) -> str:
    """The host in ASCII, in which one that imitates another looks plainly different."""
    front = _FRONT.split(key(url) or "")[0]
    return (key(front) or "").rpartition("@")[2] if front else ""


def trimmed(url: str) -> str:
    """Without the punctuation of the sentence around it."""
    bare = url.rstrip(_TRAILING)
    return bare + ")" if url[len(bare) :].startswith(")") and "(" in bare else bare


def keys_in(text: str) -> Iterator[str]:
    """The key of each URL in a text. Where its end is unclear, one for each possible end."""
    words = {w for pattern in _WORDS for w in pattern.findall(text) if "." in w or "://" in w}
    for word in words:
        if "](" in word:  # Markdown's [label](target).
            yield from keys_in(word.replace("](", " "))
        word = word[max(0, word.find("http")) :] if "://" in word else word.lstrip("([*'`")
        readings = [word[:end] for end in range(len(word.rstrip(_TRAILING)), len(word) + 1)[:5]]
        for reading in {*readings, readings[0].partition("#")[0]}:
            if "://" in reading or "." in reading.partition("/")[0].rstrip("."):
                yield from filter(None, [key(reading)])
