"""Turns held text that was worded for the prompt. Now they hold its parts."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, altering, create_numbered, insert, need, owner, rows

TASK_NOTE = "(This is a task that the user scheduled earlier. Its time has come: carry it out now.)"
HAS_PASSAGE = f"context != '' AND NOT (kind = 'task' AND context = '{TASK_NOTE}')"


def upgrade() -> None:
    for column in (
        sa.Column("author", sa.BigInteger),
        sa.Column("speaker_role", sa.Text),
        sa.Column("pieces", Json),
        sa.Column("has_passages", sa.Boolean),
        sa.Column("no_tools", sa.Boolean),
        sa.Column("must_call", sa.Text),
    ):
        op.add_column("turns", column)
    _passages()
    # A report is Sayso's own words.
    op.execute("UPDATE turns SET trusted = TRUE WHERE kind = 'report'")
    _list_speakers()
    op.execute(
        "UPDATE turns SET speaker = old_speakers.name, speaker_role = old_speakers.role, "
        f"author = coalesce(old_speakers.person, requester), has_passages = ({HAS_PASSAGE}), "
        "no_tools = coalesce(tool_choice = '', FALSE), must_call = nullif(tool_choice, '') "
        "FROM old_speakers WHERE old_speakers.worded = turns.speaker"
    )
    op.drop_table("old_speakers")
    with altering("turns") as turns:
        turns.drop_column("context")
        turns.drop_column("untrusted")
        turns.drop_column("tool_choice")
        turns.alter_column("message_id", type_=sa.Text)
        for name in ("author", "has_passages", "no_tools"):
            turns.alter_column(name, nullable=False)


def _passages() -> None:
    create_numbered(
        "passages",
        owner("turn_id", "turns"),
        need("kind", sa.Text),
        need("text", sa.Text),
        need("source", sa.Text),
        need("trusted", sa.Boolean),
    )
    op.execute(
        "INSERT INTO passages (turn_id, kind, text, source, trusted) "
        f"SELECT id, 'worded', context, '', FALSE FROM turns WHERE {HAS_PASSAGE} ORDER BY id"
    )


def _list_speakers() -> None:
    """Speakers are far fewer than turns, so each is parsed once, into a table to join with."""
    speakers = op.create_table(
        "old_speakers",
        sa.Column("worded", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("person", sa.BigInteger),
        sa.Column("role", sa.Text),
    )
    insert(speakers, [_parts(worded) for (worded,) in rows("SELECT DISTINCT speaker FROM turns")])


def _parts(worded: str) -> dict[str, Any]:
    """Of `"Mia", id 11, member,`, in which the name is a JSON string."""
    if not worded:
        return {"worded": "", "name": "", "person": None, "role": None}
    name, number, role = worded.removesuffix(",").rsplit(", ", 2)
    person = int(number.removeprefix("id "))
    return {"worded": worded, "name": json.loads(name), "person": person, "role": role}
