"""Decodes text by its character set's label, as browsers do (the WHATWG Encoding Standard)."""

import codecs

import webencodings

# The standard's decoders for these read more than Python's codecs of the same name.
_WIDER = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
_JAPANESE = ("iso-2022-jp", "euc-jp")


def decode(content: bytes, label: str | None) -> str:
    """Decode bytes, replacing any that are invalid. Without a usable label they are UTF-8."""
    label = (label or "").partition("*")[0]  # A language may follow the star (RFC 2231).
    if label.lower() in ("", "us-ascii", "ascii"):  # Mail programs write this by default.
        return content.decode() if is_utf8(content) else content.decode("cp1252", "replace")
    encoding = webencodings.lookup(label)
    if encoding and encoding.name != "replacement":
        codec = _WIDER.get(encoding.name, encoding.codec_info.name)
        errors = "windows-jis" if encoding.name in _JAPANESE else "replace"
    else:  # Mail also uses some that browsers refuse, such as UTF-7 and ISO-2022-KR.
        codec, errors = label, "replace"
    try:
        if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)) and "16" in codec:
            codec = "utf-16"
        return content.decode(codec, errors)
    except (LookupError, ValueError):
        return content.decode(errors="replace")


def is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _windows_jis(error: UnicodeError) -> tuple[str, int]:
    """Read one of Windows' additions to JIS, such as ①, which Python has only in cp932."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    first = 0xA1 if error.encoding == "euc_jp" else 0x21
    if len(pair) < 2 or not all(first <= byte < first + 94 for byte in pair):
        return "\ufffd", error.end
    lead, trail = divmod((pair[0] - first) * 94 + pair[1] - first, 188)
    shifted = [lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)]
    return bytes(shifted).decode("cp932", "replace")[0], error.start + 2


codecs.register_error("windows-jis", _windows_jis)
