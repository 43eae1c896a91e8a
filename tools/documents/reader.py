"""Decides from its content what a file is, and reads it as text, tables or pictures."""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from tools import ToolError
from tools.documents import grids, office, pictures, plain_text, saved_pages, tables
from tools.i18n import N_, _, ngettext

LARGEST_UNPACKED = 400 << 20
LONGEST_TEXT = 20_000_000
MOST_PAGES = 10  # Of a scan, shown at once. No prompt holds more pictures.
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # How newer and older office files begin.
SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HTML = re.compile(r"(?is)\s*((?><\?.*?>|<!--.*?-->)\s*)*<(!doctype html|html|head|body)\b")
MARKUP = re.compile(r"(?s)(?=\s*<[!?a-zA-Z]).*?(</\w|>\s*<)")  # Any tags at all.
HEADERS = r"([\w-]+:.*\n|[ \t].*\n)*"
MAIL = re.compile(rf"(?i)(?={HEADERS}from:){HEADERS}(message-id|mime-version):")
UNKNOWN = N_("I read PDF, office files, text, saved mail, pictures and recordings.")
ENCRYPTED = N_("It is encrypted. Send a copy without a password.")


class Reading(NamedTuple):
    """What was read from a file."""

    text: str  # For tables, their description.
    database: bytes | None = None
    tables: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # What the sender should know was not understood.
    pictures: tuple[tuple[int, bytes], ...] = ()  # What must be looked at: page numbers and JPEGs.
    recording: str = ""  # For sound, which is yet to be transcribed: the suffix of its format.


def warm_up() -> None:
    """Load what tells a file's format and encoding, and what reads a table."""
    read("a.csv", "text/csv", "name,total\nJosé,1\n".encode() + b"Kim,2\n" * 200, [])


def read(name: str, kind: str, content: bytes, taken: list[str]) -> Reading:
    """`kind` is the media type that it came with. `taken` names the conversation's tables."""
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

    family, _slash, form = (chardet.detect(content[:4096])["mime_type"] or "").partition("/")
    if family == "image":
        return _with_pictures(content, "", range(1, pictures.count(content) + 1))
    if family == "audio" or (family != "text" and kind.startswith("audio/")):
        # Transcription services go by the suffix, and know .ogg but not .opus.
        return Reading("", recording=f".{form}" if family == "audio" else path.suffix)
    text = plain_text.decode(content)
    head, is_sheet = text[:4096], path.suffix in SHEETS or kind == "text/csv"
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
    import anydoc

    if content.startswith(ZIP):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(member.file_size for member in members) > LARGEST_UNPACKED:
            words = _("Unpacked, it is larger than {count} MB.", count=LARGEST_UNPACKED >> 20)
            raise ToolError(words)
    # An older file lists its parts' names in UTF-16. A mail may have any other file inside it.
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
    shown = pages[:MOST_PAGES]
    reading = Reading(text, pictures=tuple(zip(shown, pictures.of(content, shown), strict=True)))
    if len(pages) <= MOST_PAGES:
        return reading
    doubt = _("I have looked at its scanned pages up to page {page}. Ask for later ones by number.")
    note = f"(Pages that are pictures are shown up to {shown[-1]}, of {pages[-1]}.)"
    return reading._replace(text=f"{note}\n{text}", doubts=(doubt.format(page=shown[-1]),))
