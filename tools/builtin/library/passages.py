"""Reads a file, in a worker, and cuts it into passages that know their page or heading."""

import contextlib
import hashlib
import re
import sqlite3
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple, cast

from storage.library import Passage
from tools import ToolError
from tools.documents import pictures, reader
from tools.i18n import _

REUSABLE = True  # See `worker.run`.
LONGEST_PASSAGE = 1000  # Characters.
LONGEST_HEADING = 80
_PAGE = re.compile(r"(?m)^\[Page (\d{1,9})(?:, a picture)?\]$")  # As `documents.pdfs` marks them.
_HEADING = re.compile(r"(#{1,6}) +(\S.*)")


class Contents(NamedTuple):
    """What the library keeps of a file."""

    passages: list[Passage]
    fingerprint: str  # A hash of the passages.
    database: bytes  # This and the next two are empty unless it is a spreadsheet.
    tables: tuple[str, ...]
    description: str
    doubts: tuple[str, ...]  # These tell the sender what was not understood.


def warm_up() -> None:
    """Load the libraries that read and cut a text."""
    reader.warm_up()
    read("a.txt", "", b"Some words.", [])


def read(name: str, media_type: str, content: bytes, taken: list[str]) -> Contents:
    """Read a file, or raise `ToolError` with the reason. `taken` lists the table names in use."""
    reading = reader.read(PurePath(name).name, media_type, content, taken)
    description, doubts = "", reading.doubts
    if reading.database:
        description = reading.text
        sections = [Passage(0, "", description), *_tables(reading.database, reading.tables)]
    elif pictures.is_pdf(content):
        sections = list(_pages(reading.text))
        doubts = (_("Pages that are pictures cannot be searched."),) if reading.pictures else ()
    else:
        sections = [] if reading.pictures else list(_under_headings(reading.text))
    passages = [section._replace(text=text) for section in sections for text in _cut(section.text)]
    if not passages:
        raise ToolError(_("It has no text."))
    fingerprint = hashlib.sha256(repr(passages).encode()).hexdigest()
    database = reading.database or b""
    return Contents(passages, fingerprint, database, reading.tables, description, doubts)


def _cut(text: str) -> list[str]:
    """Cut a text at its strongest breaks: paragraphs, then lines, sentences and words."""
    from semchunk.semchunk import chunk

    return cast(list[str], chunk(text, LONGEST_PASSAGE, len, memoize=False))


def _pages(text: str) -> Iterator[Passage]:
    _before, *parts = _PAGE.split(text)
    for number, page in zip(parts[::2], parts[1::2], strict=True):
        # The reader pads columns with spaces, which would fill a passage with nothing.
        yield Passage(int(number), "", re.sub(r" {3,}", "  ", page).strip())


def _under_headings(text: str) -> Iterator[Passage]:
    """Split Markdown at its headings. A heading with no text of its own joins the next section."""
    heading, has_text, in_code = "", False, False
    lines: list[str] = []
    for line in text.splitlines():
        in_code ^= line.startswith(("```", "~~~"))
        if not in_code and (found := _HEADING.match(line)):
            if has_text:
                yield Passage(0, heading, "\n".join(lines).strip())
                lines, has_text = [], False
            heading = " ".join(found[2].strip("*_ ").split())[:LONGEST_HEADING]
        elif line.strip():
            has_text = True
        lines.append(line)
    yield Passage(0, heading, "\n".join(lines).strip())


def _tables(database: bytes, tables: tuple[str, ...]) -> Iterator[Passage]:
    """Write each row as a line that names its columns, so that a search can find any cell."""
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(database)
        for table in tables:
            rows = db.execute(f'SELECT * FROM "{table}"')
            names = [column[0] for column in rows.description]
            cells = (zip(names, row, strict=True) for row in rows)
            lines = (
                "; ".join(f"{name}: {value}" for name, value in row if value is not None)
                for row in cells
            )
            yield Passage(0, table, "\n".join(lines))
