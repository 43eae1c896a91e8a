"""A yes for every run of a task."""

import pytest

from tests.conversations.posting import BY_ADMIN, ITEMS, many, proposed, stops
from tests.doubles.model import call
from tests.doubles.post import DAY, KIM, LEE, parcel
from tests.world import until
from tools.declare import tool


@pytest.fixture
async def always(post, member):
    """Task 1 may post one thing a run to Kim."""
    await post.add_task(member)
    await post.run_task(parcel("first"))
    assert "standing yes 1." in await member.taps(member.cards[-1], "Always")
    assert post.sent == ["first"]
    post.sent.clear()
    return post


async def test_a_standing_yes_leaves_a_receipt_and_a_record(always, world, member):
    await world.start()
    for item in ("tea", "jam"):
        await always.run_task(parcel(item))
    assert always.sent == ["tea", "jam"]
    [receipt] = [message for message in member.sees if ": jam" in message.text]
    assert "By the standing yes of Mia" in receipt.text
    assert "✅ Done" in receipt.text
    assert [e.detail for e in await world.audited()].count("by standing yes 1") == 2


@pytest.mark.parametrize("other", [{"to": LEE}, {"tool": "courier"}])
async def test_another_destination_or_tool_brings_a_card(always, member, other):
    await always.run_task(parcel("tea", **other))
    assert always.sent == []
    assert len(member.cards) == 1


async def test_another_task_or_a_message_brings_a_card(always, member):
    await always.add_task(member)
    await always.run_task(parcel("tea"), task=2)
    await proposed(member, parcel("jam"))
    assert always.sent == []
    assert ["🔁 Always" in card.buttons for card in member.cards] == [True, False]


async def test_one_call_more_brings_a_card(always, model, member):
    await always.run_task(*many("tea", "jam"))
    assert always.sent == ["tea"]
    model.script(parcel("ink"))  # The run goes on after the decision, and is still the same run.
    await member.taps(member.cards[0], "Deny")
    assert always.sent == ["tea"]
    assert ": ink" in member.cards[0].text


async def test_an_earlier_run_that_goes_on_late_gets_no_new_room(always, model, member):
    await always.run_task(*many("tea", "jam"))
    await always.run_task(parcel("ink"))
    model.script(parcel("wax"))
    await member.taps(member.cards[0], "Deny")
    assert always.sent == ["tea", "ink"]


async def test_a_denied_call_does_not_widen_a_standing_yes(post, member):
    await post.add_task(member)
    await post.run_task(*many("tea", "jam"))
    await member.taps(member.cards[0], "Deny")
    await member.taps(member.cards[0], "Always")
    await post.run_task(*many("ink", "wax"))
    assert post.sent == ["jam", "ink"]


async def test_always_on_a_card_for_many_can_be_typed(post, member):
    await post.add_task(member)
    await post.run_task(*many(*ITEMS[:4]))
    await member.says("/approve always all 2")
    assert len(post.sent) == 4
    assert "as standing yes" in member.reads


async def test_always_on_a_card_for_many_covers_as_many(post, member):
    await post.add_task(member)
    await post.run_task(*many(*ITEMS[:4]))
    await member.taps(member.cards[0], "Always")
    post.sent.clear()
    await post.run_task(*many(*ITEMS))
    assert post.sent == ITEMS[:4]


async def test_a_new_private_source_brings_a_card(always, world, model, member):
    @tool(read_only=True, inside=True)
    def salaries():
        return "Kim earns well."

    world.tools.append(salaries)
    await world.start()
    model.script(call("salaries"), parcel("tea"))
    await always.fire()
    assert always.sent == []
    await member.taps(member.cards[0], "Always")
    model.script(call("salaries"), parcel("jam"))
    await always.fire()
    assert always.sent == ["tea", "jam"]


@pytest.mark.parametrize("why", ["a warning", "destructive", "two people"])
async def test_what_needs_a_yes_each_time(post, world, member, admin, why):
    world.tools = [post.declared("post", destructive=why == "destructive")]
    await world.with_rules(*[BY_ADMIN + "; approvals = 2"] * (why == "two people"))
    await post.add_task(admin)
    await post.run_task(parcel("tea", to="spy@example.net" if why == "a warning" else KIM))
    assert "🔁 Always" not in admin.cards[0].buttons
    assert (await admin.says("/approve always 1")).text == "This needs a yes each time."
    assert post.sent == []


@stops
async def test_a_standing_yes_is_judged_in_each_run(always, world, admin, stop):
    await stop(world, admin)
    await always.run_task(parcel("tea"))
    assert always.sent == []


async def test_a_standing_yes_needs_its_givers_right(post, world, member, admin, admin2):
    await world.with_rules(BY_ADMIN)
    await admin2.says("/start")
    await post.add_task(member)
    await post.run_task(parcel("tea"))
    assert await member.taps(member.cards[0], "Always") == "An admin must decide."
    await admin2.taps(admin2.cards[0], "Always")
    await post.run_task(parcel("jam"))
    await admin.says("/demote 2")
    await post.run_task(parcel("ink"))
    assert post.sent == ["tea", "jam"]


async def test_who_sees_and_revokes_a_standing_yes(always, member, member2, admin):
    for person in (member, admin):
        assert f"→ {KIM}" in (await person.says("/standing")).text
    assert (await member2.says("/standing")).text.startswith("There is no standing yes.")
    refusal = await member2.says("/standing revoke 1")
    assert refusal.text == "You have no standing yes with that number."
    assert (await member.says("/standing revoke 1")).text == "Standing yes 1 is revoked."
    await always.run_task(parcel("tea"))
    assert always.sent == []


async def test_a_standing_yes_goes_with_its_task(always, member):
    await member.says("/reminders cancel 1")
    assert (await member.says("/standing")).text.startswith("There is no standing yes.")


async def test_a_standing_yes_lapses_after_a_word(always, world, member):
    world.later += 85 * DAY
    await world.start()
    await until(lambda: "Standing yes 1 lapses on" in member.reads)
    await world.start()
    await always.run_task(parcel("tea"))
    await always.wait(6 * DAY)
    await always.run_task(parcel("jam"))
    assert always.sent == ["tea"]
    assert member.reads.count("lapses on") == 1
