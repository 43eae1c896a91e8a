"""The names and formats of files of rows."""

import io
from decimal import Decimal

import openpyxl
import pytest

from tests.doubles.model import call
from tools import ToolError
from tools.documents import query_rows


def cells(content):
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    return [[(cell.value, cell.data_type) for cell in row] for row in sheet.rows]


@pytest.mark.parametrize(
    ("sql", "wanted", "name"),
    [
        ('select extract(year from day) from shop."Orders"', "", "orders.csv"),
        ("select 1", "", "report.csv"),
        ("select * from orders", ".xlsx", "orders.xlsx"),
        ("select 1", "Sales 2026.03", "Sales 2026.03.csv"),
        ("select 1", "销售.XLSX", "销售.xlsx"),
    ],
)
def test_a_report_has_a_name(sql, wanted, name):
    assert query_rows.name_for(sql, True, wanted) == name


def test_another_format_is_refused():
    with pytest.raises(ToolError, match=r"\.csv, \.xlsx"):
        query_rows.name_for("select 1", False, "a.pdf")


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", ("=1+1", "s")),
        ("#N/A", ("#N/A", "s")),
        ("01067", ("01067", "s")),
        ("a\x01", ("a_x0001_", "s")),
        (0, (0, "n")),
        (Decimal("-34.55"), (-34.55, "n")),
        (Decimal("123456789012345678.91"), ("123456789012345678.91", "s")),
        (2**63 - 1, (str(2**63 - 1), "s")),
    ],
)
def test_xlsx_keeps_text_and_numbers(value, cell):
    [file] = query_rows.present(["=name"], [[value]], "a.xlsx").files
    assert cells(file.content) == [[("=name", "s")], [cell]]


def test_text_too_long_for_a_cell_is_not_cut():
    with pytest.raises(ToolError, match="32767 characters"):
        query_rows.present(["a"], [["x" * 40_000]], "a.xlsx")


async def test_a_name_is_enough_to_ask_for_a_file(bot, member):
    await member.uploads("a.csv", "item,price\ntea,3\n")
    await member.gets(call("query_files", sql="select price from a", file_name="Prices.xlsx"))
    columns = [{"name": "Price", "type": "number"}]
    await member.gets(call("make_table", columns=columns, rows=[["3"]], file_name="Tea.xlsx"))
    sent = dict(message.file for message in member.sees if message.file)
    assert cells(sent["Prices.xlsx"])[1] == cells(sent["Tea.xlsx"])[1] == [(3, "n")]
