"""Prepared statements do on the event loop what SQLAlchemy would do, and hold nobody up."""

import asyncio
import contextlib
import importlib
import pkgutil
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import Select, bindparam, create_engine, insert, select
from sqlalchemy.exc import IntegrityError

import storage
from storage import Db, Store, flags, tables
from storage.engine.prepared import Prepared
from storage.flags import Flag
from storage.values import Piece, Role, TurnKind

TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
TURNS = st.fixed_dictionaries(
    {"kind": st.sampled_from(TurnKind), "text": TEXT, "at": st.floats(0, 4e9)},
    optional={
        "speaker_role": st.none() | st.sampled_from(Role),
        "trusted": st.booleans(),
        "pictures": st.none() | st.lists(TEXT, max_size=2),
        "pieces": st.none() | st.lists(st.builds(Piece, TEXT, st.just(0), st.just(1)), max_size=2),
        "about": st.none() | st.integers(-(2**62), 2**62),
    },
)
ADD = Prepared(insert(tables.turns).returning(*tables.turns.c))
GET = Prepared(select(tables.turns).where(tables.turns.c.id == bindparam("id")))


@pytest.fixture(scope="module")
def db():
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        tables.metadata.create_all(connection)
        yield Db(connection, 0, sqlite=connection.connection.driver_connection)
    engine.dispose()


def typed(row):
    return [(type(value), value) for value in row]


@settings(max_examples=50)
@given(TURNS)
def test_a_row_is_written_and_read_as_sqlalchemy_would(db, values):
    values |= {"conversation_id": 1, "requester": 2, "author": 2}
    (ours,), (theirs,) = db.run(ADD, **values), db.run(ADD.statement, **values)
    (read,), (expected,) = db.run(GET, id=ours[0]), db.run(GET.statement, id=theirs[0])
    assert typed(read[1:]) == typed(expected[1:])
    assert typed(ours[1:]) == typed(theirs[1:])


def test_an_error_is_sqlalchemys_and_quotes_no_value(db):
    with pytest.raises(IntegrityError) as raised:
        db.run(ADD, conversation_id=1, requester=2, author=2, kind=None, text="hunter2", at=0)
    assert "hunter2" not in str(raised.value)


def test_no_prepared_statement_reads_a_whole_table(db):
    modules = (
        importlib.import_module(f"storage.{m.name}") for m in pkgutil.iter_modules(storage.__path__)
    )
    found = [
        one.statement for m in modules for one in vars(m).values() if isinstance(one, Prepared)
    ]
    plans = []
    for statement in found:
        compiled = statement.compile(db.connection)
        if isinstance(statement, Select) or not statement.is_insert:
            blanks = [None] * len(compiled.positiontup)
            plans += [row[3] for row in db.sqlite.execute(f"EXPLAIN QUERY PLAN {compiled}", blanks)]
    assert len(plans) > 30
    assert not [step for step in plans if step.startswith("SCAN")]


async def test_reads_go_on_while_a_write_waits_for_another_process(tmp_path):
    async with Store.open(f"sqlite:///{tmp_path}/sayso.db") as store:
        with contextlib.closing(sqlite3.connect(tmp_path / "sayso.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            write = asyncio.create_task(store.write(flags.put, Flag.PAUSED, True))
            for _ in range(5):
                assert await store.read(flags.get, Flag.PAUSED) is None
            other.rollback()
            await write
        assert await store.read(flags.get, Flag.PAUSED) is True
