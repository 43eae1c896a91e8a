"""Turns text of any script into outlines, each letter from the first font that has it.

Only outlines reach the picture's SVG, so nothing that a person wrote can be read as markup.
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import regex
import uharfbuzz as hb
from bidi import get_display

from tools import ToolError

EM = 1000  # Every font is scaled to this size.
# Each is a package and a file in it. The packages are installed for these files alone.
OUR_FONTS = (
    ("ziafont", "ziafont/fonts/DejaVuSans.ttf"),
    ("noto-cjk-sans-jp-regular", "noto_cjk_sans_jp_regular/NotoSansCJKjp-Regular.otf"),
    ("ziamath", "ziamath/fonts/STIXTwoMath-Regular.ttf"),
)
SYSTEM_FONT_FOLDERS = (
    *("/usr/share/fonts", "/System/Library/Fonts", "/Library/Fonts", "C:/Windows/Fonts"),
    *(f"{data}/fonts" for data in platformdirs.site_data_dir(multipath=True).split(os.pathsep)),
    platformdirs.user_fonts_dir(),
    os.path.expanduser("~/.fonts"),  # noqa: PTH111 (Path would raise if there is no home.)
)
COLOUR_TABLES = {"CBDT", "COLR", "sbix", "SVG "}
LETTER = regex.compile(r"\X")  # With its accents.


class Line(NamedTuple):
    """A line of text at size `EM`, with y pointing up from its baseline."""

    svg: str
    width: int


def require_fonts(texts: Iterable[str]) -> None:
    """Refuse text that would be drawn as boxes."""
    letters = sorted({letter for text in texts for letter in LETTER.findall(text)})
    if missing := "".join(itertools.islice(itertools.filterfalse(_font_for, letters), 20)):
        raise ToolError(f"No installed font has {missing}. Write those another way.")


@functools.cache
def line(text: str) -> Line:
    """Set the text, which `require_fonts` has accepted."""
    paths, x = [], 0
    for font, run in _runs(get_display(text)):
        for glyph, place in _shape(font, run):
            shift = f"translate({x + place.x_offset} {place.y_offset})"
            paths.append(f'<path transform="{shift}" d="{_outline(font, glyph)}"/>')
            x += place.x_advance
    return Line("".join(paths), x)


def _runs(text: str) -> Iterator[tuple[hb.Font, str]]:
    """Stretches of one font and one script. Digits and signs go with the script before them."""
    script = _buffer(text).script

    def style(letter: str) -> tuple[hb.Font, str | None]:
        nonlocal script
        script = _buffer(letter).script or script
        return _font_for(letter) or _our_fonts()[0], script

    for (font, _script), letters in itertools.groupby(LETTER.findall(text), style):
        yield font, "".join(letters)


def _buffer(text: str) -> hb.Buffer:
    buffer = hb.Buffer()
    buffer.add_str(text)
    buffer.direction = "ltr"  # Hebrew and Arabic are in the order of display by now.
    buffer.guess_segment_properties()
    return buffer


def _shape(font: hb.Font, text: str) -> list[tuple[int, hb.GlyphPosition]]:
    """Each glyph's number and place. Glyph 0 stands for a letter that the font lacks."""
    hb.shape(font, buffer := _buffer(text))
    glyphs = [info.codepoint for info in buffer.glyph_infos]
    return list(zip(glyphs, buffer.glyph_positions, strict=True))


@functools.cache
def _outline(font: hb.Font, glyph: int) -> str:
    steps: list[str] = []
    pen = hb.DrawFuncs()
    pen.set_move_to_func(functools.partial(_add_step, "M"))
    pen.set_line_to_func(functools.partial(_add_step, "L"))
    pen.set_quadratic_to_func(functools.partial(_add_step, "Q"))
    pen.set_cubic_to_func(functools.partial(_add_step, "C"))
    font.draw_glyph(glyph, pen, steps)
    return "".join(steps)


def _add_step(command: str, *arguments: Any) -> None:
    *numbers, steps = arguments
    steps.append(command + " ".join(f"{number:.0f}" for number in numbers))


@functools.cache
def _font_for(letter: str) -> hb.Font | None:
    for fonts in (_our_fonts, _system_fonts):
        for font in fonts():
            if all(glyph for glyph, _place in _shape(font, letter)):
                return font
    return None


@functools.cache
def _our_fonts() -> list[hb.Font]:
    return [_open(str(metadata.distribution(name).locate_file(file))) for name, file in OUR_FONTS]


@functools.cache
def _system_fonts() -> list[hb.Font]:
    """The plainest first. Fonts of coloured pictures, and Apple's font of boxes, are left out."""
    files = {file for top in SYSTEM_FONT_FOLDERS for file in Path(top).rglob("*.[OoTt][Tt][FfCc]")}
    fonts = [
        _open(str(file))
        for file in sorted(files)
        if os.access(file, os.R_OK) and file.is_file() and "LastResort" not in file.name
    ]
    return sorted(
        (font for font in fonts if not COLOUR_TABLES.intersection(font.face.table_tags)),
        key=lambda font: (
            font.get_style_value(hb.StyleTag.ITALIC),
            abs(font.get_style_value(hb.StyleTag.WEIGHT) - 400),
            abs(font.get_style_value(hb.StyleTag.WIDTH) - 100),
        ),
    )


def _open(file: str) -> hb.Font:
    font = hb.Font(hb.Face(hb.Blob.from_file_path(file)))
    font.scale = EM, EM
    return font
