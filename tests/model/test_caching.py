"""Which cache keys and breakpoints each server is sent, and how its token counts are read."""

import dataclasses
import json
import re

import pytest

from bot.model import Assistant, PastCall, Prompt, Usage, User, quirks
from bot.model.client import FORMATS
from bot.model.wire import Options
from bot.services import spending
from storage.usage import Spent
from tests.doubles.model import Fail, Raw, chunk, say
from tests.model.prompts import look

pytestmark = pytest.mark.own_store

OPENAI, OPENROUTER = "https://api.openai.com/v1", "https://openrouter.ai/api/v1"
KEY, BREAKPOINT, MARK = "prompt_cache_key", "prompt_cache_breakpoint", "cache_control"
STEP = Assistant("", [PastCall(1, "", "look", {}, "ok")])
PROMPT = Prompt("Help.", [User("Hello"), STEP], [look], cache_key="k")


def hints(body):
    return sorted(re.findall(r'"(\w*cache\w*|session_id)"', json.dumps(body)))


@pytest.mark.parametrize(
    ("url", "name", "api", "expected"),
    [
        (OPENAI, "gpt-6-luna", "responses", [BREAKPOINT, KEY]),
        (OPENAI, "gpt-6-luna", "chat", [BREAKPOINT, KEY]),
        (OPENAI, "gpt-5.1", "responses", [KEY]),
        (OPENROUTER, "anthropic/claude-sonnet-5.5", "chat", [MARK] * 3 + ["session_id"]),
        (OPENROUTER, "google/gemini-3-flash", "chat", [MARK] * 3 + ["session_id"]),
        (OPENROUTER, "deepseek/deepseek-v4-pro", "chat", ["session_id"]),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3-flash", "chat", []),
        ("https://api.groq.com/openai/v1", "m", "responses", []),
        ("http://localhost:11434/v1", "m", "chat", []),
    ],
)
def test_a_server_is_sent_only_the_hints_that_it_takes(url, name, api, expected):
    options = Options(url, name, quirks=quirks.known(url, name))
    assert hints(FORMATS[api][1](PROMPT, options, api)) == expected


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_refused_hints_are_left_out(server, connect, api):
    def strict(request):
        found = hints(request.body)
        return Fail(400, f"Unknown parameter: '{found[0]}'.") if found else say("Fine.")

    server.otherwise = strict
    ask = await connect(api, quirks=quirks.known(OPENAI, "gpt-6-luna"))
    for _ in range(2):
        assert (await ask(PROMPT)).text == "Fine."
    assert len(server.requests) == 2 + 2


async def test_claude_s_stale_thinking_is_not_sent_through_a_gateway_twice(server, connect):
    thinks = Raw([chunk("stop", content="So.", reasoning_details=[{"signature": "s"}])])
    server.script(thinks, Fail(400, "Invalid `signature` in `thinking` block."), thinks)
    ask, prompt = await connect(name="anthropic/claude-sonnet-5.5"), PROMPT
    for _ in range(3):
        answer = await ask(prompt)
        more = [Assistant(answer.text, (), answer.echo), User("And?")]
        prompt = dataclasses.replace(prompt, messages=[*prompt.messages, *more])
    assert [str(r.body).count("reasoning_details") for r in server.requests] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("fields", "cached", "written"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, 60, 30),
        ({"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}, 64, 0),
        ({"prompt_tokens_details": None, "cache_creation_input_tokens": 90}, 0, 90),
    ],
    ids=["OpenAI and OpenRouter", "DeepSeek", "a gateway to Claude"],
)
async def test_cache_counts_are_read(server, connect, fields, cached, written):
    usage = {"prompt_tokens": 100, "completion_tokens": 15} | fields
    server.script(Raw([chunk("stop", content="Hi.") | {"usage": usage}]))
    assert (await (await connect())()).usage == Usage(100, cached, 15, written)


async def test_usage_prices_cache_writes_and_budgets_count_every_token(world, model, member):
    def counted(**details):
        usage = {"input_tokens": 100_000, "output_tokens": 0, "input_tokens_details": details}
        return Raw([{"type": "response.completed", "response": {"usage": usage}}])

    await world.start(
        SAYSO_MODEL_API="responses", OPENAI_MODEL="claude-haiku-4-5", SAYSO_DAILY_TOKENS="200000"
    )
    model.script(counted(cache_write_tokens=100_000), counted(cached_tokens=100_000))
    await member.says("Hello")
    assert (
        "0% of the input. Caching cost about $0.0250 extra." in (await member.says("/usage")).text
    )
    await member.says("Hello")
    lines = (await member.says("/usage")).text.splitlines()
    assert lines[0] == "Today: 200,000 tokens, about $0.1350 at list prices"
    assert lines[2] == "Read from the cache: 50% of the input. Caching saved about $0.0650."
    assert (await member.says("Hello")).text.startswith("You have used up today's budget.")


def test_a_model_without_a_price_shows_only_the_share():
    row = Spent(0, 1, "home-made", requests=1, input=100, cached=25, output=5, cache_written=0)
    assert spending.caching([row], OPENAI) == "Read from the cache: 25% of the input."
