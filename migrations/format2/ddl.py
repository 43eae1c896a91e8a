"""What the steps share: making and altering tables in the same way on both databases."""

import contextlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op
from alembic.operations import BatchOperations

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Json = sa.JSON(none_as_null=True)


def need(name: str, kind: Any, **more: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **more)


def key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def owner(name: str, table: str, *, nullable: bool = False) -> sa.Column[Any]:
    """A column whose row goes when the row that it refers to does."""
    reference = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, Id, reference, nullable=nullable, index=True)


def create_numbered(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """A table whose ids only ever grow."""
    number = sa.Column("id", Id, primary_key=True)
    return op.create_table(name, number, *columns, sqlite_autoincrement=True)


def add_indexed(table: str, column: sa.Column[Any]) -> None:
    op.add_column(table, column)
    op.create_index(f"ix_{table}_{column.name}", table, [column.name])


@contextlib.contextmanager
def altering(table: str) -> Iterator[BatchOperations]:
    """Alters a numbered table. SQLite makes it anew, and would forget how far it had counted."""
    db, last = op.get_bind(), None
    if db.dialect.name == "sqlite":
        last = db.scalar(sa.text(f"SELECT seq FROM sqlite_sequence WHERE name = '{table}'"))
    with op.batch_alter_table(table, table_kwargs={"sqlite_autoincrement": True}) as batch:
        yield batch
    if last:
        op.execute(f"DELETE FROM sqlite_sequence WHERE name = '{table}'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('{table}', {last})")


def add_filled(table: str, **columns: tuple[Any, str]) -> None:
    """Adds columns that may not be null, each with its type and the SQL that fills it."""
    for name, (kind, _value) in columns.items():
        op.add_column(table, sa.Column(name, kind))
    op.execute(f"UPDATE {table} SET " + ", ".join(f"{n} = ({v})" for n, (_, v) in columns.items()))
    with altering(table) as batch:
        for name in columns:
            batch.alter_column(name, nullable=False)


def rows(query: str, *json_columns: str) -> list[Any]:
    typed = sa.text(query).columns(**dict.fromkeys(json_columns, Json))
    return list(op.get_bind().execute(typed))


def insert(table: sa.Table, new: list[dict[str, Any]]) -> None:
    if new:
        op.get_bind().execute(table.insert(), new)


def set_json(table: str, column: str, by_id: dict[int, Any]) -> None:
    update = sa.text(f"UPDATE {table} SET {column} = :value WHERE id = :id")
    if by_id:
        op.get_bind().execute(
            update.bindparams(sa.bindparam("value", type_=Json)),
            [{"id": row, "value": value} for row, value in by_id.items()],
        )


def empty_main_topics(table: str) -> None:
    """Once `topic` is text: a chat's main topic was 0, and is now empty."""
    op.execute(f"UPDATE {table} SET topic = '' WHERE topic = '0'")
