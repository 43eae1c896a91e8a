"""How long a store of 100,000 turns takes to go from format 1 to today's, with its safety copy.

PostgreSQL is measured too if TEST_POSTGRES_URL names a server.
"""

import asyncio
import os
import tempfile
import time

import sqlalchemy as sa
from alembic import command

from storage import Store
from storage.engine import schema
from tests import databases

TURNS, PEOPLE, GROUPS, REQUESTS, FILES = 100_000, 1000, 100, 10_000, 100
FILE_BYTES = 2**20
BLANKS = {str: "", int: 0, float: 0, bool: False}


def rows():
    """By table. Half the turns are in groups, and one in five came with a quotation."""
    chats = [*range(1, PEOPLE + 1), *range(-GROUPS, 0)]
    yield "people", [{"id": chat, "role": "member", "reachable": chat > 0} for chat in chats]
    yield "conversations", [{"platform": "telegram", "chat": chat, "notes": []} for chat in chats]
    yield "turns", [turn(number) for number in range(TURNS)]
    yield "steps", [{"turn_id": n, "text": "An answer. " * 30} for n in range(1, TURNS + 1)]
    yield "inbox", [{"id": n} for n in range(REQUESTS)]
    numbers = range(1, REQUESTS + 1)
    call = {"conversation_id": 1, "requester": 1, "tool": "send_email", "arguments": {}}
    yield "calls", [call | {"turn_id": n, "step_id": n, "state": "done"} for n in numbers]
    request = {"layout": {"title": "", "fields": [], "unfamiliar": []}, "approvers": [1]}
    yield "requests", [request | {"call_id": n, "token": str(n)} for n in numbers]
    yield "cards", [{"request_id": n, "chat": 1, "message_id": n} for n in numbers]
    yield "audit", [{"request": n, "event": "done", "tool": "send_email"} for n in numbers]
    yield "files", [{"conversation_id": 1, "content": os.urandom(FILE_BYTES)} for _ in range(FILES)]


def turn(number):
    person, in_group = number // 2 % PEOPLE + 1, number % 2
    return {
        "conversation_id": PEOPLE + 1 + person % GROUPS if in_group else person,
        "kind": "message",
        "state": "done",
        "requester": person,
        "speaker": f'"Person {person}", id {person}, member,' if in_group else "",
        "text": "A question. " * 10,
        "context": "" if number % 5 else "(In reply to you:)\n> An answer.",
        "message_id": number if in_group else None,
    }


def fill(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        command.upgrade(schema._config(db), "0001")
        for name, made in rows():
            table = sa.Table(name, sa.MetaData(), autoload_with=db)
            needed = (c for c in table.c if not (c.nullable or c.primary_key or c.name in made[0]))
            blank = {c.name: BLANKS.get(c.type.python_type, 0) for c in needed}
            db.execute(table.insert(), [blank | row for row in made])


async def measure(name, url):
    fill(url)
    began = time.monotonic()
    async with Store.open(url):
        seconds = time.monotonic() - began
    ((turns,),) = databases.run(url, "SELECT count(*) FROM turns")
    print(f"{name}: {turns:,} turns and {FILES * FILE_BYTES >> 20} MB of files in {seconds:.1f} s")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        await measure("SQLite", f"sqlite:///{folder}/sayso.db")
    if os.environ.get(databases.SERVERS["postgresql"]):
        with databases.fresh("postgresql") as url:
            await measure("PostgreSQL", url)


if __name__ == "__main__":
    asyncio.run(main())
