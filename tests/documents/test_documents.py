"""Documents as people really save them are read for what they say, whatever they are named."""

import base64
import io
import random
import re
from email.message import EmailMessage

import pytest
from PIL import Image

from tests import samples
from tests.doubles.model import call
from tools import ToolError
from tools.documents.reader import read
from tools.documents.web_pages import extract

RED_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABegABAAAAAAAAAB0AAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRtAAAAAAABAAAA1mlwcnAAAAC3aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBwaXhpAAAAAAMICAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACVtZGF0AAAAGSgBrxOA5qhw0//+JpR//Trnh+nl0tJ5v3w="
)


def text_of(content, name="file"):
    return read(name, "", content, []).text


def words(*placed):
    return " ".join(f"BT /F 11 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in placed)


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def colour(picture):
    return tuple(round(part / 255) for part in Image.open(io.BytesIO(picture)).getpixel((5, 5)))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Jméno;Město;Částka\nJiří Kovář;Přerov;100\n", "cp1250"),
        ("Imię;Miasto\nPaweł Wąs;Łódź\nŚwięta;Gdańsk\n", "cp1250"),
        ("Ad;Şehir\nAyşe Yılmaz;İstanbul\nÇağrı;Muğla\n", "cp1254"),
        ("이름,도시\n김똠수,서울\n이영희,부산\n", "cp949"),
        ("Όνομα;Πόλη\nΆννα;Αθήνα\n", "cp1253"),
        ("Item,Price\r\nStamps,£8.20\r\nInk,£16.75\r\nTea,£54.51\r\n", "cp1252"),
        ("Item,Price (£)\r\nTea,4\r\n", "cp1252"),
        ("Room,Size\r\nHall,64 m²\r\n", "cp1252"),
        ("Name,City\nŁukasz,Łódź\n", "cp1250"),
        ("Имя;Город\nИван;Москва\n", "cp1251"),
        ("姓名,城市\n张伟,北京\n", "gbk"),
        ("Kim said it’s “ok”\n", "cp1252"),
        ("会議は金曜日に東京で行われます。資料は前日までに送ってください。\n", "iso2022_jp"),
        ('<?xml version="1.0" encoding="windows-1250"?>\n<price>Ł5</price>', "cp1250"),
        ("Мост откроют", "utf-8-sig"),
        ("\x1b[31mrød\x1b[0m\n" * 5, "utf-8"),
        ("BMW and MZ", "ascii"),
        ("order: 5\nreceived: yes\n", "ascii"),
        ("BEGIN:VCARD\r\nFN:Zoë\r\nEND:VCARD\r\n", "utf-8"),
    ],
)
def test_text_is_read_as_it_was_written(text, encoding):
    assert text_of(text.encode(encoding), "a.anything") == text


def test_utf_8_is_found_after_much_ascii():
    text = "John Smith;London\n" * 20_000 + "Zoë;£5"
    assert text_of(text.encode()) == text


def test_a_log_cut_inside_a_letter_is_read():
    assert text_of("Мост откроют".encode()[:-1]) == "Мост откроют"[:-1] + "\ufffd"


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 800 0 cm ", "0 -1 1 0 -300 800 cm "])
@pytest.mark.parametrize(("x", "heading"), [(340, "Paid out"), (440, "Paid in")])
def test_an_amount_stays_under_its_heading(x, heading, turn):
    head = [(72, 700, "Details"), (340, 700, "Paid out"), (440, 700, "Paid in")]
    drawing = turn + words(*head, (72, 680, "Kim"), (x, 680, "250.00"))
    _page, headings, row = text_of(samples.drawn_pdf(drawing)).splitlines()
    assert row.index("250.00") == headings.index(heading)


