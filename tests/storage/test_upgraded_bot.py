"""Today's bot carries on where the first release was killed."""

import itertools
import shutil
import time
from pathlib import Path
from unittest import mock

import pytest

from tests.doubles.telegram import Sent
from tests.storage.old_store import MOVED_GROUP, dump, fill
from tests.world import GROUP, Person

pytestmark = pytest.mark.own_store

HERE = Path(__file__).parent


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
        with mock.patch("storage.engine.store.time", time=lambda: time.time() + world.later):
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
