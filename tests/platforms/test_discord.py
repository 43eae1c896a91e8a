"""Whole conversations on Discord: the real bot and library, and a strict stand-in for the service."""

import asyncio
import re

import pytest

from bot.agent.wording import quoted
from tests.doubles import discord as double
from tests.doubles.discord import ANN, BOB, CHANNEL, EVE, ROLE, Refusal, private
from tests.doubles.model import mail, say
from tests.world import until

SAYSO = f"<@{double.BOT}>"
HOSTILE = (
    f"@everyone @here <@{ANN}> <@&{ROLE}> :lock_with_ink_pen: ||hidden|| __a__ **b** `c` \\ "
    "[bank](https://evil.example/a_b_c)\n-# small\n# large\n> quoted\n7. seventh\n```\ncode\n```"
)


@pytest.fixture
async def discord(world):
    server = double.Discord()
    world.env["DISCORD_BOT_TOKEN"] = double.TOKEN
    world.env["DISCORD_API_URL"] = await world.serve(server.app) + "/api/v10"
    world.env["SAYSO_ADMINS"] += f",discord:{ANN}"
    world.env["SAYSO_MEMBERS"] += f",discord:{BOB}"
    world.env["SAYSO_GROUPS"] += f",discord:{CHANNEL}"
    yield server
    await world.kill()
    assert server.invalid == []


async def start(world, discord):
    sessions = discord.sessions
    await world.start()
    await until(lambda: discord.sessions > sessions)


async def stop(world, discord):
    await world.settled()
    await world.kill()
    await until(lambda: discord.socket is None)


async def sees(discord, channel, words):
    return await until(lambda: next((m for m in discord.to(channel) if words in m.text), None))


async def heard_all(world, discord):
    """Events are taken in order, so the answer to a new one shows that none is left."""
    before = len(discord.to(private(ANN)))
    discord.post(ANN, "!whoami")
    await until(lambda: any(f"discord:{ANN}" in m.text for m in discord.to(private(ANN))[before:]))
    await world.settled()


async def test_a_card_shows_exactly_and_is_pressed_after_a_restart(world, discord, model, mails):
    await start(world, discord)
    model.script(
        mail(subject="*Lunch* <#1> at https://a.example/_x_", body=HOSTILE), say("It went.")
    )
    discord.post(BOB, "Mail Kim")
    card = await sees(discord, private(BOB), "Request 1")
    assert HOSTILE in card.text
    assert "*Lunch* <#1> at https://a.example/_x_" in card.text
    await stop(world, discord)
    await start(world, discord)
    first, second = discord.press(BOB, card, "Approve"), discord.press(BOB, card, "Approve")
    await sees(discord, private(BOB), "It went.")
    await until(lambda: "✅ Done" in card.text and first and len(second) == 2)
    assert len(mails) == 1
    assert "*Lunch* <#1> at https://a.example/_x_" in card.text
    assert (card.buttons, card.links, card.alerts, card.unfurled) == ({}, [], set(), False)


async def test_a_stranger_s_press_does_nothing(world, discord, model, mails):
    await start(world, discord)
    model.script(mail())
    discord.post(BOB, f"{SAYSO} mail Kim", CHANNEL)
    card = await sees(discord, CHANNEL, "Request 1")
    answers = discord.press(EVE, card, "Approve")
    await until(lambda: len(answers) == 2)
    await world.settled()
    assert not mails
    assert card.buttons


async def test_what_came_meanwhile_is_answered_once_and_nothing_older(world, discord):
    discord.post(BOB, "!whoami")
    discord.post(BOB, "!whoami", CHANNEL)
    await start(world, discord)
    await stop(world, discord)
    for n in range(130):
        discord.post(EVE, f"Talk {n}", CHANNEL)
    places = [private(BOB), CHANNEL, discord.thread()]
    for place in places:
        discord.post(BOB, "!whoami", place)
    for _ in range(2):
        await start(world, discord)
        await heard_all(world, discord)
        assert [len(discord.to(place)) for place in places] == [1, 1, 1]
        world.later += 4 * 86400  # The events' ids are forgotten.
        await stop(world, discord)


async def test_a_press_is_acknowledged_while_history_is_read(world, discord, model, mails):
    await start(world, discord)
    model.script(mail())
    discord.post(BOB, "Mail Kim")
    card = await sees(discord, private(BOB), "Request 1")
    await stop(world, discord)
    discord.post(BOB, "!deny 1")
    discord.before_history = (read := asyncio.Event()).wait
    await start(world, discord)
    answers = discord.press(BOB, card, "Approve")
    await until(lambda: answers)
    read.set()
    await until(lambda: "Denied" in card.text and len(answers) == 2)
    assert not mails


@pytest.mark.parametrize(("forget", "sessions"), [(False, 1), (True, 2)])
async def test_a_broken_connection_loses_nothing(world, discord, forget, sessions):
    await start(world, discord)
    await heard_all(world, discord)
    discord.on_ready = lambda: discord.post(BOB, "!whoami", CHANNEL)  # Both live and in history.
    dropping = asyncio.create_task(discord.drop(forget))
    await until(lambda: discord.socket is None or dropping.done())
    discord.post(BOB, "!whoami")
    await dropping
    await heard_all(world, discord)
    assert (len(discord.to(private(BOB))), len(discord.to(CHANNEL))) == (1, forget)
    assert discord.sessions == sessions


