"""A chart straight from a query, on the business database and on a chat's spreadsheets."""

from decimal import Decimal

import pytest

from tests.doubles.model import call
from tests.tools.test_database import COUNTING, shop  # noqa: F401
from tools import ToolError
from tools.builtin import chart
from tools.builtin.sql import figures

BARS = {"kind": "bar", "title": "Sales"}


def photos(person):
    return [seen.file[1] for seen in person.sees if seen.method == "sendPhoto"]


async def test_a_database_s_rows_are_drawn(world, member, shop):  # noqa: F811
    await world.start(SAYSO_SQL_URL=shop)
    sql = "select name, sum(total) as sales from orders join customers on id = customer group by id, name order by id"
    told = await member.gets(call("query_database", sql=sql, chart=BARS))
    labels = ["Acme 株式会社", "=cmd()"]
    assert photos(member) == [chart.draw("bar", "Sales", labels, [("sales", [0.3, -34.55])])]
    assert "-34.55" in told

    # The chart has all the rows, though the model sees only the first of them.
    told = await member.gets(
        call("query_database", sql=f"{COUNTING} select i, i as v from n", chart=BARS)
    )
    numbers = range(1, 301)
    assert photos(member)[-1] == chart.draw(
        "bar", "Sales", [*map(str, numbers)], [("v", [*numbers])]
    )
    assert "CUT after 200 rows" in told

    sql = "delete from orders returning customer, total"
    await member.gets(call("query_database", sql=sql, chart=BARS))
    assert len(photos(member)) == 2
    assert "[3]" in await member.gets(call("query_database", sql="select count(*) from orders"))


async def test_a_spreadsheet_s_rows_are_drawn_and_sent(bot, member):
    await member.uploads("sales.csv", "month,shop,sold\nMay,A,12\nMay,B,7\nJune,B,31\n")
    sql = "select month, shop, sold from sales"
    await member.gets(call("query_files", sql=sql, as_file=True, chart=BARS | {"stacked": True}))
    series = [("A", [12, None]), ("B", [7, 31])]
    assert photos(member) == [
        chart.draw("bar", "Sales", ["May", "June"], series, {"stacked": True})
    ]
    assert [seen.method for seen in member.sees].count("sendDocument") == 1


def test_each_column_of_numbers_is_a_series():
    charted = figures.of_rows(["day", "a", "b"], [("Mon", 1, None), (None, Decimal("2.5"), 3)], "")
    assert charted.labels == ["Mon", "—"]
    assert charted.series == [("a", [1, 2.5]), ("b", [None, 3])]


@pytest.mark.parametrize(
    ("rows", "error"),
    [
        ([], "no rows"),
        ([(1,)], "a column of labels"),
        ([("May", "1.234")], 'b holds "1.234"'),
        ([("May", Decimal("NaN"))], "b holds NaN"),
        ([("May", "A", 1), ("May", "A", 2)], "Group by a and b"),
        ([("May", str(n), 1) for n in range(11)], "holds only 10"),
        ([("May", 1)] * (figures.MOST_ROWS + 1), "Aggregate"),
    ],
)
def test_rows_that_would_give_a_wrong_chart_are_refused(rows, error):
    with pytest.raises(ToolError, match=error):
        figures.of_rows("abc"[: len(rows[0]) if rows else 2], rows, "")
