"""Makes a store as a release left it. See the READMEs in format1/ and format2/."""

import base64
import contextlib
import json
from pathlib import Path

import sqlalchemy as sa
from alembic import command

from storage.engine import postgres, schema
from tests import databases

HERE = Path(__file__).parent
MOVED_GROUP = -100777


def dump(format=1, name="store"):
    return json.loads(
        (HERE / f"format{format}" / f"{name}.json").read_text(encoding="utf-8"),
        object_hook=lambda value: base64.b64decode(value["base64"]) if "base64" in value else value,
    )


@contextlib.contextmanager
def empty_store(kind, folder):
    if kind == "sqlite":
        yield f"sqlite:///{folder}/sayso.db"
    else:
        with databases.fresh(kind) as url:
            yield url


def connect(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return sa.create_engine(url, poolclass=sa.NullPool).begin()


def tables_in(db):
    """Sayso's own tables as the database has them, each after those that it refers to."""
    found = sa.MetaData()
    found.reflect(db, only=lambda name, _: not name.startswith(("procrastinate", "sayso_version")))
    return found.sorted_tables


def fill(url, old, format=1):
    with connect(url) as db:
        command.upgrade(schema._config(db), f"{format:04}")
        for table in tables_in(db):
            for column in table.columns:
                if isinstance(column.type, sa.JSON):
                    column.type.none_as_null = True
            if rows := old["tables"][table.name]:
                db.execute(table.insert(), rows)
        number = "UPDATE sqlite_sequence SET seq = :last WHERE name = :table"
        if db.dialect.name == "postgresql":
            number = "SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)"
            queue_jobs(db, old)
        for table, last in old["sequences"].items():
            db.execute(sa.text(number), {"table": table, "last": last})


def queue_jobs(db, old):
    """The jobs that format 1 would have had waiting for these rows."""
    postgres.prepare(db)
    rows = old["tables"]
    jobs = [("call", call["id"]) for call in rows["calls"] if call["state"] == "approved"]
    jobs += [("turns", t["conversation_id"]) for t in rows["turns"] if t["state"] == "open"]
    add = "INSERT INTO procrastinate_jobs (queue_name, task_name, lock, args) VALUES ('sayso', 'sayso', :lock, :args)"
    for lane, key in jobs:
        db.execute(
            sa.text(add), {"lock": f"{lane} {key}", "args": json.dumps({"lane": lane, "key": key})}
        )
