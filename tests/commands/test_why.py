"""/why explains the last turn, and shows each reader only what they may see."""

from tests.commands.test_sharing import SECRET, mill, with_tools  # noqa: F401
from tests.doubles.model import Fail, call, mail, say, together
from tests.world import SECOND_MEMBER
from tools import tool


@tool(read_only=True)
def payroll(name: str) -> str:
    """Look a salary up, at an outside service."""
    return "4471"


async def why(person):
    return (await person.says("/why")).text


async def test_it_gives_the_figures_and_each_verdict_also_after_a_restart(world, model, member):
    await world.with_rules(
        'tool = "send_email"; destinations = "*@example.com"; decide = "none"',
        'tool = "send_email"; destinations = "*@spam.test"; decide = "never"',
    )
    assert await why(member) == "There is no turn to explain yet."
    sums = call("calculate", expression="1+1")
    mails = [mail(to=[to]) for to in ("a@example.com", "b@spam.test", "kim@example.org")]
    model.script(together(sums, call("made_up_name")), together(*mails))
    await member.says("Go")
    offered = model.last.tools
    await member.taps(member.cards[-1], "Approve")
    await world.start()

    blocks = (await why(member)).split("\n\n")
    summary, first, calculated, invalid, second, free, refused, asked, report, tools = blocks
    assert "of it the model's" in summary
    for number, request in enumerate([first, second, report], 1):
        assert request.startswith(f"{number}. scripted · ")
        assert request.endswith("Tokens sent: 100 (0 cached)\nTokens received: 20")
    assert "It needed no yes, because it only reads.\n✅ Done (" in calculated
    assert invalid.startswith("🔧 a tool that I lack")
    assert "It needed no yes, because rule 1 in sayso.toml says so." in free
    assert "It was refused, because rule 2 in sayso.toml says so." in refused
    assert 'to: "kim@example.org"\nsubject: "Lunch"' in asked
    assert "It needed a yes, because it acts outside this chat." in asked
    assert "Request 1: decided by " in asked
    assert tools == f"Tools offered: {len(offered)}\n{', '.join(offered)}"

    model.script(Fail(401))
    await member.says("Again")
    assert "It ended without an answer." in await why(member)
    await member.says("/new")
    assert await why(member) == "There is no turn to explain yet."


async def test_it_counts_the_guards_requests_and_gives_a_known_price(world, model, member):
    world.tools = [payroll]
    await world.start(OPENAI_MODEL="gpt-4o")
    await member.says("My locker is 8812")
    model.script(call("payroll", name="8812"), say("?"), say("?"))
    await member.says("Look it up", forward_origin={"type": "hidden_user"})
    told = await why(member)
    assert told.count("Tokens sent") == len(model.requests) - 1
    assert told.count("A safety check asked again") == len(model.requests) - 2
    assert "because it could carry private words out" in told
    assert "About $0.00" in told


async def test_a_reader_gets_only_calls_whose_resources_they_have(
    mill,  # noqa: F811
    model,
    member,
    member2,
    group,
    guest,
):
    await member.says(f"/share mill {SECOND_MEMBER}")
    await group.says("/share mill")
    model.script(call("look"), call("write", words=SECRET))
    await member2.says("Go")
    assert SECRET in await why(member2)
    await member.says(f"/unshare mill {SECOND_MEMBER}")
    told = await why(member2)
    assert told.count("Calls that you may not see: 1") == 2
    assert "Of these, you lack " in told
    assert SECRET not in told

    model.script(call("look"), call("calculate", expression="4400+71"))
    await group.asks("Go")
    told = await why(group)
    assert "🔧 calculate" in told
    assert "4400" not in told, "The arguments may repeat what was read, and guests read this too."
    assert await why(guest) == "There is no turn to explain yet."
