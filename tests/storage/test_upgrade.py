"""The rows and the schema of a store that the first release filled, once it is upgraded."""

import json

import pytest
import sqlalchemy as sa
from alembic import command

from storage import Store
from storage.engine import schema
from storage.tables import metadata
from tests import databases
from tests.storage.old_store import connect, dump, empty_store, fill, tables_in
from tests.storage.upgrade_changes import CHANGES

pytestmark = pytest.mark.own_store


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
    with connect(url) as db:
        look = sa.inspect(db)
        shape = {
            table.name: {
                "columns": {
                    c["name"]: (str(c["type"]), c["nullable"], c["default"])
                    for c in look.get_columns(table.name)
                },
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


def upgrade_to_format_2(url):
    with connect(url) as db:
        command.upgrade(schema._config(db), "0002")


def in_order(rows):
    keys = ("id", "name", "day", "person", "event_id", "external_id", "chat", "message_id")
    return sorted(rows, key=lambda row: [row.get(key) for key in keys])


async def test_only_what_is_meant_to_change_changes(url):
    old = dump()
    old["tables"]["marks"] += old["earlier_marks"]
    fill(url, old)
    upgrade_to_format_2(url)
    expected, found = old["tables"], rows_in(url)
    for change in CHANGES:
        change(expected)
    assert found.keys() == expected.keys()
    for table, rows in expected.items():
        assert in_order(found[table]) == in_order(rows), table
    new = {table: len(expected[table]) for table in ("questions", "passages", "approvals")}
    used = {table: last for table, last in sequences_in(url).items() if last}
    assert used == old["sequences"] | new


# What format 1 could hold, though the dump does not.


def add(old, table, **values):
    """Adds a copy of the table's last row, with these values. Returns its id."""
    rows = old["tables"][table]
    if table in old["sequences"]:
        old["sequences"][table] += 1
        values["id"] = old["sequences"][table]
    rows.append(rows[-1] | values)
    return values.get("id")


async def after_upgrade(url, old):
    fill(url, old)
    upgrade_to_format_2(url)
    return rows_in(url)


def by_id(rows, *columns):
    return {row["id"]: tuple(row[column] for column in columns) for row in rows}


async def test_a_turn_is_taken_apart(url):
    old, name = dump(), 'Zoë "Z", id 1, admin, \\'
    note = "(This is a task that the user scheduled earlier. Its time has come: carry it out now.)"
    speaker = f"{json.dumps(name, ensure_ascii=False)}, id 501, guest,"
    revision = add(old, "turns", requester=11, speaker=speaker, context="", tool_choice="")
    forced = add(old, "turns", speaker="", context=note, tool_choice="calculate")
    task = add(old, "turns", kind="task", tool_choice=None)
    rows = await after_upgrade(url, old)
    speakers = by_id(rows["turns"], "speaker", "author", "speaker_role")
    assert speakers[revision] == (name, 501, "guest")
    assert speakers[forced] == ("", 11, None)
    turns = by_id(rows["turns"], "no_tools", "must_call", "has_passages")
    assert turns[revision] == (True, None, False)
    assert turns[forced] == (False, "calculate", True)
    assert turns[task] == (False, None, False)
    assert [p["turn_id"] for p in rows["passages"] if p["text"] == note] == [forced]


async def test_every_id_that_is_mentioned_gets_its_row(url):
    old, far = dump(), -1009876543210
    add(old, "turns", requester=501, speaker='"A channel", id -502, guest,')
    add(old, "calls", requester=503)
    add(old, "usage", person=504)
    add(old, "requests", token="another", approvers=[506, 505])
    add(old, "reminders", author=507)
    add(old, "conversations", chat=8_000_000_000)
    add(old, "cards", chat=509)
    add(old, "outbox", chat=510, body={"asked_in": [-511, 4], "reply_to": 9})
    add(old, "marks", name="preview -512 3", value=True)
    add(old, "people", id=-513, moved_to=far)
    add(old, "people", id=514, moved_to=None)
    rows, known = await after_upgrade(url, old), {p["id"] for p in dump()["tables"]["people"]}

    private, groups = {8_000_000_000, 509, 510}, {-502, -511, -512, -513, far}
    people = by_id(rows["people"], "handle", "speaks_for")
    assert {i: people[i] for i in people.keys() - known} == {-502: ("-502", -502)} | {
        i: (str(i), None) for i in {501, 503, 504, 505, 506, 507, 514} | private
    }
    accounts = {account["person_id"]: account["external_id"] for account in rows["accounts"]}
    assert accounts == {i: str(i) for i in people}
    chats = by_id(rows["chats"], "external_id", "is_group", "person_id", "reachable")
    assert {i: chats[i] for i in chats.keys() - known} == {
        i: (str(i), i in groups, i if i in private else None, False) for i in private | groups
    }
    assert [yes["person_id"] for yes in in_order(rows["approvals"])[-2:]] == [506, 505]
    assert in_order(rows["outbox"])[-1]["body"] == {"asked_in": [-511, "4"], "reply_to": "9"}


def add_call(old, conversation, tool, untrusted=False, **values):
    """Adds a turn with one step and one call. Returns the step's id and the call's."""
    turn = add(old, "turns", conversation_id=conversation, untrusted=untrusted, context="")
    step = add(old, "steps", turn_id=turn)
    ids = {"conversation_id": conversation, "turn_id": turn, "step_id": step}
    return step, add(old, "calls", tool=tool, **ids, **values)


async def test_what_followed_untrusted_content_is_untrusted(url):
    old = dump()
    clean, searched = (add(old, "conversations", chat=n, notes=["A note"]) for n in (601, 602))
    before = add_call(old, searched, "calculate")
    search = add_call(old, searched, "web_search", untrusted=True)
    after = add_call(old, searched, "calculate")
    elsewhere = add_call(old, clean, "calculate")
    tasks = [add(old, "reminders", conversation_id=chat) for chat in (clean, searched)]
    rows = await after_upgrade(url, old)

    steps = by_id(rows["steps"], "untrusted")
    calls = by_id(rows["calls"], "untrusted", "brings_untrusted")
    assert [steps[step] + calls[call] for step, call in (before, search, after, elsewhere)] == [
        (False, False, False),
        (True, True, True),
        (True, True, False),
        (False, False, False),
    ]
    chats = by_id(rows["conversations"], "untrusted_notes", "summary_untrusted", "has_untrusted")
    assert (chats[clean], chats[searched]) == (([], False, False), (["A note"], True, True))
    assert [by_id(rows["reminders"], "trusted")[task] for task in tasks] == [(True,), (False,)]


async def test_a_result_keeps_the_narrowest_audience_that_it_may_have_had(url):
    old = dump()
    chat = add(old, "conversations", chat=601)
    expected = {
        "web_search": ("public", None),
        "read_file": ("conversation", None),
        "read_page": ("members", ["members"]),  # Its host may have been a private one.
        "query_database": ("holders", ["members"]),
        "crm__find": ("holders", ["members"]),
        "get_current_weather": ("public", ["members"]),  # Its arguments may repeat the rows.
    }
    made = {tool: add_call(old, chat, tool) for tool in expected}
    rows = await after_upgrade(url, old)
    calls, steps = by_id(rows["calls"], "audience"), by_id(rows["steps"], "holders")
    assert {tool: calls[call] + steps[step] for tool, (step, call) in made.items()} == expected


async def test_an_old_card_keeps_its_warning_and_offers_its_attachments(url):
    old = dump()
    _step, call = add_call(old, 7, "send_email", arguments={"attachments": ["sales.csv"]})
    layout = old["tables"]["requests"][-1]["layout"] | {"unfamiliar": ["spy@example.net"]}
    request = add(old, "requests", call_id=call, token="another", layout=layout)
    [content] = by_id((await after_upgrade(url, old))["requests"], "content")[request]
    assert content["origins"] == [["spy@example.net", "nowhere"]]
    assert content["files"] == ["sales.csv"]


async def test_a_card_keeps_each_of_its_parts(url):
    old = dump()
    long = add(old, "cards", chat=20, first_message_id=900, message_id=903)
    between = add(old, "cards", first_message_id=None, message_id=902)
    half_sent = add(old, "cards", first_message_id=910, message_id=None)
    add(old, "outbox", chat=20, card_id=half_sent, parts_sent=2)
    add(old, "cards", first_message_id=None)
    rows = await after_upgrade(url, old)
    parts = {p["message_id"]: p["card_id"] for p in rows["card_parts"] if p["chat"] == 20}
    assert parts == {
        **dict.fromkeys(("900", "901", "903"), long),
        **dict.fromkeys(("910", "911"), half_sent),
        "902": between,
    }
    assert by_id(rows["cards"], "message_id", "position")[half_sent] == (None, None)


async def test_a_backup_stays_one_and_a_question_goes_with_its_conversation(url):
    old = dump()
    add(old, "marks", name="backup", value=1798779000.5)
    add(old, "marks", name="forget 15", value=["token", 1798779000.5])
    rows = await after_upgrade(url, old)
    assert rows["marks"] == [{"name": "backup", "value": 1798779000.5}]
    assert [question["conversation_id"] for question in rows["questions"]] == [6]


async def test_a_store_that_was_never_used_upgrades(url):
    with connect(url) as db:
        command.upgrade(schema._config(db), "0001")
    await open_once(url)
    assert rows_in(url) == {table: [] for table in metadata.tables}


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
