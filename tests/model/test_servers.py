"""The quirks of compatible servers, each as its stream really looks."""

import asyncio
import json
import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.chat import ChatDraft
from bot.model.wire import Options
from tests.doubles.model import Fail, Raw, call, chunk, mail, say

BOSTON, BEIJING = '{"location": "Boston"}', '{"location": "Beijing"}'


def piece(arguments=None, name="get_current_weather", **fields):
    return chunk(tool_calls=[fields | {"function": {"name": name, "arguments": arguments}}])


STREAMS = {
    "no index": [piece(BOSTON, id="a"), piece(BEIJING, id="b"), chunk("stop")],
    "no id": [piece(BOSTON, index=0), piece(BEIJING, index=1)],
    "neither": [piece(BOSTON), piece(BEIJING)],
    "one index for all": [piece(BOSTON, id="a", index=0), piece(BEIJING, id="b", index=0)],
    "one id for all": [piece(BOSTON, id="a", index=0), piece(BEIJING, id="a", index=1)],
    "objects": [piece(json.loads(BOSTON), id="a"), piece(json.loads(BEIJING), id="b")],
    "empty ids, interleaved": [
        {"choices": []},
        {"choices": [{"delta": None}]},
        piece(BOSTON[:5], id="a", index=0),
        piece(BEIJING[:5], id="b", index=1),
        piece(BOSTON[5:], name="", id="", index=0),
        piece(BEIJING[5:], id="", index=1),
    ],
}


@pytest.mark.parametrize("server", STREAMS)
async def test_two_streamed_calls_stay_two(bot, model, member, server):
    model.script(Raw(STREAMS[server]), Raw(STREAMS[server]))
    await member.says("Weather?")
    assert ["21.7" in result for result in model.last.results] == [True, False] * 2
    assert "-3.4" in model.last.results[1]


@given(
    st.lists(st.dictionaries(st.text(max_size=5), st.text(max_size=20), max_size=3), max_size=4),
    st.integers(1, 9),
    st.booleans(),
    st.booleans(),
)
def test_calls_survive_any_chunking(arguments, size, with_index, with_id):
    draft = ChatDraft(Options("", ""), "")
    for number, values in enumerate(arguments):
        text, place = json.dumps(values), {"index": number} if with_index else {}
        draft.take(piece("", name="f", **place, **{"id": f"c{number}"} if with_id else {}))
        for start in range(0, len(text), size):
            draft.take(piece(text[start : start + size], name=None, **place))
    assert [made.arguments for made in draft.finish().calls] == arguments


async def test_vendor_fields_go_back_only_to_the_server_that_sent_them(bot, model, member):
    signature = {"google": {"thought_signature": "sig"}}
    model.script(
        Raw(
            [
                chunk(reasoning_content="Let me "),
                chunk(reasoning_content="look."),
                piece(BOSTON, id="a"),
                chunk(tool_calls=[{"extra_content": signature}]),
            ]
        )
    )
    await member.says("Weather?")
    asked = model.last.messages[2]
    assert asked["reasoning_content"] == "Let me look." and "look" not in member.reads
    assert asked["tool_calls"][0]["extra_content"] == signature

    await bot.start(OPENAI_MODEL="another")
    await member.says("And now?")
    assert not re.search("reasoning_content|extra_content", json.dumps(model.last.body))


async def test_responses_are_not_stored_and_are_replayed_in_order(world, model, member):
    await world.start(SAYSO_MODEL_API="responses")
    model.script(call("get_current_weather", location="Boston"), say("Mild."))
    await member.says("Weather?")
    await member.says("Thanks")
    body = model.last.body
    assert body["store"] is False and all(tool["strict"] is False for tool in body["tools"])
    assert [item.get("type", item.get("role")) for item in body["input"]] == [
        *("developer", "user", "user", "reasoning", "function_call", "function_call_output"),
        *("reasoning", "message", "user"),
    ]
    assert body["input"][7]["phase"] == "final"


