"""Names that must not clash."""

import itertools
from collections.abc import Container


def first_free(stem: str, taken: Container[str], joint: str = "", suffix: str = "") -> str:
    """The name itself, or else with the lowest number from 2 that makes it new."""
    numbered = (f"{stem}{joint}{number}{suffix}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem + suffix], numbered) if name not in taken)
