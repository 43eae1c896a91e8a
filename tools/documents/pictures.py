"""Converts pictures and scanned pages to JPEG, which every vision model accepts."""

import io
from collections.abc import Iterable
from typing import Any

from tools import ToolError
from tools.interface import LARGEST_PICTURE

LONGEST_SIDE = 2000  # At this many pixels, small print on a page is still legible.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF", "ICO")


def is_picture(name: str) -> bool:
    """Whether the name is that of a picture in a format that models can see."""
    return name.lower().endswith((".png", ".jpg", ".jpeg", ".webp", ".gif"))


def needs_converting(picture: bytes) -> bool:
    """Whether it is too large for a model, or a BMP, a TIFF or a HEIC, whatever its name says."""
    is_foreign = picture.startswith((b"BM", b"II*\0", b"MM\0*")) or picture.startswith(b"ftyp", 4)
    return is_foreign or len(picture) > LARGEST_PICTURE


def is_pdf(content: bytes) -> bool:
    """Whether the content is a PDF. Some have other bytes before their header."""
    return content[:1024].lstrip(b"\xef\xbb\xbf\0\t\r\n ").startswith(b"%PDF") or (
        b"%PDF-" in content[:1024] and b"%%EOF" in content[-1024:]
    )


def count(content: bytes) -> int:
    """Count a picture's pages. Only a TIFF, such as a scan or a fax, can have several."""
    picture = _opened(content)
    return int(picture.n_frames) if picture.format == "TIFF" else 1


def of(content: bytes, pages: Iterable[int]) -> list[bytes]:
    """Render these pages of a PDF or a picture as JPEG. Pages count from 1."""
    if is_pdf(content):
        from tools.documents import pdfs

        document = pdfs.load(content)
        chosen = (document[number - 1] for number in pages)
        return [_jpeg(p.render(LONGEST_SIDE / max(p.get_size())).to_pil()) for p in chosen]
    from PIL import ImageSequence

    picture = _opened(content)
    frames = ImageSequence.Iterator(picture)
    return [_jpeg(frames[n - 1] if picture.format == "TIFF" else picture) for n in pages]


def one(content: bytes, page: int) -> list[bytes]:
    """Render one page for `read_file`, or raise `ToolError` if there is no such page."""
    try:
        return of(content, [max(page, 1)])
    except Exception as error:
        raise ToolError("This file has no text or picture to show there.") from error


def _opened(content: bytes) -> Any:
    import pi_heif
    from PIL import Image

    pi_heif.register_heif_opener()
    return Image.open(io.BytesIO(content), formats=FORMATS)


def _jpeg(picture: Any) -> bytes:
    from PIL import Image, ImageOps

    if picture.mode.startswith("I;16"):  # Pillow would make all but the darkest greys white.
        picture = picture.convert("I").point(lambda grey: grey / 256)
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    on_white.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
