"""Tools made from a JSON Schema: their patterns, and huge ones."""

import json

import pytest

from bot.model.schemas import LARGEST, portable
from tools import InvalidArguments
from tools.declare_json import from_schema

ENDLESS = "^(a|aa)+$"


def tool(**fields):
    return from_schema("t", "", {"properties": fields}, None)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Zoë", "Z0"),
        (r"^(?<a>.)\k<a>$", "xx", "xy"),
        (r"^\u{1F600}[^]\cJ", "😀\n\n", "😀ab"),
    ],
)
def test_javascripts_patterns(pattern, good, bad):
    made = tool(
        a={"pattern": pattern},
        b={"patternProperties": {pattern: {}}, "additionalProperties": False},
    )
    assert made.validate({"a": good, "b": {good: 1}}) == {"a": good, "b": {good: 1}}
    for arguments in ({"a": bad}, {"b": {bad: 1}}):
        with pytest.raises(InvalidArguments):
            made.validate(arguments)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"pattern": ENDLESS}, "a" * 90 + "!"),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": ENDLESS},
            "a" * 90 + "!",
        ),
        ({"unevaluatedProperties": False, "patternProperties": {ENDLESS: {}}}, {"a" * 90 + "!": 1}),
    ],
)
def test_an_endless_match_is_refused(field, value):
    with pytest.raises(InvalidArguments, match="too long"):
        tool(a=field).validate({"a": value})


@pytest.mark.parametrize("pattern", ["(", "((a{9999}){9999}){9999}"])
def test_an_unusable_pattern_is_left_to_the_server(pattern):
    assert tool(a={"pattern": pattern}).validate({"a": "b"}) == {"a": "b"}


def test_json_text_is_read_only_where_text_is_not_wanted():
    made = tool(a={"type": "array"}, b={"type": "object"}, c={"type": "string"})
    assert made.validate({"a": "[1]", "b": "{}", "c": "[1]"}) == {"a": [1], "b": {}, "c": "[1]"}


def test_a_huge_schema_is_shown_in_part_and_checked_whole():
    fields = {
        f"f{n}": {"type": "integer", "maximum": 5, "description": "Words. " * 40} for n in range(30)
    }
    invoice = {f"part{n}": {"type": "object", "properties": fields} for n in range(8)}
    made = tool(invoices={"type": "array", "items": {"properties": invoice, "required": ["part7"]}})
    shown = portable(made.parameters).schema["properties"]["invoices"]["items"]
    assert len(json.dumps(shown)) <= LARGEST
    assert set(shown["properties"]) == set(invoice)
    assert set(shown["properties"]["part7"]["properties"]) == set(fields)
    with pytest.raises(InvalidArguments, match=r"part6\.f29: 6 is greater"):
        made.validate({"invoices": [{"part7": {}, "part6": {"f29": 6}}]})


def test_a_field_may_call_itself_required():
    inner = {"type": "object", "required": True}
    made = from_schema("a", "", {"properties": {"o": inner}, "required": ["o"]}, None)
    assert made.validate({"o": {"k": 1}}) == {"o": {"k": 1}}
    with pytest.raises(InvalidArguments, match="'o' is a required property"):
        made.validate({})
