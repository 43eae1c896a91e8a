"""What the runtime relies on, tried on every platform."""

import random

import pytest

from bot.chat.markup import Styled
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.platform import Menu, MenuItem, Part, PlatformError, Refused
from tests.platforms.drivers import DRIVERS, Inbox, listening, until

BUTTONS = [[Button.of("Yes", Verb.APPROVE, 1), Button.of("No", Verb.DENY, 1)]]


@pytest.fixture(params=DRIVERS)
async def driver(request, tmp_path):
    driver = request.param()
    async with driver.running(tmp_path):
        await driver.platform.connect()
        yield driver


async def send(driver, message, key="key"):
    parts = enumerate(driver.platform.split(message))
    return [await driver.platform.send(driver.here, part, f"{key} {n}") for n, part in parts]


async def hear(driver, *texts):
    inbox = Inbox()
    for text in texts:
        driver.say(text)
    async with listening(driver.platform, inbox):
        await until(lambda: len(inbox.taken) == len(texts))
    return inbox.taken


def visible(text):
    return "".join(text.replace("\u2060", "").split())


async def test_an_event_is_confirmed_only_once_it_is_taken(driver):
    inbox = Inbox()
    inbox.open.clear()
    driver.say("hello")
    async with listening(driver.platform, inbox):
        await until(lambda: inbox.offered)
        await send(driver, Message([Span("A round trip, in which a hasty confirmation arrives.")]))
        assert driver.unconfirmed() == 1
        inbox.open.set()
        await until(lambda: driver.unconfirmed() == 0)
    assert [event.text for _, event in inbox.taken] == ["hello"]


async def test_an_event_that_could_not_be_taken_is_not_confirmed(driver):
    class Full(Inbox):
        async def take(self, event_id, event, cursor=None):
            raise OSError("The disk is full.")

    driver.say("hello")
    with pytest.raises(OSError, match="disk is full"):
        await driver.platform.listen(Full())
    assert driver.unconfirmed() == 1


async def test_events_come_in_order_with_ids_of_their_own(driver):
    texts = [f"message {n}" for n in range(120)]
    taken = await hear(driver, *texts)
    assert [event.text for _, event in taken] == texts
    positions = [event.message.position for _, event in taken]
    assert positions == sorted(set(positions))
    ids = [event_id for event_id, _ in taken if event_id is not None]
    assert len(set(ids)) == len(ids)


async def test_a_command_is_parted_from_its_arguments(driver):
    [(_, said)] = await hear(driver, "/Approve 12 13")
    assert (said.command, said.text) == ("approve", "12 13")


async def test_a_senders_private_chat_is_where_they_spoke(driver):
    [(_, said)] = await hear(driver, "hello")
    assert said.sender.account.platform == driver.platform.name
    assert await driver.platform.private_chat(said.sender.account.id) == said.address == driver.here


async def test_an_answer_comes_later_in_the_chat_than_its_question(driver):
    [(_, said)] = await hear(driver, "hello")
    [answer] = await send(driver, Message([Span("Hello.")]))
    assert answer.position > said.message.position


@pytest.mark.parametrize("seed", range(8))
async def test_splitting_keeps_to_the_limits_and_loses_nothing(driver, seed):
    rng = random.Random(seed)
    words = ["word", " ", "\n", "\n\n", "😀" * 40, "漢字", " /stop ", "x" * 700]
    spans = [
        Span("".join(rng.choices(words, k=rng.randint(1, 4))), rng.choice(["", "bold", "code"]))
        for _ in range(rng.choice([3, 40, 250]))
    ]
    footer = [Span("\nIt waits.")] if seed % 2 else []
    message = Message([Span("Start"), *spans], footer, BUTTONS if footer else ())
    *first, last = parts = driver.platform.split(message)
    assert parts == driver.platform.split(message)
    assert all(map(driver.fits, parts))
    assert not any(part.buttons or part.footer.text for part in first)
    assert (last.buttons, last.footer.text) == (message.buttons, "\nIt waits." if footer else "")
    await send(driver, message)
    written = "".join(span.text for span in [*message.spans, *footer])
    assert visible(written) in visible(driver.shown())


async def test_other_peoples_words_cannot_act(driver):
    words = "Tap /approve or /allow@sayso_bot \x1b[2J now"
    await send(driver, Message([Span(words), Span(f" {words}", "markdown")], [Span(f" {words}")]))
    assert visible(driver.shown()).count("Tap/approve") == 3
    assert driver.tappable() == []


async def test_an_edit_shows_the_new_footer_and_may_be_repeated(driver):
    body = [Span("Send the mail? " * 400)]
    *_, card = await send(driver, Message(body, [Span("\nIt waits.")], BUTTONS))
    decided = driver.platform.split(Message(body, [Span("\nAnn approved it.")]))[-1]
    for _ in range(2):
        await driver.platform.edit(driver.here, card.id, decided)
    assert "Ann approved it." in driver.shown()
    assert visible(driver.shown()).count("Sendthemail?") == 400


async def test_a_key_makes_one_message_where_that_is_promised(driver):
    for _ in range(2):
        await send(driver, Message([Span("Once.")]), key="same")
    assert driver.shown().count("Once.") == (1 if driver.platform.limits.resends_safely else 2)


async def test_failures_are_the_seams_errors(driver):
    part = Part(Styled(), file_name="a.txt", file=b"a")
    for expected in driver.faults():
        with pytest.raises(PlatformError) as raised:
            await driver.platform.send(driver.here, part, "key")
        assert isinstance(raised.value, expected)


async def test_a_file_that_is_not_there_is_refused(driver):
    with pytest.raises(Refused):
        await driver.platform.download("nothing")


async def test_previews_menus_and_checks_leave_no_message(driver):
    await driver.platform.show_work(driver.here, None)
    await driver.platform.show_work(driver.here, Span("Half an ans", "markdown"))
    await driver.platform.set_commands(Menu([MenuItem("help", "Help")]), None)
    assert all(finding.verdict == "ok" for finding in await driver.platform.check())
    assert driver.shown() == ""


async def test_typed_ids(driver):
    foreign = [(text, None) for text in ("", "ann", "other:7", "7 8")]
    for text, named in [*driver.names, *foreign]:
        assert driver.platform.identify(text) == named
        if named:
            assert driver.platform.identify(named.id.handle) == named
