"""Anthropic's Messages API, against a stand-in that signs its thinking and keeps a cache."""

import asyncio
import base64
import contextlib
import dataclasses
import io
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bot.model import Assistant, Failure, ModelError, PastCall, Prompt, Usage, User, messages
from bot.model.choice import CANNOT_LISTEN, Models
from bot.model.client import Client
from bot.model.wire import Options
from bot.settings import usual_api
from tests.doubles import claude
from tests.doubles.model import Fail, Raw, Reply, call, mail, say, together
from tests.doubles.services import Proxy
from tests.model.prompts import HELLO, after, look
from tools import ToolError
from tools.support.http import Http

pytestmark = pytest.mark.own_store


def thoughts(request):
    return claude.blocks(request.body, *claude.THOUGHTS)


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/"])
async def test_anthropic_s_address_works_with_or_without_its_version(server, connect, path):
    assert usual_api(f"https://api.anthropic.com{path}") == "messages"
    ask = await connect("messages", path=path)
    assert (await ask()).text == "OK."
    assert await ask.client.models() == ["scripted"]


async def test_thinking_goes_back_in_its_place_and_is_never_shown(server, connect):
    ask = await connect("messages")
    server.script(Reply("Looking.", together(call("look", word="a"), call("look")).calls))
    answer = await ask()
    await ask(after(HELLO, answer))
    assert [made.arguments for made in answer.calls] == [{"word": "a"}, {}]
    assert [block["type"] for block in server.last.body["messages"][1]["content"]] == [
        *("thinking", "text", "redacted_thinking", "tool_use", "redacted_thinking", "tool_use")
    ]
    assert len(server.requests) == 2
    assert "Hm" not in "".join(ask.previews)


TEXTS = st.sampled_from(["", " ", "Yes.", "é\n"])
STEPS = st.tuples(
    st.sampled_from(["none", "system", "tools", "result", "summary", "note", "echo"]),
    TEXTS,
    st.integers(0, 2),
    st.integers(0, 99),
)


def disturbed(prompt, change, number, text):
    """Change the prompt's past in one of the ways in which the agent does."""
    past = list(prompt.messages)
    place = number % len(past)
    if change == "system":
        return dataclasses.replace(prompt, system=text)
    if change == "tools":
        return dataclasses.replace(prompt, tools=[] if prompt.tools else [look])
    if change == "summary":
        past[:place] = [User(text)]
    elif change == "note":
        past.insert(place, User(text))
    elif change == "echo" and isinstance(past[place], Assistant):
        past[place] = dataclasses.replace(past[place], echo=None)
    elif change == "result" and isinstance(past[place], Assistant):
        calls = [dataclasses.replace(made, result=text) for made in past[place].calls]
        past[place] = dataclasses.replace(past[place], calls=calls)
    return dataclasses.replace(prompt, messages=past)


@given(st.lists(STEPS, max_size=6))
def test_no_change_to_the_past_makes_a_request_that_is_refused(steps):
    server, options, prompt, is_fresh = claude.Claude(), Options("", "m"), HELLO, False
    for change, text, count, number in steps:
        prompt = disturbed(prompt, change, number, text)
        body = messages.body(prompt, options, "messages")
        assert server.fault(body, {"anthropic-version": ""}) is None
        assert not server.has_stale_thinking(body)
        if is_fresh and change == "none":
            assert body["messages"][-2]["content"][0]["type"] == "thinking"
        draft = messages.MessagesDraft(options, options.origin("messages"))
        draft.begin(body)
        for event in server.events(body, Reply(text, [call("look").calls[0] for _ in "x" * count])):
            draft.take(event)
        prompt, is_fresh = after(prompt, draft.finish(), text), bool(count)


async def test_thinking_that_the_server_refuses_is_left_out_from_then_on(server, connect):
    ask = await connect("messages")
    first = after(HELLO, await ask())
    server.claude.secret = "another account's"
    second = after(first, await ask(first))
    await ask(second)
    assert [len(thoughts(request)) for request in server.requests] == [0, 1, 0, 1]


