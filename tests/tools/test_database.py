import contextlib
import csv
import io

import pytest

from tests import databases
from tests.doubles.model import call, together
from tools.builtin.sql import tools as sql_tools

SHOP = [
    "create table customers (id integer primary key, name varchar(50))",
    "create table orders (customer integer references customers (id), total decimal(20, 2), day date)",
    "insert into customers values (1, 'Acme 株式会社'), (2, '=cmd()')",
    "insert into orders values (1, 0.10, '2026-11-03'), (1, 0.20, null), (2, -34.55, '2026-12-01')",
]
COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 300) "


@pytest.fixture(params=["sqlite", "postgresql", "postgresql as its owner", "mysql"])
def shop(request, tmp_path):
    kind = request.param.split()[0]
    fresh = (
        contextlib.nullcontext(f"sqlite:///{tmp_path}/shop.db")
        if kind == "sqlite"
        else databases.fresh(kind)
    )
    with fresh as url:
        if "owner" in request.param:
            name = url.rpartition("/")[2]
            databases.run(
                url, f"create role {name} login", f"alter database {name} owner to {name}"
            )
            url = url.replace("postgres@", f"{name}@")
        databases.run(url, *SHOP)
        yield url


def query(sql, **more):
    return call("query_database", sql=sql, **more)


async def test_tables_are_discovered_and_values_arrive_exact(world, model, member, shop):
    await world.start(SAYSO_SQL_URL=shop)
    described = await member.gets(call("describe_database"))
    assert "customers(id INTEGER" in described and "-> customers.id" in described
    assert (
        "customers" not in str(model.requests[0].body) and "change_database" not in model.last.tools
    )

    sql = "select name, sum(total) as spent, max(day), null from orders join customers on id = customer"
    result = await member.gets(query(f"{sql} where name like 'Acme%' group by name;"))
    assert (
        result.splitlines()[1].replace("0.30", "0.3")
        == '["Acme 株式会社", 0.3, "2026-11-03", null]'
    )
    if "sqlite" not in shop:
        long = "123456789012345678.91"
        result = await member.gets(query(f"select cast({long} as decimal(20, 2))"))
        assert result.splitlines()[1] == f"[{long}]"


async def test_a_guessed_name_is_answered_with_the_real_ones(world, member, shop):
    await world.start(SAYSO_SQL_URL=shop)
    for sql in ("select sum(guessed) from orders", "select total from guessed"):
        result = await member.gets(query(sql))
        assert "guessed" in result and "customers(id INTEGER" in result and "call again" in result
    assert "customers(" not in await member.gets(query("select from from"))


async def test_the_database_refuses_every_write(world, model, member, shop, tmp_path):
    (tmp_path / "secret.txt").write_text("xyzzy")
    attempts = {
        "sqlite": [
            "with gone as (select 1) delete from orders",
            f"attach '{tmp_path}/sayso.db' as own",
            f"vacuum into '{tmp_path}/copy'",
            "pragma query_only = off",
        ],
        "postgresql": [
            "with gone as (delete from orders returning 1) select * from gone",
            "commit; delete from orders",
            "select pg_read_file('PG_VERSION')",
            "select set_config('role', 'none', true), query_to_xml('select pg_read_file(''PG_VERSION'')', true, true, '')",
            "copy orders to program 'true'",
        ],
        "mysql": [
            "set statement tx_read_only = 0 for delete from orders",
            f"select LÖAD_FILE('{tmp_path}/secret.txt')",
            f"select 1 into outfile '{tmp_path}/copy'",
            "set global max_connections = 99",
        ],
    }[shop.partition(":")[0]]
    await world.start(SAYSO_SQL_URL=shop)
    attempts += ["delete from orders", "select 1; drop table orders", "create table more (a int)"]
    model.script(together(*map(query, attempts)))
    await member.says("Go")
    assert [result[:6] for result in model.last.results] == ["Error:"] * len(attempts)
    # Each would also fail if the database could not be reached at all.
    assert (await member.gets(query("select count(*) from orders"))).splitlines()[1] == "[3]"
    assert (
        len(databases.run(shop, "select * from orders")) == 3 and not (tmp_path / "copy").exists()
    )


async def test_a_query_is_cut_off_by_rows_and_by_time(world, member, shop, monkeypatch):
    await world.start(SAYSO_SQL_URL=shop)
    result = await member.gets(query(f"{COUNTING} select i from n"))
    assert "[200]" in result and "[201]" not in result and "CUT after 200 rows" in result
    monkeypatch.setattr(sql_tools, "SECONDS", 1)
    endless = await member.gets(
        query(f"{COUNTING} select max(a.i + b.i + c.i + d.i + e.i) from n a, n b, n c, n d, n e")
    )
    assert any(words in endless for words in ("cut off", "statement timeout", "max_statement_time"))


@pytest.mark.parametrize("shop", ["sqlite", "postgresql", "mysql"], indirect=True)
async def test_a_large_result_goes_to_the_chat_as_safe_csv(world, member, shop):
    await world.start(SAYSO_SQL_URL=shop)
    sql = f"{COUNTING} select i, name, total from n, customers join orders on id = customer where id = 2"
    assert "300 rows" in await member.gets(query(sql, as_file=True))
    rows = list(csv.reader(io.StringIO(member.sees[0].file[1].decode("utf-8-sig"))))
    assert len(rows) == 301 and rows[1][1:] == ["'=cmd()", "-34.55"]


async def test_a_change_needs_an_admin_whatever_the_rules(world, model, member, admin, shop):
    await world.with_rules('tool = "*"; decide = "none"', SAYSO_SQL_URL=shop, SAYSO_SQL_WRITE="on")
    await admin.says("/start")
    for sql, outcome, left in [
        ("delete from orders; delete from customers", "Failed", 3),
        ("delete from orders where total > 0 and 'a' like '%'", "Done", 1),
    ]:
        model.script(call("change_database", sql=sql))
        card = await member.says("Tidy up")
        assert sql in card.text
        assert await member.taps(card, "Approve") == "An admin must decide."
        await admin.taps(admin.cards[0], "Approve")
        assert outcome in card.text and len(databases.run(shop, "select * from orders")) == left


@pytest.mark.own_store
async def test_the_own_store_is_out_of_reach(world, member, guest, model):
    await world.start(SAYSO_SQL_URL=f"sqlite:///{world.home}/sayso.db")
    assert "own store" in await member.gets(query("select text from turns"))
    await guest.asks("Hello")
    assert not any("database" in name for name in model.last.tools)
