"""A yes for later."""

import pytest

from tests.approval.parcels import FREE, many, proposed, stops, tighten
from tests.doubles.model import call
from tests.doubles.post import DAY, HOUR, parcel
from tools import Context, Field, Plan, ToolError
from tools.declare import tool


async def test_a_call_for_later_runs_once_at_its_time(post, world, member):
    card = await proposed(member, parcel("tea", at=post.now + 3 * DAY))
    assert await member.taps(card, "Approve") == "Request 1 is approved for later."
    assert list(card.buttons) == ["🚫 Cancel"]
    await world.start()
    await post.wait(3 * DAY - HOUR)
    assert post.sent == []
    await post.wait(2 * HOUR)
    assert member.sees[-1].text.endswith("Request 1: ✅ Done.")
    await world.start()
    await post.wait(HOUR)
    assert post.sent == ["tea"]
    assert not card.buttons


async def test_only_who_may_decide_can_cancel(post, member, member2):
    card = await proposed(member, parcel("tea", at=post.now + HOUR))
    await member.taps(card, "Approve")
    assert await member2.taps(card, "Cancel") == "Mia or an admin may decide."
    assert await member.taps(card, "Cancel") == "Request 1 is withdrawn."
    await post.wait(2 * HOUR)
    assert post.sent == []


async def test_what_a_rule_allows_for_later_can_be_cancelled(post, world, member):
    await world.with_rules(FREE)
    at = post.now + HOUR
    await member.taps(await proposed(member, *many("tea", "jam", at=at)), "Cancel")
    assert post.sent == []
    await post.wait(2 * HOUR)
    assert post.sent == ["tea"]


@pytest.mark.parametrize("rules", [[], [FREE]])
async def test_a_time_that_is_long_missed_asks_again(post, world, member, rules):
    await world.with_rules(*rules)
    card = await proposed(member, parcel("tea", at=post.now + HOUR))
    if not rules:
        await member.taps(card, "Approve")
    await post.wait(DAY + 2 * HOUR)
    assert post.sent == []
    assert member.sees[-1].text.endswith("request 1 was due, so it needs another yes.")
    await member.taps(card, "Approve")
    assert post.sent == ["tea"]


@stops
async def test_a_yes_for_later_is_judged_at_its_time(post, world, member, admin, stop):
    card = await proposed(member, parcel("tea", at=post.now + HOUR))
    await member.taps(card, "Approve")
    await stop(world, admin)
    await post.wait(2 * HOUR)
    assert post.sent == []
    assert ("An admin must decide." if stop is tighten else "Withdrawn") in card.text


async def test_a_rule_that_is_gone_allows_nothing_later(post, world, member):
    await world.with_rules(FREE)
    card = await proposed(member, parcel("tea", at=post.now + HOUR))
    await world.with_rules()
    await post.wait(2 * HOUR)
    assert post.sent == []
    await member.taps(card, "Approve")
    assert post.sent == ["tea"]


async def test_a_revision_replaces_a_call_for_later(post, model, member):
    card = await proposed(member, parcel("tea", at=post.now + HOUR))
    await member.taps(card, "Approve")
    model.script(parcel("jam", at=post.now + HOUR))
    await member.taps(await member.replies(card, "Make it jam"), "Approve")
    await post.wait(2 * HOUR)
    assert post.sent == ["jam"]


async def test_a_plan_is_shown_and_then_run_with(world, member):
    async def plan(context, arguments):
        if arguments["room"] == "0":
            raise ToolError("There is no such room.")
        return Plan(fields=[Field("Room", "The attic")], worded=["room"], state={"version": 7})

    @tool(plan=plan)
    async def book(context: Context, room: str):
        return f"Booked at version {context.planned['version']}."

    world.tools = [book]
    await world.start()
    assert "There is no such room." in await member.gets(call("book", room="0"))
    card = await proposed(member, call("book", room="x91"))
    assert "Room: The attic" in card.text
    assert "x91" not in card.text
    await world.start()
    await member.taps(card, "Approve")
    assert "Booked at version 7." in world.model.last.results[-1]
