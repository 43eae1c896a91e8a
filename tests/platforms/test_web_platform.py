"""The web chat's HTML: it holds the text and nothing but our own few elements."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.chat import markup
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Span
from bot.platforms.web.send import TAGS, html
from tests.platforms.web_driver import Page

PIECES = ["<img src=x>", "</pre>", "&amp;", '"', "\n", " word ", "😀"]
DETAILS = ["", "https://example.org/?a=1&b=2", 'https://example.org/" onclick="x', "javascript:x"]
PLACES = st.integers(0, 60)
MARKS = st.builds(
    Mark, PLACES, PLACES, st.sampled_from([*TAGS, "link", "mention"]), st.sampled_from(DETAILS)
)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.lists(MARKS, max_size=6))
def test_any_marks_give_well_nested_html_with_the_same_text(text, marks):
    page = Page(html(Styled(text, marks)))
    assert page.text.replace("\n", "") == text.replace("\n", "")
    assert not page.open
    for tag, attributes in page.tags:
        if tag == "a":
            assert attributes["href"] in DETAILS[1:3]
            assert set(attributes) == {"href", "target", "rel"}
        else:
            assert tag in TAGS.values()
            assert not attributes


def test_an_answer_keeps_its_styles_and_loads_no_picture():
    answer = "**Two *things***\n```\na < b\n```\nSee ![it](https://example.org/a.png)"
    page = Page(html(markup.render([Span(answer, "markdown")])))
    assert [tag for tag, _attributes in page.tags] == ["strong", "em", "pre", "code"]
    assert "a < b" in page.text
