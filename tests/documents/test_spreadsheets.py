"""Files as people really save them give the clean file's rows, or name the ambiguity."""

import csv
import datetime
import io
import sqlite3
import zipfile
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import samples
from tools import ToolError
from tools.documents.reader import read

CLEAN = "Name,Zip,Amount,Day\nMüller,01067,1234.5,2026-03-25\nJosé,10115,-20,2026-04-02\n"
ROWS = [("Müller", "01067", 1234.5, "2026-03-25"), ("José", "10115", -20, "2026-04-02")]
GERMAN = "Name;Zip;Amount;Day\r\nMüller;01067;1.234,50 €;25.03.2026\r\nJosé;10115;-20,00 €;02.04.2026\r\n"


def table(content, name="a.csv"):
    reading = read(name, "", content.encode() if isinstance(content, str) else content, [])
    db = sqlite3.connect(":memory:")
    db.deserialize(reading.database)
    cursor = db.execute(f'select * from "{reading.tables[0]}"')
    return [column[0] for column in cursor.description], cursor.fetchall(), " ".join(reading.doubts)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        GERMAN.encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , ").replace("\n", "\r"),
        "sep=;\n" + GERMAN,
        "Sales, first half\nMade:,2026-07-01\n\n"
        + CLEAN.replace("\nJ", "\n,,,\n\nJ")
        + "\nSource: the till\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN + "Total,,1214.5,\n",
        CLEAN.replace("1234.5", '"$1,234.50"')
        .replace("-20", "($20.00)")
        .replace("2026-03-25", "3/25/26")
        .replace("2026-04-02", "4/2/26"),
        GERMAN.replace("1.234", "1\u00a0234")
        .replace("25.03.2026", "25 Mar 2026")
        .replace("02.04.2026", "2 Apr 2026"),
    ],
)
def test_a_real_csv_gives_the_clean_rows(content):
    assert table(content) == (["name", "zip", "amount", "day"], ROWS, "")


def test_a_real_workbook_gives_the_clean_rows():
    rows = [["Sales"], [], [None, "Name", "Zip", "Amount", "Day"]]
    rows += [[None, "Müller", "01067", "1234,5", datetime.date(2026, 3, 25)], []]
    rows += [[None, "José", 10115, -20, datetime.date(2026, 4, 2)]]
    assert table(samples.workbook(Empty=[], Sales=rows), "a.xlsx")[1:] == (ROWS, "")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("amount\n1,5\n2,25\n", [(1.5,), (2.25,)]),
        ("tea,1.5\ncoffee,2.5\n", [("tea", 1.5), ("coffee", 2.5)]),
        (",2025,2026\ntea,1,2\n", [("tea", 1, 2)]),
        ("a,b\nx,1.234\ny,n/a\n", [("x", 1.234), ("y", None)]),
        ("a;b\n1,5;1.234\n", [(1.5, 1234)]),
        ("name,n\nShell,5\nTotal,7\n", [("Shell", 5), ("Total", 7)]),
        ("name,n,mass\n,$,(kg)\na,5,2\n", [("a", 5, 2)]),
        ("name,n\nBP,5\nTotal,5\nEni,2\n", [("BP", 5), ("Total", 5), ("Eni", 2)]),
        ("name,n\na,5\nb,7\n,12\n", [("a", 5), ("b", 7)]),
        ("name,n\nTotal (EUR),12\na,5\nb,7\n", [("a", 5), ("b", 7)]),
        (
            "team,n\nx,5\nx,7\nx Total,12\ny,1\ny,2\ny Total,3\nGrand Total,15\n",
            [("x", 5), ("x", 7), ("y", 1), ("y", 2)],
        ),
        ("name,n,\na,5,\n,,\nb,7,\nc,1,paid\n", [("a", 5, None), ("b", 7, None), ("c", 1, "paid")]),
        (
            "name,town,\na,Rome,\nb,Oslo,moved\nc,Bern,\n",
            [("a", "Rome", None), ("b", "Oslo", "moved"), ("c", "Bern", None)],
        ),
        ("Firm,Acme,\nYear,2026,\nitem,2025,2026\ntea,1,2\n", [("tea", 1, 2)]),
        (
            "a,day\nx,2026-01-02\ny,03.02.2026\nz,Sept. 4th 2026\n",
            [("x", "2026-01-02"), ("y", "2026-02-03"), ("z", "2026-09-04")],
        ),
        ("id,phone\n9007199254740993,+4930123456\n", [(9007199254740993, "+4930123456")]),
        ("a,b\n01/02/2026,25/02/2026\n", [("2026-02-01", "2026-02-25")]),
        ('a,a\n"one\ntwo",1\n', [("one\ntwo", 1)]),
    ],
)
def test_awkward_files(content, rows):
    assert table(content)[1:] == (rows, "")


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        ('a,b\nx,"1,234"\n', "1.234 or 1234"),
        ("a,b\nx,01/02/2026\n", "day and month"),
        ("a,b\nx,5\ny,6\nz,tbd\n", "“tbd” in row 4"),
        ("a,b\nx,01.02.2026\ny,31.02.2026\n", "“31.02.2026” in row 3 is not a date"),
        ("a,b\nx,25/02/2026\ny,02/25/2026\n", "others with the month first"),
        ("a,b\nx,$5\ny,€6\n", "mixes $, €"),
        ("a;b\nx;1,5\ny;2.5\n", "mixes ways"),
    ],
)
def test_an_ambiguous_column_stays_text_and_says_why(content, doubt):
    _names, rows, doubts = table(content)
    assert doubt in doubts and isinstance(rows[0][1], str)


