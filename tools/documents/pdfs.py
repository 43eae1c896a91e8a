"""A PDF's text, with its columns, form values and notes."""

import ctypes
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from tools.documents.office import raised

COLUMN = 5  # Points of a page's width for each character of its text.
STAMP = 100  # Characters. A scanner may write this much on a page that is a picture.


def load(content: bytes) -> Any:
    document = pypdfium2.PdfDocument(content)
    document.init_forms()
    return document


def read(content: bytes) -> tuple[str, list[int]]:
    """The text, and the numbers of the pages that must be looked at to be read."""
    pages, scans = [], []
    for number, page in enumerate(load(content), 1):
        letters = page.get_textpage()
        text = "\n".join([_laid_out(letters), *_annotations(page, letters)]).strip("\n")
        length = len(letters.get_text_range().strip())
        if length < STAMP and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE] if length else None)):
            scans.append(number)
        pages.append(f"[Page {number}{', a picture' * (number in scans[-1:])}]\n{text}")
        page.close()
    return "\n\n".join(pages), scans


def _laid_out(letters: Any) -> str:
    """In the file's own order. After a wide gap, text is set as far right as it is on the page."""
    lines, line, superscript, space = [], "", "", ""
    baseline, height, end = math.inf, 0.0, 0.0  # Of the line so far.
    for word, left, right, y, size in _placed(letters):
        if word.isspace():
            space = " "
            continue
        is_raised = size < 0.85 * height and 0.2 < (y - baseline) / height < 0.7
        if is_raised and abs(left - end) < height / 4:
            superscript += word
        else:
            line, superscript = line + raised(superscript), ""
            if abs(y - baseline) > max(height, size) / 2:
                lines.append(line)
                line, end = "", -math.inf
            column = min(round(left / COLUMN), 400)
            line = f"{line}  ".ljust(column) if left - end > size else line + space
            line, baseline, height = line + word, y, size
        end, space = right, ""
    # A letter beyond the first 65,536 may come as two halves.
    text = "\n".join([*lines[1:], line + raised(superscript)])
    return textwrap.dedent(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _placed(letters: Any) -> Iterator[tuple[str, float, float, float, float]]:
    """Each word, its left and right edges, its baseline and its size, as if it stood upright.

    A word ends where the next letter does not follow on its baseline. Measuring costs, so only its
    first and last letters are measured.
    """
    x, y, box, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    page, index, count = letters.raw, 0, letters.count_chars()
    # PDFium gives 2 for the hyphen at the end of a line.
    codes = (raw.FPDFText_GetUnicode(page, place) for place in range(count))
    text = "".join("-" if code == 2 else chr(code or 0xFFFD) for code in codes)
    while index < count:
        first, index = index, index + 1
        if text[first].isspace():
            yield " ", 0, 0, 0, 0
            continue
        raw.FPDFText_GetCharOrigin(page, first, x, y)
        raw.FPDFText_GetLooseCharBox(page, first, box)
        raw.FPDFText_GetMatrix(page, first, matrix)
        size = abs(raw.FPDFText_GetFontSize(page, first)) * math.hypot(matrix.c, matrix.d)
        left, start, baseline = box.left, x.value, y.value
        if abs(matrix.b) > abs(matrix.a):  # It is turned by a quarter, as on a landscape page.
            top = letters.page.get_mediabox()[3]
            up, down = (box.bottom, box.top, -start), (top - box.top, top - box.bottom, start)
            yield text[first], *(up if matrix.b > 0 else down), size
            continue
        while index < count and not text[index].isspace():
            raw.FPDFText_GetCharOrigin(page, index, x, y)
            if y.value != baseline or not 0 <= x.value - start <= size:
                break
            index, start = index + 1, x.value
        raw.FPDFText_GetLooseCharBox(page, index - 1, box)
        yield text[first:index], left, box.right, baseline, size


def _annotations(page: Any, letters: Any) -> Iterator[str]:
    """Form fields and notes, each with the words at its place, since its name may say nothing."""
    form, box = page.pdf.formenv, raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        mark = raw.FPDFPage_GetAnnot(page, index)
        name, value = "Note", _string(raw.FPDFAnnot_GetStringValue, mark, b"Contents")
        kind = raw.FPDFAnnot_GetSubtype(mark)
        if kind == raw.FPDF_ANNOT_WIDGET:
            name = f"Field {_string(raw.FPDFAnnot_GetFormFieldName, form, mark)}"
            state = _string(raw.FPDFAnnot_GetStringValue, mark, b"AS")  # Of a box to tick.
            value = state or _string(raw.FPDFAnnot_GetFormFieldValue, form, mark)
            value = value or _string(raw.FPDFAnnot_GetStringValue, mark, b"V")
        elif kind == raw.FPDF_ANNOT_STRIKEOUT:
            name, value = "Struck out", value or "yes"
        raw.FPDFAnnot_GetRect(mark, box)
        raw.FPDFPage_CloseAnnot(mark)
        if value and kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK):
            far = 0 if kind == raw.FPDF_ANNOT_STRIKEOUT else 150
            words = letters.get_text_bounded(box.left - far, box.bottom, box.right + far, box.top)
            yield f"[{name}, at “{' '.join(words.split())[:200]}”: {value}]"


def _string(function: Any, *arguments: Any) -> str:
    """PDFium is asked for a string's size first, and then to fill a buffer of that size."""
    buffer = (ctypes.c_ushort * (function(*arguments, None, 0) // 2))()
    function(*arguments, buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
