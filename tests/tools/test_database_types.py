"""Every kind of column and table is described, and its values arrive exact."""

import pytest

from tests import databases
from tests.tools.test_database import shop  # noqa: F401
from tools.builtin.sql import business

on_postgres = pytest.mark.parametrize(
    "shop", ["postgresql", "postgresql as its owner"], indirect=True
)
MOOD = "create type mood as enum ('sad', 'it''s fine')"
POSTGRES_VALUES = {
    "'infinity'::date, '-infinity'::timestamptz": '"infinity", "-infinity"',
    "'0044-03-15 BC'::date, '12000-01-01'::timestamp": '"0044-03-15 BC", "12000-01-01 00:00:00"',
    "'2026-11-03 10:00'::timestamp, '24:00'::time": '"2026-11-03T10:00:00", "24:00:00"',
    "interval '14 months 3 days 1 hour'": '"1 year 2 mons 3 days 01:00:00"',
    "daterange('2026-01-01', 'infinity')": '"[2026-01-01,infinity)"',
    "int4multirange(int4range(1, 3))": '"{[1,3)}"',
    "array[[1.10, null], [2.0, 'NaN']]": "[[1.10, null], [2.0, NaN]]",
    "array['infinity'::date], array['sad'::mood]": '["infinity"], ["sad"]',
    "'-Infinity'::float8, 0.1::float8 + 0.2": "-Infinity, 0.30000000000000004",
    "1234.5::money::numeric, b'101', '\\x00ff'::bytea, true": '1234.50, "101", "0x00ff", true',
    """'{"a": 0.10}'::jsonb, row(1, 'a b')""": '{"a": 0.10}, "(1,\\"a b\\")"',
    """'', null, 'é"\\,)', null""": '"", null, "é\\"\\\\,)", null',
    "null": "null",
}


def row(url, columns):
    return business.query(url, 20, f"select {columns}", "").text.splitlines()[1][1:-1]


@on_postgres
def test_postgres_values_are_the_same_for_every_account(shop):  # noqa: F811
    name = shop.rpartition("/")[2]
    databases.run(
        shop,
        MOOD,
        f"alter database {name} set datestyle = German",
        f"alter database {name} set lc_monetary = 'C'",
    )
    assert {sql: row(shop, sql) for sql in POSTGRES_VALUES} == POSTGRES_VALUES
    assert row(shop, "1234.5::money") == '"$1,234.50"'
    assert business.query(shop, 20, "select 1 a where false", "").text == '["a"]\n0 rows.'


@pytest.mark.filterwarnings("ignore:Did not recognize type")
@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_every_kind_of_postgres_table_is_described(shop):  # noqa: F811
    databases.run(
        shop,
        MOOD,
        "create schema other",
        "create domain feeling as mood",
        "create table visits (moods mood[], last feeling, at point) partition by list (last)",
        "create materialized view other.totals as select total from orders",
        "create foreign data wrapper nothing",
        "create server nowhere foreign data wrapper nothing",
        "create foreign table far (at timestamptz) server nowhere",
    )
    labels = "ENUM('sad','it''s fine')"
    assert set(business.describe(shop, "").text.splitlines()) >= {
        f"visits(moods mood[] {labels}, last feeling {labels}, at POINT)",
        "other.totals(total NUMERIC(20,2))",
        "far(at TIMESTAMP WITH TIME ZONE)",
    }


@pytest.mark.parametrize("shop", ["mysql"], indirect=True)
def test_mysql_values_and_labels(shop):  # noqa: F811
    databases.run(
        shop,
        "set sql_mode = ''",
        "create table odd (d date, t time, b bit(10), e enum('Low', '5%'), s set('a', 'b'))",
        "insert into odd values ('0000-00-00', '-100:30:00', 513, '5%', 'a,b')",
    )
    assert row(shop, "* from odd") == '"0000-00-00", "-100:30:00", 513, "5%", "a,b"'
    assert row(shop, "max(b), min(b), coalesce(b, b), b + 0 from odd") == "513, 513, 513, 513"
    assert row(shop, "max(b) over () from odd") == "513"
    assert row(shop, "b from odd union select b from odd") == "513"
    assert "e ENUM('Low','5%'), s SET('a','b')" in business.describe(shop, "odd").text
