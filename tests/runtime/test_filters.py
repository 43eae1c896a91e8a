"""Filters, on a real IMAP server."""

import pytest

from storage import watches
from tests.connected import connect, share
from tests.doubles.model import call
from tests.runtime.test_watches import comes, office, told, watch  # noqa: F401 (A fixture.)
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import card_for
from tests.world import MEMBER, until
from tools.connections.imap import moves

SHOP = "Shop <deals@shop.example.org>"


async def make_filter(person, **arguments):
    card = await card_for(person, call("filter_mail", **{"folder": "Offers"} | arguments))
    text = card.text
    await person.taps(card, "Approve")
    person.world.model.requests.clear()
    return text


async def test_future_mail_moves_quietly_and_once_across_a_kill(world, admin, model):
    imap = world.imap
    imap.deliver(letter("Earlier", sender=SHOP))
    assert "To a new folder" in await make_filter(admin, sender="@shop.example.org")
    seen = len(admin.sees)
    posing = letter("Posing", sender="shop.example.org <deals@myshop.example.org>")
    await comes(world, letter("Alpha", sender=SHOP), posing)
    await world.kill()
    imap.deliver(letter("Bravo", sender=SHOP))
    await world.start()
    await comes(world)
    assert imap.subjects("Offers") == ["Alpha", "Bravo"]
    assert imap.subjects() == ["Earlier", "Posing"]
    assert (len(admin.sees), model.requests) == (seen, [])
    await admin.says("/audit")
    assert "filter 1, mails: 1" in admin.sees[-1].text


async def test_a_watch_tells_of_mail_that_the_oldest_filter_moves(world, admin):
    await make_filter(admin, subject="big  SALE")
    await make_filter(admin, subject="sale", folder="Other")
    await watch(admin)
    await comes(world, letter("A big sale"))
    await until(lambda: world.imap.subjects("Offers"))
    assert told(admin) == ["A big sale"]
    assert world.imap.subjects("Other") == []


async def test_a_pause_holds_it_and_cancelling_ends_it(world, admin):
    await make_filter(admin, subject="Sale")
    await watch(admin)
    await admin.says("/pause")
    world.imap.deliver(letter("Sale 1"))
    await until(lambda: told(admin))
    await world.settled()
    assert world.imap.subjects() == ["Sale 1"]
    await admin.says("/resume")
    await until(lambda: world.imap.subjects("Offers"))
    listed = await admin.gets(call("list_reminders"))
    assert "Filter 1" in listed
    await admin.says("/reminders")
    assert "with Sale in the subject, moved to Offers" in admin.sees[-1].text
    await admin.says("/reminders cancel 1")
    await comes(world, letter("Sale 2"))
    assert world.imap.subjects() == ["Sale 2"]


async def test_it_ends_with_the_right_to_move(world, member):
    tools = '"filter_mail", "search_mail", "mark_mail"'
    await world.with_rules(f'tool = [{tools}, "move_mail"]; people = [{MEMBER}]')
    await make_filter(member, subject="Sale")
    await world.with_rules(f"tool = [{tools}]; people = [{MEMBER}]")
    await comes(world, letter("Sale"))
    assert world.imap.subjects() == ["Sale"]
    assert member.sees[-1].text.startswith("Filter 1 is cancelled")


async def test_it_ends_when_a_share_becomes_read_only(world, admin, member):
    await admin.says("/help")
    await member.says("/help")
    row = await connect(admin, "own", SAYSO_IMAP_URL=world.imap.url())
    await share(world, row, MEMBER)
    await make_filter(member, subject="Sale")
    assert len(await world.app.store.read(watches.ours)) == 1
    await admin.says(f"/share own read {MEMBER}")
    assert await world.app.store.read(watches.ours) == []


async def test_a_move_by_copying_that_was_cut_off_makes_no_second_copy(world, admin, monkeypatch):
    await make_filter(admin, subject="Sale")
    await world.kill()
    world.imap.deliver(letter("Sale"))
    with world.imap.client() as client:
        client.select_folder("INBOX")
        client.copy(client.search(), "Offers")
    has = moves.IMAPClient.has_capability
    monkeypatch.setattr(
        moves.IMAPClient, "has_capability", lambda self, name: name != "MOVE" and has(self, name)
    )
    await world.start()
    await until(lambda: not world.imap.subjects())
    assert world.imap.subjects("Offers") == ["Sale"]


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"sender": "Kim"}, "whole address or domain"),
        ({"sender": "deals@"}, "whole address or domain"),
        ({}, "cannot move all mail"),
        ({"subject": "Sale", "folder": "inbox"}, "in the inbox already"),
    ],
)
async def test_a_senseless_filter_is_refused(admin, arguments, fault):
    assert fault in await admin.gets(call("filter_mail", **{"folder": "Offers"} | arguments))


async def test_a_watch_says_at_once_that_list_mail_gets_only_a_notice(admin):
    await watch(admin, instruction="Archive it")
    assert any("get only a notice" in message.text for message in admin.sees)