async def test_each_request_of_a_long_tool_loop_reads_the_last_from_the_cache(server, connect):
    ask, prompt, sent = await connect("messages"), HELLO, 0
    for count in (1, 30, 0, 2, 15, 1, 1):
        server.script(together(*(call("look") for _ in range(count))) if count else say("So."))
        answer = await ask(prompt)
        assert answer.usage == Usage(answer.usage.input, sent, 20, answer.usage.input - sent)
        prompt, sent = after(prompt, answer), answer.usage.input


async def test_a_prompt_that_will_not_recur_is_not_written_to_the_cache(connect):
    answer = await (await connect("messages"))(Prompt("Summarise.", [User("All of it.")]))
    assert answer.usage == Usage(20, 0, 20, 0)


@pytest.mark.parametrize(
    ("effort", "thinking", "level"),
    [("none", "disabled", "low"), ("minimal", "adaptive", "low"), ("max", "adaptive", "max")],
)
async def test_settings_are_translated(server, connect, effort, thinking, level):
    ask = await connect("messages", effort=effort, temperature=1.5, max_output=500)
    await ask(dataclasses.replace(HELLO, must_call="look"))
    expected = {
        "thinking": {"type": thinking},
        "output_config": {"effort": level},
        "temperature": 1,
        "max_tokens": 500,
        "tool_choice": {"type": "tool", "name": "look"},
    }
    assert {name: server.last.body[name] for name in expected} == expected


async def test_what_a_model_refuses_is_left_out(server, connect):
    refusals = {
        "thinking": "adaptive thinking is not supported on this model",
        "output_config": "This model does not support the effort parameter.",
        "temperature": "`temperature` is deprecated for this model.",
        "tool_choice": "Thinking may not be enabled when tool_choice forces tool use.",
    }

    def strict(request):
        if request.body["max_tokens"] > 8192:
            return Fail(400, "max_tokens: 32000 > 8192, which is the maximum allowed")
        refused = [words for name, words in refusals.items() if name in request.body]
        return Fail(400, refused[0]) if refused else say("Fine.")

    server.otherwise = strict
    ask = await connect("messages", effort="high", temperature=0.5)
    for _ in range(2):
        assert (await ask(dataclasses.replace(HELLO, must_call="look"))).text == "Fine."
    assert len(server.requests) == 5 + 2


@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn", "model_context_window_exceeded"])
async def test_an_unfinished_answer_is_cut_short(server, connect, reason):
    server.script(Reply("Well,", call("look", raw='{"word": "t').calls, reason))
    answer = await (await connect("messages"))()
    assert answer.cut_short
    assert "cut off" in answer.calls[0].fault


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Reply(calls=call("look").calls, finish="refusal"), Failure.REFUSED),
        (Fail(400, "Your credit balance is too low to access the Anthropic API."), Failure.QUOTA),
        (Fail(429, "enforced_spend_limit_reached"), Failure.QUOTA),
        (Fail(400, "prompt is too long: 210000 tokens > 200000 maximum"), Failure.TOO_LONG),
        (Fail(413, code="request_too_large"), Failure.TOO_LONG),
        (Fail(401, code="authentication_error"), Failure.KEY),
        (Fail(403, code="permission_error"), Failure.KEY),
        (Fail(404, "model: m", "not_found_error"), Failure.NO_SUCH_MODEL),
    ],
)
async def test_a_lasting_failure_is_named_and_not_retried(server, connect, reply, failure):
    server.script(reply)
    with pytest.raises(ModelError) as raised:
        await (await connect("messages"))()
    assert (raised.value.failure, len(server.requests)) == (failure, 1)


async def test_passing_failures_are_retried(server, connect):
    def broken(*ending):
        return lambda r: Raw([*server.claude.events(r.body, say("Half"))[:9], *ending], done=False)

    overload = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    limited = Fail(429, code="rate_limit_error", headers={"retry-after": "0"})
    server.script(broken(overload), broken(), Fail(529), limited, say("Whole."))
    assert (await (await connect("messages"))()).text == "Whole."


