import asyncio
import itertools

import pytest

from bot.chat import rates
from bot.chat.events import Address
from bot.platforms.telegram import receive
from bot.platforms.telegram.platform import Telegram
from storage.ids import External
from tests.doubles.model import call, mail, never, say
from tests.doubles.services import Proxy
from tests.doubles.telegram import TOKEN, Refusal
from tests.world import until


def bad(description, **parameters):
    return Refusal(400, f"Bad Request: {description}", **parameters)


async def test_a_kill_in_mid_turn_loses_nothing(bot, model, member, member2):
    model.script(never)
    member.sends("During")
    await until(lambda: model.requests and not bot.telegram.unconfirmed)
    await bot.kill()
    member2.sends("While down")
    await bot.start()
    await bot.settled()
    assert member.reads == member2.reads == "OK."


async def test_an_update_counts_once_whatever_its_id(bot, member, telegram):
    update = member.sends("Hello")
    await bot.settled()
    await bot.start()
    telegram.push(**update)
    await bot.settled()
    assert len(member.sees) == 1
    await bot.start()
    telegram.update_ids = itertools.count(5)
    assert (await member.says("After a quiet week")).text == "OK."


async def test_an_unreadable_update_blocks_nothing(bot, member, telegram):
    await member.says("/whoami")
    telegram.push(some_new_kind={"x": 1})
    telegram.push(message="nonsense")
    telegram.push(message=member.message({"not": "text"}))
    await member.says("Hello")
    assert "set it aside" in member.sees[1].text
    assert member.sees[2].text == "OK."


async def test_polling_outlasts_outages_hangs_and_rivals(
    world, member, admin, telegram, monkeypatch
):
    monkeypatch.setattr(receive, "POLL_SECONDS", 1)
    monkeypatch.setattr(receive, "GRACE_SECONDS", 0.2)
    telegram.fail("getMe", Refusal(502, "Bad Gateway"))
    telegram.fail("getUpdates", never)
    telegram.fail("getUpdates", Refusal(409, "Conflict: terminated by other getUpdates request"))
    await world.start()
    assert (await member.says("Hello")).text == "OK."
    assert "Another program" in admin.reads


async def test_a_reply_outlasts_an_outage_and_keeps_its_place(bot, model, member, telegram, caplog):
    telegram.fail("sendMessage", Refusal(502, "Bad Gateway"), times=2)
    model.script(say("One"), say("Two"))
    member.sends("1")
    await member.says("2")
    assert member.reads == "(This may be a repeat.)\nOne\nTwo" and TOKEN not in caplog.text


async def test_a_long_reply_resumes_where_a_kill_left_it(bot, model, member, telegram):
    lines = [f"Line {number}" for number in range(1500)]
    telegram.fail("sendMessage", never, when=lambda sending: "Line 0" not in sending["text"])
    model.script(say("\n".join(lines)))
    member.sends("Go")
    await until(lambda: len(telegram.called("sendMessage")) == 2)
    await bot.start()
    await bot.settled()
    assert list(filter(None, member.reads.splitlines())) == lines


async def test_a_flood_wait_holds_up_one_chat(bot, member, member2, telegram):
    telegram.fail("sendMessage", Refusal(429, "Too Many Requests", retry_after=600))
    member.sends("Hello")
    await until(lambda: telegram.called("sendMessage"))
    member2.sends("Hello")
    await until(lambda: member2.sees)
    assert not member.sees


@pytest.mark.parametrize(
    "why", ["can't parse entities: x", "entity URL 'x' is invalid", "ENTITIES_TOO_LONG"]
)
async def test_refused_entities_are_sent_as_plain_text(bot, model, member, telegram, why):
    telegram.fail("sendMessage", bad(why))
    model.script(say("**See** [this](https://example.org/a), then /approve"))
    reply = await member.says("Go")
    assert reply.text.replace("\u2060", "") == "See this (https://example.org/a), then /approve"
    assert not reply.tappable


