"""The text of PDF, Word and plain files."""

import io
from typing import Any

from tools import ToolError
from tools.support.i18n import _

# What spreadsheets and Notepad save. Fewer candidates make fewer wrong guesses.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "big5", "cp932"]
# In Word's XML: what was deleted or moved away, a second copy for older programs, and settings.
UNSEEN = {"del", "moveFrom", "Fallback", "pPr"}
ENDINGS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}


def decode(content: bytes) -> str:
    """The text of a plain file, in whichever encoding it has."""
    import chardet

    found = chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)
    try:
        return content.decode(found["encoding"] or "utf-8")
    except UnicodeError:
        raise ToolError(_("It is not text in an encoding that I know. Save it as UTF-8.")) from None


def pdf(content: bytes) -> str:
    """The text of a PDF."""
    import pypdf

    reader = pypdf.PdfReader(io.BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):
        raise ToolError(_("It is encrypted. Send a copy without a password."))
    pages = [page.extract_text().strip() for page in reader.pages]
    if not any(pages):
        raise ToolError(_("The PDF has no text in it. It may be a scan, and I cannot read scans."))
    blank = "(No text: this page may be a scan.)"
    return "\n\n".join(f"[Page {number}]\n{text or blank}" for number, text in enumerate(pages, 1))


def word(content: bytes) -> str:
    """From the XML: python-docx's own text leaves out tracked insertions and filled-in fields."""
    import docx
    from docx.oxml import parse_xml

    document = docx.Document(io.BytesIO(content))
    beside = [
        parse_xml(link.target_part.blob)
        for link in document.part.rels.values()
        if link.reltype.endswith(("/header", "/footer", "/footnotes", "/endnotes"))
    ]
    texts = (_text(part).strip() for part in [document.element.body, *beside])
    return "\n\n".join(filter(None, dict.fromkeys(texts)))


def _text(element: Any) -> str:
    name = str(element.tag).rpartition("}")[2]
    if name in UNSEEN:
        return ""
    if name == "t":
        return element.text or ""
    inner = "".join(map(_text, element))
    if name == "tc":
        return " ".join(inner.split()) + " | "
    return inner.removesuffix(" | ") + "\n" if name == "tr" else inner + ENDINGS.get(name, "")
