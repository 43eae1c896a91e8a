"""Turns the bytes of a plain file into text."""

import re

ASCII_RUN = re.compile(rb"[ -~\t\r\n]{16,}")
DECLARATION = re.compile(rb"(?i)charset|encoding")
# The detector takes all encodings for equally common, so by a hair it would read £5 as Ł5.
COMMONEST, ITS_WEIGHT = "Windows-1252", 1.4


def decode(content: bytes) -> str:
    """The text, in whichever encoding it has."""
    from chardet import EncodingEra, detect_all

    sample, era = ASCII_RUN.sub(_ends, content, count=1000), EncodingEra.MODERN_WEB
    guesses = detect_all(sample, max_bytes=len(sample) or 1, encoding_era=era, prefer_superset=True)
    best = max(guesses, key=lambda g: g["confidence"] * ITS_WEIGHT ** (g["encoding"] == COMMONEST))
    return content.decode(best["encoding"] or "utf-8", "replace")


def _ends(run: re.Match[bytes]) -> bytes:
    """Much ASCII would outweigh the few letters that show the encoding, unless it names it."""
    return run[0] if DECLARATION.search(run[0]) else run[0][:8] + run[0][-8:]
