"""The text of PDF, Word and plain files."""

import io
from collections.abc import Iterator
from typing import Any

from tools import ToolError
from tools.words import _

# What spreadsheets and Notepad save. Fewer candidates make fewer wrong guesses.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "big5", "cp932"]


def decode(content: bytes) -> str:
    import chardet

    found = chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)
    try:
        return content.decode(found["encoding"] or "utf-8")
    except UnicodeError:
        raise ToolError(_("It is not text in an encoding that I know. Save it as UTF-8.")) from None


def pdf(content: bytes) -> str:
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
    import docx

    return "\n".join(_blocks(docx.Document(io.BytesIO(content))))


def _blocks(container: Any) -> Iterator[str]:
    for block in container.iter_inner_content():
        if hasattr(block, "rows"):
            for row in block.rows:
                yield " | ".join(" ".join(_blocks(cell)) for cell in row.cells)
        else:
            yield block.text