@given(
    st.lists(
        st.tuples(
            st.text('ab ;,"\n', min_size=1).map("n{}n".format),
            st.decimals(-(10**7), 10**7, places=2),
        ),
        min_size=1,
    ),
    st.sampled_from([(",", ",."), (";", ".,"), (";", " ,"), ("\t", "'."), ("|", ",.")]),
)
def test_any_dialect_gives_the_same_rows(rows, dialect):
    separator, marks = dialect
    written = [(name, f"{amount:,}".translate(str.maketrans(",.", marks))) for name, amount in rows]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([("name", "amount"), *written])
    assert [(name, Decimal(str(amount))) for name, amount in table(file.getvalue())[1]] == rows


@given(st.text('a1,;."\n -/', max_size=60))
def test_any_text_is_a_table_or_an_explanation(text):
    try:
        assert table(text)[0]
    except ToolError as error:
        assert str(error).endswith(".")


def test_a_label_merged_over_rows_belongs_to_each():
    book = openpyxl.load_workbook(
        io.BytesIO(samples.workbook(A=[["Team", "N"], ["Red", 1], [None, 2]]))
    )
    book.active.merge_cells("A2:A3")
    book.save(file := io.BytesIO())
    assert table(file.getvalue(), "a.xlsx")[1] == [("Red", 1), ("Red", 2)]


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        ("name,area,n\na,x,5\nb,y,7\nTotal,,13\n", "Row 4 looks like a total"),
        ("name,area,n\na,x,5\nb,y,7\nGrand Total,,13\n", "Row 4 looks like a total"),
        ("name,n\na,5\nb,7\n,13\n", "Row 4 looks like a total"),
        ("a,5\nb,7\nc,x\n\nitem,area,n\nx,y,3\n", "above row 5 look like another table"),
    ],
)
def test_a_doubt_about_rows_is_told(content, doubt):
    assert doubt in table(content)[2]


def test_an_unquoted_separator_is_named_and_makes_no_header():
    with pytest.raises(ToolError, match="Row 4 has 3 cells under 2 headings"):
        table("name,n\na,5\nb,7\nSmith, J,3\nc,1\n")


def test_tab_delimited_text_is_a_table_and_indented_text_is_not():
    assert table(CLEAN.replace(",", "\t").encode("utf-16"), "a.txt")[1] == ROWS
    assert not read("a.txt", "", b"\tDear Kim,\n\tthank you.\n\tMia", []).tables


@given(
    st.lists(st.lists(st.integers(1, 10**6), min_size=2, max_size=5), min_size=1, max_size=4),
    st.integers(0, 20),
)
def test_subtotals_and_a_remark_change_no_figure(sections, remarked):
    lines, amounts = ["Sales,,", "team,amount,"], []
    for section in sections:
        for amount in section:
            lines.append(f"red,{amount},{'late' if len(amounts) == remarked else ''}")
            amounts.append(amount)
        lines.append(f"red Total,{sum(section)},")
    rows = table("\n".join([*lines, f"Grand Total,{sum(amounts)},"]))[1]
    assert [row[1] for row in rows] == amounts


