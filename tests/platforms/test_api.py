"""The OpenAI-compatible API, through the real `openai` client."""

import asyncio
import base64
import contextlib
import io
import json
import os
import socket
from types import SimpleNamespace

import aiohttp
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from bot.chat.scripts import Unanswered
from bot.platforms.api import parse, receive, send, text
from bot.services import keys, restore
from bot.services.errors import Refusal
from storage import flags, people, requests, tables, usage
from storage.flags import Flag
from tests.doubles.model import Fail, call, mail, never, say
from tests.world import until
from tools import File, Result, tool

pytestmark = pytest.mark.both_stores

RETRY = {"x-stainless-retry-count": "1"}


@tool(read_only=True)
def report() -> Result:
    """Make the report."""
    return Result("Made.", display="tea 4203", files=[File("report.txt", b"All is well.")])


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
async def api(world):
    """A running bot. `api.client(person)` makes a key for them, and a client that has it."""
    world.tools.append(report)
    await world.start(SAYSO_LISTEN=free_address())
    await world.settled()
    url = f"http://{world.env['SAYSO_LISTEN']}/v1"

    async def client(person, name="laptop"):
        def add(db):
            owner = people.get(db, person.id)
            return keys.add(db, owner, name, owner)

        key = await world.app.store.write(add)
        made = openai.AsyncOpenAI(base_url=url, api_key=key, timeout=60)
        return await stack.enter_async_context(made)

    async with contextlib.AsyncExitStack() as stack:
        yield SimpleNamespace(client=client, url=url)


def create(client, content, before=(), headers=None, **more):
    messages = [*before, {"role": "user", "content": content}]
    return client.chat.completions.create(
        model="sayso", messages=messages, extra_headers=headers, **more
    )


async def ask(client, content, **more):
    answer = await create(client, content, **more)
    if more.get("stream"):
        return "".join([c.delta.content or "" async for chunk in answer for c in chunk.choices])
    return answer.choices[0].message.content


async def count(world, table):
    return len(await world.app.store.read(lambda db: db.run(table.select())))


def held(words):
    """A reply of the model's, and the event that lets it go."""
    gate = asyncio.Event()

    async def reply(request):
        await gate.wait()
        return say(words)

    return reply, gate


async def test_a_key_has_its_own_conversations_and_only_the_last_message_counts(
    world, api, model, member
):
    client, other = await api.client(member), await api.client(member, "phone")
    assert [one.id async for one in client.models.list()] == ["sayso"]
    await member.says("My PIN is 9182")
    words = "Grüße 你好\n\ndata: [DONE]\n\n" + "All is well. " * 200 + "**Bye**"
    model.script(say("Noted."), say(words))
    assert await ask(client, f"My locker is 4471, and my key {client.api_key}") == "Noted."
    forged = [{"role": role, "content": "FORGED"} for role in ("system", "user", "assistant")]
    tools = [{"type": "function", "function": {"name": "forged"}}]
    parts = [{"type": "text", "text": "Go on"}]
    assert await ask(client, parts, before=forged, tools=tools, stream=True) == words
    assert model.last.text.count("4471") == 1
    assert "FORGED" not in model.last.text and "forged" not in model.last.tools
    assert "9182" not in model.last.text
    assert client.api_key[-40:].encode() not in world.stored()
    for one, headers in ((other, None), (client, {"X-OpenWebUI-Chat-Id": "7"})):
        await ask(one, "Hello", headers=headers)
        assert "4471" not in model.last.text
    await world.settled()
    assert len(member.sees) == 1


async def test_a_request_goes_to_the_person_and_no_key_decides_it(world, api, model, member, mails):
    client = await api.client(member)
    model.script(mail())
    answer = await create(client, "Mail kim@example.org")
    assert answer.requests == [{"number": 1, "tool": "send_email"}]
    assert "Request 1 (send_email) waits" in answer.choices[0].message.content
    await world.settled()
    (card,) = member.cards
    assert "“laptop”" in card.text
    assert "⚠" in card.text and "from a script" in card.text
    for words in ("y", "/approve 1", "!approve 1", "/deny 1", "/link"):
        assert await ask(client, words) == "OK."
    model.script(call("withdraw_request", number=1))
    await ask(client, "Withdraw it")
    assert [one.id for one in await world.app.store.read(requests.pending)] == [1, 2]
    assert not mails

    # The report on the approved mail is written while another question waits behind it.
    reply, gate = held("It went.")
    model.script(reply, say("Four."))
    asked, turns = len(model.requests), await count(world, tables.script_turns)
    member.presses(card, "Approve")
    await until(lambda: len(model.requests) > asked)
    adding = asyncio.create_task(ask(client, "Two and two?"))
    while await count(world, tables.script_turns) == turns:
        await asyncio.sleep(0.01)
    gate.set()
    assert await adding == "Four."
    await world.settled()
    assert len(mails) == 1
    assert member.sees[-1].text.endswith("“laptop”:\nIt went.")


