"""Tells whether a domain could be mistaken for a known one, as tirnber.example for timber.example.

Only a domain's name is compared, so another ending or a subdomain makes no look-alike.
"""

import contextlib
import functools
from collections.abc import Collection

from tools.support.text import fold

# Before a country's ending, these labels are a part of the ending, as in co.uk.
SECOND_LEVELS = frozenset({"ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org"})
# Shorter names often differ in one letter by chance, as gmail and ymail do.
SHORTEST_WITH_TYPO = 6
SHORTEST_WITH_SWAP = 5
_CYRILLIC = str.maketrans("авеһіјкӏмнорԛѕсԁтухԝ", "abehljklmhopqscdtyxw")
_GREEK = str.maketrans("αεικνορτυχω", "aelkvoptuxw")
_LATIN = str.maketrans("01iı5ɡ", "olllsg")
_PAIRS = {"rn": "m", "vv": "w", "cl": "d"}


def imitated(domain: str, known: Collection[str]) -> str:
    """Return the known domain that this one looks like and is not, or else an empty text."""
    name = _name(domain)
    if any(_name(one) == name for one in known):
        return ""
    for one in sorted(known):
        # The known domain may also be the start of another, as in timber.example.pay.test.
        begins_with_it = domain.replace("-", ".").startswith(one.replace("-", ".") + ".")
        if begins_with_it or _look_alike(name, _name(one)):
            return one
    return ""


@functools.lru_cache(10_000)
def _name(domain: str) -> str:
    """Return the label that its owner chose: "timber" for mail.timber.co.uk."""
    *labels, ending = domain.casefold().rstrip(".").split(".")
    if len(labels) > 1 and len(ending) == 2 and labels[-1] in SECOND_LEVELS:
        labels.pop()
    name = labels[-1] if labels else ending
    if name.startswith("xn--"):
        with contextlib.suppress(UnicodeError):
            return name.removeprefix("xn--").encode().decode("punycode")
    return name


@functools.lru_cache(10_000)
def _shape(name: str) -> str:
    """Spell a name so that letters that look the same are the same. Hyphens and accents go."""
    shape = fold(name).translate(_CYRILLIC).translate(_GREEK)
    for pair, letter in _PAIRS.items():
        shape = shape.replace(pair, letter)
    return shape.translate(_LATIN)


def _look_alike(name: str, known: str) -> bool:
    if _shape(name) == _shape(known):
        return True
    if len(known) < SHORTEST_WITH_SWAP or abs(len(name) - len(known)) > 1:
        return False
    same = next((at for at in range(len(name)) if name[at] != known[at : at + 1]), len(name))
    rest, known_rest = name[same:], known[same:]
    is_swap = rest[:2] == known_rest[:2][::-1] and rest[2:] == known_rest[2:]
    is_typo = rest[1:] in (known_rest, known_rest[1:]) or rest == known_rest[1:]
    return is_swap or (is_typo and len(known) >= SHORTEST_WITH_TYPO)
