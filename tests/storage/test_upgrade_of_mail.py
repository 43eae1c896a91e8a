"""Format 2's watches, answered reminders and mail calls carry on in format 3."""

import copy

import pytest

from storage import calls, reminders, watches
from storage.reminders import Reminder
from tests.storage import test_upgrade_from_format_2 as format_2
from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in
from tests.storage.test_upgrade_from_format_2 import upgraded  # noqa: F401
from tools.connections.imap.cursor import Cursor

pytestmark = pytest.mark.own_store

WATCH, WAITING_CALL, ANSWERED = 2, 8, 12  # Their ids in the dump.


def row(tables, table, id):
    return next(one for one in tables[table] if one["id"] == id)


async def after_upgrade(url, old):
    fill(url, old, 2)
    await open_once(url)
    return rows_in(url)


async def test_a_watch_keeps_its_number_its_cursor_and_its_standing_yes(url):
    old = dump(2)
    old["tables"]["standings"][0]["task"] = WATCH
    found = await after_upgrade(url, old)
    (watch,) = found["watches"]
    assert (watch["id"], watch["sender"], watch["once"]) == (WATCH, "kim@example.org", False)
    old_cursor = row(old["tables"], "reminders", WATCH)["watch"][3]
    assert Cursor.load(watch["cursor"]) == Cursor(*old_cursor)
    assert row(found, "reminders", WATCH)["due_at"] is None
    assert [standing["task"] for standing in found["standings"]] == [WATCH]


async def test_only_an_answered_reminder_is_marked_so(url):
    old = dump(2)
    tables = old["tables"]
    tables["turns"].append(row(tables, "turns", ANSWERED) | {"id": 901, "rounds": 0})
    tables["passages"].append(
        tables["passages"][0] | {"id": 901, "turn_id": 901, "kind": "reminder"}
    )
    found = await after_upgrade(url, old)
    assert [turn["id"] for turn in found["turns"] if turn["answered"]] == [ANSWERED]
    assert row(found, "turns", ANSWERED)["rounds"] == 0


async def test_a_waiting_move_gets_a_plan(url):
    old = dump(2)
    move = {"tool": "move_mail", "arguments": {"ids": ["bczhjyhtyun-1"], "folder": "Archive"}}
    row(old["tables"], "calls", WAITING_CALL).update(move)
    found = await after_upgrade(url, old)
    assert row(found, "calls", WAITING_CALL)["planned"] == [["bczhjyhtyun-1", "", ""]]


@pytest.fixture
def edited_dump(monkeypatch):
    """The waiting mail is a forward, and the first call cancelled a watch with the number 77."""
    old = dump(2)
    row(old["tables"], "calls", WAITING_CALL)["arguments"]["forward"] = "bczhjyhtyun-1"
    cancelled = row(old["tables"], "reminders", WATCH) | {"id": 77}
    del cancelled["planned_at"]
    row(old["tables"], "calls", 1).update(tool="cancel_reminder", undo=cancelled)
    monkeypatch.setattr(format_2, "dump", lambda _format: copy.deepcopy(old))


@pytest.mark.usefixtures("edited_dump", "upgraded")
async def test_a_forward_whose_card_hid_its_content_is_not_sent(world, admin, mails):
    await admin.taps(next(card for card in admin.cards if "Waiting" in card.text), "Approve")
    assert not mails
    assert (await world.app.store.read(calls.get, WAITING_CALL)).state not in calls.WAITING


@pytest.mark.usefixtures("edited_dump", "upgraded")
async def test_a_cancelled_watch_can_be_brought_back(world):
    def undo(db):
        reminders.restore(db, Reminder.load(calls.get(db, 1).undo))
        return watches.ours(db)

    kept, brought_back = await world.app.store.write(undo)
    assert (brought_back.id, brought_back.due_at, brought_back.watch) == (77, None, kept.watch)
