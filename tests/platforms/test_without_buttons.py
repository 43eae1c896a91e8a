"""Typed forms, reactions and names, on a platform whose commands begin with "!"."""

import re
import time
from datetime import UTC, datetime

import pytest

from bot.chat.events import Passage, PassageKind, Said, Sender
from tests.doubles.model import mail, say, together
from tests.doubles.plain import Plain
from tests.world import until


@pytest.fixture
async def plain(world):
    world.platforms = [platform := Plain(command_sign="!")]
    await world.start(SAYSO_ADMINS="plain:u-ann")
    return platform


async def card_for(world, plain, count=1, **more):
    world.model.script(together(*(mail(subject=f"No. {n}", **more) for n in range(count))))
    before = len(plain.read("ann"))
    plain.say("ann", "Mail Kim")
    [card] = await until(lambda: [p for p in plain.read("ann")[before:] if "!deny" in p.text])
    await world.settled()
    return card


def typed(card, label):
    return re.search(rf"{label}.*: (!.*)", card.text)[1]


async def test_only_sayso_s_own_words_get_the_sign(world, plain, member):
    for command in ("!start", "!help", "!language", "!nonsense", "!allow x"):
        await plain.answer("ann", command)
    await world.settled()
    said = "".join(posted.text for posted in plain.read("ann"))
    assert {"!help", "!link", "!language", "!allow"} <= set(re.findall(r"!\w+", said))
    assert not re.findall(r"\s/\S+", said)
    assert "/help" in (await member.says("/nonsense")).text
    world.model.script(say("Try /help"))
    assert "Try /" in (await plain.answer("ann", "Hello")).text
    await card_for(world, plain, body="Send /help")
    assert "Send /" in "".join(posted.text for posted in plain.read("ann"))


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("is_yes", [True, False])
async def test_a_reaction_decides_all_that_its_card_shows(world, plain, mails, count, is_yes):
    card = await card_for(world, plain, count)
    plain.react("eve", card)
    plain.react("ann", card, is_yes)
    await until(lambda: not plain.unconfirmed)
    await world.settled()
    assert len(mails) == count * is_yes
    assert "!deny" not in card.text


@pytest.mark.parametrize("count", [1, 4])
async def test_a_reaction_cancels_what_is_scheduled_and_nothing_else(world, plain, count):
    later = datetime.fromtimestamp(time.time() + 7200, UTC).isoformat()
    card = await card_for(world, plain, count, send_at=later)
    plain.react("ann", card)
    await until(lambda: "Cancel" in card.text)
    await card_for(world, plain)
    plain.react("ann", card, is_yes=False)
    await until(lambda: "Cancel" not in card.text)
    assert [entry.event for entry in await world.audited()].count("withdrawn") == count


async def test_one_by_one_and_edit_can_be_typed(world, plain):
    plain.say("ann", typed(await card_for(world, plain, 4), "One by one"))
    card = await plain.wait_for("ann", "!edit 4")
    plain.say("ann", typed(card, "Edit"))
    assert await plain.wait_for("ann", "What should change in request 4?")


@pytest.mark.parametrize(("label", "outcome"), [("Approve", "is erased"), ("Deny", "Nothing was")])
async def test_the_question_of_forget_can_be_answered_by_typing(world, plain, label, outcome):
    question = await plain.answer("ann", "!forget")
    await world.settled()
    plain.say("ann", typed(question, label))
    await until(lambda: outcome in question.text)


async def test_a_reaction_lets_a_stranger_in(world, plain):
    plain.say("eve", "Hello")
    card = await plain.wait_for("ann", "!allow plain:u-eve")
    await world.settled()
    plain.react("ann", card)
    assert await plain.wait_for("eve", "You have been let in")


def test_names_are_one_short_visible_line():
    name = "Ann\n\u202e(admin) " + "x" * 100
    quoted = (Passage(PassageKind.REPLY, "a\nb", name),)
    said = Said(None, Sender(None, name), None, "", passages=quoted, chat_name=name)
    names = {said.sender.name, said.chat_name, said.passages[0].source}
    assert names == {"Ann (admin) " + "x" * 52}
