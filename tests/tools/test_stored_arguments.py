"""A tool's function gets what the card showed: its validators run once."""

import collections
import dataclasses
import datetime
import enum
import ipaddress
import json
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import pydantic
import pytest
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WrapValidator
from typing_extensions import TypeAliasType, TypedDict

from tools import InvalidArguments, ToolError, tool

ran = []


def cents(value):
    ran.append(value)
    return value * 100


Cents = Annotated[int, Field(le=10), AfterValidator(cents)]


class Size(enum.Enum):
    SMALL = "small"


class Payment(pydantic.BaseModel, extra="forbid"):
    type: Literal["payment"] = "payment"
    amount: int = Field(validation_alias="euros", serialization_alias="cents")
    parts: list["Payment"] = []
    serial: int = Field(default_factory=lambda: cents(1))
    _seen: bool = False

    @pydantic.field_validator("amount")
    @classmethod
    def in_cents(cls, value):
        return cents(value)

    @pydantic.model_validator(mode="after")
    def with_fee(self):
        self.amount += cents(1)
        return self

    @pydantic.computed_field
    def large(self) -> bool:
        return self.amount > 1000


class Refund(pydantic.BaseModel):
    type: Literal["refund"]
    amount: int

    def model_post_init(self, context):
        self.amount *= 100


@dataclasses.dataclass
class Tip:
    amount: int

    def __post_init__(self):
        self.amount = cents(self.amount)


class Pair(NamedTuple):
    amount: Cents
    day: datetime.date


class Line(TypedDict):
    amount: Cents


class Order(pydantic.BaseModel, extra="allow", use_enum_values=True, frozen=True):
    size: Size


class Remembering(pydantic.BaseModel):
    amount: int
    _doubled: int = 0

    @pydantic.model_validator(mode="after")
    def remember(self):
        self._doubled = 2 * self.amount
        return self


class Ticket(pydantic.BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Hidden(pydantic.BaseModel):
    amount: int = Field(0, exclude=True)


def taking(kind, default=...):
    """A tool with one parameter, and the list of the values that it has been run with."""
    got = []

    async def act(value=default):
        got.append(value)

    act.__annotations__["value"] = kind
    return tool(act), got


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (Cents, 5),
        (Annotated[int, BeforeValidator(cents)], 5),
        (Annotated[int, WrapValidator(lambda value, handler: cents(handler(value)))], 5),
        (Annotated[Decimal, PlainValidator(lambda value: cents(Decimal(value)))], "5.25"),
        (Annotated[str, Field(max_length=1, pattern="^a$"), AfterValidator(cents)], "a"),
        (Annotated[Path, AfterValidator(lambda path: path / str(cents(1)))], "a/b"),
        (dict[int, list[Cents | None]], {"1": [5, None]}),
        (Payment, {"euros": 5, "parts": [{"euros": 2}]}),
        (list[Payment | Refund], [{"euros": 5}, {"type": "refund", "amount": 3}]),
        (Annotated[Payment | Refund, Field(discriminator="type")], {"type": "refund", "amount": 3}),
        (list[Tip], [{"amount": 5}]),
        (Pair, [5, "2027-01-04"]),
        (tuple[Size, datetime.timedelta, bytes], ["small", 90, "é"]),
        (datetime.datetime, "2027-01-04T10:00:00+05:30"),
        (datetime.date | int, "2027-01-04"),
        (set[str], list("abcdefgh")),
        (collections.deque[Cents], [5]),
        (pydantic.HttpUrl, "https://example.org"),
        (ipaddress.IPv4Address, "192.0.2.1"),
        (uuid.UUID, "0" * 32),
        (Line, {"amount": 5}),
        (Order, {"size": "small", "note": "hot"}),
        (pydantic.RootModel[list[Cents]], [5]),
        (TypeAliasType("Amounts", list[Cents]), [5]),
        (pydantic.Base64Str, "aGk="),
        (pydantic.EmailStr, "kim@EXAMPLE.org"),
    ],
)
async def test_the_function_gets_what_one_validation_made(kind, given):
    model = pydantic.create_model("Arguments", value=(kind, ...))
    model.model_rebuild(force=True)
    ran.clear()
    expected = model(value=given).value
    once = list(ran)
    ran.clear()
    stored = json.dumps(taking(kind)[0].validate({"value": given}), sort_keys=True)
    restarted, got = taking(kind)
    await restarted.run(None, json.loads(stored))
    assert got == [expected]
    assert type(got[0]) is type(expected)
    assert ran == once


@pytest.mark.parametrize(
    ("kind", "default", "expected"),
    [(int, None, None), (Decimal, 0, Decimal(0)), (list[str], (), []), (Cents, 500, 500)],
)
async def test_a_default_needs_no_validation(kind, default, expected):
    act, got = taking(kind, default)
    await act.run(None, act.validate({}))
    assert got == [expected]


@pytest.mark.parametrize("default", [7, Field(default_factory=lambda: 7)])
async def test_an_argument_gained_since_takes_its_default(default):
    act, got = taking(int, default)
    await act.run(None, {})
    assert got == [7]


def test_a_recursive_model_is_validated_once():
    stored = taking(Payment)[0].validate({"value": {"euros": 5}})
    assert stored["value"]["cents"] == 600  # Five euros, and the fee once.


async def test_a_default_factory_gives_the_function_the_value_that_was_shown():
    stored = taking(Ticket)[0].validate({"value": {}})
    restarted, got = taking(Ticket)
    await restarted.run(None, stored)
    assert str(got[0].id) == stored["value"]["id"]


async def test_a_set_may_be_stored_in_any_order():
    act, got = taking(set[int])
    await act.run(None, {"value": [2, 1]})
    assert got == [{1, 2}]


@pytest.mark.parametrize("stored", [{"value": "5"}, {"value": True}, {"value": "x"}, {"gone": 1}])
async def test_arguments_that_no_longer_fit_run_nothing(stored):
    act, got = taking(int, 7)
    with pytest.raises(ToolError, match="Nothing was run"):
        await act.run(None, stored)
    assert not got


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (pydantic.SecretStr, "word"),
        (Hidden, {"amount": 5}),
        (Remembering, {"amount": 5}),
        (Annotated[str, AfterValidator(datetime.date.fromisoformat)], "2027-01-04"),
        (Annotated[int, pydantic.PlainSerializer(lambda value: value // 100)], 550),
    ],
)
def test_what_could_not_be_rebuilt_is_refused_at_once(kind, given):
    with pytest.raises(InvalidArguments, match="cannot be stored"):
        taking(kind)[0].validate({"value": given})
