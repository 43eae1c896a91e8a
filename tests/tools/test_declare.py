import datetime
import enum

import pydantic
import pytest

from tests.doubles.model import call
from tools import Context, InvalidArguments, Requester, tool


class Size(enum.Enum):
    SMALL, LARGE = "small", "large"


class Line(pydantic.BaseModel):
    item: str
    size: Size = Size.SMALL


@tool
def order(
    context: Context, lines: list[Line], day: datetime.date, copy: int = 1, note: str | None = "-"
) -> dict:
    """Order things.

    They come by bicycle.

    Args:
        day: When they should
            arrive.
    """
    return {"who": context.requester.name, "size": lines[0].size.name, "weekday": day.weekday()}


def test_the_schema_comes_from_the_signature_and_docstring():
    assert order.description == "Order things. They come by bicycle." and not order.read_only
    assert list(order.parameters["properties"]) == ["lines", "day", "copy", "note"]
    assert order.parameters["required"] == ["lines", "day"]
    assert order.parameters["properties"]["day"]["description"] == "When they should arrive."


async def test_what_is_validated_is_what_runs():
    given = {"lines": [{"item": "tea"}], "day": "2027-01-04", "copy": None, "note": None}
    arguments = order.validate(given)
    assert arguments == given | {"lines": [{"item": "tea", "size": "small"}], "copy": 1}
    result = await order.run(Context(Requester(1, "Mia", "member"), 1, None), arguments)
    assert result.text == '{"who": "Mia", "size": "SMALL", "weekday": 0}'


def test_a_fault_names_its_place():
    with pytest.raises(InvalidArguments, match=r"lines\.0\.size: .*; day: Field required"):
        order.validate({"lines": [{"item": "tea", "size": "huge"}]})


@pytest.mark.parametrize(
    ("options", "function"),
    [
        ({"name": "a.b"}, lambda: 1),
        ({"name": "a"}, lambda *rest: 1),
        ({"name": "a", "destinations": ["to"]}, lambda: 1),
    ],
)
def test_a_bad_declaration_fails_at_once(options, function):
    with pytest.raises((ValueError, TypeError)):
        tool(**options)(function)


def test_a_tool_cannot_be_both_read_only_and_destructive():
    with pytest.raises(ValueError, match="both read_only and destructive"):
        tool(name="wipe", read_only=True, destructive=True)(lambda: None)


async def test_a_tool_gets_the_files_of_its_own_chat(world, member, member2):
    @tool(read_only=True, inside=True)
    async def size(context: Context, name: str):
        return [await context.file_names(), len((await context.file(name)).content)]

    world.tools = [size]
    await world.start()
    await member.uploads("plan.txt", "Four")
    assert await member.gets(call("size", name="plan.txt")) == '[["plan.txt"], 4]'
    assert "This chat's files are: none." in await member2.gets(call("size", name="plan.txt"))
