"""Decides what a file is, and reads it as text or as tables."""

import io
import zipfile
from pathlib import PurePath
from typing import NamedTuple

from tools import ToolError
from tools.builtin.files import documents, grids, tables
from tools.support.i18n import _, ngettext

LARGEST_UNPACKED = 400 << 20
LONGEST_TEXT = 20_000_000
TABLES = {".csv": grids.from_csv, ".tsv": grids.from_csv}
TABLES |= dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), grids.from_workbook)
TEXTS = {
    ".txt",
    ".md",
    ".markdown",
    ".rst",
    ".log",
    ".json",
    ".xml",
    ".yaml",
    ".yml",
    ".toml",
    ".vcf",
    "",
}


class Reading(NamedTuple):
    """What was read from a file: its text, or its tables."""

    text: str  # For tables, their description.
    database: bytes | None = None
    tables: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # What the sender should know was not understood.


def read(name: str, kind: str, content: bytes, taken: list[str]) -> Reading:
    """`taken` holds the names of the conversation's other tables."""
    path = PurePath(name.lower())
    suffix = ".csv" if kind == "text/csv" and path.suffix not in TABLES else path.suffix
    if not content.strip():
        raise ToolError(_("It is empty."))
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
                raise ToolError(
                    _("Unpacked, it is larger than {count} MB.", count=LARGEST_UNPACKED >> 20)
                )
    if content.startswith(b"\xd0\xcf\x11\xe0") and suffix in (".docx", ".xlsx"):
        raise ToolError(_("It is encrypted. Send a copy without a password."))
    if suffix in TABLES:
        return Reading(*tables.build(path.stem, TABLES[suffix](content), taken))
    if suffix == ".pdf" or content.startswith(b"%PDF"):
        text = documents.pdf(content)
    elif suffix == ".docx":
        text = documents.word(content)
    elif suffix in TEXTS or kind.startswith("text/"):
        text = documents.decode(content)
        if suffix == ".txt" and grids.is_tabbed(text):
            return Reading(*tables.build(path.stem, grids.from_text(text), taken))
    else:
        raise ToolError(_("I read PDF, Word (.docx), text, Markdown, CSV and Excel files."))
    if not text.strip():
        raise ToolError(_("It has no text."))
    if len(text) > LONGEST_TEXT:
        raise ToolError(
            ngettext(
                "It has more than {count:,} character.",
                "It has more than {count:,} characters.",
                LONGEST_TEXT,
            )
        )
    return Reading(text)
