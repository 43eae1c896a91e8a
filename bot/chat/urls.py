"""Finds and compares URLs in text.

The model's answer may link only to a URL that a person typed or a tool found.
"""

import re
from collections.abc import Iterator

from yarl import URL

# Chinese puts no space after a URL, but a URL may itself contain Chinese. So both readings are
# tried.
_WORDS = re.compile(r"[^\s<>\"“”«»，。]+"), re.compile(r"[!#-;=?-~]+")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_TRAILING = ".,;:!?)]*'`？！"
# Apps make a link of anything with a scheme, and of any dotted name that is not a mail address.
TAPPABLE = re.compile(
    r"(?<![\w+.-])[A-Za-z][\w+.-]{0,20}://[^\s<>\"，。]+"
    r"|(?<![\w@.%+-])(?:(?:[\w-]{1,63}\.){1,20}[^\W\d_]{2,24}|\d{1,3}(?:\.\d{1,3}){3})(?![\w@.-]*@)"
    r"(?:[:/?#][^\s<>\"，。]*)?"
)
_SIGN = re.compile(r"\.\w|://")  # Every match of TAPPABLE holds one of these.
_FRONT = re.compile("[/?#]")  # One of these ends a URL's front: its login, host and port.
LONGEST_FRONT = 600  # No host has over 253 characters, and a huge one is slow to encode.


def may_be_in(text: str) -> bool:
    """Whether a text could hold a URL. Most prose cannot, and this is the quick way to tell."""
    return bool(_SIGN.search(text))


def key(text: str) -> str | None:
    """Normalise a URL for comparison, or return None if it is not a web URL.

    Only differences that cannot leak data are removed, such as the scheme and "www.".
    """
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
    """Return the URL's host in ASCII (Punycode), which exposes look-alike letters."""
    front = _FRONT.split(key(url) or "")[0]
    return (key(front) or "").rpartition("@")[2] if front else ""


def trimmed(url: str) -> str:
    """Remove the sentence's punctuation from the end of a URL."""
    bare = url.rstrip(_TRAILING)
    return bare + ")" if url[len(bare) :].startswith(")") and "(" in bare else bare


def keys_in(text: str) -> Iterator[str]:
    """Yield the key of each URL in a text. If its end is unclear, yield one for each reading."""
    words = {w for pattern in _WORDS for w in pattern.findall(text) if "." in w or "://" in w}
    for word in words:
        if "](" in word:  # This is Markdown's [label](target).
            yield from keys_in(word.replace("](", " "))
        word = word[max(0, word.find("http")) :] if "://" in word else word.lstrip("([*'`")
        readings = [word[:end] for end in range(len(word.rstrip(_TRAILING)), len(word) + 1)[:5]]
        for reading in {*readings, readings[0].partition("#")[0]}:
            if "://" in reading or "." in reading.partition("/")[0].rstrip("."):
                yield from filter(None, [key(reading)])
