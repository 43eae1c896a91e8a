"""Reads a PDF's text, keeping its columns, form values and notes."""

import ctypes
import itertools
import math
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from tools.documents.office import raised

POINTS_PER_COLUMN = 5  # One character of the output stands for this much of the page's width.
LONGEST_STAMP = 100  # A scanner may stamp this many characters on a page that is a picture.
UNBROKEN = re.compile(r"\S+")
# PDFium gives 0 for a letter that it cannot name, and 2 for the hyphen at the end of a line.
SPECIAL_CODES = {0: "\ufffd", 2: "-"}

# A word, whether a space precedes it, its left and right edges, its baseline and its size.
Word = tuple[str, bool, float, float, float, float]


def load(content: bytes) -> Any:
    """Open a PDF with its form fields, so that their values can be read and drawn."""
    document = pypdfium2.PdfDocument(content)
    document.init_forms()
    return document


def read(content: bytes) -> tuple[str, list[int]]:
    """Return the text, and the numbers of the pages that are scans."""
    pages = []
    scans = []
    for number, page in enumerate(load(content), 1):
        letters = page.get_textpage()
        text = "\n".join([_laid_out(letters), *_annotations(page, letters)]).strip("\n")
        length = len(letters.get_text_range().strip())
        if length < LONGEST_STAMP and any(
            page.get_objects([raw.FPDF_PAGEOBJ_IMAGE] if length else None)
        ):
            scans.append(number)
            pages.append(f"[Page {number}, a picture]\n{text}")
        else:
            pages.append(f"[Page {number}]\n{text}")
        page.close()
    return "\n\n".join(pages), scans


def _laid_out(letters: Any) -> str:
    """Return a page's text in the file's own order.

    Text after a wide gap is padded to its position on the page, so that columns line up.
    """
    lines = []
    line = ""
    superscript = ""
    baseline, height, end = math.inf, 0.0, 0.0  # These describe the current line.
    for word, follows_space, left, right, y, size in _positioned_words(letters):
        is_raised = size < 0.85 * height and 0.2 < (y - baseline) / height < 0.7
        if is_raised and abs(left - end) < height / 4:
            superscript += word
        else:
            if superscript:
                line += raised(superscript)
                superscript = ""
            if abs(y - baseline) > max(height, size) / 2:
                lines.append(line)
                line = ""
                end = -math.inf
            if left - end > size:
                line = f"{line}  ".ljust(min(round(left / POINTS_PER_COLUMN), 400))
            elif follows_space:
                line += " "
            line += word
            baseline = y
            height = size
        end = right
    # PDFium may give a character above U+FFFF as a surrogate pair, which is joined here.
    text = "\n".join([*lines[1:], line + raised(superscript)])
    return textwrap.dedent(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _positioned_words(letters: Any) -> Iterator[Word]:
    """Yield each word with its place on the page, as if it were upright.

    A word ends where the next letter does not follow on its baseline. Each call to PDFium is slow,
    so only a word's first and last letters are measured in full.
    """
    x = ctypes.c_double()
    y = ctypes.c_double()
    box = raw.FS_RECTF()
    matrix = raw.FS_MATRIX()
    page = letters.raw
    codes = map(raw.FPDFText_GetUnicode, itertools.repeat(page), range(letters.count_chars()))
    text = "".join(map(chr, codes)).translate(SPECIAL_CODES)
    for run in UNBROKEN.finditer(text):
        index, stop = run.span()
        while index < stop:
            first = index
            index += 1
            follows_space = 0 < first == run.start()
            raw.FPDFText_GetCharOrigin(page, first, x, y)
            raw.FPDFText_GetLooseCharBox(page, first, box)
            raw.FPDFText_GetMatrix(page, first, matrix)
            size = abs(raw.FPDFText_GetFontSize(page, first)) * math.hypot(matrix.c, matrix.d)
            left = box.left
            start = x.value
            baseline = y.value
            # The text is rotated by 90 degrees, as on a landscape page.
            if abs(matrix.b) > abs(matrix.a):
                top = letters.page.get_mediabox()[3]
                up = (box.bottom, box.top, -start)
                down = (top - box.top, top - box.bottom, start)
                yield text[first], follows_space, *(up if matrix.b > 0 else down), size
                continue
            while index < stop:
                raw.FPDFText_GetCharOrigin(page, index, x, y)
                if y.value != baseline or not 0 <= x.value - start <= size:
                    break
                index += 1
                start = x.value
            if index > first + 1:
                raw.FPDFText_GetLooseCharBox(page, index - 1, box)
            yield text[first:index], follows_space, left, box.right, baseline, size


def _annotations(page: Any, letters: Any) -> Iterator[str]:
    """Yield form fields and notes.

    Each comes with the nearby text, since a field's name is often meaningless.
    """
    form = page.pdf.formenv
    box = raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        mark = raw.FPDFPage_GetAnnot(page, index)
        name = "Note"
        value = _string(raw.FPDFAnnot_GetStringValue, mark, b"Contents")
        kind = raw.FPDFAnnot_GetSubtype(mark)
        if kind == raw.FPDF_ANNOT_WIDGET:
            name = f"Field {_string(raw.FPDFAnnot_GetFormFieldName, form, mark)}"
            # "AS" holds the state of a checkbox.
            state = _string(raw.FPDFAnnot_GetStringValue, mark, b"AS")
            value = state or _string(raw.FPDFAnnot_GetFormFieldValue, form, mark)
            value = value or _string(raw.FPDFAnnot_GetStringValue, mark, b"V")
        elif kind == raw.FPDF_ANNOT_STRIKEOUT:
            name = "Struck out"
            value = value or "yes"
        raw.FPDFAnnot_GetRect(mark, box)
        raw.FPDFPage_CloseAnnot(mark)
        if value and kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK):
            far = 0 if kind == raw.FPDF_ANNOT_STRIKEOUT else 150
            words = letters.get_text_bounded(box.left - far, box.bottom, box.right + far, box.top)
            yield f"[{name}, at “{' '.join(words.split())[:200]}”: {value}]"


def _string(function: Any, *arguments: Any) -> str:
    """Call a PDFium string getter twice: for the size, and then to fill a buffer."""
    buffer = (ctypes.c_ushort * (function(*arguments, None, 0) // 2))()
    function(*arguments, buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
