"""Turns the bytes of a plain file into text."""


def decode(content: bytes) -> str:
    """Detect the content's encoding and decode it."""
    from chardet import EncodingEra, detect

    era = EncodingEra.MODERN_WEB
    found = detect(content, max_bytes=len(content) or 1, encoding_era=era, prefer_superset=True)
    return content.decode(found["encoding"] or "utf-8", "replace")
