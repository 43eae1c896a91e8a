import asyncio
import contextlib
import sqlite3

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import Lane, Store, StoreError, flags, tables
from storage.engine import schema


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/sayso.db"


def test_the_migrations_build_the_tables(url):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        schema.apply_revisions(connection)
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert context.get_current_revision() == schema.HEAD
        assert compare_metadata(context, tables.metadata) == []


async def test_one_failure_in_a_group_takes_back_only_itself(url):
    def put(db, name):
        flags.put(db, name, 1)
        db.wake(Lane.TURNS, len(name))
        assert name != "bad"

    async with Store.open(url) as store:
        woken = []
        store.on_wake = lambda lane, key: woken.append(key)
        names = ["a", "bad", "cc"]
        outcomes = await asyncio.gather(
            *(store.write(put, n) for n in names), return_exceptions=True
        )
        assert isinstance(outcomes[1], AssertionError) and woken == [1, 2]
        assert [await store.read(flags.get, name) for name in names] == [1, None, 1]


async def test_a_newer_database_is_refused_untouched(url, tmp_path):
    async with Store.open(url):
        pass
    with contextlib.closing(sqlite3.connect(tmp_path / "sayso.db")) as db, db:
        db.execute("update sayso_version set version_num = '9999'")
    before = (tmp_path / "sayso.db").read_bytes()
    with pytest.raises(StoreError, match="newer Sayso"):
        async with Store.open(url):
            pass
    assert (tmp_path / "sayso.db").read_bytes() == before


async def test_a_file_that_is_no_database_is_explained(url, tmp_path):
    (tmp_path / "sayso.db").write_text("Not a database, but long enough to be looked at." * 9)
    with pytest.raises(StoreError, match="not a database"):
        async with Store.open(url):
            pass
