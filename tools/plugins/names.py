"""Names for plugins' tools that every model server accepts."""

import hashlib
import re
from collections.abc import Sequence


def safe_names(prefix: str, names: Sequence[str]) -> list[str]:
    """Prefix each name and replace odd characters. A hash ends one that is too long or clashes."""
    plain = [f"{prefix}{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in names]
    return [
        safe
        if len(safe) <= 64 and (safe == prefix + name or plain.count(safe) == 1)
        else f"{safe[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, safe in zip(names, plain, strict=True)
    ]
