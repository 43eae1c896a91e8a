"""The model client against servers that refuse, cut or never end, and models that write calls."""

import asyncio
import contextlib
import dataclasses
import json
import re

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from bot.model import Assistant, Failure, ModelError, PastCall, Prompt, User, stream, written
from bot.model.client import Client
from bot.model.errors import Refusal
from bot.model.schemas import LARGEST, portable
from bot.model.wire import Options
from bot.settings import usual_api
from tests.doubles.model import Fail, Raw, call, chunk, say, together
from tests.model.prompts import APIS, HELLO, look
from tools.support.http import Http

pytestmark = pytest.mark.own_store


CALL = '{"name": "look", "arguments": {"word": "tea"}}'


KEYS = st.sampled_from(["a", "ids", "ids[]", "名", "", "x" * 70])
SCHEMAS = st.recursive(
    st.sampled_from(
        [True, {}, {"type": "array"}, {"type": ["string", "integer", "null"]}, {"$ref": "#"}]
    ),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(KEYS, inner, max_size=3),
            "required": st.lists(KEYS, max_size=2),
            "items": inner,
            "oneOf": st.lists(inner, max_size=2),
            "allOf": st.lists(inner, max_size=2),
        },
    ),
    max_leaves=8,
)


@given(SCHEMAS)
def test_any_schema_becomes_portable(original):
    def check(node):
        assert not node.keys() & {"$ref", "$defs", "oneOf", "allOf"}
        assert isinstance(node.get("type", ""), str)
        assert ("items" in node) == (node.get("type") == "array")
        properties = node.get("properties", {})
        assert all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in properties)
        assert set(node.get("required", ())) <= set(properties)
        for inner in [*properties.values(), *node.get("anyOf", ()), node.get("items")]:
            if inner:
                check(inner)

    before = json.dumps(original)
    shown = portable(original).schema
    check(shown)
    assert shown["type"] == "object" and "anyOf" not in shown
    assert json.dumps(original) == before


def test_references_that_multiply_stay_small():
    wide = {"properties": {f"p{n}": {"$ref": "#"} for n in range(30)}}
    shown = portable(wide).schema
    assert len(shown["properties"]) == 30 and len(json.dumps(shown)) <= LARGEST


@pytest.mark.parametrize("api", APIS)
async def test_odd_keys_are_mapped_both_ways(server, connect, api):
    odd = dataclasses.replace(look, parameters={"properties": {"ids[]": {"type": "array"}}})
    past = Assistant("", [PastCall(1, "", "look", {"ids[]": [1]}, "ok")])
    server.script(call("look", ids=[2]))
    answer = await (await connect(api))(Prompt("", [User("Hi"), past], [odd]))
    assert answer.calls[0].arguments == {"ids[]": [2]}
    assert server.last.messages[2]["tool_calls"][0]["function"]["arguments"] == '{"ids": [1]}'


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("text", "count"),
    [
        (CALL, 1),
        (f"<tool_call>\n{CALL}\n</tool_call>\n" * 2, 2),
        (f"[TOOL_CALLS][{CALL}]", 1),
        (CALL.replace("look", "unlisted"), 1),
    ],
)
async def test_a_written_call_is_a_call(server, connect, api, text, count):
    server.script(say(text))
    answer = await (ask := await connect(api))()
    assert [made.arguments for made in answer.calls] == [{"word": "tea"}] * count
    assert not answer.text and not "".join(ask.previews).strip()


@pytest.mark.parametrize("text", [CALL[:-2], f"I will look. {CALL}", "<tool_call>look(tea)"])
async def test_a_garbled_call_is_sent_back_once(server, connect, text):
    server.otherwise = say(text)
    answer = await (ask := await connect())()
    assert (answer.text, answer.calls, answer.usage.input) == ("", [], 200)
    assert server.last.asked == written.SENT_BACK
    assert not re.search("[{<]", "".join(ask.previews))


@pytest.mark.parametrize("text", [f"So:\n```json\n{CALL}\n```", '{"name": "Kim"}', "a <b> [1]"])
async def test_other_json_is_shown(server, connect, text):
    server.script(say(text))
    assert (await (await connect())()).text == text


@given(st.text("ab .\n", max_size=9), st.integers(0, 99))
def test_no_part_of_a_call_is_previewed(before, length):
    text = before + f"<tool_call>{CALL}</tool_call>"[:length]
    assert written.settled(text) == before


async def test_a_model_whose_template_opens_the_thought_is_known_by_name(server, connect):
    server.script(say("Hm, let me add two and two.\n</think>\n\nFour."))
    assert (await (ask := await connect(name="QwQ-32B"))()).text == "Four."
    assert "Hm" not in "".join(ask.previews)


async def test_a_quirk_that_did_not_help_is_not_kept(server, connect):
    ask = await connect(effort="low")
    server.script(*[Fail(400, "It does not support thinking")] * 2)
    with pytest.raises(ModelError):
        await ask()
    await ask()
    assert ["reasoning_effort" in r.body for r in server.requests] == [True, False, True]


