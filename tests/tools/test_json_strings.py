import json
from typing import Any

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools import InvalidArguments, tool
from tools.json_strings import unpacked


class Part(pydantic.BaseModel):
    name: str
    parts: list["Part"] = []


@tool
def build(
    part: Part | None = None,
    rows: list[list[str]] | None = None,
    sizes: dict[str, list[int]] | None = None,
    pair: tuple[str, list[int]] | None = None,
    text: str = "",
    either: str | list[str] = "",
    anything: Any = None,
):
    """Build."""


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("rows", '[["a"]]', [["a"]]),
        ("rows", ['["a"]', ["[1]"]], [["a"], ["[1]"]]),
        ("rows", r'[["a\u0000\ud800"]]', [["a\ufffd"]]),
        ("sizes", '{"a": "[1]"}', {"a": [1]}),
        ("pair", ["[1]", "[1]"], ["[1]", [1]]),
        ("part", '{"name": "{}", "parts": "[]"}', {"name": "{}", "parts": []}),
    ],
)
def test_json_text_is_the_list_or_object_that_is_wanted(name, written, meant):
    assert build.validate({name: written})[name] == meant


@pytest.mark.parametrize("name", ["text", "either", "anything"])
def test_text_stays_text_where_text_is_allowed(name):
    assert build.validate({name: '["a"]'})[name] == '["a"]'


@pytest.mark.parametrize("written", ["[[", "{}", "null", "a", "[" * 100_000], ids=range(5))
def test_other_text_is_no_list(written):
    with pytest.raises(InvalidArguments, match="rows: Input should be a valid list"):
        build.validate({"rows": written})


@pytest.mark.parametrize("reference", ["#/properties/a", "#/nowhere/b", "#/type/b", "other.json"])
def test_a_reference_that_leads_nowhere_changes_nothing(reference):
    schema = {"type": "object", "properties": {"a": {"$ref": reference}}}
    assert unpacked({"a": "[]"}, schema) == {"a": "[]"}


@pytest.mark.parametrize("reference", ["#/$defs/a~1b", "#/$defs/a%20b/anyOf/0"])
def test_a_reference_may_have_escapes_and_indexes(reference):
    shapes = {"a/b": {"type": "array"}, "a b": {"anyOf": [{"type": "array"}]}}
    schema = {"type": "object", "properties": {"a": {"$ref": reference}}, "$defs": shapes}
    assert unpacked({"a": "[]"}, schema) == {"a": []}


@given(st.lists(st.lists(st.text('[]{}",\\1a '))))
def test_a_list_means_the_same_however_it_is_written(rows):
    for written in (rows, json.dumps(rows), list(map(json.dumps, rows))):
        assert build.validate({"rows": written})["rows"] == rows