@pytest.mark.parametrize(
    ("cells", "values", "told"),
    [
        (
            ["2026-03-04 23:30:00 -0500", "2026-03-05T01:00Z"],
            ["2026-03-05 04:30:00", "2026-03-05 01:00:00"],
            "UTC",
        ),
        (
            ["25/03/2026 1:00 PM GMT+5:30", "25 Mar 2026 09:00:00.5+01"],
            ["2026-03-25 07:30:00", "2026-03-25 08:00:00.500000"],
            "UTC",
        ),
        (
            ["2026-03-04T23:30:00-05:00", "2026-03-05T01:00:00-05:00"],
            ["2026-03-04 23:30:00", "2026-03-05 01:00:00"],
            "",
        ),
        (
            ["2026-03-04 23:30 EST", "2026-03-05 01:00 CET"],
            ["2026-03-04 23:30 EST", "2026-03-05 01:00 CET"],
            "kept as text",
        ),
        (['"6,718"', "520"], [6718, 520], ""),
        (['"6,718"', '"12,040"'], [6718, 12040], "as 6718"),
        (['"6,718"', '"0,5"'], [6.718, 0.5], ""),
        (['"6,718"', "1200"], ["6,718", "1200"], "6.718 or 6718"),
    ],
)
def test_times_with_offsets_and_grouped_counts(cells, values, told):
    _names, rows, doubts = table("a,b\n" + "".join(f"x,{cell}\n" for cell in cells))
    assert [row[1] for row in rows] == values
    assert told in doubts if told else not doubts


@pytest.mark.parametrize(
    ("heading", "values", "is_told"),
    [
        ("Order date", ["2026-03-25", "2026-04-02 12:00:00"], True),
        ("OrderDate", ["2026-03-25", "2026-04-02 12:00:00"], True),
        ("Rechnungsdatum", ["2026-03-25", "2026-04-02 12:00:00"], True),
        ("Due", [46106, 46114.5], True),
        ("Sales to date", [46106, 46114.5], True),
        ("Candidates", [46106, 46114.5], False),
    ],
)
def test_serial_numbers_are_dates_only_under_a_date_heading(heading, values, is_told):
    _names, rows, doubts = table(f"a,{heading}\nx,46106\ny,46114.5\n")
    assert [row[1] for row in rows] == values
    assert ("2026-03-25" in doubts) == is_told


def test_a_serial_number_among_a_workbooks_dates_is_a_date():
    book = samples.workbook(A=[["a", "Paid"], ["x", datetime.date(2026, 3, 1)], ["y", 46106]])
    assert table(book, "a.xlsx")[1] == [("x", "2026-03-01"), ("y", "2026-03-25")]


@pytest.mark.parametrize("remarks", [["late", "call Kim"], ["", "late", "5"], ["a", "b", "c"]])
@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize(
    "row",
    [
        "n{0},{0}7",
        "n{0},t{0}",
        "n{0},2026-03-1{0}",
        "n{0},t{0},{0}7.5",
        "n{0},202{0}",
        "n{0},£{0}7",
        "n{0},{0}7 kg",
        "n{0},1{0} Mar 2026",
    ],
)
def test_remarks_beside_a_row_move_no_header(row, place, remarks):
    headings = ["name", "b", "c"][: row.count(",") + 1]
    lines = [",".join(headings + [""] * len(remarks))]
    for n in range(5):
        lines.append(",".join([row.format(n), *(remarks if n == place else [""] * len(remarks))]))
    names, rows, doubts = table("\n".join(lines))
    assert names[: len(headings)] == headings
    assert [row[0] for row in rows] == ["n0", "n1", "n2", "n3", "n4"]
    assert not doubts


@pytest.mark.parametrize("name", ["a.ods", "a.odt", "a.odp", "a"])
def test_a_locked_opendocument_file_is_called_encrypted(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("content.xml", bytes(range(256)))
        package.writestr("META-INF/manifest.xml", "<m:manifest><m:encryption-data/></m:manifest>")
    with pytest.raises(ToolError, match="It is encrypted"):
        read(name, "", file.getvalue(), [])


def test_accents_that_are_stored_apart_are_joined():
    book = samples.workbook(A=[["name", "n"], ["Jose\u0301", 1]])
    assert table(book, "a.xlsx")[1] == [("Jos\u00e9", 1)]
    assert table("name,n\nJose\u0301,1\n")[1] == [("Jos\u00e9", 1)]