async def test_a_picture_that_is_too_large_is_scaled_down(server, connect):
    def sent(request):
        source = claude.blocks(request.body, "image")[0]["source"]
        picture = Image.open(io.BytesIO(base64.b64decode(source["data"])))
        assert source["media_type"] == picture.get_format_mimetype()
        return picture.size

    Image.new("L", (90, 9000)).save(file := io.BytesIO(), "PNG")
    server.script(Fail(400, "At least one of the image dimensions exceed max allowed size: 8000"))
    await (await connect("messages"))(Prompt("", [User("", [file.getvalue()])]))
    assert list(map(sent, server.requests)) == [(90, 9000), (20, 2000)]


async def test_a_gateway_s_odd_call_id_is_replaced(server, connect):
    echo = (await (ask := await connect("messages"))()).echo
    past = Assistant("", [PastCall(7, "functions.look:0", "look", {}, "ok")], echo)
    await ask(Prompt("", [User("Hi"), past], [look]))
    assert [use["id"] for use in claude.blocks(server.last.body, "tool_use")] == ["c00000007"]


@pytest.mark.parametrize("key", ["", "our-key"])
async def test_nothing_from_anthropic_s_variables_is_sent(server, connect, monkeypatch, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret-1")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "secret-2")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: secret-3\nauthorization: secret-4")
    await (await connect("messages", key=key))()
    assert "secret" not in str(server.last.headers)
    assert server.last.headers["Authorization"] == f"Bearer {key or 'none'}"


async def test_a_voice_note_is_not_sent_to_anthropic():
    async with contextlib.aclosing(Http()) as http:
        client = Client(http, "", "messages", Options("https://api.anthropic.com/v1", "m"))
        with pytest.raises(ToolError) as raised:
            await Models({"m": client}, None, client).transcribe("note.ogg", b"OggS")
    assert str(raised.value) == CANNOT_LISTEN


@pytest.mark.parametrize(("api", "library"), [("messages", "anthropic"), ("chat", "openai")])
def test_only_the_library_that_is_needed_is_imported(api, library):
    program = f"""
import sys
from bot.runtime.models import Http, Settings, models
models(Settings(openai_model="m", model_api="{api}"), Http())
print(*{{"anthropic", "openai"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [library]


async def test_a_conversation_goes_on_through_a_decision_and_a_refusal(world, model, member):
    await world.start(SAYSO_MODEL_API="messages")
    model.script(mail())
    card = await member.says("Mail Kim")
    await member.says("Meanwhile")
    await member.taps(card, "Approve")
    model.otherwise = lambda r: say("", finish="refusal") if "poison" in r.text else say("Fine.")
    assert "refused" in (await member.says("poison")).text
    assert (await member.says("Hello")).text == "Fine."
    assert "Meanwhile" in model.last.text
    assert not any(model.claude.has_stale_thinking(request.body) for request in model.requests)


async def test_a_fallback_in_another_format_gets_no_thinking(world, model, member, server):
    url = await world.serve(server.app) + "/v1"
    await world.start(SAYSO_MODEL_API="messages", SAYSO_FALLBACK_MODEL="f", SAYSO_FALLBACK_URL=url)
    model.script(call("get_current_weather", location="Boston"), Fail(402, code="billing_error"))
    await member.says("Weather?")
    assert "21.7" in server.last.results[0]
    assert "Hm, hm." not in str(server.last.body)
    assert (await member.says("Thanks")).text == "OK."
    assert len(thoughts(model.last)) == 2


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http"), ("ALL_PROXY", "socks5h")])
async def test_the_proxy_is_used(world, member, variable, scheme):
    proxy = Proxy()
    port = await world.listen(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), proxy.serve)
    )
    await world.start(
        SAYSO_MODEL_API="messages",
        OPENAI_BASE_URL=world.env["OPENAI_BASE_URL"].replace("127.0.0.1", "llm.test"),
        **{variable: f"{scheme}://127.0.0.1:{port}"},
    )
    assert (await member.says("Hello")).text == "OK."
    assert "llm.test" in proxy.hosts
