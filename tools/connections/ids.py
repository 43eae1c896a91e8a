"""Makes the short ids by which the model knows mails and events."""

import hashlib
import string


def letters(text: str, count: int) -> str:
    """Digest a text into letters. Stored calls hold these ids, so the method must not change."""
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return "".join(string.ascii_lowercase[byte % 26] for byte in digest[:count])
