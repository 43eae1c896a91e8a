"""Closes the gaps in an xlsx file whose cells lie far apart.

The workbook reader sets memory aside for the whole rectangle around a sheet's cells, so one stray
cell in a far corner would take gigabytes.
"""

import bisect
import io
import re
import zipfile

LARGEST_AREA = 1_000_000  # A rectangle of up to this many cells is read as it is.
FILLED = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>""")
TAG = re.compile(rb"<(?:\w+:)?(?:c|row|mergeCell|dimension)\s[^<>]*>")
REFERENCE = re.compile(rb"""(\sr(?:ef)?=["'])([A-Z]*)(\d{1,9})(?::([A-Z]+)(\d{1,9}))?""")


def closed_up(content: bytes) -> tuple[bytes, list[int]]:
    """Remove the empty rows and columns from a sparse workbook.

    Return the new file and each row's original number. Any other file comes back unchanged, with no
    numbers.
    """
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content, []
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheets = [name for name, part in parts.items() if b"sheetData" in part]
    columns: set[int] = set()
    rows: set[int] = set()
    is_sparse = False
    for name in sheets:
        letters = set()
        digits = set()
        for cell in FILLED.finditer(parts[name]):
            letters.add(cell[1])
            digits.add(cell[2])
        across = set(map(_column_number, letters))
        down = set(map(int, digits))
        area = max(across, default=0) * max(down, default=0)
        is_sparse |= area > max(LARGEST_AREA, 2 * len(across) * len(down))
        columns |= across
        rows |= down
    if not is_sparse:
        return content, []
    kept_columns = sorted(columns)
    kept_rows = sorted(rows)

    def place(letters: bytes, digits: bytes) -> bytes:
        column = max(1, bisect.bisect(kept_columns, _column_number(letters)))
        row = max(1, bisect.bisect(kept_rows, int(digits)))
        return b"%s%d" % (letters and _column_letters(column), row)

    def moved(found: re.Match[bytes]) -> bytes:
        end = b":" + place(found[4], found[5]) if found[4] else b""
        return found[1] + place(found[2], found[3]) + end

    for name in sheets:
        parts[name] = TAG.sub(lambda tag: REFERENCE.sub(moved, tag[0]), parts[name])
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return file.getvalue(), kept_rows


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[:3][::-1]))


def _column_letters(number: int) -> bytes:
    before, last = divmod(number - 1, 26)
    return (_column_letters(before) if before else b"") + bytes([65 + last])
