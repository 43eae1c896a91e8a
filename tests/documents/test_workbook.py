"""The types, formats and widths of an xlsx file's cells."""

import io
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest

from tests.doubles.model import call
from tools.documents import query_rows

DAY = datetime.fromisoformat("2026-12-20")


def sheet_of(heading, values):
    [file] = query_rows.present([heading], [[value] for value in values], "a.xlsx").files
    return openpyxl.load_workbook(io.BytesIO(file.content)).active


@pytest.mark.parametrize(
    ("heading", "given", "value", "number_format"),
    [
        ("due", date(2026, 12, 20), DAY, "yyyy-mm-dd"),
        ("due", "2026-12-20", DAY, "yyyy-mm-dd"),
        ("at", "2026-12-20 09:00+02:00", DAY.replace(hour=9), 'yyyy-mm-dd hh:mm "+02:00"'),
        ("due", "2026-02-30", "2026-02-30", "General"),
        ("born", "1815-12-10", "1815-12-10", "General"),
        ("order_no", "2026-12-20", "2026-12-20", "General"),
        ("total", Decimal("5.00"), 5, "#,##0.00"),
        ("total", 406.6, 406.6, "#,##0.00"),
        ("Total €", 2140, 2140, "#,##0.00"),
        ("rate", 1.125, 1.125, "#,##0.000"),
        ("latitude", 52.520008, 52.520008, "General"),
        ("year", 2026, 2026, "0"),
        ("mobile", "+441134960000", "+441134960000", "General"),
    ],
)
def test_a_cell_has_its_type_and_format(heading, given, value, number_format):
    cell = sheet_of(heading, [given])["A2"]
    assert (cell.value, cell.number_format) == (value, number_format)


def test_a_column_fits_its_last_row_too():
    sheet = sheet_of("n", [1.5] * 300 + [1234567890.5])
    assert sheet.column_dimensions["A"].width > len("1,234,567,890.50")


async def test_a_table_keeps_the_types_that_it_declares(bot, member):
    columns = [{"name": kind, "type": kind} for kind in ("date", "text", "money")]
    rows = [["2026-12-20", "2026-12-20", 2140]]
    await member.gets(call("make_table", columns=columns, rows=rows, file_name="a.xlsx"))
    sent = dict(message.file for message in member.sees if message.file)
    cells = openpyxl.load_workbook(io.BytesIO(sent["a.xlsx"])).active[2]
    assert [cell.value for cell in cells] == [DAY, "2026-12-20", 2140]
    assert cells[2].number_format == "#,##0.00"
