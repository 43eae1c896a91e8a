"""Whole conversations about mail, on the stand-in for Microsoft Graph."""

import pytest

from bot.runtime import watcher
from tests.connections.mail_drivers import graph_driver  # noqa: F401 (It is a fixture.)
from tests.doubles.graph.logins import connect_person, log_in_main
from tests.doubles.model import call, mail, never
from tests.runtime.test_watches import told
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import card_for, ids
from tests.world import until


@pytest.fixture
def driver(request):
    return request.getfixturevalue("graph_driver")


@pytest.fixture
async def office(world, driver, monkeypatch):
    for name in ("TICK", "QUIET"):
        monkeypatch.setattr(watcher, name, 0.05)
    await log_in_main(world, driver.server)
    await world.start()
    return driver


async def test_search_read_reply_and_a_watch_across_a_kill(world, office, admin):
    await office.deliver(letter("Lunch"))
    await office.deliver(letter("Boiler", "It leaks badly.", Message_ID="<1@x>"))
    hits = await ids(admin, text="leaks")
    assert list(hits) == ["Boiler"]
    assert "It leaks badly." in await admin.gets(call("read_mail", id=hits["Boiler"], thread=True))

    card = await card_for(admin, mail(subject="Re: Boiler", reply_to=hits["Boiler"]))
    assert (office.sent(), office.mail.held_in("drafts")) == ([], [])
    await admin.taps(card, "Approve")
    (sent,) = office.sent()
    assert (sent.recipients, sent["In-Reply-To"]) == (["kim@example.org"], "<1@x>")

    # The chat has read a stranger's mail, so the watch needs a yes too.
    await admin.taps(await card_for(admin, call("watch_mail")), "Approve")
    await office.deliver(letter("Before"))
    await until(lambda: "Before" in told(admin))
    await world.settled()
    await world.kill()
    await office.deliver(letter("Meanwhile"))
    office.mail.expire_delta_links()
    await world.start()
    await until(lambda: "Meanwhile" in told(admin))
    await office.deliver(letter("After"))
    await until(lambda: "After" in told(admin))
    assert told(admin) == ["Before", "Meanwhile", "After"]


async def test_a_person_forwards_and_moves_mail_of_a_shared_mailbox(world, driver, member):
    shared = "info@example.com"
    driver.server.delegates.add(("office@example.com", shared))
    driver.mail.deliver(letter("Bill", files={"bill.bin": b"123"}), mailbox=shared)
    await world.start()
    await member.says("/help")
    await connect_person(member, "info", driver.server, mailbox=shared)
    id = (await ids(member))["Bill"]
    await member.taps(await card_for(member, mail(forward=id)), "Approve")
    (sent,) = driver.sent()
    assert (sent["From"], next(sent.iter_attachments()).get_content()) == (shared, b"123")
    move = call("move_mail", ids=[id], folder="archive")
    await member.taps(await card_for(member, move), "Approve")
    assert len(driver.mail.held_in("archive", shared)) == 1


@pytest.mark.parametrize(
    ("has_left", "outcome"), [(True, "✅ Done"), (False, "❓ Outcome unknown")]
)
async def test_a_kill_before_the_answer_to_a_send_is_settled(
    world, office, admin, has_left, outcome
):
    sends = []

    async def never_answer(request, handler):
        if not request.path.endswith("/send"):
            return await handler(request)
        if has_left:
            await handler(request)
        sends.append(request.path)
        return await never()

    office.server.hooks.append(never_answer)
    admin.presses(card := await card_for(admin, mail()), "Approve")
    await until(lambda: sends)
    await world.kill()
    await world.start()
    await world.settled()
    assert outcome in card.text
    assert (len(sends), len(office.sent())) == (1, has_left)
    assert len(office.mail.held_in("drafts")) == (0 if has_left else 1)


async def test_a_list_is_left_and_its_mail_is_filtered(world, office, admin):
    await office.deliver(letter("Offers", List_Unsubscribe="<mailto:out@example.org>"))
    leave = call("unsubscribe", ids=[(await ids(admin))["Offers"]])
    await admin.taps(await card_for(admin, leave), "Approve")
    (sent,) = office.sent()
    assert (sent.recipients, sent["Auto-Submitted"]) == (["out@example.org"], "auto-generated")
    make = call("filter_mail", subject="offers", folder="archive")
    await admin.taps(await card_for(admin, make), "Approve")
    await office.deliver(letter("More offers"))
    await until(lambda: office.mail.held_in("archive"))
    assert len(office.mail.held_in("inbox")) == 1


async def test_a_text_that_is_too_long_gets_no_card_but_a_large_file_does(office, admin):
    await office.deliver(letter("Log", "A line of the log.\n" * 85_000))
    await office.deliver(letter("Scan", files={"scan.bin": bytes(2_000_000)}))
    hits = await ids(admin)
    assert "text is too long" in await admin.gets(mail(forward=hits["Log"]))
    assert not admin.cards
    await admin.taps(await card_for(admin, mail(forward=hits["Scan"])), "Approve")
    assert len(office.sent()) == 1


async def test_a_warning_names_no_mail_of_a_persons_own_connection(world, driver, member):
    await driver.deliver(letter("Wages", "Ask spy@example.net"))
    await world.start()
    await member.says("/help")
    await connect_person(member, "work", driver.server)
    assert list(await ids(member)) == ["Wages"]
    card = await card_for(member, mail(to=["spy@example.net"]))
    assert "⚠ spy@example.net: from a mail that I read. First mail to this address.\n" in card.text
