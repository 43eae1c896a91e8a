"""Turns the bytes of a plain file into text."""

# Most files that are not Unicode come from Western Windows. In one that is ASCII but for a sign
# such as £, the other encodings score about the same, so this one is given a head start.
WEIGHTS: dict[str | None, float] = {"Windows-1252": 1.35}


def decode(content: bytes) -> str:
    """Detect the content's encoding and decode it."""
    from chardet import EncodingEra, detect_all

    candidates = detect_all(
        content,
        ignore_threshold=True,
        max_bytes=len(content) or 1,
        encoding_era=EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )
    best = max(candidates, key=lambda c: c["confidence"] * WEIGHTS.get(c["encoding"], 1))
    return content.decode(best["encoding"] or "utf-8", "replace")
