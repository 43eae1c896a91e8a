"""Reads the text of word-processor documents and presentations."""

import io
import re
import zipfile
from typing import Any

MANIFEST = "META-INF/manifest.xml"
ZIP_ENCRYPTED = 0x1  # This bit is set in the flags of an encrypted member.
RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
# This XPath matches superscripts in Word and PowerPoint, and superscript styles in any format.
IS_RAISED = "*/*/@*='superscript' or */@baseline>0 or */@*[starts-with(.,'super ')]"
IS_RAISED += " or */@*[local-name()='text-position'][substring-before(.,'%')>0]"


def raised(text: str) -> str:
    """Write a superscript as plain text, so that 10⁴ does not become 104."""
    return f"^({text})" if re.search(r"[^\W\d]", text) else text.translate(RAISED)


def is_locked(package: zipfile.ZipFile) -> bool:
    """Whether a zipped document needs a password.

    The zip itself may be encrypted, or an OpenDocument file's manifest may say that its parts are.
    """
    if any(member.flag_bits & ZIP_ENCRYPTED for member in package.infolist()):
        return True
    if MANIFEST not in package.namelist():
        return False
    return bool(re.search(rb"<([\w.-]+:)?encryption-data\b", package.read(MANIFEST)))


def office(content: bytes) -> str:
    """Convert a document to Markdown.

    anydoc drops superscripts, headers and footers, so they are first turned into ordinary text.
    """
    import anydoc

    if content.startswith(b"{\\rtf"):
        content = re.sub(rb"(?<!\\)\\(header|footer)[lrf]?\b", rb"\\par ", content)
        content = re.sub(rb"(?<!\\)\\super\b ?", rb"\\super ^", content)
    elif content.startswith(b"PK"):
        content = _with_plain_extras(zipfile.ZipFile(io.BytesIO(content)))
    # The other `ocr` option would upload the file to a service.
    return anydoc.to_markdown_bytes(content, ocr="reject")


def _with_plain_extras(package: zipfile.ZipFile) -> bytes:
    """Rewrite a zipped document so that superscripts, headers and footers are body text."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False)
    parts = {name: package.read(name) for name in package.namelist()}
    names = (name for name in parts if re.fullmatch(r"(word/|ppt/\w*lides/)?\w+\.xml", name))
    trees = {name: etree.fromstring(parts[name], parser) for name in names if parts[name]}

    def each(*tags: str) -> list[Any]:
        return [found for tree in trees.values() for found in tree.iter(*("{*}" + t for t in tags))]

    is_raised = etree.XPath(IS_RAISED)
    ids = etree.XPath("@*[local-name()='styleId' or local-name()='name']")
    styles = {name for style in each("style") if is_raised(style) for name in ids(style)}
    styles_of = etree.XPath("@*[local-name()='style-name'] | */*[local-name()='rStyle']/@*")
    for run in each("r", "span"):
        if is_raised(run) or styles.intersection(styles_of(run)):
            for piece in run.iter("{*}t", "{*}span"):
                piece.text = raised(piece.text or "")
    for body in (found for found in each("body") if found.getparent().getparent() is None):
        for margin in each("hdr", "ftr", "header", "footer"):
            # In the body, a header's link ids would refer to different links.
            etree.strip_attributes(margin, "{*}id")
            next(body.iterchildren("{*}text"), body).extend(margin)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as copy:
        for name, part in parts.items():
            copy.writestr(name, etree.tostring(trees[name]) if name in trees else part)
    return result.getvalue()
