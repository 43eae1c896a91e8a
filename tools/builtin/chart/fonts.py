"""Finds the font files that a text needs. matplotlib shapes the text and falls back among them."""

import itertools
import unicodedata
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FaceFlags, FT2Font

from tools import ToolError

MOST_NAMED = 20  # An error names this many of the characters that no font has.


def bundled() -> list[Path]:
    """The fonts that are installed with Sayso: for most alphabets, for CJK, and for symbols."""
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    cjk = resources.files("noto_cjk_sans_jp_regular") / "NotoSansCJKjp-Regular.otf"
    return [folder / "DejaVuSans.ttf", Path(str(cjk)), folder / "STIXGeneral.ttf"]


def files_for(text: str) -> list[Path]:
    """The bundled fonts, and then any of the system's that the text needs as well.

    Raises `ToolError` if a character is in none of them, since it would be drawn as a box.
    """
    # Spaces, and format characters such as marks of direction, need no glyph.
    missing = {char for char in text if not char.isspace() and unicodedata.category(char) != "Cf"}
    files = bundled()
    for file in itertools.chain(bundled(), _system_fonts()):
        font = FT2Font(str(file))
        found = {char for char in missing if font.get_char_index(ord(char))}
        if found and file not in files:
            files.append(file)
        missing -= found
        if not missing:
            return files
    named = "".join(sorted(missing)[:MOST_NAMED])
    raise ToolError(f"No installed font has {named}. Write those another way.")


def _system_fonts() -> Iterator[Path]:
    """Yield the system's fonts, the plainest first.

    They are listed afresh, because matplotlib's cache misses a font that was installed later.
    """
    ranked = []
    for file in font_manager.findSystemFonts():
        try:
            font = FT2Font(file)
            about = font_manager.ttfFontProperty(font)
        except (OSError, RuntimeError, ValueError):  # It is damaged, unreadable or not scalable.
            continue
        # matplotlib cannot draw coloured glyphs, and Apple's LastResort has only boxes.
        if FaceFlags.COLOR not in font.face_flags and "LastResort" not in Path(file).name:
            boldness = abs(int(about.weight) - 400)
            ranked.append((about.style != "normal", boldness, about.stretch != "normal", file))
    for *_rank, file in sorted(ranked):
        yield Path(file)
