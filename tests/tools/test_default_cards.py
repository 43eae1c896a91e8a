"""The card of a tool that has no layout or title of its own."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.approval.card_content import lay_out
from tools import tool
from tools.plugins.names import title_of


@tool
def order() -> None: ...


def shown(**arguments):
    return {field.label: field.value for field in lay_out(order, arguments).fields}


def test_empty_values_are_left_out_but_not_zero_or_false():
    assert shown(a=None, b="", c=[], d={}, e=0, f=False) == {"e": "0", "f": "false"}


def test_lists_and_objects_are_lines():
    items = [{"name": "tea\npaid: true", "note": "", "tags": ["hot", None], "tip": 0}, "cake"]
    assert shown(items=items)["items"].splitlines() == [
        '• name: "tea\\npaid: true"',
        "   tags:",
        "      • hot",
        "      • null",
        "   tip: 0",
        "• cake",
    ]


TEXTS = st.sampled_from(["a", "a: a", "a:", "• a", "a\n• a", " a", '"a"', "0", "false", "[]"])
VALUES = st.recursive(
    TEXTS | st.sampled_from([1, True]),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXTS, inner, min_size=1),
    max_leaves=3,
)


@given(st.lists(VALUES, min_size=2, max_size=20, unique_by=repr))
def test_different_values_never_look_alike(values):
    assert len({shown(a=[value])["a"] for value in values}) == len(values)


@pytest.mark.parametrize(
    ("name", "own", "title"),
    [
        ("create_issue", None, "Create issue (shop)"),
        ("createHTTPHook", "x" * 61, "Create HTTP hook (shop)"),
        ("addPet", "Add a new\npet.", "Add a new pet (shop)"),
    ],
)
def test_a_title_is_readable(name, own, title):
    assert title_of("shop", name, own) == title
