"""What Telegram does beyond the contract, with no runtime around it."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from bot.chat.events import Address, Garbled, Passage, PassageKind
from bot.chat.markup import Styled
from bot.chat.messages import Message, Span
from bot.chat.platform import ChatMoved, MessageGone, Part, Refused, RetryAfter, Unavailable
from bot.platforms.telegram import api
from bot.platforms.telegram.platform import Telegram
from bot.platforms.telegram.webhook import HEADER
from tests.doubles.telegram import TOKEN, Refusal
from tests.platforms.drivers import Inbox, TelegramDriver, listening, on_telegram, until

HELLO = Part(Styled("Hello."))
HERE = TelegramDriver.here


@pytest.fixture
async def driver(tmp_path):
    driver = TelegramDriver()
    async with driver.running(tmp_path):
        await driver.platform.connect()
        yield driver


async def events(driver):
    inbox = Inbox()
    async with listening(driver.platform, inbox):
        await until(lambda: not driver.unconfirmed())
    return [event for _, event in inbox.taken]


async def test_passages_follow_the_message_that_they_belong_to(driver):
    place = {"location": {"latitude": 1, "longitude": 2}}
    earlier = {"message_id": 1, "from": {"id": 8, "first_name": "Bob"}} | place
    driver.say("here", entities=[{"url": "https://example.com"}], reply_to_message=earlier)
    driver.say("", forward_origin={"sender_user_name": "Eve"}, **place)
    reply, forward = await events(driver)
    location = Passage(PassageKind.LOCATION, "1,2")
    link = Passage(PassageKind.LINK, "https://example.com")
    assert reply.passages == (link, Passage(PassageKind.REPLY, "", "Bob"), location)
    assert forward.passages == (Passage(PassageKind.FORWARD, "", "Eve"), location)


async def test_updates_that_cannot_be_parsed_are_confirmed(driver):
    driver.say("", location={"latitude": 1})
    driver.server.push(message="nonsense")
    assert await events(driver) == [Garbled(HERE)]


async def test_a_rival_is_reported(driver):
    driver.server.fail("getUpdates", Refusal(409, "Conflict: terminated by other getUpdates"))
    inbox = Inbox()
    with pytest.raises(RetryAfter):
        await driver.platform.listen(inbox)
    assert inbox.alerts == ["rival"]


async def test_a_wrong_token_stops_the_start(driver):
    platform = Telegram(driver.http, driver.url, "1:wrong")
    for attempt in (platform.connect, platform.check, lambda: platform.listen(Inbox())):
        with pytest.raises(Refused, match="Get the bot's token from @BotFather"):
            await attempt()


async def test_only_a_request_that_left_is_in_doubt(driver):
    driver.server.fail("sendMessage", Refusal(502, "Bad Gateway"))
    with pytest.raises(Unavailable) as answered:
        await driver.platform.send(HERE, HELLO, "key")
    await driver.site.close()
    with pytest.raises(Unavailable):  # It may still try the connection that was kept open.
        await driver.platform.send(HERE, HELLO, "key")
    with pytest.raises(Unavailable) as unreached:
        await driver.platform.send(HERE, HELLO, "key")
    assert (answered.value.in_doubt, unreached.value.in_doubt) == (True, False)


async def test_a_part_that_became_two_messages_resumes_at_the_second(driver):
    part = Part(Styled("a" * 4096 + "b"))
    slow_down = Refusal(429, "Too Many Requests", retry_after=1)
    driver.server.fail("sendMessage", slow_down, when=lambda sent: sent["text"] == "b")
    with pytest.raises(RetryAfter):
        await driver.platform.send(HERE, part, "key")
    await driver.platform.send(HERE, part, "key")
    assert driver.shown() == part.body.text


async def test_refusals_that_can_be_mended(driver):
    server, topic = driver.server, Address(on_telegram(-5), True, "9")
    server.fail("sendMessage", Refusal(400, "Bad Request: can't parse entities"))
    server.fail("sendMessage", Refusal(400, "Bad Request: TOPIC_CLOSED"))
    server.fail("sendPhoto", Refusal(400, "Bad Request: IMAGE_PROCESS_FAILED"))
    [part] = driver.platform.split(Message([Span("Hello.", "bold")]))
    await driver.platform.send(topic, part, "text")
    await driver.platform.send(topic, Part(Styled(), file_name="a.png", file=b"a"), "file")
    text, file = server.sent
    assert (text.text, text.topic, text.styled("bold")) == ("Hello.", 0, [])
    assert (file.method, file.topic, file.file) == ("sendDocument", 9, ("a.png", b"a"))


async def test_a_group_that_moved_and_a_message_that_is_gone(driver):
    driver.server.fail("sendMessage", Refusal(400, "upgraded", migrate_to_chat_id=-1005))
    with pytest.raises(ChatMoved) as moved:
        await driver.platform.send(HERE, HELLO, "key")
    assert moved.value.new == on_telegram(-1005)
    with pytest.raises(MessageGone):
        await driver.platform.edit(HERE, "99", HELLO)


async def test_the_webhook_takes_updates_only_after_logging_in_and_with_the_secret(driver):
    platform, inbox = Telegram(driver.http, driver.url, TOKEN, "https://bot.test/hook"), Inbox()
    app, update = web.Application(), driver.say("hello")
    app.add_routes(platform.routes(inbox))
    async with TestClient(TestServer(app)) as client:
        assert (await client.post("/hook", json=update)).status == 503
        await platform.connect()
        async with listening(platform, inbox):
            await until(lambda: driver.server.webhook)
        assert (await client.post("/hook", json=update)).status == 403
        secret = {HEADER: driver.server.webhook["secret_token"]}
        assert (await client.post("/hook", json=update, headers=secret)).status == 200
    assert [(event_id, said.text) for event_id, said in inbox.taken] == [("1000", "hello")]


def on_disk(driver, path):
    """A file as a server with --local has it: named by its path, and not served."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"content")
    driver.server.files[str(path)] = None
    return str(path)


