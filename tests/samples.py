"""Small real files, made by the libraries that make such files."""

import io

import docx
import openpyxl
import pypdf
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from matplotlib.figure import Figure


def pdf(text="", password=None):
    figure = Figure()
    figure.text(0.1, 0.5, text)
    figure.savefig(file := io.BytesIO(), format="pdf")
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
