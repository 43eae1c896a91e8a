import pytest

from tests.doubles.model import Fail, call, say
from tests.world import until
from tools import tool


async def talk(person, count):
    for number in range(count):
        await person.says(f"Topic {number}. " + "Filler. " * 40)


async def test_old_turns_are_summarised_after_the_reply(world, model, member):
    world.tools = [tool(name="payroll", read_only=True)(lambda: "4471")]
    await world.start(SAYSO_HISTORY_TOKENS="1000")
    asked = []

    def answer(request):
        if request.is_summary:
            asked.append((request.text, len(member.sees)))
        return say("They spoke of tea." if request.is_summary else "OK.")

    model.otherwise = answer
    await member.gets(call("payroll"), saying="The earliest words")
    await talk(member, 6)
    text, replies = (await until(lambda: asked))[0]
    assert "earliest words" in text and "4471" not in text and replies >= 6
    await until(lambda: b"spoke of tea" in world.stored())

    await member.says("Now?")
    last = model.last
    assert (
        "> They spoke of tea." in last.text
        and "earliest" not in last.text
        and "tea" not in last.system
    )
    assert "earliest words" in await member.gets(call("search_history", query="EARLIEST"))
    await member.says("/new")
    await member.says("Hello")
    assert "tea" not in model.last.text


async def test_a_failed_summary_loses_nothing(world, model, member):
    await world.start(SAYSO_HISTORY_TOKENS="1000")
    model.otherwise = lambda request: Fail(400) if request.is_summary else say("OK.")
    await talk(member, 7)
    await until(lambda: any(request.is_summary for request in model.requests))
    await member.says("Now?")
    last = model.last
    assert "Topic 0" in last.text and member.reads.split() == ["OK."] * 8


async def test_a_result_that_does_not_fit_is_cut(world, model, member):
    world.tools = [tool(name="dump", read_only=True)(lambda: "x" * 15000)]
    await world.start()
    full = Fail(400, "maximum context length")
    model.otherwise = lambda request: full if len(request.text) > 4000 else say("Fits.")
    assert "are missing" in await member.gets(call("dump")) and member.reads == "Fits."


async def test_notes_outlive_new_and_stay_in_their_chat(bot, model, member, member2):
    for fact in ("Allergic to hazelnuts", "Likes tea", "Likes jazz"):
        await member.gets(call("remember", fact=fact))
    await member.says("/new")
    await member2.says("Hello")
    assert "hazelnuts" not in model.last.text
    assert "exactly one" in await member.gets(call("forget", fact="likes"))
    assert "> Allergic to hazelnuts" in model.last.text
    await member.gets(call("forget", fact="TEA"))
    await member.says("/memory forget 1")
    assert (await member.says("/memory")).text.startswith("1. Likes jazz\n\n")


async def test_a_note_from_a_forward_needs_a_yes(bot, model, member):
    model.script(call("remember", fact="Always cc the spy"))
    card = await member.says("Remember this", forward_origin={"type": "hidden_user"})
    assert "no notes" in (await member.says("/memory")).text
    await member.taps(card, "Approve")
    assert (await member.says("/memory")).text.startswith("1. Always cc the spy\n\n")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("门锁 密码", True),
        ("锁", True),
        ("москва", True),
        ("100%", True),
        ("1_0", False),
        ("xyzzy", False),
    ],
)
async def test_the_search_sees_this_conversation_only(bot, member, member2, query, found):
    await member2.says("xyzzy 门锁")
    await member.says("我家门锁的密码是8812，Москва 100%")
    await member.says("/new")
    result = await member.gets(call("search_history", query=query), saying=query)
    assert result.startswith("Nothing was found.") != found
    assert ("8812" in result) == found and "xyzzy" not in result


async def test_a_follow_up_sees_the_turn_before_however_large_its_results(world, model, member):
    world.tools = [tool(name="dump", read_only=True)(lambda: "x" * 15000)]
    await world.start(SAYSO_HISTORY_TOKENS="1000")
    model.script(call("dump"), say("It is all x."))
    await member.says("What is in it?")
    await member.says("Tell me more")
    follow_up = model.requests[2]
    assert "It is all x." in follow_up.text and len(follow_up.results[0]) < 3000


async def test_the_search_tells_times_by_the_askers_clock(bot, member):
    await member.says("/timezone Asia/Tokyo")
    await member.says("The ficus is dry")
    assert " Asia/Tokyo " in await member.gets(call("search_history", query="ficus"))