async def test_a_history_carries_over_to_another_format(bot, model, member, monkeypatch):
    monkeypatch.setattr("bot.agent.folding.saving", lambda turn: 0)
    for api in ("responses", "functions", "chat", "messages", "responses"):
        await bot.start(SAYSO_MODEL_API=api)
        model.script(call("get_current_weather", location="Boston"))
        assert (await member.says("Weather?")).text.startswith("OK.")
    assert len(model.last.results) == 5


@pytest.mark.parametrize(
    ("api", "expected"),
    [
        ("chat", {"temperature": 0.3, "max_tokens": 500, "reasoning_effort": "low"}),
        (
            "responses",
            {"temperature": 0.3, "max_output_tokens": 500, "reasoning": {"effort": "low"}},
        ),
        ("messages", {"temperature": 0.3, "output_config": {"effort": "low"}}),
    ],
)
async def test_options_are_sent_only_when_set(world, model, member, api, expected):
    await world.start(SAYSO_MODEL_API=api)
    await member.says("Hello")
    assert not expected.keys() & model.last.body.keys()
    await world.start(
        SAYSO_TEMPERATURE="0,3",
        SAYSO_MAX_OUTPUT_TOKENS="500",
        SAYSO_REASONING_EFFORT="Low",
        SAYSO_SYSTEM_PROMPT="You are a pirate.",
    )
    await member.says("Hello")
    assert {name: model.last.body[name] for name in expected} == expected
    assert model.last.system.startswith("You are a pirate.") and "never invent" in model.last.system


async def test_a_strict_server_is_adapted_to(world, model, member):
    def strict(request):
        roles = [message["role"] for message in request.messages]
        ids = [m["tool_call_id"] for m in request.messages if m["role"] == "tool"]
        if "stream_options" in request.body:
            return Fail(422, "Extra inputs are not permitted: stream_options")
        if "max_tokens" in request.body:
            return Fail(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if not all(re.fullmatch("[A-Za-z0-9]{9}", id) for id in ids):
            return Fail(400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
        if "tool user" in " ".join(roles):
            return Fail(400, "Unexpected role 'user' after role 'tool'")
        return say("Sent.") if ids else mail()

    await world.start(SAYSO_MAX_OUTPUT_TOKENS="500")
    model.otherwise = strict
    await member.taps(await member.says("Mail Kim"), "Approve")
    assert member.sees[-1].text == "Sent."


@pytest.mark.parametrize(
    "failure",
    [
        Fail(503),
        Fail(429, code="rate_limit_exceeded", headers={"retry-after-ms": "20"}),
        Raw([chunk(content="Half an")], done=False),
        Raw([chunk(content="Half an"), {"error": {"message": "Overloaded"}}]),
        Raw(["not an event"]),
    ],
)
async def test_a_passing_failure_is_retried(bot, model, member, failure):
    model.script(failure, failure, say("Whole."))
    await member.says("Hello")
    assert member.reads == "Whole."


async def test_retry_after_is_obeyed(bot, model, member):
    model.script(Fail(429, headers={"Retry-After": "7"}))
    with mock.patch("bot.model.client.asyncio", wraps=asyncio) as waiting:
        waiting.sleep = mock.AsyncMock()
        assert (await member.says("Hello")).text == "OK."
    waiting.sleep.assert_awaited_once_with(7)


async def test_a_server_that_stays_down_is_said_to_be(bot, model, member):
    model.otherwise = Fail(500)
    assert "not answering" in (await member.says("Hello")).text
    assert len(model.requests) == 5


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<think>Hm.</think>\nFour.", "Four."),
        ("<thought>Hm.</thought>[THINK]So.[/THINK]Four.", "Four."),
        ("Four.\n</think>\nOr so.", "Four.\nOr so."),
        ("Four.</think>", "Four."),
        ("Models write <think> and </think> tags.", "Models write <think> and </think> tags."),
    ],
)
async def test_reasoning_is_not_shown(bot, model, member, written, shown):
    model.script(say(written))
    assert (await member.says("2+2?")).text == shown


async def test_a_character_split_between_chunks_is_put_together(bot, model, member):
    model.script(
        Raw([chunk(content="a\u2028b \ud83d", reasoning_content="\ud83d"), chunk(content="\ude00")])
    )
    assert (await member.says("Smile")).text == "a\u2028b 😀"
    assert (await member.says("Again")).text == "OK."
