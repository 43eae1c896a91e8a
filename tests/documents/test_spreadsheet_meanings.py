"""What a table's rows and cells mean, in any language: the right value, or a doubt that is told."""

import datetime
import io
import sqlite3

import babel.dates
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools import ToolError
from tools.builtin.files import queries
from tools.documents import dates, grids, markup, sparse, tables


def built(sheets):
    """Each table's rows by its name, the doubts, and what the model is shown."""
    description, database, names, doubts = tables.build("a", sheets, [])
    db = sqlite3.connect(":memory:")
    db.deserialize(database)
    rows = {name: db.execute(f'select * from "{name}"').fetchall() for name in names}
    return rows, " ".join(doubts), description


def read(lines):
    return built(grids.from_text(lines.replace(" / ", "\n")))


def last_column(lines):
    rows, doubts, _description = read(lines)
    return [row[-1] for row in rows["a"]], doubts


def column(cells):
    return last_column(" / ".join(["key;value", *(f"x;{cell}" for cell in cells)]))


@pytest.fixture(autouse=True)
def _in_2027(monkeypatch):
    monkeypatch.setattr(dates, "_this_year", lambda: 2027)


@pytest.mark.parametrize(
    ("lines", "amounts"),
    [
        ("k,n / a,1200 / b,3400 / c,500 / 合  计,5100", [1200, 3400, 500]),
        ("k,n / a,1 / b,2 / TOTALES,3", [1, 2]),
        ("k,n / a,1 / b,2 / c,3 / Totale,6", [1, 2, 3]),
        ("k,t,n / a,x,12.5 / b,y,30.25 / Razem,,42.75", [12.5, 30.25]),
        ("day,n / 2026-03-01,35 / 2026-03-02,120 / Yhteensä,155", [35, 120]),
        ("id,k,n / 1,a,5 / 2,b,9 / 3,c,4", [5, 9, 4]),
        ("k,n / a,1 / b,2 / c,3 / d,4 / e,5", [1, 2, 3, 4, 5]),
        ("k,n / a,10 / b,20 / c,30 / d,40", [10, 20, 30, 40]),
        ("k,n / a,500 / b,300 / a,800 / c,120", [500, 300, 800, 120]),
        ("k,n / a,5 / b,5 / c,7", [5, 5, 7]),
        ("k,t,n / a,x,1 / b,y,4 / c,,5 / d,,3 / e,x,2 / f,,9 / g,y,1", [1, 4, 5, 3, 2, 9, 1]),
        ("k,n / a,500 / b,-300 / c,400 / d,-500 / e,100 / f,700", [500, -300, 400, -500, 100, 700]),
        ("day,k,n / 2026-03-01,a,10 / 2026-03-02,b,20 / 2026-03-03,c,30", [10, 20, 30]),
        ("k,n / a,5 / b,-5 / Total,0", [5, -5]),
        ("k,price,n / a,3,5 / b,5,7 / Total,4,12", [5, 7]),
        ("k,n / x,5 / x Total,5 / y,1 / y,2 / y Total,3 / Grand Total,8", [5, 1, 2]),
        ("k,t,n / a,x,5 / b,x,7 / Razem,,12 / c,y,4 / Razem,,4 / Ogółem,,16", [5, 7, 4]),
        (
            "k,t,n / a,x,5 / b,x,7 / X,,12 / c,y,1 / d,y,8 / Y,,9 / XY,,21"
            " / e,z,2 / f,z,9 / Z,,11 / All,,32",
            [5, 7, 1, 8, 2, 9],
        ),
        ("k,t,n / North,,12 / a,x,5 / b,x,7 / South,,13 / c,y,4 / d,y,9", [5, 7, 4, 9]),
    ],
)
def test_totals_count_once_and_ordinary_rows_stay(lines, amounts):
    assert last_column(lines) == (amounts, "")


