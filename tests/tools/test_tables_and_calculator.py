"""Tables and arithmetic."""

import decimal
import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.doubles.model import call
from tools import ToolError
from tools.builtin.calculator import calculate

COLUMNS = [{"name": "Name"}, {"name": "Born", "type": "date"}, {"name": "Books", "type": "number"}]
ROWS = [["鲁迅", "1881-09-25", "3"], ["=A1", None, -1.5]]


async def test_rows_are_shown_or_sent(bot, member):
    for format in ("chat", "csv", "json"):
        await member.gets(call("make_table", columns=COLUMNS, rows=ROWS, format=format))
    shown, as_csv, as_json = member.sees[::2]
    assert shown.styled("pre")[0].splitlines()[2] == "鲁迅 | 1881-09-25 | 3"
    assert as_csv.file[1].decode("utf-8-sig").splitlines()[2] == "'=A1,,-1.5"
    assert json.loads(as_json.file[1])[0] == {"Name": "鲁迅", "Born": "1881-09-25", "Books": 3}


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (["A"], "has 1 values"),
        (["A", "1881-02-30", 1], "Born must"),
        (["A", None, "many"], "Books must"),
    ],
)
async def test_a_bad_row_is_named(bot, member, row, fault):
    assert fault in await member.gets(call("make_table", columns=COLUMNS, rows=[row]))
    assert len(member.sees) == 1


async def result_of(expression):
    return (await calculate.run(None, {"expression": expression})).text


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2^100", str(2**100)),
        ("1/3", "about 0.333333333333333333333333333333 (exactly 1/3)"),
        pytest.param(" + ".join(["1234.56"] * 600), "740736", id="600 amounts"),
        pytest.param("-".join(["1"] * 2000), "-1998", id="2000 terms"),
        ("1/3 × 3", "1"),
        ("17 % 5 + 7 % (-4)", "1"),
        ("round(2.675, 2) + round(-0.5)", "1.68"),
        ("sqrt(16) + 2 * 3^2", "22"),
        ("sqrt(2)", "about 1.41421356237309504880168872421"),
    ],
)
async def test_arithmetic_is_exact(expression, result):
    assert await result_of(expression) == result


@pytest.mark.parametrize(
    "expression",
    [
        "9^9^9",
        "1e999999999",
        "1/0",
        "sqrt(-1)",
        "__import__('os')",
        "(1).real",
        "1,000",
        "100 + 20% - 5",
        "200 * 15%+3",
        "round(1,234.56)",
        pytest.param("-" * 9999 + "1", id="too deep"),
        pytest.param("1000+" * 2000 + "1", id="too long"),
        "True",
        "round(1, 10^9)",
    ],
)
async def test_anything_else_is_refused(expression):
    with pytest.raises(ToolError):
        await result_of(expression)


@given(st.lists(st.tuples(st.sampled_from("+-*"), st.decimals(-1000, 1000, places=2)), max_size=8))
async def test_any_sum_agrees_with_fractions(steps):
    expression, expected = "1", Fraction(1)
    for sign, number in steps:
        expression, other = f"({expression} {sign} {number})", Fraction(number)
        expected = {"+": expected + other, "-": expected - other, "*": expected * other}[sign]
    assert Fraction(await result_of(expression)) == expected


async def test_an_exact_result_is_not_called_rounded_after_other_code_has_rounded():
    with decimal.localcontext(flags=[decimal.Inexact]):
        assert await result_of("sqrt(16)") == "4"
