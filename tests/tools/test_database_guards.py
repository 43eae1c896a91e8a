"""What a query may use, and when a change passes its point of no return."""

import pytest

from tests import databases
from tests.tools.test_database import shop  # noqa: F401
from tools import Context, OutcomeUnknown, Requester, ToolError
from tools.builtin.sql import business
from tools.builtin.sql.tools import database_tools, server_of

SETUP = {
    "postgresql": [
        "create function twice(n int) returns int stable language sql as 'select 2 * n'",
        "create function acts(n int) returns int language sql as 'select n'",
        "create function hides() returns int stable language sql as 'select acts(1)'",
        "create domain odd as int check (acts(value) > 0)",
        "create operator ### (function = acts, rightarg = int)",
        "create view logins as select * from pg_user_mappings",
        "create view names as select name from customers",
    ],
    "mysql": [
        "create function twice(n int) returns int deterministic return 2 * n",
        "create function acts(n int) returns int return n",
        "create view logins as select user from mysql.user",
        "create view names as select name from customers",
    ],
}
ALLOWED = {
    "postgresql": [
        "select random(), now(), jsonb_build_object('a', 1) ->> 'a', date_trunc('month', day) from orders",
        "select table_name from information_schema.columns, pg_roles, pg_user, pg_tables limit 1",
    ],
    "mysql": [
        "select rand(), 1.5e3, .5, json_extract('{}', '$.a'), date_format(day, '%Y'), 'it''s \\' --' from orders",
        "select table_name from information_schema.columns order\n by 1 limit 1",
    ],
}
REFUSED = {
    "postgresql": {
        'select pg_catalog.U&"pg_\\0061dvisory_lock"(1)': "pg_advisory_lock",
        "select n.acts from unnest(array[1]) n": "acts",
        "select cast(1 as odd)": "acts",
        "select ### 1": "acts",
        "select hides()": "acts",
        "select 1 limit acts(1)": "acts",
        "select * from pg_notify('a', 'b')": "pg_notify",
        "select table_to_xml('orders', true, true, '')": "table_to_xml",
        "select current_setting('port')": "current_setting",
        "select * from orders for update": "read-only",
        "select 1 into more": "Only a SELECT",
        "explain analyze select 1": "Only a SELECT",
        **{
            f"table {name}": "credentials"
            for name in (
                *("pg_authid", "pg_shadow", "pg_subscription", "pg_stats", "pg_settings"),
                *("pg_stat_activity", "pg_foreign_server"),
                "information_schema.user_mapping_options",
            )
        },
    },
    "mysql": {
        "select GET_LOCK /* */ ('a', 0)": "get_lock",
        "select /*!50000 sleep(0), */ 1": "executable",
        "select `ácts`(1)": "acts",
        "select acts 1.e(1)": "not a number",
        "select * from `mysql` . user": "credentials",
        "select * from information_schema.processlist": "credentials",
        "select * from mysql 1.e.user": "not a number",
        **{
            f"select {value}into @a": "not a number"
            for value in ("1.", "1.0", ".1", "1e1", "1.5e+1", "\\N")
        },
        "select @@report_password": "credentials",
        "select * from orders lock in share mode": "lock",
    },
}


@pytest.fixture
def url(shop):  # noqa: F811
    return shop


@pytest.fixture
def query():
    """Runs a query in this process."""

    def run(url, sql):
        return business.query(url, 10, sql, "").text

    return run


@pytest.mark.parametrize("shop", ["postgresql", "postgresql as its owner", "mysql"], indirect=True)
def test_a_query_only_reads_business_data(url, query):
    kind = url.partition(":")[0]
    databases.run(url, *SETUP[kind])
    usual = "with o as (select * from orders) select twice(21), sum(total) over (), 'sleep(1) into' from o, names -- why"
    assert "[42, " in query(url, usual)
    for sql in ALLOWED[kind]:
        assert query(url, sql).endswith(("row.", "rows."))
    refused = {"select acts(1)": "acts", "select * from logins": "credentials", **REFUSED[kind]}
    for sql, reason in refused.items():
        with pytest.raises(Exception, match=reason):
            query(url, sql)


async def change(url, sql, mark):
    context = Context(Requester(1, "Ann", "admin"), 1, None, on_point_of_no_return=mark)
    return await database_tools(url, True)[-1].run(context, {"sql": sql})


async def test_nothing_changes_before_the_point_of_no_return(url):
    marks = []

    async def mark(trace):
        marks.append(len(databases.run(url, "select * from customers")))

    async def refuse(trace):
        raise ToolError("Paused")

    with pytest.raises(ToolError, match="Paused"):
        await change(url, "drop table orders", refuse)
    assert len(databases.run(url, "select * from orders")) == 3
    with pytest.raises(ToolError):
        await change(url, "insert into customers values (1, 'Twin')", mark)
    await change(url, "insert into customers values (3, 'New')", mark)
    assert marks == [2]
    assert len(databases.run(url, "select * from customers")) == 3


@pytest.mark.parametrize("shop", ["mysql"], indirect=True)
async def test_a_change_that_fails_halfway_without_rollback_is_unknown(url):
    databases.run(url, "create table old (id int primary key) engine = MyISAM")
    with pytest.raises(OutcomeUnknown):
        await change(url, "insert into old values (1), (1)", None)
    assert databases.run(url, "select * from old") == [(1,)]


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
async def test_libpq_variables_reach_the_database_tools(url, monkeypatch):
    server, _, name = url.rpartition("/")
    monkeypatch.setenv("PGDATABASE", name)
    assert "Rows changed: 3" in (await change(server, "delete from orders", None)).text
    assert name in server_of(server)


def test_a_yes_depends_on_the_server_but_not_on_its_password():
    tools = database_tools("mysql://ann:secret@db:1/shop?password=secret", True)
    assert [tool.depends_on for tool in tools] == [{"server": "mysql://ann@db:1/shop"}] * 3
