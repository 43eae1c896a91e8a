"""The number of rows on the card of `change_database`."""

import pytest

from tests import databases
from tests.doubles.model import call
from tests.tools.test_database import COUNTING, shop  # noqa: F401
from tests.world import GROUP
from tools import ToolError
from tools.builtin.sql import business, counting
from tools.builtin.sql import tools as sql_tools

# ruff: noqa: F811

EVERYWHERE = {
    "delete from orders": 3,
    "DELETE FROM orders WHERE total > 0 -- or true\n;": 2,
    "delete from orders where total > 99": 0,
    "update customers set name = 'where' where name like 'Acme%'": 1,
    "update orders set total = (select max(id) from customers where id = 1) where day is null": 1,
    "insert into customers (id, name) values (3, 'a'), (4, 'b')": 2,
    "insert into orders (customer) select id from customers union all select 1": 3,
    "drop table orders": None,
    "delete from orders; delete from customers": None,
    "with orders as (select 1) delete from orders": None,
}
JOINED = "update customers as c set name = 'x' from orders o where o.customer = c.id and total > 0"
ONLY = {
    "sqlite": {JOINED: 1, "insert or ignore into customers values (1, 'a')": None},
    "postgresql": {
        JOINED: 1,
        "delete from orders using customers c where c.id = customer and id = 1 returning *": 2,
        "with one as (select 2 id) delete from orders where customer in (select id from one)": 1,
        "update orders set total = 1 where customer is distinct from 1": 1,
        "insert into customers values (1, 'a') on conflict do nothing": None,
    },
    "mysql": {
        "delete from orders order by total limit 2": 2,
        "delete from orders /*! where total > 0 */": None,
        "update orders join customers on id = customer set name = 'x'": None,
    },
}


def test_rows_are_counted_and_left_alone(shop):
    before = databases.run(shop, "select * from orders, customers")
    wanted = EVERYWHERE | ONLY[shop.partition(":")[0]]
    counted = {sql: business.count(shop, 20, sql) for sql in wanted}
    assert counted == wanted
    assert databases.run(shop, "select * from orders, customers") == before


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_counting_advances_no_sequence(shop):
    databases.run(shop, "create sequence numbers")
    with pytest.raises(ToolError, match="nextval"):
        business.count(shop, 20, "delete from orders where nextval('numbers') > 0")
    assert databases.run(shop, "select is_called from numbers") == [(False,)]


@pytest.mark.parametrize("sql", ["", "delete", "delete from t where 'a", "select 1", "update"])
def test_what_is_no_change_has_no_count(sql):
    assert counting.query_for(sql, "sqlite") is None


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
async def test_the_card_comes_with_or_without_a_count(world, model, admin, shop, monkeypatch):
    monkeypatch.setattr(sql_tools, "CARD_SECONDS", 40)
    await world.start(SAYSO_SQL_URL=shop, SAYSO_SQL_WRITE="on")
    model.script(call("change_database", sql="delete from orders where total > 0"))
    assert "Rows it would touch: 2" in (await admin.says("Tidy up")).text

    model.script(call("change_database", sql="delete from orders where customer = 1"))
    assert (
        "touch" not in (card := await admin.at(GROUP).asks("Tidy up")).text
        and "delete" in card.text
    )

    monkeypatch.setattr(sql_tools, "COUNT_SECONDS", 0)
    slow = f"{COUNTING} delete from orders where total < (select count(*) from n a, n b)"
    model.script(call("change_database", sql=slow))
    assert "touch" not in (card := await admin.says("More")).text and slow in card.text


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
async def test_who_may_not_query_gets_no_count(world, model, member, admin, shop):
    rule = 'tool = "query_database"; decide = "admin"'
    await world.with_rules(rule, SAYSO_SQL_URL=shop, SAYSO_SQL_WRITE="on")
    await admin.says("/start")
    model.script(call("change_database", sql="delete from orders"))
    card = await member.says("Tidy up")
    assert "delete from orders" in card.text
    assert "touch" not in card.text
