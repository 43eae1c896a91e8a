"""Decides from its content what a file is, and reads it as text, tables or pictures."""

import importlib
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from tools import ToolError
from tools.documents import grids, office, pictures, plain_text, recordings, saved_pages, tables
from tools.i18n import N_, _, ngettext

REUSABLE = True  # See `worker.run`.
LARGEST_UNPACKED = 400 << 20
LONGEST_TEXT = 20_000_000
MOST_PAGES = 10  # This many pages of a scan are shown at once, which is all that a prompt holds.
ZIP = b"PK\x03\x04"  # Newer office files begin with this.
OLE = b"\xd0\xcf\x11\xe0"  # Older office files begin with this.
SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HTML = re.compile(r"(?is)\s*((?><\?.*?>|<!--.*?-->)\s*)*<(!doctype html|html|head|body)\b")
# This matches text with any tags at all.
MARKUP = re.compile(r"(?s)(?=\s*<[!?a-zA-Z]).*?(</\w|>\s*<)")
HEADERS = r"([\w-]+:.*\n|[ \t].*\n)*"
MAIL = re.compile(rf"(?i)(?={HEADERS}from:){HEADERS}(message-id|mime-version):")
UNKNOWN = N_("I read PDF, office files, text, saved mail, pictures and recordings.")
ENCRYPTED = N_("It is encrypted. Send a copy without a password.")


class Reading(NamedTuple):
    """What was read from a file."""

    text: str  # For tables, their description.
    database: bytes | None = None
    tables: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # These tell the sender what was not understood.
    # These are the scans and pictures, as page numbers and JPEGs.
    pictures: tuple[tuple[int, bytes], ...] = ()
    recording: str = ""  # For audio, which still needs transcribing, this is the name to send.


def warm_up() -> None:
    """Load the libraries that detect a file's format and encoding, and read a table or a PDF."""
    importlib.import_module("tools.documents.pdfs")
    read("a.csv", "text/csv", "name,total\nJosé,1\n".encode() + b"Kim,2\n" * 200, [])


def read(name: str, kind: str, content: bytes, taken: list[str]) -> Reading:
    """Read a file, or raise `ToolError` with a reason that the sender can act on.

    `kind` is the media type that it came with. `taken` lists the table names already in use.
    """
    if not content.strip():
        raise ToolError(_("It is empty."))
    try:
        reading = _read(PurePath(name.lower()), kind, content, taken)
    except (ToolError, MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in a library written in Rust is no `Exception`.
        if re.search("(?i)password|encrypt", repr(error)):
            raise ToolError(_(ENCRYPTED)) from error
        raise ToolError(_("It is damaged, or too complex. Save it again and send that.")) from error
    if not (reading.text.strip() or reading.pictures or reading.recording):
        raise ToolError(_("It has no text."))
    if len(reading.text) > LONGEST_TEXT:
        raise ToolError(
            ngettext(
                "It has more than {count:,} character.",
                "It has more than {count:,} characters.",
                LONGEST_TEXT,
            )
        )
    return reading


def _read(path: PurePath, kind: str, content: bytes, taken: list[str]) -> Reading:
    if pictures.is_pdf(content):
        from tools.documents import pdfs

        return _with_pictures(content, *pdfs.read(content))
    if content.startswith((ZIP, OLE, b"{\\rtf")):
        return _office(path, content, taken)
    import chardet

    family = (chardet.detect(content[:4096])["mime_type"] or "").partition("/")[0]
    if family == "image":
        return _with_pictures(content, "", range(1, pictures.count(content) + 1))
    if family == "audio" or (family != "text" and kind.startswith("audio/")):
        return Reading("", recording=recordings.name_for(path.name, content))
    text = plain_text.decode(content)
    head = text[:4096]
    is_sheet = path.suffix in SHEETS or kind == "text/csv"
    # A log may hold a few control characters. Other files hold many.
    if family != "text" and len(re.findall("[\0-\x08\ufffd]", head)) > len(head) / 10:
        raise ToolError(_(UNKNOWN))
    if path.suffix == ".eml" or MAIL.match(head):
        return Reading(saved_pages.eml(content))
    if path.suffix in (".html", ".htm") or (MARKUP if is_sheet else HTML).match(head):
        from tools.documents import markup

        if not (cells := is_sheet and markup.sheets(text)):
            return Reading(saved_pages.page(content))
    elif is_sheet or (path.suffix in (".txt", ".tab") and grids.is_tabbed(text)):
        cells = grids.from_text(text)
    else:
        return Reading(text)
    return Reading(*tables.build(path.stem, cells, taken))


def _office(path: PurePath, content: bytes, taken: list[str]) -> Reading:
    """Read a zip, OLE or RTF file: a workbook, a document or a mail saved by Outlook."""
    import anydoc

    if content.startswith(ZIP):
        package = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in package.infolist()) > LARGEST_UNPACKED:
            words = _("Unpacked, it is larger than {count} MB.", count=LARGEST_UNPACKED >> 20)
            raise ToolError(words)
        if office.is_locked(package):
            raise ToolError(_(ENCRYPTED))
    # An OLE file names its parts in UTF-16. Test for a mail first, since it may contain a document.
    if content.startswith(OLE) and "__properties_version1.0".encode("utf-16-le") in content:
        return Reading(saved_pages.msg(content))
    form = anydoc.format_from_bytes(content)
    is_locked = path.suffix in (".docx", ".xlsx") or "Encrypted".encode("utf-16-le") in content
    if not form and content.startswith(OLE) and is_locked:
        raise ToolError(_(ENCRYPTED))
    if form in ("xlsx", "ods") or (not form and path.suffix in SHEETS):
        return Reading(*tables.build(path.stem, grids.from_workbook(content), taken))
    if not form:
        raise ToolError(_(UNKNOWN))
    return Reading(office.office(content))


def _with_pictures(content: bytes, text: str, pages: Sequence[int]) -> Reading:
    """Add the first scanned pages to a reading as pictures, and say if there are more."""
    shown = pages[:MOST_PAGES]
    reading = Reading(text, pictures=tuple(zip(shown, pictures.of(content, shown), strict=True)))
    if len(pages) <= MOST_PAGES:
        return reading
    doubt = _("I have looked at its scanned pages up to page {page}. Ask for later ones by number.")
    note = f"(Pages that are pictures are shown up to {shown[-1]}, of {pages[-1]}.)"
    return reading._replace(text=f"{note}\n{text}", doubts=(doubt.format(page=shown[-1]),))
