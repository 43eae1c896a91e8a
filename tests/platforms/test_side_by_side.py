"""Telegram beside a platform with opaque ids and no buttons, in one process."""

import pytest

from bot.chat.platform import Unavailable
from tests.doubles.model import call, mail, say
from tests.doubles.plain import Plain
from tests.world import until
from tools import Context, tool

pytestmark = pytest.mark.both_stores


@pytest.fixture
async def plain(world):
    world.platforms = [platform := Plain()]
    world.env["SAYSO_ADMINS"] += ",plain:u-ann"
    world.env["SAYSO_MEMBERS"] += ",plain:u-bob"
    world.env["SAYSO_GROUPS"] += ",plain:g-team"
    await world.with_rules('tool = "send_email"; decide = "admin"')
    return platform


async def test_a_card_raised_on_telegram_is_approved_on_the_other(plain, model, member, mails):
    plain.say("ann", "/start")
    await plain.wait_for("ann", "Hello")
    model.script(mail(), say("It went."))
    card = await member.says("Mail Kim")
    copy = await plain.wait_for("ann", "Request 1, asked by Mia (11).")
    assert "approve 1" in copy.text
    plain.say("ann", "/approve", reply_to=copy)
    await until(lambda: "It went." in member.reads and "✅ Done" in copy.text)
    assert len(mails) == 1
    assert "Decided by Ann" in card.text


async def test_a_card_raised_on_the_other_is_approved_on_telegram(plain, model, admin, mails):
    await admin.says("/start")
    model.script(mail(body="A long draft. " * 100), say("It went."))
    plain.say("bob", "Mail Kim")
    card = await plain.wait_for("bob", "An admin must decide.")
    copy = await until(lambda: admin.cards)
    assert "asked by Bob (plain:u-bob)." in copy[0].text
    await admin.taps(copy[0], "Approve")
    await plain.wait_for("bob", "It went.")
    assert len(mails) == 1
    assert "Decided by Ada" in card.text


async def test_a_private_answer_opens_a_private_chat(plain):
    plain.say("ann", "/people", at=plain.group("team"))
    assert "plain:u-bob" in (await plain.wait_for("ann", "member")).text
    assert not plain.read(plain.group("team"))


async def test_a_stranger_on_one_platform_is_let_in_from_the_other(plain, admin):
    plain.say("eve", "Hello")
    await plain.wait_for("eve", "Your id is plain:u-eve.")
    await admin.says("/allow plain:u-eve")
    await plain.wait_for("eve", "You have been let in.")


async def test_plugins_never_take_one_platform_s_person_for_another_s(world, plain, model, member):
    seen = []

    @tool(read_only=True)
    def who(context: Context) -> None:
        """Note who asks."""
        seen.append(context.requester.id)

    world.tools = [who]
    await world.start()
    await member.gets(call("who"))
    model.script(call("who"))
    plain.say("bob", "Who am I?")
    await plain.wait_for("bob", "OK.")
    assert seen[0] == member.id
    assert seen[1] >= 2**52  # Beyond any id of Telegram's.


async def test_a_platform_that_resends_safely_gets_no_warning_and_no_repeat(plain):
    plain.fail(Unavailable("Timed out", in_doubt=True), after_sending=True)
    plain.say("bob", "Hello")
    plain.say("bob", "/whoami")
    await plain.wait_for("bob", "your id is")
    await plain.wait_for("bob", "OK.")
    assert len(plain.read("bob")) == 2
    assert not any("repeat" in posted.text for posted in plain.read("bob"))
