import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chat import urls
from bot.chat.markup import from_markdown
from bot.chat.messages import Message, Span
from bot.platforms.telegram import parts
from tests.doubles.telegram import Sent, units


def marked(source):
    styled = from_markdown(source)
    return [(m.style, styled.text[m.start : m.end]) for m in styled.marks]


@pytest.mark.parametrize(
    "text",
    [
        "List<String> and Map<K, List<V>>",
        "2*3*4 and 2**10**2 and (a+b)*c*d",
        "*args and **kwargs, src/*/test/*.py",
        "user_name_here, __init__.py",
        "a || b || c",
        "（长+宽）*高*（1+税率）",
        '<div class="x">\n<b>Hi</b> &amp; &lt;\n</div>\n<!-- note -->',
        r"C:\Users\_me\*.txt and \\server\share",
        r"\(x\) and \d+\.\d",
        "Note[^1]\n\n[^1]: Body\n\n[2]: https://example.org",
        "arr[i](x) and [a](javascript:alert(1)) and [b](tg://user?id=1)",
        "<kim@example.org> <https://example.org>",
        "3. Three\n7. Seven",
        "Title\n=====",
        "ls \\\n-l",
        "> " * 40 + "deep",
        "| a |\n|---|\n| 1 | surplus |",
    ],
)
def test_what_is_not_formatting_stays(text):
    assert from_markdown(text).text == text


def test_formatting_becomes_marks():
    source = "# Head\n**bold *both*** ~~old~~ `a*b` [site](https://example.org) 这是**粗体**字"
    assert marked(source) == [
        ("bold", "Head"),
        ("bold", "bold both"),
        ("italic", "both"),
        ("strikethrough", "old"),
        ("code", "a*b"),
        ("link", "site"),
        ("bold", "粗体"),
    ]
    assert from_markdown("- a\n  - b\n\nuser\\_name").text == "• a\n   • b\n\nuser_name"


def test_a_table_is_aligned_and_keeps_its_links():
    table = "| City | Link |\n|---|---|\n| 北京市 | [map](https://example.org/m) |"
    assert from_markdown(table).text.splitlines()[::2] == [
        "City   | Link",
        "北京市 | map (https://example.org/m)",
    ]


def test_code_stays_code_across_a_split():
    code = "\n".join(f"    x_{n} = a < {n} * b * c" for n in range(500))
    pieces = [
        part.whole for part in parts.of(Message([Span(f"```python\n{code}\n```", "markdown")]))
    ]
    assert len(pieces) > 2 and "".join(piece.text for piece in pieces) == code
    for piece in pieces:
        assert [entity.to_dict() for entity in parts.entities(piece)] == [
            {"type": "pre", "offset": 0, "length": len(piece.text), "language": "python"}
        ]


FRAGMENTS = [
    "**",
    "*",
    "_",
    "`",
    "```\n",
    "~~",
    "\n",
    "\n\n",
    " ",
    "> ",
    "- ",
    "1. ",
    "# ",
    "|",
    "\\",
]
FRAGMENTS += [
    "[",
    "](https://example.org)",
    "<b>",
    "😀",
    "字",
    "word",
    " /approve ",
    "|---|\n",
    "**b** ",
]
markdown = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join)


@given(markdown, st.sampled_from([1, 1, 150]))
def test_any_text_arrives_whole_in_parts_that_telegram_takes(source, times):
    source = f"a {source}" * times
    pieces = [part.whole for part in parts.of(Message([Span(source, "markdown")]))]
    for piece in pieces:
        entities = parts.entities(piece)
        assert piece.text.strip() and units(piece.text) <= 4096 and len(entities) <= 100
        assert all(0 < e["length"] <= units(piece.text) - e["offset"] for e in entities)
        assert "/approve" not in Sent(0, {"text": piece.text, "entities": entities}).tappable
    whole = "".join(piece.text + "".join(m.detail for m in piece.marks) for piece in pieces)
    for sign in ("字", "😀", "<"):
        assert whole.count(sign) >= source.count(sign)


@given(st.text("ab \n😀/", max_size=300), st.integers(4, 50))
def test_splitting_loses_only_blank_parts(text, longest):
    pieces = parts.split(from_markdown("x")._replace(text=text), longest)
    assert all(units(piece.text) <= longest for piece in pieces)
    assert re.sub(r"\s", "", "".join(piece.text for piece in pieces)) == re.sub(r"\s", "", text)


@pytest.mark.parametrize(
    ("source", "marks"),
    [
        ("**注意：**周五", [("bold", "注意：")]),
        ("**注意:**周五", [("bold", "注意:")]),
        ("他说**“好”**了，**a**、**b。**c", [("bold", "“好”"), ("bold", "a"), ("bold", "b。")]),
        ("これは**「重要」**です", [("bold", "「重要」")]),
        ("**50%**입니다", [("bold", "50%")]),
        ("用Python**（推荐）**写", [("bold", "（推荐）")]),
        ("*注：*见~~旧的。~~表", [("italic", "注："), ("strikethrough", "旧的。")]),
        ("**外，*内*。**字", [("bold", "外，内。"), ("italic", "内")]),
    ],
)
def test_emphasis_beside_cjk_needs_no_space(source, marks):
    assert marked(source) == marks


@given(st.from_regex(urls.TAPPABLE))
def test_the_quick_look_for_a_url_misses_none_that_could_be_tapped(text):
    assert urls.may_be_in(text)