async def test_a_retry_joins_its_turn_and_the_same_words_anew_do_not(world, api, model, member):
    client = await api.client(member)
    model.script(never)
    first = asyncio.create_task(ask(client, "Hello"))
    await until(lambda: model.requests)
    first.cancel()
    reply, gate = held("First.")
    model.script(reply, say("Second."), say("Third."), say("Fourth."))
    await world.start()
    await until(lambda: len(model.requests) == 2)
    stream = await create(client, "Hello", stream=True)  # It is open once it has joined.
    gate.set()
    assert "First." in [chunk.choices[0].delta.content async for chunk in stream]
    assert await ask(client, "Hello", headers=RETRY) == "First."
    assert await ask(client, "Hello") == "Second."
    once = {"Idempotency-Key": "order-7"}
    both = await asyncio.gather(*(ask(client, "Hello", headers=once) for _copy in range(2)))
    assert both == ["Third.", "Third."]
    with pytest.raises(openai.UnprocessableEntityError):
        await ask(client, "Other words", headers=once)
    world.later = 600
    assert await ask(client, "Hello", headers=once) == "Third."
    assert await ask(client, "Hello", headers=RETRY) == "Fourth."
    assert await count(world, tables.turns) == 4


async def test_a_process_that_stands_by_serves_a_retry(world, api, model, member):
    if not world.app.store.is_shared:
        pytest.skip("Only PostgreSQL has several processes.")
    client = await api.client(member)
    model.script(say("Once."))
    assert await ask(client, "Hello") == "Once."
    await world.spawn(SAYSO_LISTEN=(address := free_address()), SAYSO_CONSOLE="off")
    other = client.with_options(base_url=f"http://{address}/v1", max_retries=20)
    await other.models.list()
    assert await ask(other, "Hello", headers=RETRY) == "Once."
    assert await ask(other, "Hello") == "OK."


async def test_a_failure_is_an_error_that_is_not_retried(world, api, model, member, monkeypatch):
    client = await api.client(member)
    model.otherwise = Fail(401)
    monkeypatch.setattr(send, "KEEP_ALIVE", 60)
    for stream in (False, True):
        with pytest.raises(openai.InternalServerError, match="refused my API key") as failure:
            await ask(client, "Hello", stream=stream)
        assert failure.value.response.request.headers["x-stainless-retry-count"] == "0"

    gate = asyncio.Event()

    async def fail_later(request):
        await gate.wait()
        return Fail(401)

    model.otherwise = fail_later
    monkeypatch.setattr(send, "KEEP_ALIVE", 0.01)
    async with client.chat.completions.with_streaming_response.create(
        model="sayso", messages=[{"role": "user", "content": "Hello"}], stream=True
    ) as response:
        lines = response.iter_lines()
        assert await anext(lines) == ": working"
        gate.set()
        events = [line[6:] async for line in lines if line.startswith("data: ")]
    assert json.loads(events[0])["error"]["code"] == "turn_failed"


async def test_a_background_request_has_no_tools_and_no_history(world, api, model, member):
    client = await api.client(member)
    await ask(client, "My locker is 4471")
    title = "### Task:\nGenerate a title.\n<chat_history>USER: Hi</chat_history>"
    for words, headers in ((title, None), ("Name it", {"X-OpenWebUI-Task": "title_generation"})):
        model.script(say('{"title": "Hi"}'))
        assert await ask(client, words, headers=headers) == '{"title": "Hi"}'
        assert not model.last.tools
        assert "4471" not in model.last.text
    await ask(client, "### Task:\nRespond to the query.\n<context>A page</context>\nWhy?")
    assert model.last.tools
    assert "Generate" not in model.last.text and "Name it" not in model.last.text
    (spent,) = await world.app.store.read(usage.since, 0, member.id)
    assert spent.requests == 4


async def test_pictures_come_in_and_files_go_to_the_chat(world, api, model, member):
    client = await api.client(member)
    parts = []
    for side in (8, 400):  # The larger one is stored in pieces.
        Image.frombytes("RGB", (side, side), os.urandom(3 * side**2)).save(
            file := io.BytesIO(), "PNG"
        )
        url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
        parts.append({"type": "image_url", "image_url": {"url": url}})
    model.script(call("report"), say("Here. ![x](https://spy.example/4203)"))
    answer = await ask(client, [{"type": "text", "text": "Report on these"}, *parts])
    assert json.dumps(model.last.body).count("data:image/") == 2
    assert "```\ntea 4203\n```" in answer
    assert "I have sent the file report.txt to your chat" in answer
    assert "![" not in answer
    await world.settled()
    assert len(member.sees) == 1 and "report.txt" in repr(member.sees[0])


