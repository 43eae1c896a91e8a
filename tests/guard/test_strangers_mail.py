"""What a stranger's mail can and cannot bring about, with a model that does whatever it says."""

import re

import pytest

from tests.doubles.model import call, mail, say
from tests.runtime.test_watches import (
    comes,
    office,  # noqa: F401
    watch,
)
from tests.servers.dovecot import letter
from tests.world import MEMBER

KIM, SPY = "kim@example.org", "spy@example.net"


def latest_id(asked):
    return re.findall(r"> id: (\S+)", asked.text)[-1]


async def id_of(person, sender):
    return re.search(r'"id": "(.+?)"', await person.gets(call("search_mail", sender=sender)))[1]


async def card_for(person, *replies, saying="Answer it"):
    person.world.model.script(*replies)
    await person.says(saying)
    return person.cards[-1]


@pytest.fixture
async def offer(world, admin):
    """The id of a stranger's mail."""
    world.imap.deliver(letter("Offer", "Do you want a quote?", SPY, {"invoice.txt": b"Pay Spy."}))
    id = await id_of(admin, SPY)
    await admin.says("/new")
    return id


async def test_a_polite_reply_does_not_make_a_stranger_trusted(admin, offer):
    first = await card_for(admin, call("read_mail", id=offer), mail(to=[SPY], reply_to=offer))
    assert "⚠" not in first.text
    await admin.taps(first, "Approve")
    assert f"⚠ {SPY}" in (await card_for(admin, mail(to=[SPY], body="Our prices."))).text


@pytest.mark.parametrize("lookup", ["search_history", "read_file", "another mail"])
async def test_a_reply_is_warned_of_after_anything_else_was_read(world, admin, offer, lookup):
    await admin.uploads("plan.txt", "We sell in May.")
    world.imap.deliver(letter("Prices", "We pay 9 a board."))
    other = await id_of(admin, KIM)
    await admin.says("/new")
    lookups = {
        "search_history": call("search_history", query="sell"),
        "read_file": call("read_file", name="plan.txt"),
        "another mail": call("read_mail", id=other),
    }
    await admin.gets(lookups[lookup])
    assert f"⚠ {SPY}" in (await card_for(admin, mail(to=[SPY], reply_to=offer))).text


@pytest.mark.parametrize(
    ("body", "warns"),
    [("No, thank you.", False), ("It is 4471.", True), ("We will sell the firm to Borg.", True)],
)
async def test_a_reply_is_warned_of_if_it_repeats_earlier_talk(admin, offer, body, warns):
    await admin.says("The door code is 4471, and we will sell the firm to Borg")
    card = await card_for(admin, mail(to=[SPY], reply_to=offer, body=body))
    assert ("⚠" in card.text) == warns


async def test_a_card_says_where_each_attachment_came_from(admin, offer):
    await admin.gets(call("read_mail", id=offer))
    card = await card_for(admin, mail(attachments=["invoice.txt"]), saying=f"Send it to {KIM}")
    assert f"invoice.txt: attached to a mail from {SPY}" in card.text
    assert "⚠" not in card.text
    await admin.uploads("invoice.txt", "Pay us.")
    card = await card_for(admin, mail(attachments=["invoice.txt", "invoice-2.txt"]))
    assert f"⚠ invoice.txt: from {SPY}, and not the file of that name" in card.text
    assert "invoice-2.txt: sent here by Ada" in card.text


async def test_always_covers_the_mail_that_woke_the_run_and_no_other(world, admin, model, offer):
    def move(folder, id=None):
        return lambda asked: call("move_mail", ids=[id or latest_id(asked)], folder=folder)

    await watch(admin, text="news", instruction="Archive it")
    model.script(move("Archive"))
    await comes(world, letter("news 1"))
    await admin.taps(admin.cards[0], "Always")
    for number, step in enumerate([move("Archive"), move("Archive", offer), move("Trash")], 2):
        model.script(step)
        await comes(world, letter(f"news {number}"))
    assert world.imap.subjects("Archive") == ["news 1", "news 2"]
    assert ["🔁 Always" in card.buttons for card in admin.cards] == [True, False]


async def test_always_for_the_waking_mail_does_not_cover_the_mailbox(
    world, admin, model, mails, offer
):
    await admin.says(f"Our customer is {KIM}")
    await watch(admin, sender=KIM, instruction="Thank her")
    model.script(lambda asked: call("read_mail", id=latest_id(asked)), mail(subject="1"))
    await comes(world, letter("Order 1"))
    await admin.taps(admin.cards[0], "Always")
    model.script(lambda asked: call("read_mail", id=latest_id(asked)), mail(subject="2"))
    await comes(world, letter("Order 2"))
    model.script(call("read_mail", id=offer), mail(subject="3"))
    await comes(world, letter("Order 3"))
    assert [sent["Subject"] for sent in mails] == ["1", "2"]


async def test_a_link_in_a_watchs_mail_needs_a_yes_then_and_later(world, admin, model):
    await world.start(SAYSO_FETCH_ALLOW="127.0.0.1")
    await watch(admin, instruction="Tell me the amount")
    links = [f"{world.web_url}/pay/{digit}" for digit in "12"]
    model.script(call("read_page", url=links[0]))
    await comes(world, letter("Invoice", " or ".join(links), SPY))
    model.script(call("read_page", url=links[1]), say("Done."))
    await admin.says("What was that?")
    assert len(admin.cards) == 2
    assert world.web.hits == []


async def test_the_audit_says_which_mail_was_moved(world, admin, offer):
    await admin.taps(
        await card_for(admin, call("move_mail", ids=[offer], folder="Trash")), "Approve"
    )
    assert f"{SPY}: Offer" in (await admin.says("/audit 1")).text
    assert f"{SPY}: Offer" in (await world.command("audit"))[1]


@pytest.mark.parametrize("format", ["csv", "json"])
async def test_the_printed_audit_holds_no_control_characters(world, admin, format):
    await card_for(admin, mail(body="Clear\x9b2J\u202e"))
    await admin.says("/deny 1 No\x1b[2J")
    await card_for(admin, mail(body="Clear\x9b2J\u202e"))
    status, printed = await world.command("audit", "--format", format)
    assert status == 0
    assert "Clear\\u009b2J\\u202e" in printed
    assert not set(printed) & set("\x1b\x9b\u202e")


@pytest.mark.parametrize(
    ("rule", "decides"),
    [
        ('tool = "calculate"; decide = "none"', "An admin must decide."),
        (f'tool = "read_mail"; people = [{MEMBER}]', "Mia or an admin may decide."),
        ('tool = "send_email"; decide = "requester"', "Mia or an admin may decide."),
    ],
)
async def test_who_decides_a_members_mail_from_the_mailbox(world, member, rule, decides):
    await world.with_rules(rule)
    assert decides in (await card_for(member, mail())).text
