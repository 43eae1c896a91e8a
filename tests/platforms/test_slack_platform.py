"""What Slack's platform promises beyond the contract."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given
from hypothesis import strategies as st

from bot.chat.events import AttachmentKind, Edited, Garbled, Passage, PassageKind
from bot.chat.markup import Styled
from bot.chat.messages import Message, Span
from bot.chat.platform import Part, Refused, RetryAfter, Unavailable
from bot.platforms.slack import blocks, ids
from bot.platforms.slack.text import whole_text
from tests.doubles import slack
from tests.platforms.drivers import Inbox, listening, until
from tests.platforms.slack_driver import SlackDriver


@pytest.fixture
async def driver(tmp_path):
    driver = SlackDriver()
    async with driver.running(tmp_path):
        await driver.platform.connect()
        yield driver


def texts(inbox):
    return [event.text for _, event in inbox.taken]


async def test_the_cursor_alone_prevents_replays_in_pages_and_threads(driver):
    server, inbox = driver.server, Inbox()
    inbox.places = [ids.address("CTEAM")]
    said = [server.say("UANN", str(n), "CTEAM", live=False) for n in range(230)]
    server.say("UANN", "reply", "CTEAM", said[3]["ts"], live=False)
    server.fail("conversations.history", slack.Refusal("ratelimited", 429, **{"Retry-After": "0"}))
    async with listening(driver.platform, inbox):
        await until(lambda: len(inbox.taken) == 231)
    assert texts(inbox) == [*map(str, range(230)), "reply"]
    inbox.taken.clear()
    inbox.places.append(ids.address("CTEAM", said[3]["ts"]))
    server.say("UANN", "new", "CTEAM", said[3]["ts"], live=False)
    await (restarted := driver.another()).connect()
    async with listening(restarted, inbox):
        await until(lambda: inbox.taken)
    assert texts(inbox) == ["new"]


async def test_one_chat_s_catching_up_neither_holds_up_another_nor_is_skipped(driver):
    server, inbox = driver.server, Inbox()
    inbox.places = [ids.address("CTEAM")]

    async def stall(given):
        if given["channel"] == "CTEAM":
            await asyncio.Event().wait()

    server.before["conversations.history"] = stall
    server.say("UANN", "missed", "CTEAM", live=False)
    server.skip(3600)
    async with listening(driver.platform, inbox):
        driver.say("live")
        await until(lambda: inbox.taken)
    server.before.clear()
    async with listening(driver.platform, inbox):
        await until(lambda: "missed" in texts(inbox))


async def test_a_late_retry_is_taken_though_newer_messages_were(driver):
    inbox = Inbox()
    async with listening(driver.platform, inbox):
        driver.say("first")
        await until(lambda: inbox.taken)
        late = driver.server.say("UANN", "late", live=False)
        driver.say("newer")
        driver.server.event(late, attempt=1)
        await until(lambda: len(inbox.taken) == 3)
    assert texts(inbox) == ["first", "newer", "late"]


async def test_odd_events_stop_nothing_and_only_a_real_edit_is_one(driver):
    server, inbox = driver.server, Inbox()
    server.event({"type": "message"})
    server.say("UANN", "joined", subtype="channel_join")
    server.say("UBOB", "a bot", "DANN", bot_id="B2")
    server.say("UANN", "odd", files="no list")
    old = server.say("UANN", "1 &lt; 2 &amp;lt; <http://example.org|example.org>")
    change = {"type": "message", "subtype": "message_changed", "channel": "DANN"}
    for new in (old, old | {"text": "new", "edited": {}}):
        server.event(change | {"message": new, "previous_message": old})
    async with listening(driver.platform, inbox):
        await until(lambda: not server.unacknowledged)
    garbled, said, edited = (event for _, event in inbox.taken)
    assert garbled == Garbled(driver.here)
    assert (said.text, said.passages) == ("1 < 2 &lt; example.org", ())
    assert (type(edited), edited.said.text) == (Edited, "new")


@pytest.mark.parametrize("error", [RetryAfter, Unavailable])
async def test_listening_ends_with_the_socket_so_that_the_next_catches_up(driver, error):
    task = asyncio.create_task(driver.platform.listen(Inbox()))
    await until(lambda: driver.server.socket)
    if error is RetryAfter:
        driver.server.renew()
    else:
        driver.server.socket.transport.abort()
    with pytest.raises(error):
        await task


@pytest.mark.parametrize("is_file", [False, True])
async def test_a_part_whose_answer_was_lost_is_not_sent_again(driver, is_file):
    part = Part(Styled(), file_name="a.txt", file=b"abc") if is_file else Part(Styled("Hello"))
    place = ids.address("DANN", driver.server.say("UANN", "root")["ts"])
    method = "files.completeUploadExternal" if is_file else "chat.postMessage"
    driver.server.fail(method, slack.Refusal("", 504), after_acting=True)
    with pytest.raises(Unavailable):
        await driver.platform.send(place, part, "key")
    refs = [await one.send(place, part, "key") for one in (driver.platform, driver.another())]
    [sent] = driver.server.sent("DANN")
    assert [ref.id for ref in refs] == [sent["ts"]] * 2
    assert [file["content"] for file in driver.server.files.values()] == [b"abc"] * is_file


async def test_the_token_goes_to_no_other_server(driver):
    visits = []

    async def note(request):
        visits.append(request)
        return web.Response(text="A document")

    (app := web.Application()).router.add_get("/", note)
    async with TestServer(app) as elsewhere:
        file = driver.server.keep("a", b"a", url_private=str(elsewhere.make_url("/")))
        with pytest.raises(Refused, match="did not give it"):
            await driver.platform.download(file["id"])
    assert visits == []


async def test_only_a_mention_alerts(driver):
    [part] = driver.platform.split(Message([Span("Bob", "mention", "UBOB"), Span(" <@UANN>")]))
    await driver.platform.send(driver.here, part, "key")
    assert driver.server.alerted == ["UBOB"]


async def test_checks_name_what_is_wrong(driver):
    for name in ("bot_token", "app_token"):
        with pytest.raises(Refused, match=f"SLACK_{name.upper()}"):
            await driver.another(**{name: "wrong"}).check()
    driver.server.scopes = slack.SCOPES.replace("files:read,", "")
    assert (await driver.platform.check())[-1][1:3] == ("FAILED", "Missing: files:read")


WORDS = st.lists(
    st.sampled_from(["*a*", "_", "`", "<!here>", "&lt;", "\n", " ", "https://a.org/b"])
)


@given(
    st.lists(st.tuples(WORDS, st.sampled_from(["", "bold", "code", "pre", "quote"])), max_size=6)
)
def test_blocks_show_exactly_the_text(pieces):
    spans = [Span("Start"), *(Span("".join(words), style) for words, style in pieces)]
    laid_out = [blocks.content(part, "key", True) for part in blocks.parts(Message(spans))]
    for message in laid_out:
        slack.check_blocks(message["blocks"])
    assert "".join(map(slack.shown, laid_out)) == "".join(span.text for span in spans)


async def test_a_check_names_the_setting_for_a_server_that_does_not_answer(driver):
    driver.server.fail("auth.test", slack.Refusal("", 504))
    with pytest.raises(Refused, match=r"Slack cannot be reached .* SLACK_API_URL"):
        await driver.platform.check()


async def test_a_pdf_is_fetched_at_its_download_url(driver):
    driver.server.file_host = driver.url + "/nowhere"
    file = driver.server.keep("a.pdf", b"%PDF", mimetype="application/pdf")
    assert await driver.platform.download(file["id"]) == b"%PDF"


async def test_a_redirect_to_the_file_host_is_followed_without_the_token(driver):
    tokens = []

    async def serve(request):
        tokens.append(request.headers.get("Authorization"))
        return await driver.server.signed_file(request)

    (app := web.Application()).router.add_get("/signed/{file}", serve)
    file = driver.server.keep("a", b"%PDF", mimetype="application/pdf", url_private_download=None)
    async with TestServer(app) as host:
        driver.server.file_host = host.make_url("/").origin()
        assert await driver.platform.download(file["id"]) == b"%PDF"
        # Under another name the same server is a stranger's, and is not asked at all.
        driver.server.file_host = driver.server.file_host.with_host("localhost")
        with pytest.raises(Refused, match="did not give it"):
            await driver.platform.download(file["id"])
    assert tokens == [None]


async def test_the_page_for_logging_in_is_not_taken_for_the_file(driver):
    driver.server.file_host = driver.url.removesuffix("/api") + "/signin?redir="
    file = driver.server.keep("a", b"%PDF", mimetype="application/pdf", url_private_download=None)
    with pytest.raises(Refused, match="did not give it"):
        await driver.platform.download(file["id"])


@pytest.mark.parametrize("channel", ["CPUBLIC", "CPRIVATE"])
async def test_a_slash_command_where_sayso_cannot_post_asks_for_an_invitation(driver, channel):
    async with listening(driver.platform, inbox := Inbox()):
        await until(lambda: driver.server.socket)
        driver.server.slash("UANN", channel, "help")
        await until(lambda: driver.server.whispers)
    [(account, words)] = driver.server.whispers
    assert account == "UANN"
    assert "Invite me" in words
    assert inbox.taken == []


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def rich(*elements):
    section = {"type": "rich_text_section", "elements": list(elements)}
    return {"type": "rich_text", "elements": [section]}


def test_an_app_s_blocks_and_attachments_are_read_in_order():
    message = {
        "text": "1 alert",
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": "Disk &amp; CPU"}},
            {"type": "divider"},
            {
                "type": "section",
                "text": mrkdwn("<https://a.org/1|db-1>"),
                "fields": [mrkdwn("97%")],
            },
            {"type": "context", "elements": [mrkdwn("since noon")]},
            rich({"type": "text", "text": "Ask "}, {"type": "user", "user_id": "UANN"}),
            {"type": "actions", "elements": [{"type": "button", "text": mrkdwn("Mute")}]},
        ],
        "attachments": [
            {"fallback": "unseen", "title": "Load", "fields": [{"title": "Idle", "value": 0}]},
            {"blocks": [{"type": "section", "text": mrkdwn("Runbook 7")}], "footer": "Grafana"},
            {"fallback": "A chart"},
        ],
    }
    assert whole_text(message).splitlines() == [
        *("1 alert", "Disk & CPU", "db-1 (https://a.org/1)", "97%", "since noon"),
        *("Ask slack:UANN", "Load", "Idle: 0", "Runbook 7", "Grafana", "A chart"),
    ]


@given(st.text(alphabet="ab &<>\n", min_size=1))
def test_words_that_are_both_text_and_a_block_are_read_once(words):
    message = blocks.notification(words) | {"blocks": [rich({"type": "text", "text": words})]}
    assert whole_text(message) == words


async def test_what_is_forwarded_is_not_the_sender_s_own_even_at_the_start_of_a_thread(driver):
    server = driver.server
    clip = server.keep("a.m4a", b"sound", mimetype="audio/mp4", subtype="slack_audio", user="UANN")
    shared = {"is_share": True, "author_name": "Monitor", "files": [clip]}
    shared["message_blocks"] = [
        {"message": {"blocks": [{"type": "section", "text": mrkdwn("Down")}]}}
    ]
    preview = {"from_url": "https://a.org", "title": "A page"}
    root = server.say("UANN", "Look", attachments=[shared, preview])
    server.say("UANN", "Well?", thread=root["ts"])
    async with listening(driver.platform, inbox := Inbox()):
        await until(lambda: len(inbox.taken) == 2)
    said = {event.text: event for _, event in inbox.taken}
    assert said["Look"].passages == (Passage(PassageKind.FORWARD, "Down", "Monitor"),)
    assert "Monitor\nDown" in said["Well?"].passages[0].text
    for one in said.values():
        assert [file.kind for file in one.attachments] == [AttachmentKind.RECORDING]
