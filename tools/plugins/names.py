"""Names for plugins' tools that every model server accepts, and titles for people."""

import hashlib
import re
from collections.abc import Sequence

LONGEST_TITLE = 60


def safe_names(prefix: str, names: Sequence[str]) -> list[str]:
    """Prefix each name and replace unsafe characters.

    A name that is too long, or clashes with another, is given a hash at its end.
    """
    plain = [f"{prefix}{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in names]
    return [
        safe
        if len(safe) <= 64 and (safe == prefix + name or plain.count(safe) == 1)
        else f"{safe[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, safe in zip(names, plain, strict=True)
    ]


def title_of(plugin: str, name: str, own: object = None) -> str:
    """Make a card's heading from the server's `own` title if that is short, or from the name."""
    words = " ".join(own.split()).rstrip(".") if isinstance(own, str) else ""
    if not 0 < len(words) <= LONGEST_TITLE or words == name:
        spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W_]+", " ", name)
        words = " ".join(word.lower() if word.istitle() else word for word in spaced.split())
    return f"{words[:1].upper()}{words[1:]} ({plugin})"
