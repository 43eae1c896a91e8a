"""Today's bot carries on where a release was killed: the first, unless a test names format 2."""

import contextlib
import hashlib
import itertools
import re
import shutil
import time
from pathlib import Path
from unittest import mock

import pytest

from bot.console.pages import PAGES
from tests.console.visitors import Console
from tests.doubles.model import call
from tests.doubles.telegram import Sent
from tests.storage.old_store import MOVED_GROUP, dump, fill
from tests.world import GROUP, Person, until

pytestmark = pytest.mark.own_store

HERE = Path(__file__).parent
HOUR = 3600


@pytest.fixture
async def upgraded(url, world):
    """Starts today's bot on an old store, at the moment when the old bot was killed."""
    (world.home / "plugins").mkdir()
    shutil.copy(HERE.parents[1] / "examples" / "dice.py", world.home / "plugins")
    world.env["SAYSO_DATABASE_URL"] = url if url.startswith("postgresql") else ""
    world.env["SAYSO_MEMBERS"] = ",".join(map(str, range(11, 21)))

    async def start(format=1, **env):
        old, telegram = dump() if format == 1 else dump(2, "killed"), world.telegram
        if format == 2:  # Its yes is for one mail server, and the test's has another port.
            server = hashlib.sha256(world.env["SAYSO_SMTP_URL"].encode()).hexdigest()[:16]
            for row in old["tables"]["calls"]:
                row["fingerprint"] = re.sub(r"server=\w+", f"server={server}", row["fingerprint"])
        fill(url, old, format)
        telegram.sent, telegram.files = [Sent(**sent) for sent in old["messages"]], old["files"]
        telegram.ids = itertools.count(old["next_message"])
        telegram.update_ids = itertools.count(old["next_update"])
        world.later = old["now"] + 5 - time.time()
        with mock.patch("storage.engine.store.time", time=lambda: time.time() + world.later):
            await world.with_rules(*old["rules"], **env)
        toolbox = world.app.policy.toolbox
        await toolbox.tried(toolbox.plugins.values(), 30)
        await world.settled()

    yield start
    await world.kill()


@pytest.fixture
async def console(world):
    """The bot serves it from its next start."""
    async with contextlib.AsyncExitStack() as stack:
        yield Console(world, stack)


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


async def test_work_that_format_2_left_is_finished(upgraded, world, mails, admin, admin2, member2):
    await upgraded(format=2)
    assert "Outcome unknown" in next(m.text for m in admin.sees if "Subject: Running" in m.text)
    assert admin2.reads.count("An answer that was not sent.") == 1
    assert [message.text for message in member2.sees] == ["OK."]
    assert not mails


@pytest.mark.parametrize(
    ("format", "name", "reminder", "sent"),
    [(1, "Max", "Water the ficus", []), (2, "Mia", "Pay the rent", ["For later"])],
)
async def test_work_for_later_is_done_in_its_time(
    upgraded, someone, world, mails, format, name, reminder, sent
):
    await upgraded(format)
    mails.clear()
    person = someone(name)
    assert f"⏰ {reminder}" not in person.reads
    world.later += 3 * HOUR
    await until(lambda: f"⏰ {reminder}" in person.reads and len(mails) >= len(sent))
    await world.settled()
    assert subjects(mails) == sent
    assert person.reads.count(f"⏰ {reminder}") == 1


@pytest.mark.parametrize(("format", "name", "subject"), [(1, "Lou", "Long"), (2, "Mia", "Waiting")])
async def test_new_features_read_the_old_rows(
    console, upgraded, someone, world, mails, admin, format, name, subject
):
    await upgraded(format)
    mails.clear()
    person = someone(name)
    explained = (await person.says("/why")).text
    assert explained.startswith("The last turn")
    assert "send_email" in explained

    browser, admins_browser = await console.sign_in(person), await console.sign_in(admin)
    for page in PAGES:
        assert (await admins_browser.get(page.path)).status == 200, page.path
        assert page.for_admins or (await browser.get(page.path)).status == 200, page.path
    assert "send_email" in (await admins_browser.get("/audit")).html
    waiting = await browser.get("/waiting")
    (card,) = waiting.find(f"//article[contains(., '{subject}')]/@id")
    await browser.submit(waiting, card.replace("request", "approve"))
    await world.settled()
    assert subjects(mails) == [subject]

    # Each has an old mail with a long text, which is folded after a pause.
    await person.says("Thank you")
    world.later += HOUR
    await person.says("Hello again")
    assert "Long words. " * 50 not in str(world.model.last.messages)
    (number,) = re.findall(r"Long.*\(recall (\d+)\)", world.model.last.text)
    assert "Long words. " * 50 in await person.gets(call("recall", call=int(number)))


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
