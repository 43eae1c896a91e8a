"""A store that release 0.2.0 filled opens whole, and today's bot carries on with it."""

import hashlib
import itertools
import re
import time
from unittest import mock

import pytest

from bot.agent import tasks
from bot.approval import decisions
from storage import reminders
from tests.doubles.model import mail
from tests.doubles.telegram import Sent
from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store

SPY = "spy@example.net"
# Columns whose values now stand elsewhere. Other tests follow them there.
REPLACED = {("calls", "audience"), ("steps", "holders")}


@pytest.fixture
async def upgraded(url, world):
    old, telegram = dump(2), world.telegram
    # A yes is given for one mail server, and the test's has another port each time.
    server = hashlib.sha256(world.env["SAYSO_SMTP_URL"].encode()).hexdigest()[:16]
    for row in old["tables"]["calls"] + old["tables"]["standings"]:
        row["fingerprint"] = re.sub(r"server=\w+", f"server={server}", row["fingerprint"])
    fill(url, old, 2)
    telegram.sent = [Sent(**sent) for sent in old["messages"]]
    telegram.ids = itertools.count(old["next_message"])
    telegram.update_ids = itertools.count(old["next_update"])
    world.later = old["now"] + 5 - time.time()
    with mock.patch("storage.engine.store.time", time=lambda: time.time() + world.later):
        await world.start(SAYSO_DATABASE_URL=url if url.startswith("postgresql") else "")
    await world.settled()
    yield world
    await world.kill()


async def hours_pass(world, hours):
    world.later += hours * 3600
    await world.app.store.write(decisions.start_due, world.app.policy)
    await world.settled()


async def test_every_stored_value_is_kept(url):
    old = dump(2)
    fill(url, old, 2)
    await open_once(url)
    found = rows_in(url)
    old["tables"]["vouches"] = [row for row in old["tables"]["vouches"] if row["key"] != SPY]
    moved = ("invitations", "link codes")  # They have tables of their own now.
    old["tables"]["marks"] = [row for row in old["tables"]["marks"] if row["name"] not in moved]
    for row in old["tables"]["reminders"]:  # test_upgrade_of_mail.py follows the watches.
        if row.pop("watch"):
            row["due_at"] = None
    for row in old["tables"]["turns"]:
        if row["kind"] == "notice":
            row["answered"], row["rounds"] = row["rounds"] > 0, 0
    for table, rows in old["tables"].items():
        assert len(found[table]) == len(rows), table
        for row in rows:
            kept = {name: value for name, value in row.items() if (table, name) not in REPLACED}
            if row.get("kind") == "outcome":
                number, kept["state"] = kept.pop("text").split()
                kept["request_id"] = int(number)
            assert any(kept.items() <= new.items() for new in found[table]), (table, row)


async def test_results_name_their_resources(url):
    fill(url, dump(2), 2)
    await open_once(url)
    found = rows_in(url)
    of_calls = {call["tool"]: call["resources"] for call in found["calls"]}
    assert (of_calls["read_mail"], of_calls["search_mail"]) == (["mail"], ["mail list"])
    assert of_calls["send_email"] is None
    assert ["mail", "mail list"] in [step["resources"] for step in found["steps"]]


async def test_a_request_that_waited_is_decided_by_its_old_button(upgraded, admin, mails):
    await admin.taps(next(card for card in admin.cards if "Waiting" in card.text), "Approve")
    assert [sent["Subject"] for sent in mails] == ["Waiting"]


async def test_a_standing_yes_still_covers_its_own_call_and_no_other(upgraded, admin, model, mails):
    def fire(db):
        reminders.move(db, reminders.get(db, 1), db.now - 1)
        tasks.fire(db, upgraded.app.policy)

    for draft in (mail(subject="Week 2"), mail(subject="Week 3", bcc=["kim@example.org"])):
        model.script(draft)
        await upgraded.app.store.write(fire)
        await upgraded.settled()
    assert [sent["Subject"] for sent in mails] == ["Week 2"]
    assert "Week 3" in admin.cards[-1].text


@pytest.mark.parametrize(("revoked", "sent"), [(False, ["Put off"]), (True, [])])
async def test_a_mail_that_was_put_off_knows_its_standing_yes(
    upgraded, admin, mails, revoked, sent
):
    if revoked:
        await admin.says("/standing revoke 1")
    await hours_pass(upgraded, 3)
    assert [one["Subject"] for one in mails] == sent


async def test_a_stranger_who_got_a_reply_is_warned_of_again(upgraded, admin, model):
    model.script(mail(to=[SPY], attachments=["invoice.txt"]))
    await admin.says("Send it")
    assert f"⚠ {SPY}" in admin.cards[-1].text
    assert "invoice.txt: from read_mail" in admin.cards[-1].text
