"""The card of a tool that has no layout or title of its own."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.approval.card_content import lay_out
from tools import Field, tool
from tools.plugins.names import title_of


@tool
def order() -> None: ...


def shown(**arguments):
    of_plugin = dataclasses.replace(order, plugin="shop")
    return {field.label: field.value for field in lay_out(of_plugin, arguments).fields}


def test_an_empty_value_is_shown_since_it_may_wipe_something():
    expected = {"a": "null", "b": '""', "c": "[]", "d": "{}", "e": "0", "f": "false"}
    assert shown(a=None, b="", c=[], d={}, e=0, f=False) == expected


@pytest.mark.parametrize("card", [None, lambda given: [Field("Customer", str(given["number"]))]])
def test_only_an_empty_value_that_is_the_default_is_left_out(card):
    @tool(card=card)
    def update(number: int, phone: str | None = None, notes: str | None = None, tag: str = ""): ...

    fields = lay_out(update, update.validate({"number": 7, "notes": "", "tag": ""})).fields
    assert [(field.label, field.value) for field in fields[1:]] == [("Notes", '""')]


def test_lists_and_objects_are_lines():
    items = [{"name": "tea\npaid: true", "note": "", "tags": ["hot", None], "tip": 0}, "cake"]
    assert shown(items=items)["items"].splitlines() == [
        '• name: "tea\\npaid: true"',
        '   note: ""',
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
