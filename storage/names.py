"""Makes names unique by numbering them."""

import itertools
from collections.abc import Container


def first_free(stem: str, taken: Container[str], joint: str = "", suffix: str = "") -> str:
    """Return the name if it is free, or else add the lowest number from 2 that makes it so."""
    numbered = (f"{stem}{joint}{number}{suffix}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem + suffix], numbered) if name not in taken)