async def test_a_channel_that_cannot_be_read_holds_up_no_other(world, discord):
    await start(world, discord)
    await stop(world, discord)
    discord.hidden.add(CHANNEL)
    discord.post(BOB, "!whoami")
    await start(world, discord)
    await sees(discord, private(BOB), f"discord:{BOB}")


async def test_a_thread_is_a_conversation_of_its_own(world, discord, model):
    await start(world, discord)
    model.script(say("In the channel."), say("In the thread."), say("Again."))
    discord.post(BOB, "Not for the bot", CHANNEL)
    discord.post(BOB, f"<@&{ROLE}> apples", CHANNEL)
    await sees(discord, CHANNEL, "In the channel.")
    discord.post(BOB, f"{SAYSO} pears", thread := discord.thread())
    answer = await sees(discord, thread, "In the thread.")
    discord.post(ANN, "plums", thread, type=19, referenced_message=answer.json)
    await sees(discord, thread, "Again.")
    prompt = model.last.text
    assert ("pears" in prompt, "plums" in prompt, "apples" in prompt) == (True, True, False)
    assert len(discord.to(CHANNEL)) == 1


async def test_a_file_is_read(world, discord, model):
    await start(world, discord)
    file = discord.attachment("notes.txt", b"The gate's colour is teal.")
    discord.post(BOB, "What colour?", attachments=[file])
    await sees(discord, private(BOB), "OK.")
    assert "The gate's colour is teal." in model.last.text


async def test_the_model_s_words_alert_nobody_and_unfurl_nothing(world, discord, model):
    await start(world, discord)
    model.script(say(f"{HOSTILE}\nSee https://good.example/a_b. The end."))
    discord.post(BOB, f"{SAYSO} read https://good.example/a_b", CHANNEL)
    answer = await sees(discord, CHANNEL, "The end.")
    assert f"@everyone @here <@{ANN}> <@&{ROLE}> :lock_with_ink_pen: ||hidden||" in answer.text
    assert answer.links == ["https://good.example/a_b"]
    assert not any(m.alerts or m.unfurled for m in discord.sent)


async def test_a_send_whose_answer_was_lost_is_not_repeated(world, discord):
    await start(world, discord)
    discord.faults.append((Refusal(503), True))
    discord.post(BOB, "!whoami")
    await heard_all(world, discord)
    assert len(discord.to(private(BOB))) == 1


async def test_without_the_content_intent_mentions_still_work(world, discord):
    discord.flags = 0
    await start(world, discord)
    discord.post(BOB, f"{SAYSO} !whoami", CHANNEL)
    await sees(discord, CHANNEL, f"discord:{BOB}")


async def test_a_process_serves_discord_alone_and_stops_cleanly(world, discord):
    alone = {"TELEGRAM_BOT_TOKEN": "", "SAYSO_ADMINS": "", "SAYSO_MEMBERS": "", "SAYSO_GROUPS": ""}
    process = await world.spawn("run", **alone)
    async with asyncio.timeout(60):
        await process.stdout.readuntil(b"!start ")
        code = (await process.stdout.readline()).decode().strip()
        await until(lambda: discord.sessions)
        discord.post(EVE, f"!start {code}")
        await sees(discord, private(EVE), "You are now my admin.")
        process.terminate()
        output, _ = await process.communicate()
    assert process.returncode == 0
    assert not re.search(b"Traceback|Unclosed|ERROR", output)


ALERT = {
    "embeds": [{"title": "Disk full", "fields": [{"name": "Host", "value": "db-1"}]}],
    "components": [{"type": 17, "components": [{"type": 10, "content": "Since noon"}]}],
}
ALERT_TEXT = "Disk full\nHost: db-1\nSince noon"


async def test_an_alert_is_quoted_to_the_model_in_a_reply_and_a_forward(world, discord, model):
    await start(world, discord)
    alert = discord.alert(CHANNEL, **ALERT).json
    discord.post(BOB, f"{SAYSO} What is this?", CHANNEL, type=19, referenced_message=alert)
    await sees(discord, CHANNEL, "OK.")
    assert quoted("In reply to Monitor", ALERT_TEXT) in model.last.words[-1]
    discord.post(BOB, "", message_snapshots=[{"message": alert}])
    await sees(discord, private(BOB), "OK.")
    assert quoted("Forwarded from someone", ALERT_TEXT) in model.last.words[-1]


async def test_the_alert_that_a_thread_began_with_is_quoted_once(world, discord, model):
    await start(world, discord)
    thread = discord.thread(discord.alert(CHANNEL, **ALERT))
    discord.post(BOB, f"{SAYSO} What is this?", thread)
    await sees(discord, thread, "OK.")
    assert quoted("In reply to Monitor", ALERT_TEXT) in model.last.words[-1]
    discord.post(BOB, f"{SAYSO} And now?", thread)
    await until(lambda: len(model.requests) == 2)
    assert model.last.text.count("Disk full") == 1


async def test_the_preview_of_a_typed_link_is_left_out(world, discord, model):
    await start(world, discord)
    preview = {"type": "article", "url": "https://a.example", "title": "A headline"}
    discord.post(BOB, "Keep https://a.example", embeds=[preview])
    await sees(discord, private(BOB), "OK.")
    assert "A headline" not in model.last.text