@pytest.mark.parametrize(
    ("lines", "amounts", "doubt"),
    [
        ("k,n / a,1 / b,2 / c,3", [1, 2, 3], "may be a total"),
        (
            "k,n / In, / a,100 / b,235 / Przychody,335 / Out, / c,30",
            [None, 100, 235, None, 30],
            "leave",
        ),
        ("k,n / a,10 / b,20 / Total,30 / Mean,15", [10, 20, 15], "Row 5 looks like a total"),
        ("k,t,n, / a,x,tbd,ask / b,y,4, / c,z,2,", [None, None], "could be in the row above"),
        ("k,n / a,500 / b,300 / Razem,800", [500, 300, 800], "may be a total"),
        ("k,n / a,500 / b,300 / Razem,800 / c,120", [500, 300, 800, 120], "Row 4 equals"),
        ("k,n / a,100 / b,200 / 소계,300 / c,900 / d,50", [100, 200, 300, 900, 50], "Row 4 equals"),
        ("k,t,n / N,a,50 / N,b,30 / N,Cem,80 / S,a,20", [50, 30, 80, 20], "Row 4 equals"),
        (
            "k,t,n / N,a,50 / N,b,30 / N,Cem,80 / S,a,20 / S,b,70 / S,Cem,90",
            [50, 30, 20, 70],
            "Row 7 equals",
        ),
        ("k,n / a,1200 / b,3400 / c,500 / Toplam,5100", [1200, 3400, 500], "leave it out"),
        ("k,t,n / a,x,1 / b,y,2 / c,,3", [1, 2], "leave it out"),
        ("k,n / BP,1 / Eni,2 / Total,3 / Shell,9", [1, 2, 9], "leave it out"),
        ("k,n / a,1 / b,2 / Razem,3 / c,4 / d,5 / Razem,9 / Ogółem,12", [1, 2, 4, 5], "leave it"),
        ("k,n / a,1200 / b,3400 / c,500 / Toplam,5150", [1200, 3400, 500, 5150], "not add up"),
        ("k,t,n / a,x,35 / b,y,120 /  / Σύνολο,,980", [35, 120, 980], "not add up"),
        ("k,t,n / a,x,12.5 / b,x,7 / Cem,,19.5 / c,y,4 / d,y,3 / Cem,,8", [12.5, 7, 4, 3, 8], "up"),
    ],
)
def test_a_row_that_may_be_a_total_is_told(lines, amounts, doubt):
    found, doubts = last_column(lines)
    assert found == amounts
    assert doubt in doubts


@given(st.lists(st.integers(-3, 9), min_size=1, max_size=12))
def test_no_ordinary_row_is_dropped_in_silence(amounts):
    rows = (f"{'abcdefghijkl'[n]},{amount}" for n, amount in enumerate(amounts))
    found, doubts = last_column(" / ".join(["k,n", *rows]))
    assert found == amounts or "leave it out" in doubts


@given(st.lists(st.integers(1, 10**5), min_size=2, max_size=12), st.sampled_from(["Razem", "계"]))
def test_no_closing_total_is_counted_in_silence(amounts, label):
    rows = (f"{'abcdefghijkl'[n]},{amount}" for n, amount in enumerate(amounts))
    found, doubts = last_column(" / ".join(["k,n", *rows, f"{label},{sum(amounts)}"]))
    assert found == amounts or "total" in doubts


@given(st.lists(st.integers(1, 9), min_size=2, max_size=6))
def test_no_round_subtotal_in_the_middle_is_counted_in_silence(hundreds):
    rows = (f"{'abcdef'[n]},{amount}00" for n, amount in enumerate(hundreds))
    lines = ["k,n", *rows, f"Razem,{sum(hundreds)}00", "x,35", "y,12"]
    assert f"Row {len(hundreds) + 2} equals the sum" in last_column(" / ".join(lines))[1]


