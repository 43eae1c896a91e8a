"""PDF and Word files that are made from Markdown."""

import io
import random
import zipfile

import docx
import pypdfium2
import pytest

from tests.doubles.model import call
from tools import ToolError
from tools.builtin.document import blocks, write

QUOTE = """\
# Quote for Müller

The **oak table** costs 4471 €.

- Доставка в среду

| Item | Price |
|---|---|
| 橡木桌子 | 5582 |
"""
both_kinds = pytest.mark.parametrize("name", ["a.pdf", "a.docx"])


def pages(content):
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(content)]


def text_in(name, content):
    if name.endswith(".pdf"):
        return "\n".join(pages(content))
    return "".join(docx.Document(io.BytesIO(content)).element.xpath("//w:t/text()"))


@both_kinds
async def test_a_document_comes_to_the_chat(bot, member, name):
    await member.gets(call("make_document", file_name=name, markdown=QUOTE))
    text = text_in(name, dict(message.file for message in member.sees if message.file)[name])
    for part in ("Quote for Müller", "The oak table costs 4471 €", "Доставка в среду", "橡木桌子"):
        assert part in text


@both_kinds
@pytest.mark.parametrize(
    "text",
    [
        '<img src="logo.png"> & <b>',
        "{nb} of a--b",
        "[1]: https://example.org",
        "Ελλάδα 한국어 かな",
    ],
)
def test_text_stays_text(name, text):
    assert text_in(name, write(name, text)) == text


@both_kinds
def test_a_link_shows_its_address(name):
    made = write(name, "[Terms](https://example.org/t)")
    assert text_in(name, made) == "Terms (https://example.org/t)"


@pytest.mark.parametrize(
    ("markdown", "fault"),
    [
        ("![logo](logo.png)", "cannot hold pictures"),
        (" \n", "no text"),
        ("|a|b|\n|-|-|\n|1|2|3|", "Line 3 has more cells"),
        ("|a" * 15 + "|\n" + "|-" * 15 + "|", "14 columns"),
        (">" * 200 + " deep", "nested"),
        ("|a|\n|-|\n|~~5~~ 4|", "strike out all or none"),
        ("|a|\n|-|\n|" + "x<br>" * 100 + "|", "does not fit"),
        ("\U0010fffd", "No installed font"),
    ],
)
def test_what_would_be_lost_is_refused(markdown, fault):
    with pytest.raises(ToolError, match=fault):
        write("a.pdf", markdown)


def test_a_long_table_repeats_its_headings():
    found = pages(write("a.pdf", "|Item|Price|\n|-|-|\n" + "|Chair|1|\n" * 50))
    assert [page.split()[:2] for page in found] == [["Item", "Price"]] * 2


def test_chinese_fills_its_lines():
    [page] = pages(write("a.pdf", "报价 2027 " + "橡木桌子，" * 20))
    assert page.startswith("报价 2027 橡木桌子")


def test_each_list_in_a_word_file_has_its_own_numbers():
    made = write("a.docx", "1. a\n2. b\n\nThen\n\n7. c")
    first, second, third = docx.Document(io.BytesIO(made)).element.xpath("//w:numId/@w:val")
    assert first == second != third
    assert b'<w:start w:val="7"/>' in zipfile.ZipFile(io.BytesIO(made)).read("word/numbering.xml")


def test_no_word_is_lost_in_any_mix_of_markdown():
    chance = random.Random(1)
    marks = ["\n", "\n\n", "\n- ", "\n  1. ", "\n> ", "\n# ", "**", "*", "`", "|", "\n\n---\n", " "]
    for _attempt in range(300):
        words = [f"w{number}x" for number in range(12)]
        markdown = "".join(chance.choice(marks) + word for word in words)
        text = blocks.all_text(blocks.parse(markdown))
        assert [word for word in words if word not in text] == [], markdown


@both_kinds
@pytest.mark.parametrize(
    "markdown",
    [
        "#\n\n-\n- - end",
        "| | |\n|-|-|\n|end||",
        "|end|\n|-|",
        "```\n```\nend\x01&#1;",
        "`ש` end **ל**",
    ],
)
def test_empty_and_odd_parts_do_no_harm(name, markdown):
    assert "end" in text_in(name, write(name, markdown))


def test_arabic_is_drawn_from_the_right():
    page = pypdfium2.PdfDocument(write("a.pdf", "مرحبا بكم")).get_page(0).get_textpage()
    assert page.get_text_range() == "مرحبا بكم"
    assert page.get_charbox(0)[0] > page.get_charbox(8)[0] > 300
