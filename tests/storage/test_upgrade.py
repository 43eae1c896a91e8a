"""Upgrading a store that the first release filled. See format1/README.md."""

import base64
import contextlib
import itertools
import json
import shutil
import time
from pathlib import Path
from unittest import mock

import pytest
import sqlalchemy as sa
from alembic import command

from storage import Store, postgres, schema
from tests import databases
from tests.doubles.telegram import Sent
from tests.world import GROUP, Person

pytestmark = pytest.mark.own_store

HERE = Path(__file__).parent
MOVED_GROUP = -100777


def dump():
    return json.loads(
        (HERE / "format1" / "store.json").read_text(encoding="utf-8"),
        object_hook=lambda value: base64.b64decode(value["base64"]) if "base64" in value else value,
    )


@contextlib.contextmanager
def empty_store(kind, folder):
    if kind == "sqlite":
        yield f"sqlite:///{folder}/sayso.db"
    else:
        with databases.fresh(kind) as url:
            yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def kind(request):
    return request.param


@pytest.fixture
def url(kind, tmp_path):
    with empty_store(kind, tmp_path) as made:
        yield made


def connect(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return sa.create_engine(url, poolclass=sa.NullPool).begin()


def tables_in(db):
    """Sayso's own tables as the database has them, each after those that it refers to."""
    found = sa.MetaData()
    found.reflect(db, only=lambda name, _: not name.startswith(("procrastinate", "sayso_version")))
    return found.sorted_tables


def fill(url, old):
    with connect(url) as db:
        command.upgrade(schema._config(db), "0001")
        for table in tables_in(db):
            for column in table.columns:
                if isinstance(column.type, sa.JSON):
                    column.type.none_as_null = True
            db.execute(table.insert(), old["tables"][table.name])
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


def rows_in(url):
    with connect(url) as db:
        return {
            table.name: [row._asdict() for row in db.execute(table.select())]
            for table in tables_in(db)
        }


def sequences_in(url):
    query = "SELECT name, seq FROM sqlite_sequence"
    if url.startswith("postgresql"):
        query = "SELECT replace(sequencename, '_id_seq', ''), last_value FROM pg_sequences WHERE sequencename !~ '^procrastinate'"
    return dict(databases.run(url, query))


def shape_of(url):
    """Without defaults, which a column needs in order to be added to a filled table."""
    with connect(url) as db:
        look = sa.inspect(db)
        shape = {
            table.name: {
                "columns": {c.name: (str(c.type), c.nullable) for c in table.columns},
                "key": look.get_pk_constraint(table.name),
                "indexes": sorted(
                    (i.name, i.columns.keys(), bool(i.unique)) for i in table.indexes
                ),
                "foreign keys": sorted(look.get_foreign_keys(table.name), key=str),
            }
            for table in tables_in(db)
        }
    counting = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'"
    numbered = databases.run(url, counting) if url.startswith("sqlite") else sequences_in(url)
    return shape | {"numbered": sorted(numbered)}


async def open_once(url):
    async with Store.open(url):
        pass


# What the upgrade means to change. Each function edits format 1's rows into what is expected.


def with_new_columns(rows):
    added = {
        "turns": {"author": None, "pieces": None},
        "outbox": {"in_doubt": False},
        "cards": {"question_id": None, "is_latest": False},
    }
    for table, values in added.items():
        for row in rows[table]:
            row |= values
    for reminder in rows["reminders"]:
        reminder["planned_at"] = reminder["due_at"] if reminder["cron"] else None
    for file in rows["files"]:
        file["owner"] = None if file["name"] == "plan.txt" else 12  # That one is a group's.


def with_questions(rows):
    (mark,) = (mark for mark in rows["marks"] if mark["name"].startswith("forget "))
    rows["marks"].remove(mark)
    (token, expires_at), conversation = mark["value"], int(mark["name"].split()[1])
    rows["questions"] = [
        {"id": 1, "conversation_id": conversation, "token": token, "expires_at": expires_at}
    ]


def with_fingerprints(rows):
    for call in rows["calls"]:
        if call["state"] in ("pending", "joined", "approved", "running"):
            call["fingerprint"] = mock.ANY  # The tests that press old buttons judge it.


def with_audit_links(rows):
    for entry in rows["audit"]:
        calls = [c for c in rows["calls"] if c["arguments"] == entry["arguments"]]
        call = calls[0] if calls else {"id": None, "conversation_id": None, "state": None}
        acted = entry["tool"] == "send_email" and call["state"] in ("done", "unknown")
        entry["call_id"] = None if acted and not entry["request"] else call["id"]
        entry["conversation_id"] = None if acted else call["conversation_id"]
        if any(words in str(entry["arguments"]) for words in ("an erased chat", "note that waits")):
            entry["arguments"] = None


CHANGES = (with_new_columns, with_questions, with_fingerprints, with_audit_links)
NEW_SEQUENCES = {"questions": 1}


def in_order(rows):
    return sorted(rows, key=lambda row: [row.get(c) for c in ("id", "name", "day", "person")])


async def test_only_what_is_meant_to_change_changes(url):
    old = dump()
    old["tables"]["marks"] += old["earlier_marks"]
    fill(url, old)
    await open_once(url)
    expected, found = old["tables"], rows_in(url)
    for change in CHANGES:
        change(expected)
    assert found.keys() == expected.keys()
    for table, rows in expected.items():
        assert in_order(found[table]) == in_order(rows), table
    assert sequences_in(url) == old["sequences"] | NEW_SEQUENCES


async def test_the_schema_is_that_of_a_new_store(url, kind, tmp_path):
    fill(url, dump())
    await open_once(url)
    (tmp_path / "new").mkdir()
    with empty_store(kind, tmp_path / "new") as new:
        await open_once(new)
        assert shape_of(url) == shape_of(new)


@pytest.mark.parametrize("kind", ["postgresql"])
async def test_waiting_jobs_stay(url):
    fill(url, dump())
    jobs = databases.run(url, query := "SELECT * FROM procrastinate_jobs ORDER BY id")
    await open_once(url)
    assert jobs and databases.run(url, query) == jobs


@pytest.fixture
async def upgraded(url, world):
    """Starts today's bot on the old store, at the moment when the old bot was killed."""
    old, telegram = dump(), world.telegram
    fill(url, old)
    telegram.sent, telegram.files = [Sent(**sent) for sent in old["messages"]], old["files"]
    telegram.ids = itertools.count(old["next_message"])
    telegram.update_ids = itertools.count(old["next_update"])
    (world.home / "plugins").mkdir()
    shutil.copy(HERE.parent / "examples" / "dice.py", world.home / "plugins")
    world.env["SAYSO_DATABASE_URL"] = url if url.startswith("postgresql") else ""
    world.env["SAYSO_MEMBERS"] = ",".join(map(str, range(11, 21)))

    async def start(**env):
        world.later = old["now"] + 5 - time.time()
        with mock.patch("storage.store.time", time=lambda: time.time() + world.later):
            await world.with_rules(*old["rules"], **env)
        toolbox = world.app.policy.toolbox
        await toolbox.tried(toolbox.plugins.values(), 30)
        await world.settled()

    yield start
    await world.kill()


@pytest.fixture
def someone(world):
    names = {person["name"]: person["id"] for person in dump()["tables"]["people"]}
    return lambda name: Person(world, names[name], name)


def subjects(mails):
    return sorted(sent["Subject"] for sent in mails)


async def test_work_that_was_cut_off_is_finished(upgraded, someone, world, mails):
    await upgraded()
    assert subjects(mails) == ["Unstarted"]  # The one that was running may have gone already.
    ends = {
        e.arguments["subject"]: e.event
        for e in await world.audited()
        if e.tool == "send_email" and e.arguments
    }
    assert (ends["Running"], ends["Unstarted"]) == ("unknown", "done")
    assert not someone("Gus").cards

    sam = someone("Sam")
    assert (sam.reads.count("First half."), sam.reads.count("Second half.")) == (300, 60)
    for person in (sam, someone("Ada")):
        assert [sent.file[0] for sent in person.sees if sent.file] == ["conversation.txt"]
    assert "Half a thought" not in sam.at(GROUP).reads
    asked = "\n".join(request.asked for request in world.model.requests)
    for words in ("Think aloud", "late.csv", "The first of several forwards"):
        assert words in asked


async def test_old_buttons_decide_once(upgraded, someone, world, mails):
    await upgraded()
    mails.clear()
    mia = someone("Mia")
    for person in (*map(someone, ("Abe", "Lou", "Pat", "Tom")), mia, mia.at(MOVED_GROUP)):
        card = next(c for c in person.cards if "Erase" not in c.text)
        data = card.button("Approve")
        for _ in range(2):
            await person.taps(card, data=data)
        assert not card.buttons
    assert subjects(mails) == ["Long", "Moved", "Twice", "Two yeses"]
    assert (world.home / "plugins" / "scores.txt").read_text() == "Tom: 7\n"
    await mia.says("What do you know?")
    assert "A note that waits" in world.model.last.text

    stranger = someone("Oz")
    await someone("Ada").taps(next(m for m in someone("Ada").sees if "Oz" in m.text), "Allow")
    assert (await stranger.says("Hello")).text == "OK."


async def test_an_old_edit_prompt_takes_its_answer(upgraded, someone, model):
    await upgraded()
    ida = someone("Ida")
    await ida.replies(ida.sees[-1], "Make it one")
    assert model.last.asked.startswith("(About request 11.")


async def test_an_old_yes_is_not_for_a_new_sender(upgraded, someone, mails):
    await upgraded(SAYSO_MAIL_FROM="other@example.com")
    pat = someone("Pat")
    await pat.taps(card := pat.cards[0], "Approve")
    assert "Withdrawn" in card.text
    assert not mails


async def test_forget_takes_the_old_words_of_calls_that_did_not_act(upgraded, someone, world):
    await upgraded()
    before = await world.audited()
    mia, ada = someone("Mia"), someone("Ada")
    await mia.taps(mia.cards[0], "Approve")  # The note that waited.
    question = next(card for card in mia.cards if "Erase" in card.text)
    assert await mia.taps(question, "Approve") == "This conversation is erased."
    left = str(await world.audited())
    for words in (
        "A denied draft",
        "hazelnuts",
        "A note that waits",
        "Refused by a rule",
        "A failed draft",
        "Allowed but failed",
        "nobody@",
        "an erased chat",
    ):
        assert words not in left
    for words in ("Words that went out", "Words that may have gone", "Allowed by a rule"):
        assert words in left

    for place, words in (
        (ada.at(GROUP, 7), "in a topic"),
        (ada.at(MOVED_GROUP), "before the move"),
    ):
        assert words in str(await world.audited())
        await place.taps(await place.says("/forget"), "Approve")
        assert words not in str(await world.audited())
    after = await world.audited()
    assert [(e.id, e.event) for e in after[: len(before)]] == [(e.id, e.event) for e in before]