@pytest.mark.parametrize("count", [49, 50, 51, 175])
@pytest.mark.parametrize("side", [1, -1], ids=["under", "over"])
def test_subtotals_are_found_after_any_number_of_rows(count, side):
    amounts = [1000 + n * n % 97 for n in range(count)]
    section = [*(f"a,x,{amount}" for amount in amounts), f"Razem,,{sum(amounts)}"][::side]
    assert last_column(" / ".join(["k,t,n", *section * 3]))[0] == amounts[::side] * 3


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,500", "$12,000"], [1500, 12000]),
        (["1.500 €", "800 €"], [1500, 800]),
        (["1 500,50 zł", "-20 zł"], [1500.5, -20]),
        (["Rs. 1,20,000.50", "Rs. 30"], [120000.5, 30]),
        (["CZK 12,-", "CZK 7,50"], [12, 7.5]),
        (["₺(5.25)", "₺7"], [-5.25, 7]),
        (["1.2E+04", "1e-05", "1.5e3"], [12000, 0.00001, 1500]),
        (["12.5", "12.50", "4.10"], [12.5, 12.5, 4.1]),
        (["12E3", "14E2"], ["12E3", "14E2"]),
        (["Room 5", "Room 6"], ["Room 5", "Room 6"]),
        (["5B", "6B"], ["5B", "6B"]),
        (['="007"', '="012"'], ["007", "012"]),
        (["Pro 13 2020", "Pro 14 2021"], ["Pro 13 2020", "Pro 14 2021"]),
        (["9 Feb 26", "Mon, 2 March 2026"], ["2026-02-09", "2026-03-02"]),
        (
            ["5 марта 2026 г.", "7 мая 2026", "9 сент. 26"],
            ["2026-03-05", "2026-05-07", "2026-09-09"],
        ),
        (["March 2026", "Apr 2026"], ["2026-03", "2026-04"]),
        (["25.03.26", "02.04.26"], ["2026-03-25", "2026-04-02"]),
        ([f"26/03/{n}" for n in range(11, 21)], [f"2026-03-{n}" for n in range(11, 21)]),
    ],
)
def test_cells_are_read_by_what_they_mean(cells, values):
    assert column(cells) == (values, "")


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["26/03/05"], "2005-03-26 or 2026-03-05"),
        (["26/03/05", "26/03/18", "26/04/02"], "2005-03-26 or 2026-03-05"),
        (["4.1", "4.10"], "clause or a version"),
        (["3.9", "3.10", "3.11"], "clause or a version"),
        (["1,459 €", "1,529 €"], "1.459 or 1459"),
        (["7", "12E3", "9"], "“12E3” in row 3 is not a number"),
        (["5 lip 2026"], "could be"),  # July in Polish, June in Croatian.
    ],
)
def test_cells_with_two_meanings_stay_text(cells, doubt):
    values, doubts = column(cells)
    assert values == cells
    assert doubt in doubts


def test_a_short_year_far_ahead_is_of_the_last_century_and_told():
    values, doubts = column(["14/03/61", "25/11/88"])
    assert values == ["1961-03-14", "1988-11-25"]
    assert "names no century" in doubts


@pytest.mark.parametrize("form", ["medium", "long", "full"])
@pytest.mark.parametrize("code", ["de", "es", "fr", "pt", "ru", "uk", "pl", "tr", "el", "hu", "fi"])
def test_a_languages_own_dates_are_read(code, form):
    days = [datetime.date(2026, month, month + 10) for month in range(1, 13)]
    cells = [babel.dates.format_date(day, form, code) for day in days]
    assert column(cells) == ([day.isoformat() for day in days], "")


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        (
            "In / k,n / a,900 / b,100 /  / Out / k,n / c,400",
            {"a_in": [("a", 900), ("b", 100)], "a_out": [("c", 400)]},
        ),
        (
            "k,n / a,5 / b,7 /  / item,area,m / x,y,3",
            {"a": [("a", 5), ("b", 7)], "a_2": [("x", "y", 3)]},
        ),
        (
            "k,t,n / a,x,5 / b,y,7 / Total,,12 /  / item,m / x,3 / y,4 / Total,7",
            {"a": [("a", "x", 5), ("b", "y", 7)], "a_2": [("x", 3), ("y", 4)]},
        ),
    ],
)
def test_tables_under_one_another_stay_apart(lines, found):
    rows, doubts, _description = read(lines)
    assert rows == found
    assert "under one another" in doubts


