"""A result names the resources that it came from. Format 2 went by its tool's name."""

import json

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, add_filled, altering, rows

OF_BUILT_IN = {
    "read_mail": "mail",
    "search_mail": "mail list",
    **dict.fromkeys(["move_mail", "mark_mail", "save_draft"], "mail changes"),
    "list_events": "events",
    "find_free_time": "busy times",
    **dict.fromkeys(["create_event", "update_event", "delete_event"], "event changes"),
    "find_contact": "contacts",
    **dict.fromkeys(["add_contact", "remove_contact"], "contact changes"),
    "query_database": "database",
    "describe_database": "database schema",
    "change_database": "database changes",
}


def upgrade() -> None:
    _calls()
    _steps()
    _passages()


def _resource(tool: str, plugin: str) -> str:
    return f"plugin {plugin}: {tool}" if plugin else OF_BUILT_IN.get(tool, "members")


def _set(table: str, resources: list[str], condition: str, **values: str) -> None:
    update = sa.text(f"UPDATE {table} SET resources = :resources WHERE {condition}")
    typed = update.bindparams(sa.bindparam("resources", type_=Json))
    op.get_bind().execute(typed, {"resources": resources, **values})


def _calls() -> None:
    op.add_column("calls", sa.Column("resources", Json))
    _set("calls", ["members"], "audience = 'members'")
    for tool, plugin in rows("SELECT DISTINCT tool, plugin FROM calls WHERE audience = 'holders'"):
        same = "audience = 'holders' AND tool = :tool AND plugin = :plugin"
        _set("calls", [_resource(tool, plugin)], same, tool=tool, plugin=plugin)
    add_filled("calls", is_public=(sa.Boolean, "audience = 'public'"))
    with altering("calls") as calls:
        calls.drop_column("audience")


def _steps() -> None:
    op.add_column("steps", sa.Column("resources", Json))
    plugins = dict(rows("SELECT DISTINCT tool, plugin FROM calls WHERE plugin != ''"))
    # The steps are many, but have few different lists of tools among them.
    distinct = "SELECT DISTINCT CAST(holders AS TEXT) FROM steps WHERE holders IS NOT NULL"
    for (holders,) in rows(distinct):
        resources = sorted({_resource(tool, plugins.get(tool, "")) for tool in json.loads(holders)})
        _set("steps", resources, "CAST(holders AS TEXT) = :holders", holders=holders)
    with altering("steps") as steps:
        steps.drop_column("holders")


def _passages() -> None:
    """An outcome was stored as text, such as "12 done"."""
    add_filled("passages", resource=(sa.Text, "CASE WHEN kind = 'mail' THEN 'mail' ELSE '' END"))
    op.add_column("passages", sa.Column("request_id", sa.BigInteger))
    op.add_column("passages", sa.Column("state", sa.Text))
    outcomes = [
        {"id": id, "request": int(text.split()[0]), "state": text.split()[1]}
        for id, text in rows("SELECT id, text FROM passages WHERE kind = 'outcome'")
    ]
    if outcomes:
        update = (
            "UPDATE passages SET text = '', request_id = :request, state = :state WHERE id = :id"
        )
        op.get_bind().execute(sa.text(update), outcomes)
