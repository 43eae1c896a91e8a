"""Discord's folder by itself, against the strict stand-in and against SimCord."""

import asyncio
import contextlib
import dataclasses
import random
import time

import pytest

from bot.chat import markdown
from bot.chat.cursor import Cursor
from bot.chat.events import Address, AttachmentKind, Edited, External, Garbled, PassageKind
from bot.chat.markup import Styled
from bot.chat.messages import Button, Message, Span
from bot.chat.platform import MessageGone, Named, Part, Refused
from bot.platforms.discord import receive, send
from bot.platforms.discord.platform import Discord
from tests.doubles.discord import ANN, BOB, CHANNEL, TOKEN, Refusal, seen
from tests.platforms.discord_driver import DiscordDriver
from tests.platforms.drivers import Inbox, listening, until
from tools.support.http import Http

TEAM = Address(External("discord", CHANNEL), is_group=True)


@pytest.fixture
async def driver(tmp_path):
    async with (driver := DiscordDriver()).running(tmp_path):
        await driver.platform.connect()
        yield driver


async def hear(driver, count):
    async with listening(driver.platform, inbox := Inbox()):
        await until(lambda: len(inbox.taken) >= count)
    return [event for _, event in inbox.taken]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_in_any_style_shows_as_it_is(seed):
    rng = random.Random(seed)
    bits = [
        *"*_~`|\\<>[]()#-:@ \na",
        "```",
        "**",
        "1. ",
        "> ",
        ":lock:",
        "https://a.b/",
        "<@1>",
        "@here",
    ]
    for _ in range(150):
        styles = rng.choices(["", "bold", "italic", "code", "pre", "quote"], k=4)
        spans = [Span("".join(rng.choices(bits, k=rng.randint(1, 6))), style) for style in styles]
        [card] = send.split(Message(spans, [Span("\nIt waits.")]))
        assert seen(markdown.written(card.whole)) == card.whole.text


def test_text_that_doubles_when_escaped_and_the_longest_footer_still_fit():
    link = Span("here", "link", "https://a.example/" + "x" * 975)
    cut = send.split(
        Message([Span("*" * 5000), link, Span("\n" * 3000, "quote"), link], [Span("_" * 900)])
    )
    assert max(len(markdown.written(part.whole)) for part in cut) <= 2000
    assert "".join(part.body.text for part in cut).count("*") == 5000


async def test_only_a_mention_alerts(driver):
    [part] = driver.platform.split(Message([Span("Bob", "mention", BOB), Span(f" <@{ANN}> @here")]))
    await driver.platform.send(TEAM, part, "key")
    assert driver.server.sent[0].alerts == {BOB}


async def test_many_buttons_are_packed_into_five_rows(driver):
    buttons = [[Button(f"{n} " + "x" * 90, f"cancel:{n}")] for n in range(20)]
    await driver.platform.send(TEAM, Part(Styled("Yours"), buttons=buttons), "key")
    assert len(driver.server.sent[0].buttons) == 20


async def test_a_file_is_sent_whole(driver):
    sent = await driver.platform.send(
        TEAM, Part(Styled(), file_name='a"\n.csv', file=b"1,2"), "key"
    )
    [file] = driver.server.sent[0].json["attachments"]
    assert file["filename"] == "a__.csv"
    assert await driver.platform.download(f"{sent.id}/{file['id']}") == b"1,2"


async def test_history_prevents_a_repeat_once_the_nonce_is_forgotten(driver):
    part = Part(Styled("Once."), queued_at=time.time() - 600)
    first = await driver.platform.send(TEAM, part, "key")
    driver.server.nonces.clear()
    await (restarted := Discord(driver.http, driver.url, TOKEN)).connect()
    assert await restarted.send(TEAM, part, "key") == first
    await restarted.send(TEAM, part, "another with the same words")
    assert len(driver.server.sent) == 2


async def test_a_closed_thread_does_not_close_its_channel(driver):
    thread = dataclasses.replace(TEAM, topic=driver.server.thread())
    sent = await driver.platform.send(thread, Part(Styled("Hello")), "key")
    driver.server.channels[thread.topic]["thread_metadata"]["archived"] = True
    with pytest.raises(MessageGone):
        await driver.platform.edit(thread, sent.id, Part(Styled("Goodbye")))
    driver.server.faults.append((Refusal(403, 50013), False))
    with pytest.raises(Refused):
        await driver.platform.send(thread, Part(Styled("Goodbye")), "another")


async def test_a_preview_left_in_a_thread_is_deleted_by_its_group_alone(driver):
    thread = dataclasses.replace(TEAM, topic=driver.server.thread())
    sent = await driver.platform.send(thread, Part(Styled("Half an ans")), "key")
    await driver.platform.delete(TEAM, sent.id)
    assert driver.server.sent == []


async def test_a_forward_is_not_the_sender_s_word_or_voice(driver):
    voice = driver.server.attachment("voice-message.ogg", b"OggS", "audio/ogg")
    driver.say("", attachments=[voice], flags=1 << 13)
    driver.say("", message_snapshots=[{"message": {"content": "!approve", "attachments": [voice]}}])
    own, forward = await hear(driver, 2)
    assert own.attachments[0].kind == AttachmentKind.VOICE
    assert forward.attachments[0].kind == AttachmentKind.RECORDING
    assert (forward.text, forward.command) == ("", "")
    assert forward.passages[0][:2] == (PassageKind.FORWARD, "!approve")


async def test_an_odd_message_holds_up_no_other(driver):
    driver.say("pinned", type=6)
    driver.say("odd", attachments=[{}])
    driver.say("plain")
    odd, plain = await hear(driver, 2)
    assert (odd, plain.text) == (Garbled(driver.here), "plain")