@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        ("Sales / k,n / a,5 /  / Sales / k,n / b,7", [("a", 5), ("b", 7)]),
        ("Bank,Alder / Account,123 / Owner,Kim /  / k,t,n / a,x,5", [("a", "x", 5)]),
        ("k,t / a,x /  / b,y / c,z", [("a", "x"), ("b", "y"), ("c", "z")]),
        ("k,n / a,5 /  / b,n/a / c,7", [("a", 5), ("b", None), ("c", 7)]),
        ("k,n, / a,2, / b,n/a,ask / c,4,", [("a", 2, None), ("b", None, "ask"), ("c", 4, None)]),
        ("k,n, / b,-,ask / c,4, / d,5,", [("b", None, "ask"), ("c", 4, None), ("d", 5, None)]),
        ("k,t, / a,x,ask / b,y, / c,z,", [("a", "x", "ask"), ("b", "y", None), ("c", "z", None)]),
        ("Sales, May / k,t,note / a,x, / b,y,", [("a", "x", None), ("b", "y", None)]),
        ("Firm,Acme / k,n,note / a,2, / b,5,", [("a", 2, None), ("b", 5, None)]),
        ("id,n / 71\t,5, / 72\t,7,", [(71, 5), (72, 7)]),
        ("id\t,n / \t71,5 / \t72,7", [(71, 5), (72, 7)]),
    ],
)
def test_one_table_keeps_its_header_and_its_rows(lines, rows):
    assert read(lines)[0] == {"a": rows}


def test_the_model_sees_headings_both_ends_and_what_was_set_aside():
    body = [f"item {n},{n},{2 * n}" for n in range(11, 20)]
    description = read(" / ".join(["Stock", "item,Price (€),Price (£)", *body, "Total,135,270"]))[2]
    assert '"price_euro" INTEGER, "price_pound" INTEGER' in description
    assert '["item", "Price (€)", "Price (£)"]' in description
    assert '["item 11", 11, 22]' in description
    assert '["item 19", 19, 38]' in description
    assert "Outside the table: Stock" in description
    assert "Left out as a total: row 12: Total 135 270" in description


def test_a_stray_far_cell_is_set_aside_and_takes_no_room():
    book = openpyxl.Workbook()
    for row in (["k", "n"], ["a", 5], [None, 7]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["XFD1048576"] = "oops"
    book.save(file := io.BytesIO())
    assert sparse.closed_up(file.getvalue())[1] == [1, 2, 3, 1_048_576]
    rows, _doubts, description = built(grids.from_workbook(file.getvalue()))
    assert rows == {"a": [("a", 5), ("a", 7)]}
    assert "Outside the table: oops" in description


def test_html_cells_that_span_keep_their_columns():
    page = """<p>Account 12</p><table><tr><td>
        <table><tr><th>team<th>fee<th>n</table>
        <table><tfoot><tr><td colspan=2>Total<td>12</tfoot>
        <tr><td rowspan=2>Red<br>Sox<td rowspan=2>30<td>5<tr><td>7</table></table>"""
    rows, _doubts, description = built(markup.sheets(page))
    assert rows == {"a": [("Red Sox", 30, 5), ("Red Sox", None, 7)]}
    assert "Account 12" in description


def test_a_page_without_tables_has_no_grids():
    assert markup.sheets("<p>Hello</p>") == []


def test_a_span_past_the_limit_is_refused():
    with pytest.raises(ToolError, match="more than 1000 columns"):
        markup.sheets("<table><tr><td colspan=999999>a<td>b</table>")


def test_an_xml_spreadsheet_keeps_its_types_and_places():
    def cell(kind, value, more=""):
        return f'<Cell {more}><Data ss:Type="{kind}">{value}</Data></Cell>'

    header = "".join(cell("String", name) for name in ("day", "note", "n"))
    row = cell("DateTime", "2026-03-05T00:00:00.000") + cell("Number", "1.234", 'ss:Index="3"')
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    book = (
        f'<?xml version="1.0"?><Workbook xmlns="{space}" xmlns:ss="{space}"><Worksheet ss:Name="S">'
        f"<Table><Row>{header}</Row><Row>{row}</Row></Table></Worksheet></Workbook>"
    )
    assert built(markup.sheets(book))[0] == {"a": [("2026-03-05", None, 1.234)]}


def test_a_year_of_files_is_queried_together():
    files = [tables.build(f"m{n}", grids.from_text(f"k,n\na,{n}"), [])[1] for n in range(1, 13)]
    months = " union all ".join(f"select n from m{n}" for n in range(1, 13))
    assert "[78]" in queries.query(files, f"select sum(n) from ({months})", 20, "").text