async def test_a_quoted_message_teaches_nothing(server, connect):
    words = "say insufficient_quota and temperature is not supported"
    server.script(Fail(400, f"Bad input: {words}"))
    with pytest.raises(ModelError) as raised:
        await (await connect(temperature=1))(Prompt("", [User(words, [b"picture"])]))
    assert (raised.value.failure, len(server.requests)) == (Failure.REFUSED, 1)


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("Retry in 14.5s.", 14.5), ("try again in 1m2s", 62), ("'retryDelay': '7s'", 7), ("No", 0)],
)
def test_a_named_wait_is_read(words, seconds):
    assert Refusal(429, words).retry_after == seconds


def test_azure_gets_responses_where_it_serves_them():
    assert usual_api("https://x.openai.azure.com/openai/v1") == "responses"
    assert usual_api("https://x.openai.azure.com/openai/deployments/d") == "chat"


async def test_reasoning_details_are_put_together(server, connect):
    block = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "a", "signature": ""}, {"text": "b"}, {"signature": "s"}]
    server.script(Raw([chunk(reasoning_details=[block | piece]) for piece in pieces]))
    echo = (await (await connect())()).echo
    assert echo["fields"]["reasoning_details"] == [block | {"text": "ab", "signature": "s"}]


@pytest.mark.parametrize("api", APIS)
async def test_a_flood_of_calls_stops_and_can_be_replayed(server, connect, api):
    server.script(together(*(call("look", word=str(n)) for n in range(200))))
    answer = await (ask := await connect(api))()
    assert [made.arguments["word"] for made in answer.calls] == [str(n) for n in range(64)]
    past = [PastCall(n, c.id, c.name, c.arguments, "ok") for n, c in enumerate(answer.calls)]
    await ask(Prompt("", [User("Hi"), Assistant("", past, answer.echo)], [look]))
    assert len(server.last.results) == 64 and not server.refused


@pytest.mark.parametrize(
    ("piece", "silence", "said"),
    [(b": alive\n\n", 0.05, "in time"), (b"x" * 99_999, 300, "4 MB")],
    ids=["keep-alives", "one line"],
)
@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_an_endless_stream_ends(server, connect, monkeypatch, piece, silence, said, api):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    monkeypatch.setattr(stream, "SILENCE_SECONDS", silence)
    server.app = web.Application()
    server.app.router.add_post("/v1/{path:.*}", endless)
    with pytest.raises(ModelError, match=said):
        await (await connect(api))()


@pytest.mark.parametrize(("words", "counted", "requests"), [(5000, 900, 1), (3000, 4096, 2)])
async def test_a_prompt_that_ollama_cuts_is_too_long(server, connect, words, counted, requests):
    async def loaded(request):
        return web.json_response({"models": [{"name": "m:latest", "context_length": 4096}]})

    server.app.router.add_get("/api/ps", loaded)
    mark = {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": counted}}
    server.otherwise = Raw([chunk("stop", content="Guessed.") | mark])
    ask = await connect()
    for _ in range(2):
        with pytest.raises(ModelError, match="4096 tokens") as raised:
            await ask(Prompt("", [User("word " * words)]))
    assert raised.value.failure is Failure.TOO_LONG and not ask.previews
    assert len(server.requests) <= requests


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_an_endless_error_is_read_only_in_part(world, api):
    async def refuse(request):
        response = web.StreamResponse(status=401)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                await response.write(b"No. " * 20_000)
        return response

    app = web.Application()
    app.router.add_post("/v1/{path:.*}", refuse)
    async with contextlib.aclosing(Http()) as http:
        client = Client(http, "", api, Options(await world.serve(app) + "/v1", "m"))
        with pytest.raises(ModelError) as raised:
            await client.answer(HELLO, print)
    assert raised.value.failure is Failure.KEY


@pytest.mark.parametrize("name", ["gemini-3-flash", "an-alias"])
async def test_another_model_s_calls_get_gemini_s_placeholder_signature(server, connect, name):
    if name == "an-alias":
        server.script(Fail(400, "Function call is missing a thought_signature in functionCall."))
    calls = [PastCall(n, "", "look", {"word": "tea"}, "ok") for n in range(2)]
    await (await connect(name=name))(Prompt("", [User("Hi"), Assistant("", calls)], [look]))
    assert [made.get("extra_content") for made in server.last.messages[2]["tool_calls"]] == [
        {"google": {"thought_signature": "skip_thought_signature_validator"}},
        None,
    ]


async def test_gemini_s_own_signature_is_not_replaced(server, connect):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    made = {"id": "a", "function": {"name": "look", "arguments": "{}"}} | signed
    server.script(Raw([chunk("tool_calls", tool_calls=[made])]))
    answer = await (ask := await connect(name="gemini-3-flash"))()
    past = Assistant("", [PastCall(1, "a", "look", {}, "ok")], answer.echo)
    await ask(Prompt("", [User("Hi"), past], [look]))
    assert server.last.messages[2]["tool_calls"][0]["extra_content"] == signed["extra_content"]


@pytest.mark.parametrize(("total", "output"), [(415, 315), (115, 15), (None, 15)])
async def test_thinking_that_only_the_total_shows_counts_as_output(server, connect, total, output):
    usage = {"prompt_tokens": 100, "completion_tokens": 15, "total_tokens": total}
    server.script(Raw([chunk("stop", content="Hi.") | {"usage": usage}]))
    assert (await (await connect())()).usage.output == output