@pytest.mark.parametrize("folder", [TOKEN, TOKEN.replace(":", "~")])
async def test_a_local_servers_file_is_read_from_the_disk(driver, tmp_path, monkeypatch, folder):
    handle = on_disk(driver, tmp_path / folder / "documents" / "a.txt")
    assert await driver.platform.download(handle) == b"content"
    monkeypatch.setattr(api, "LARGEST_DOWNLOAD", 3)
    with pytest.raises(Refused, match="larger than"):
        await driver.platform.download(handle)


@pytest.mark.parametrize(
    "path", ["1:other/documents/a", f"{TOKEN}/td.binlog", f"{TOKEN}/../a", f"{TOKEN}/photos/link"]
)
async def test_only_this_bots_files_are_read_from_the_disk(driver, tmp_path, caplog, path):
    (tmp_path / TOKEN / "photos").mkdir(parents=True)
    (tmp_path / TOKEN / "photos" / "link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Refused, match="did not give it"):
        await driver.platform.download(on_disk(driver, tmp_path / path))
    assert api.FOLDER_NOT_SHARED in caplog.messages


async def test_telegrams_own_server_cannot_name_a_file_on_the_disk(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "TELEGRAMS_HOST", "127.0.0.1")
    handle = on_disk(driver, tmp_path / TOKEN / "documents" / "a.txt")
    driver.server.files[handle] = b"served"
    assert await Telegram(driver.http, driver.url, TOKEN).download(handle) == b"served"


@pytest.mark.parametrize(
    ("span", "as_code"),
    [
        (Span("Ask @kim_lee, (@Bob) or **@carol**.", "markdown"), ["@kim_lee", "@Bob", "@carol"]),
        (Span("To all:\n@kim/@bob 和@carol", "quote"), ["@kim", "@bob", "@carol"]),
        (Span("/start@other_bot http://x/@kim"), ["/start@other_bot", "@kim"]),
        (Span("kim@example.org, 3 @ 5, https://example.org/@kim/post"), []),
    ],
)
async def test_a_username_alerts_nobody_and_can_be_copied(driver, span, as_code):
    [part] = driver.platform.split(Message([span]))
    await driver.platform.send(HERE, part, "key")
    [sent] = driver.server.sent
    assert (sent.text, sent.styled("code")) == (span.text.replace("**", ""), as_code)


async def test_a_username_alerts_nobody_when_the_entities_are_refused(driver):
    driver.server.fail("sendMessage", Refusal(400, "Bad Request: can't parse entities"))
    [part] = driver.platform.split(Message([Span("@kim has kim@example.org")]))
    await driver.platform.send(HERE, part, "key")
    assert driver.shown() == "@\u2060kim has kim@example.org"


async def test_people_who_are_picked_from_the_list_reach_a_command_as_ids(driver):
    picked = [
        {"type": "text_mention", "offset": offset, "length": length, "user": {"id": id}}
        for offset, length, id in [(7, 5, 21), (13, 2, 22)]
    ]
    driver.say("/allow Bo 😀 Cy", entities=picked)
    [said] = await events(driver)
    assert (said.command, said.text) == ("allow", "21 22")


async def test_a_sent_message_counts_though_the_library_cannot_parse_its_echo(driver):
    async def with_an_odd_poll(method, serve):
        answer = json.loads((await serve()).body)
        answer["result"]["reply_to_message"] = {"message_id": 1, "poll": {"options": 3}}
        return web.json_response(answer)

    driver.server.around = with_an_odd_poll
    ref = await driver.platform.send(HERE, HELLO, "key")
    assert ref.id == str(driver.server.sent[0].id)
