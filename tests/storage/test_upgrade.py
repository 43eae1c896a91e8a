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
from storage.tables import metadata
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


# What the upgrade means to change. Each function edits format 1's rows into what is expected.


def text_of(number):
    return None if number is None else str(number)


def with_new_columns(rows):
    rows["cursors"], rows["pictures"] = [], []
    for call in rows["calls"]:
        call |= {"shown_length": None, "has_pictures": False}
    for reminder in rows["reminders"]:
        reminder["planned_at"] = reminder["due_at"] if reminder["cron"] else None
    for file in rows["files"]:
        file["owner"] = None if file["name"] == "plan.txt" else 12  # That one is a group's.
    rows["conversations"][-1]["gathering"] = [
        58,
        2,
        1798779195,
        1798779195.118352,
        1798779196.618352,
    ]


def with_nothing_lasting(rows):
    rows["standings"], rows["contacts"] = [], []
    for table, columns in {
        "turns": {"task": None, "run": None},
        "calls": {"planned": None, "not_before": None, "unasked": False},
        "reminders": {"recipient": None, "watch": None},
        "cards": {"step_id": None},
        "people": {"mail": None},
    }.items():
        for row in rows[table]:
            row |= columns


def with_chats(rows):
    """In the dump everybody has a private chat, and two chats spoke."""
    old, rows["people"], rows["accounts"], rows["chats"] = rows["people"], [], [], []
    for row in old:
        number, handle = row["id"], str(row["id"])
        known_as = {"platform": "telegram" if number else "terminal", "external_id": handle}
        chat = known_as | {"id": number, "handle": handle, "is_group": number < 0}
        chat |= {"reachable": row.pop("reachable"), "moved_to": row.pop("moved_to")}
        if number < 0:
            chat |= {"person_id": None} | {c: row[c] for c in ("name", "role", "listed")}
            row |= {"role": None, "listed": None, "speaks_for": number}
        else:
            chat |= {"person_id": number, "name": "", "role": None, "listed": None}
            row["speaks_for"] = None
        rows["chats"].append(chat)
        if number not in (-5, MOVED_GROUP):
            rows["people"].append(row | {"handle": handle})
            rows["accounts"].append(known_as | {"person_id": number, "username": None})


def with_text_ids(rows):
    rows["card_parts"] = [{"chat": 14, "message_id": "132", "card_id": 19}] + [
        {"chat": card["chat"], "message_id": str(card["message_id"]), "card_id": card["id"]}
        for card in rows["cards"]
    ]
    for card in rows["cards"]:
        del card["first_message_id"]
        card |= {"position": card["message_id"], "question_id": None, "is_latest": False}
    for row in rows["conversations"] + rows["cards"] + rows["outbox"]:
        del row["platform"]
        row["topic"] = {0: "", 7: "7", 8: "8"}[row["topic"]]
    for row in rows["turns"] + rows["cards"] + rows["outbox"]:
        row["message_id"] = text_of(row["message_id"])
    for row in rows["outbox"]:
        row |= {"in_doubt": False, "at": 0}
    rows["outbox"][-1]["body"]["asked_in"] = [GROUP, ""]
    for event in rows["inbox"]:
        event |= {"platform": "telegram", "event_id": str(event.pop("id"))}


def with_turns_in_parts(rows):
    speakers = {
        '"Mia", id 11, member,': ("Mia", "member"),
        '"Team", id -1001, guest,': ("Team", "guest"),
        '"News", id -77, guest,': ("News", "guest"),
        "": ("", None),
    }
    passages = rows["passages"] = []
    for turn in rows["turns"]:
        turn["speaker"], turn["speaker_role"] = speakers[turn["speaker"]]
        turn |= {"author": turn["requester"], "pieces": None, "no_tools": False}
        turn |= {"must_call": turn.pop("tool_choice"), "has_passages": bool(turn["context"])}
        if context := turn.pop("context"):
            passage = {"turn_id": turn["id"], "kind": "worded", "text": context, "source": ""}
            passages.append(passage | {"id": len(passages) + 1})