async def test_a_message_that_is_too_long_is_split(bot, model, member, telegram):
    telegram.fail("sendMessage", bad("message is too long"))
    model.script(say("word " * 100))
    await member.says("Go")
    assert len(member.sees) > 1 and member.reads.split() == ["word"] * 100


async def test_a_closed_topic_s_reply_goes_to_the_chat(bot, member, telegram):
    telegram.fail("sendMessage", bad("message thread not found"))
    assert (await member.at(member.id, topic=7).says("Hello")).topic == 0
    assert (await member.at(member.id, topic=8).says("Hello")).topic == 8


@pytest.mark.parametrize(
    "refusal",
    [Refusal(403, "Forbidden: bot was blocked by the user"), bad("chat not found")],
)
async def test_an_undeliverable_message_is_not_tried_for_ever(bot, member, telegram, refusal):
    telegram.fail("sendMessage", refusal)
    assert await member.says("Hello") is None
    assert (await member.says("Hello again")).text == "OK."


async def test_a_deleted_card_s_receipt_is_sent_anew(bot, model, member, telegram, mails):
    model.script(mail())
    await member.says("Mail Kim")
    telegram.fail("editMessageText", bad("message to edit not found"), times=2)
    await member.says("/approve")
    assert len(mails) == 1 and "✅ Done" in member.reads


async def test_a_press_counts_though_it_is_too_old_to_answer(bot, model, member, telegram, mails):
    model.script(mail())
    telegram.fail("answerCallbackQuery", bad("query is too old"))
    member.presses(await member.says("Mail Kim"), "Approve")
    await bot.settled()
    assert len(mails) == 1


async def test_typing_shows_while_the_model_thinks(bot, model, member, telegram):
    model.script(never)
    member.sends("Hello")
    (action, *_) = await until(lambda: telegram.called("sendChatAction"))
    assert action == {"chat_id": member.id, "action": "typing"}


