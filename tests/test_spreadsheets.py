"""Files as people really save them give the clean file's rows, or name the ambiguity."""

import csv
import datetime
import io
import sqlite3
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import samples
from tools import ToolError
from tools.files.reading import read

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