def with_approvals(rows):
    approvals = rows["approvals"] = []
    for request in rows["requests"]:
        request["content"] = request.pop("layout")
        for person in request.pop("approvers"):
            yes = {"request_id": request["id"], "person_id": person, "at": request["decided_at"]}
            approvals.append(yes | {"id": len(approvals) + 1})


def with_labels(rows):
    """Three conversations took in untrusted words, one listens, and one used a plugin."""
    untrusted_since, withheld_since = {3: 0, 7: 31, 17: 58}, {7: 39, 11: 45}
    turns, never = {turn["id"]: turn for turn in rows["turns"]}, float("inf")
    for step in rows["steps"]:
        conversation = turns[step["turn_id"]]["conversation_id"]
        step["untrusted"] = step["turn_id"] >= untrusted_since.get(conversation, never)
        withheld = step["turn_id"] >= withheld_since.get(conversation, never)
        step["holders"] = ["members"] if withheld else None
    for call in rows["calls"]:
        call |= {"untrusted": call["conversation_id"] == 7, "brings_untrusted": False, "undo": None}
        for_guests = call["tool"] not in ("schedule_task", "record_score")
        call["audience"] = "conversation" if for_guests else "holders"
    for chat in rows["conversations"]:
        chat |= dict.fromkeys(("has_untrusted", "summary_untrusted"), chat["id"] in untrusted_since)
        chat["untrusted_notes"] = []
    for turn in rows["turns"]:
        del turn["untrusted"]
        turn |= {"aside": None, "trusted": turn["trusted"] or turn["kind"] == "report"}
    for row in rows["reminders"] + rows["passages"]:
        row["trusted"] = False
    for content in (request["content"] for request in rows["requests"]):
        content["origins"] = [[place, "nowhere"] for place in content.pop("unfamiliar")]
    rows["vouches"] = []


def with_marks_sorted_out(rows):
    old = {mark["name"]: mark["value"] for mark in rows["marks"]}
    rows["marks"] = [{"name": name, "value": old[name]} for name in ("paused", "admin code")]
    token, expires_at = old["forget 6"]
    rows["questions"] = [{"id": 1, "conversation_id": 6, "token": token, "expires_at": expires_at}]
    rows["previews"] = [{"chat": GROUP, "message_id": "282"}]
    rows["quotas"] = [
        {"name": name, "began": old[mark][0], "ends": old[mark][0] + period, "used": old[mark][1]}
        for mark, name, period in (
            ("alert privacy mode", "alert group notice telegram", 365 * 86400),
            ("alert KEY", "alert KEY", 86400),
            ("replies to strangers", "replies to strangers", 3600),
            ("cards for strangers", "cards for strangers", 3600),
            ("closed groups", "closed groups", 3600),
            ("pace 20", "rate limit 20", 60),
        )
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


def with_no_blobs(tables):
    tables |= {"blobs": [], "blob_pieces": []}
    for file in tables["files"]:
        file |= dict.fromkeys(["content_blob", "text_blob", "database_blob"])
    for outgoing in tables["outbox"]:
        outgoing["blob"] = None


CHANGES = (
    with_new_columns,
    with_chats,
    with_text_ids,
    with_turns_in_parts,
    with_approvals,
    with_labels,
    with_marks_sorted_out,
    with_fingerprints,
    with_audit_links,
    with_nothing_lasting,
    with_no_blobs,
)


def in_order(rows):
    keys = ("id", "name", "day", "person", "event_id", "external_id", "chat", "message_id")
    return sorted(rows, key=lambda row: [row.get(key) for key in keys])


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
    await open_once(url)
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


@pytest.fixture
async def upgraded(url, world):
    """Starts today's bot on the old store, at the moment when the old bot was killed."""
    old, telegram = dump(), world.telegram
    fill(url, old)
    telegram.sent, telegram.files = [Sent(**sent) for sent in old["messages"]], old["files"]
    telegram.ids = itertools.count(old["next_message"])
    telegram.update_ids = itertools.count(old["next_update"])
    (world.home / "plugins").mkdir()
    shutil.copy(HERE.parents[1] / "examples" / "dice.py", world.home / "plugins")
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
    assert model.last.words[-1].startswith("(About request 11.")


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
