"""Small real files, made by the libraries that make such files."""

import io
import struct
import zipfile

import docx
import openpyxl
import pypdf
import pypdfium2
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image


def pdf(text="", password=None):
    page = drawn_pdf(f"BT /F 12 Tf 60 400 Td ({text}) Tj ET")
    pypdfium2.PdfDocument(page).save(file := io.BytesIO())
    if password is not None:
        writer = pypdf.PdfWriter(clone_from=file)
        writer.encrypt(password, "owner", algorithm="AES-128")
        writer.write(file := io.BytesIO())
    return file.getvalue()


def word(paragraph, *cells):
    document = docx.Document()
    document.add_paragraph(paragraph)
    for cell, text in zip(document.add_table(1, len(cells)).rows[0].cells, cells, strict=True):
        cell.text = text
    document.save(file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def word_xml(*blocks):
    document = docx.Document()
    for place, block in enumerate(blocks):
        document.element.body.insert(
            place, parse_xml(f"<w:body {nsdecls('w')}>{block}</w:body>")[0]
        )
    document.sections[0].footer.paragraphs[0].text = "Draft 2"
    document.save(file := io.BytesIO())
    return file.getvalue()


def drawn_pdf(drawing, *annotations, page=""):
    """One page of PDF operators, with the font /F. An annotation is a dictionary's inside."""
    marks = " ".join(f"{5 + n} 0 R" for n in range(len(annotations)))
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{marks}]>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources{font}/Annots[{marks}]{page}>>",
        f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
        *(f"<</Type/Annot{inside}>>" for inside in annotations),
    ]
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def picture(form, *colours):
    """A page of each colour."""
    first, *rest = (Image.new("RGB", (60, 80), colour) for colour in colours)
    first.save(
        file := io.BytesIO(), form, **({"save_all": True, "append_images": rest} if rest else {})
    )
    return file.getvalue()


def open_document(paragraph, footer):
    names = ("office", "text", "style")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        package.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:automatic-styles><style:style style:name="Up" style:family="text">'
            '<style:text-properties style:text-position="super 58%"/></style:style></office:automatic-styles>'
            f"<office:body><office:text><text:p>{paragraph}</text:p></office:text></office:body></office:document-content>",
        )
        package.writestr(
            "styles.xml",
            f'<office:document-styles {spaces}><office:master-styles><style:master-page style:name="Standard">'
            f"<style:footer><text:p>{footer}</text:p></style:footer></style:master-page></office:master-styles></office:document-styles>",
        )
    return file.getvalue()


def outlook_mail(subject, body):
    """A compound file, in which each stream has eight sectors of its own."""
    texts = {"0037": subject, "1000": body}
    listed = b"".join(struct.pack("<HHI8x", 0x1F, int(key, 16), 6) for key in texts)
    streams = {"__properties_version1.0": (bytes(32) + listed).ljust(4096, b"\0")}
    streams |= {f"__substg1.0_{k}001F": t.ljust(2048).encode("utf-16-le") for k, t in texts.items()}

    def entry(name, kind, sibling, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBBiii36xiQ", name, len(name), kind, 1, -1, sibling, child, start, size
        )

    directory = entry("Root Entry", 5, -1, 1, -2, 0) + b"".join(
        entry(name, 2, n + 2 if n < 2 else -1, -1, 2 + 8 * n, 4096)
        for n, name in enumerate(streams)
    )
    chains = [-3, -2, *(-2 if n % 8 == 1 else n + 1 for n in range(2, 26)), *[-1] * 102]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x118i", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0, *[-1] * 108
    )
    return header + struct.pack("<128i", *chains) + directory + b"".join(streams.values())