def test_a_page_in_two_columns_is_read_one_after_the_other():
    drawing = words((72, 700, "one"), (72, 686, "two"), (320, 700, "three"), (320, 686, "four"))
    assert text_of(samples.drawn_pdf(drawing)).split()[2:] == ["one", "two", "three", "four"]


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("/Widget/FT/Tx/T(t1)/V<FEFF005A006F00EB>", "[Field t1, at “Tenant:”: Zoë]"),
        ("/Widget/FT/Btn/T(pets)/V/Yes/AS/Yes", "[Field pets, at “Tenant:”: Yes]"),
        ("/Widget/FT/Btn/T(pets)/AS/Off", "[Field pets, at “Tenant:”: Off]"),
        ("/FreeText/Contents(Ask Kim)", "[Note, at “Tenant:”: Ask Kim]"),
    ],
)
def test_what_was_typed_into_a_pdf_is_read(annotation, expected):
    mark = f"/Rect[150 695 350 712]/Subtype{annotation}"
    assert expected in text_of(samples.drawn_pdf(words((72, 700, "Tenant:")), mark))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            lambda: samples.drawn_pdf(
                "BT /F 11 Tf 72 700 Td (10) Tj /F 7 Tf 4 Ts (-4) Tj 0 Ts /F 11 Tf ( g) Tj ET"
            ),
            "10⁻⁴ g",
        ),
        (
            lambda: samples.word_xml(
                "<w:p>" + run("10") + run("4", '<w:vertAlign w:val="superscript"/>') + "</w:p>"
            ),
            "10⁴",
        ),
        (
            lambda: samples.word_xml(
                f"<w:p>{run('parts ')}{run('and labour', '<w:strike/>')}</w:p>"
            ),
            "parts ~~and labour~~",
        ),
        (
            lambda: samples.open_document(
                '10<text:span text:style-name="Up">4</text:span>', "Draft 2"
            ),
            "10⁴\n\nDraft 2",
        ),
        (lambda: rb"{\rtf1\ansi{\footer Draft 2\par}10{\super 4}\par}", "Draft 2\n\n10^4"),
        (lambda: b"<!-- saved --><html><style>p {margin: 0}</style><p>10<sup>4</sup>", "10^4"),
        (lambda: samples.outlook_mail("Keys", "They are with Zoë."), "They are with Zoë."),
    ],
)
def test_a_document_keeps_its_meaning(content, expected):
    assert expected in text_of(content())


def test_a_saved_mail_names_its_attachments():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "kim@example.org", "Clés"
    mail.set_content("They are with Zoë.", cte="base64")
    mail.add_attachment(b"1", "application", "pdf", filename="map.pdf")
    assert text_of(bytes(mail)) == (
        "From: kim@example.org\nSubject: Clés\nAttachments, which were not read: map.pdf\n\n"
        "They are with Zoë."
    )


@pytest.mark.parametrize(
    "content",
    [
        lambda: b"payee\tamount\r\nBaker\t12.50\r\n",
        lambda: b"<table><tr><th>payee<th>amount<tr><td>Baker<td>12.50</table>",
        lambda: samples.workbook(Bank=[["payee", "amount"], ["Baker", 12.5]]),
    ],
    ids=["text", "html", "workbook"],
)
def test_whatever_a_bank_names_xls_is_a_table(content):
    assert read("bank.xls", "", content(), []).tables == ("bank",)


def test_a_damaged_file_is_read_or_refused_in_our_words():
    chance, refusals = random.Random(1), set()
    wholes = [samples.word("a", "b"), samples.drawn_pdf(words((9, 9, "a"))), RED_HEIC]
    for whole in [*wholes, samples.outlook_mail("a", "b"), samples.picture("BMP", "red")]:
        for _ in range(5):
            try:
                text_of(whole[: chance.randrange(20, len(whole))])
            except ToolError as error:
                refusals.add(str(error).partition(",")[0])
    assert "It is damaged" in refusals and refusals <= {
        "It is damaged",
        "I read PDF",
        "It has no text.",
    }


@pytest.mark.parametrize(
    "content",
    [
        lambda: RED_HEIC,
        *(lambda form=form: samples.picture(form, "red") for form in ("BMP", "TIFF", "PDF")),
    ],
)
def test_a_picture_or_a_scan_becomes_a_jpeg(content):
    ((page, picture),) = read("file", "", content(), []).pictures
    assert (page, picture[:2], colour(picture)) == (1, b"\xff\xd8", (1, 0, 0))


@pytest.mark.parametrize(
    ("charset", "content"),
    [
        ("gb2312", "陈喆".encode("gbk")),
        ("no-such", "陈喆".encode()),
        ("latin1", "陈喆".encode("utf-8-sig")),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(charset, content):
    assert extract("https://example.org", "text/plain", charset, content)[1] == "陈喆"


def shown(model):
    urls = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", str(model.last.body))
    return [colour(base64.b64decode(url)) for url in urls]


async def test_a_long_scan_is_shown_in_part_and_the_rest_on_request(bot, model, member):
    await member.uploads("scan.pdf", samples.picture("PDF", *["red"] * 10, "blue"), caption="Sum?")
    assert "up to page 10" in member.sees[0].text
    assert shown(model) == [(1, 0, 0)] * 10
    await member.gets(call("read_file", name="scan.pdf", page=11))
    assert shown(model)[-1] == (0, 0, 1)
    assert "no text or picture" in await member.gets(call("read_file", name="scan.pdf", page=12))


async def test_a_heic_that_is_named_as_a_jpeg_is_converted(bot, model, member):
    await member.says(document=member.file(RED_HEIC, file_name="a.jpg", mime_type="image/jpeg"))
    assert shown(model) == [(1, 0, 0)]


async def test_a_recording_sent_as_a_file_is_transcribed(bot, model, member):
    model.transcript = "We agreed on May."
    await member.uploads("call.opus", b"OggS" + bytes(200))
    assert "We agreed on May." in model.last.asked