async def test_sends_keep_to_telegram_s_rates(monkeypatch):
    now = [1000.0]

    async def sleep(seconds):
        now[0] += seconds

    monkeypatch.setattr(rates, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(rates, "asyncio", type("Loop", (), {"sleep": sleep}))

    async def seconds_for(chats):
        limits, began = rates.Rates(Telegram.limits), now[0]
        for chat in chats:
            await limits.take(Address(External("telegram", str(chat)), is_group=chat < 0))
        return now[0] - began

    assert await seconds_for(range(1, 31)) == 0
    assert await seconds_for(range(1, 92)) == 3
    assert await seconds_for([1] * 31) == 30
    assert await seconds_for([-1] * 41) == 120


def test_typing_never_lapses_and_stays_within_the_limit_with_drafts(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(rates, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    chat = Address(External("telegram", "1"), is_group=False)

    limits = rates.Rates(Telegram.limits)
    for _ in range(30):
        assert limits.take_indicator(chat)
        now[0] += Telegram.limits.indicator_seconds

    limits, made = rates.Rates(Telegram.limits), 0
    for _ in range(30 * 64):
        made += limits.take_indicator(chat) + limits.take_draft(chat)
        now[0] += 1 / 64
    assert 30 < made <= 40


async def test_rich_messages_replies_quotes_and_forwards_are_read(bot, model, member, member2):
    blocks = [
        {"type": "paragraph", "text": ["Plain ", {"type": "bold", "text": "bold"}]},
        {"type": "list", "items": [{"label": "1.", "blocks": [{"text": "item"}]}]},
        {
            "type": "table",
            "cells": [[{"text": "a"}, {"text": "b"}], [{"text": "c"}, {"text": "d"}]],
        },
    ]
    await member.says(rich_message={"blocks": blocks})
    assert model.last.words[-1] == "Plain bold\n1. item\na | b\nc | d"

    earlier = member2.message("First line. Second line.")
    await member.says("Why?", reply_to_message=earlier)
    assert model.last.words[-1].startswith("(In reply to Max:)\n> First line. Second line.\nWhy?")
    await member.says("Why?", reply_to_message=earlier, quote={"text": "Second line."})
    assert "First line" not in model.last.asked and "> Second line." in model.last.asked
    await member.says("Do this", forward_origin={"type": "user", "sender_user": member2.user})
    assert model.last.words[-1].startswith("(Forwarded from Max:)\n> Do this")


async def test_what_cannot_be_read_gets_an_explanation(bot, model, member):
    assert (await member.says(video={"file_id": "x"})).text.startswith("I cannot read that kind of")
    assert await member.says(pinned_message={}) is None and not model.requests


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http"), ("ALL_PROXY", "socks5h")])
async def test_every_client_uses_the_proxy(world, model, member, variable, scheme):
    proxy = Proxy()
    port = await world.listen(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), proxy.serve)
    )
    hosts = {
        "TELEGRAM_API_URL": "tg.test",
        "OPENAI_BASE_URL": "llm.test",
        "SAYSO_WEATHER_URL": "sky.test",
    }
    renamed = {name: world.env[name].replace("127.0.0.1", host) for name, host in hosts.items()}
    await world.start(**renamed, **{variable: f"{scheme}://127.0.0.1:{port}"})
    model.script(call("get_current_weather", location="Boston"))
    await member.says("Weather?")
    assert "21.7" in model.last.results[0] and proxy.hosts == set(hosts.values())


CHART = {"kind": "bar", "title": "T", "labels": ["a"], "series": [{"name": "s", "values": [1]}]}


async def test_a_refused_message_is_owned_up_to(bot, member, telegram):
    telegram.fail("sendMessage", bad("?"))
    assert (await member.says("Hello")).text == "I could not deliver one of my messages here."


async def test_a_refused_notice_gets_no_notice(bot, member, telegram):
    telegram.fail("sendMessage", bad("?"), times=9)
    await member.says("Hello")
    assert len(telegram.called("sendMessage")) == 2


@pytest.mark.parametrize(
    "refusal",
    [Refusal(413, "Too large"), Refusal(415, "No"), bad("not enough rights to send documents")],
)
async def test_a_refused_file_is_named_and_the_rest_arrives(bot, model, member, telegram, refusal):
    telegram.fail("sendPhoto", refusal)
    telegram.fail("sendDocument", refusal)
    model.script(call("make_chart", **CHART), say("There."))
    await member.says("Chart it")
    assert "I could not send the file" in member.reads
    assert "There." in member.reads


@pytest.mark.parametrize(
    "refusal",
    [
        bad("not enough rights to send photos to the chat"),
        Refusal(403, "CHAT_SEND_PHOTOS_FORBIDDEN"),
    ],
)
async def test_where_photos_are_forbidden_a_chart_is_a_file(bot, model, group, telegram, refusal):
    telegram.fail("sendPhoto", refusal)
    model.script(call("make_chart", **CHART), say("There."))
    await group.says("@sayso_bot Chart it")
    assert [message.method for message in group.sees if message.file] == ["sendDocument"]


@pytest.mark.parametrize("kinds", [["video"], ["animation", "document"]])
async def test_a_videos_caption_is_answered(bot, model, member, kinds):
    media = {kind: {"file_id": "x"} for kind in kinds}
    await member.says(caption="What is Ruhetag?", **media)
    assert member.reads == "OK."
    assert "What is Ruhetag?" in str(model.last.body)
    assert "You cannot see it" in str(model.last.body)


@pytest.mark.parametrize(("user", "answer"), [(4242, "OK."), (77, "")])
async def test_a_mention_by_display_name(bot, group, user, answer):
    entity = {"type": "text_mention", "offset": 0, "length": 5, "user": {"id": user}}
    await group.says("Sayso hello", entities=[entity])
    assert group.reads == answer
