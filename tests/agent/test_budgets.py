import pytest

from tests.clock import at_noon
from tests.doubles.model import Fail, Model, Raw, call, chunk, say
from tests.world import GROUP, KEY


@pytest.fixture(autouse=True)
def one_day(world):
    at_noon(world)


async def test_a_budget_is_checked_before_each_request(world, model, member, member2, admin):
    await world.start(SAYSO_DAILY_TOKENS="200", SAYSO_DAILY_TOTAL_TOKENS="700")
    model.script(*(call("calculate", expression=str(n)) for n in range(2)))
    assert "today's budget" in (await member.says("Go on")).text and len(model.requests) == 2
    for _ in range(4):
        assert (await admin.says("Hello")).text == "OK."
    assert "SAYSO_DAILY_TOTAL_TOKENS" in (await member2.says("Hello")).text
    assert "SAYSO_DAILY_TOTAL_TOKENS" in admin.sees[-1].text
    world.later += 86400
    assert (await member.says("Hello")).text == "OK."


async def test_a_server_that_reports_no_usage_is_not_free(world, model, member):
    await world.start(SAYSO_DAILY_TOKENS="200")
    model.otherwise = Raw([chunk(content="OK.")])
    await member.says("Hello")
    assert (await member.says("Hello")).text.startswith("You have used up today's budget.")


async def test_usage_shows_one_s_own_and_to_admins_everyone_s(world, member, member2, admin):
    await world.start(SAYSO_MODELS="gpt-6.1-terra", SAYSO_DAILY_TOKENS="1,000,000")
    await member.says("Hello")
    await member2.says("/model 2")
    await member2.says("Hello")
    own = (await member.says("/usage")).text
    assert own.startswith("Today: 120 tokens\n") and "1,000,000" in own and "$" not in own
    assert await admin.at(GROUP).says("/usage") is None
    assert (
        "Today: 240 tokens" in admin.reads and "Max (12): 120 tokens, about $0.0002" in admin.reads
    )


async def test_model_and_persona_belong_to_one_chat(world, model, member, member2, group):
    await world.start(SAYSO_MODELS="large, small")
    assert "1. scripted ✓\n2. large" in (await member.says("/model other")).text
    await member.says("/model LARGE")
    await member.says("/persona Speak like a pirate")
    for person, name, pirate in ((member, "large", True), (member2, "scripted", False)):
        await person.says("Hello")
        assert model.last.body["model"] == name and ("pirate" in model.last.system) == pirate
    for command in ("/model large", "/persona Be rude"):
        assert (await group.says(command)).text == "You may not use that command here."
    await member.says("/persona off")
    await world.start(SAYSO_MODELS="")
    await member.says("Hello")
    assert model.last.body["model"] == "scripted" and "pirate" not in model.last.system


async def test_a_fallback_takes_over_the_request_and_not_the_turn(world, model, member, admin):
    spare = Model()
    await world.start(
        SAYSO_FALLBACK_MODEL="spare", SAYSO_FALLBACK_URL=await world.serve(spare.app) + "/v1"
    )
    model.script(
        call("get_current_weather", location="Boston"), Fail(429, code="insufficient_quota")
    )
    spare.script(say("Mild."))
    assert (await member.says("Weather?")).text.startswith("Mild.")
    assert "21.7" in spare.last.results[0] and len(world.web.hits) == 3
    assert KEY not in spare.last.headers["Authorization"] and "quota" in admin.reads