async def test_an_edit_arrives_but_a_preview_is_no_edit(driver):
    async with listening(driver.platform, inbox := Inbox()):
        driver.say("helo")
        await until(lambda: inbox.taken)
        message = driver.server.messages[0].json
        driver.server.emit("MESSAGE_UPDATE", message | {"edited_timestamp": None})
        driver.server.emit(
            "MESSAGE_UPDATE", message | {"content": "hello", "edited_timestamp": "2027"}
        )
        await until(lambda: len(inbox.taken) > 1)
        assert driver.platform.identify(f"discord:{CHANNEL}") == Named(TEAM.chat, is_group=True)
    assert inbox.taken[1][1] == Edited(dataclasses.replace(inbox.taken[0][1], text="hello"))


def test_a_day_of_crashes_never_costs_the_token():
    clock, sessions = 0, 0
    while True:
        limit = {"total": 1000, "remaining": 1000 - sessions, "reset_after": (86400 - clock) * 1000}
        if (clock := clock + 1 + receive.session_pause(limit)) >= 86400:
            break
        sessions += 1
    assert 100 < sessions <= 900


async def test_a_new_process_waits_after_many_sessions(driver, caplog):
    driver.server.sessions = 500
    async with listening(driver.platform, Inbox()):
        await until(lambda: "so it waits 216 s" in caplog.text)
        await driver.platform.check()  # A few round trips, in which a hasty session would begin.
    assert driver.server.sessions == 500


async def test_a_wrong_token_and_a_missing_intent_are_named(driver):
    with pytest.raises(Refused, match="DISCORD_BOT_TOKEN"):
        await Discord(driver.http, driver.url, "wrong").connect()
    driver.server.flags = 0
    [_, warning] = await driver.platform.check()
    assert "Message Content Intent" in warning.remedy


async def test_on_simcord_a_thread_a_card_files_and_a_restart(monkeypatch):
    import simcord

    began = []

    async def hold_session(api, inbox):
        """SimCord has no socket. It feeds the client by itself."""
        api.client.receive("READY", {})
        began.append(True)
        await asyncio.Event().wait()

    monkeypatch.setattr(receive, "_hold_session", hold_session)
    async with contextlib.aclosing(Http()) as http:
        platform, inbox = Discord(http, "http://127.0.0.1/api/v10", TOKEN), Inbox()
        async with simcord.run(platform.api.client) as env:
            server = env.create_guild()
            channel, ann = (
                server.create_text_channel("team"),
                server.add_member(env.create_user("ann")),
            )
            await platform.connect()
            # SimCord's clock is its own, so the first start is put just before its messages.
            inbox.position = str(Cursor.of(None, int((await ann.send(channel, "!old")).id)))
            async with listening(platform, inbox):
                await until(lambda: began)
                begun = await ann.send(
                    channel, f"<@{platform.api.me['id']}> read", attachments=[("a.txt", b"abc")]
                )
                await until(lambda: inbox.taken)
            [(_, said)] = inbox.taken
            assert (said.text, said.addressed, said.chat_name) == ("read", True, "team")
            assert await platform.download(said.attachments[0].handle) == b"abc"
            await platform.send(said.address, Part(Styled(), file_name="b.txt", file=b"b"), "file")
            assert channel.last_message.attachments[0].filename == "b.txt"
            asking = Message(
                [Span("*" * 3000)],
                [Span("\nIt waits.")],
                [[Button("Yes", "approve:1")]],
                reply_to=said.message.id,
            )
            for number, part in enumerate(platform.split(asking)):
                card = await platform.send(said.address, part, str(number))
            shown = channel.last_message
            await begun.create_thread(name="More")

            platform = Discord(http, "http://127.0.0.1/api/v10", TOKEN)
            await env.restart_bot(platform.api.client)
            await ann.send(channel.threads[0], "!help")
            await ann.send_dm("Hello")
            await platform.connect()
            inbox.places, inbox.accounts = [said.address], [str(ann.id)]
            async with listening(platform, inbox):
                await until(lambda: len(inbox.taken) == 3)
                click = await ann.click(shown, label="Yes")
                await until(lambda: len(inbox.taken) == 4 and click.acknowledged)
            _, (_, direct), (_, threaded), (_, pressed) = inbox.taken
            assert (direct.text, direct.address.is_group) == ("Hello", False)
            assert threaded.address == dataclasses.replace(
                said.address, topic=str(channel.threads[0].id)
            )
            assert (pressed.message, pressed.data, pressed.is_genuine) == (card, "approve:1", True)
            await platform.edit(said.address, card.id, Part(Styled("Done: https://a.example")))
            [receipt] = [m for m in channel.history() if m.id == shown.id]
            assert (receipt.components, receipt.flags.suppress_embeds) == ([], True)


@pytest.mark.parametrize(
    ("text", "count"),
    [("a" * 2000, 1), ("word " * 1000, 3), ("😀" * 1500, 2)],
    ids=["full", "words", "wide"],
)
def test_a_message_takes_few_parts(text, count):
    cut = send.split(Message([Span(text)]))
    assert (len(cut), "".join(part.body.text for part in cut)) == (count, text)


@pytest.mark.parametrize("title", ["Oslo | yr.no", "a_b [1]", "Sun ☀", "See https://b.example"])
def test_a_title_that_cannot_be_a_label_stands_before_its_link(title):
    [part] = send.split(Message([Span(title, "link", "https://a.example/")]))
    assert seen(markdown.written(part.whole)) == f"{title} https://a.example/"


def test_a_plain_title_is_its_link_s_label():
    [part] = send.split(Message([Span("Oslo: 7-day forecast", "link", "https://a.example/")]))
    assert markdown.written(part.whole) == "[Oslo: 7-day forecast](<https://a.example/>)"