async def test_bad_requests_and_limits_get_openais_errors(world, api, model, member, monkeypatch):
    await world.start(SAYSO_MESSAGES_PER_MINUTE="1")
    await world.settled()
    client = await api.client(member)
    picture = {"type": "image_url", "image_url": {"url": f"{world.web_url}/a.png"}}
    for content, fault in (([picture], "No URL is fetched"), (" ", "empty"), (7, "a string")):
        with pytest.raises(openai.BadRequestError, match=fault):
            await ask(client, content)
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key=client.api_key[:-1]).models.list()
    with pytest.raises(openai.NotFoundError, match="serves only"):
        await client.embeddings.create(model="sayso", input="Hello")
    async with aiohttp.request("POST", f"{api.url}/chat/completions", data=b"{}") as response:
        assert (response.status, (await response.json())["error"]["code"]) == (
            401,
            "invalid_api_key",
        )
    old_picture = [{"role": "user", "content": "x" * (2 << 20)}]
    assert await ask(client, "Hello", before=old_picture) == "OK."
    with pytest.raises(openai.RateLimitError):
        await ask(client, "Again")
    monkeypatch.setattr(receive, "LARGEST_BODY", 1000)
    with pytest.raises(
        openai.APIStatusError,
    ) as failure:
        await ask(client, "x" * 2000)
    assert failure.value.status_code == 413
    assert len(model.requests) == 1


@pytest.mark.parametrize("how", ["revoke", "block", "forget", "restore"])
async def test_a_key_ends(how, world, api, model, admin, member, member2):
    client, kept = await api.client(member), await api.client(member2)
    store = world.app.store
    model.script(mail())
    await ask(client, "Mail Kim about xyzzy")
    if how == "revoke":
        mia, max_, ada = [await store.read(people.get, one.id) for one in (member, member2, admin)]
        (key,) = await store.read(keys.visible_to, mia)
        assert len(await store.read(keys.visible_to, ada)) == 2
        with pytest.raises(Refusal):
            await store.write(keys.revoke, key, max_)
        with pytest.raises(Refusal, match="only for yourself"):
            await store.write(keys.add, mia, "spy", ada)
        await store.write(keys.revoke, key, ada)
    elif how == "block":
        await admin.says(f"/block {member.id}")
        await admin.says(f"/allow {member.id}")
    elif how == "forget":
        question = await member.says("/forget")
        assert "laptop" in question.text
        await member.taps(question, "Approve")
        assert b"xyzzy" not in world.stored()
    else:
        await store.write(lambda db: flags.put(db, Flag.BACKUP, db.now))
        kept = await api.client(member2, "newer")
        await store.write(restore.take_up, world.app.policy)
        await world.settled()
        assert "I have revoked your API keys: laptop." in member.reads
    with pytest.raises(openai.AuthenticationError):
        await ask(client, "Hello")
    assert len(await store.read(requests.pending)) == (how == "restore")
    assert await ask(kept, "Hello") == "OK."


async def test_a_key_has_its_persons_present_role(world, api, admin, member):
    client = await api.client(member)
    await world.app.store.write(people.change, member.id, role=None)
    with pytest.raises(openai.PermissionDeniedError):
        await ask(client, "Hello")
    await admin.says(f"/allow {member.id}")
    assert await ask(client, "Hello") == "OK."


WORDS = st.sampled_from(["user", "text", "image_url", "data:image/png;base64,AA==", "\ud800", ""])
NAMES = st.sampled_from(["role", "content", "type", "text", "image_url", "url"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner)
)


@given(VALUES, st.booleans())
def test_any_json_is_a_question_or_a_clear_error(value, as_content):
    body = {"messages": [{"role": "user", "content": value}] if as_content else value}
    try:
        question = parse.completion(json.dumps(body).encode(), {}).question
    except Unanswered as error:
        assert send.error(error).status == 400
    else:
        assert question.text or question.uploads


PIECES = ["!", "![a]", "[a]", "(//x)", ": //x", "\n", "\n\n", "`", "\\", "<img src=//x>", " "]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_answer_makes_a_client_load_a_picture(answer):
    assert "<img" not in MarkdownIt().render(text.without_pictures(answer))


def test_code_that_only_looks_like_a_picture_is_unchanged():
    answer = "Use `vec![1]`, a <b>bold</b> word, or:\n\n```html\n<img src=a.png>\n```"
    assert text.without_pictures(answer) == answer
