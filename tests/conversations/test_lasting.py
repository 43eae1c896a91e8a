"""A yes for later, for many, and for every run of a task."""

import pytest

from tests.doubles.model import call, mail, say, together
from tests.doubles.post import DAY, HOUR, KIM, LEE, Post, parcel
from tests.world import until
from tools import Context, Field, Plan, ToolError
from tools.declare import tool

FREE = 'tool = "post"; decide = "none"'
BY_ADMIN = 'tool = "post"; decide = "admin"'


@pytest.fixture
async def post(world):
    made = Post(world)
    await world.start()
    return made


async def proposed(person, *replies):
    """The last message with buttons, once the model has made these calls in one answer."""
    person.world.model.script(together(*replies))
    await person.says(f"Post them to {KIM}")
    return [message for message in person.sees if message.buttons][-1]


def many(*items, **more):
    return [parcel(item, **more) for item in items]


async def pause(world, admin):
    await admin.says("/pause")


async def demote(world, admin):
    await admin.says("/demote 11")


async def tighten(world, admin):
    await world.with_rules(BY_ADMIN)


stops = pytest.mark.parametrize("stop", [pause, demote, tighten])


# For later.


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


# For many.

ITEMS = ["tea", "jam", "ink", "wax", "oil"]


async def test_many_calls_are_one_card_and_run_in_order(post, model, member):
    card = await proposed(member, *many(*ITEMS))
    assert member.sees == [card]
    assert [item for item in ITEMS if f": {item}" in card.text] == ITEMS
    assert await member.taps(card, "Approve all 5") == "Approved: 5."
    assert post.sent == ITEMS
    assert not card.buttons
    assert len(model.requests) == 2


async def test_deny_all_settles_all(post, member):
    card = await proposed(member, *many(*ITEMS))
    approve = card.button("Approve all")
    assert await member.taps(card, "Deny all") == "Called off: 5."
    await member.taps(card, data=approve)
    assert post.sent == []


async def test_one_by_one_and_then_the_rest(post, member):
    card = await proposed(member, *many(*ITEMS))
    await member.taps(card, "One by one")
    await member.taps(member.cards[2], "Deny")
    await member.taps(card, "Approve all 4")
    assert post.sent == ["tea", "ink", "wax", "oil"]


async def test_a_typed_yes_covers_many_only_if_it_says_all(post, member):
    await proposed(member, *many(*ITEMS))
    assert (await member.says("/approve")).text.startswith("Which one?")
    await member.says("/approve 2")
    assert post.sent == ["jam"]
    await member.says("/approve all 1")
    assert post.sent == ["jam", "tea", "ink", "wax", "oil"]


@pytest.mark.parametrize("mishap", ["bad", "lost"])
@pytest.mark.parametrize("rest", [["ink"], ["ink", "wax"]])
async def test_after_a_mishap_the_rest_need_another_yes(post, member, mishap, rest):
    card = await proposed(member, *many("tea", mishap, *rest))
    first_yes = card.button("Approve all")
    for _ in range(2):  # The second tap of a double tap knows nothing of the mishap.
        await member.taps(card, data=first_yes)
    assert post.sent == ["tea"]
    assert "An earlier step did not succeed" in member.reads
    await member.taps(card, "Approve")
    assert post.sent == ["tea", *rest]


async def test_a_failure_also_stops_what_a_rule_allows(post, world, model, member):
    await world.with_rules(FREE)
    result = await member.gets(together(*many("bad", "tea")))
    assert post.sent == []
    assert "An earlier call of the same answer did not succeed." in result


@stops
async def test_a_yes_for_many_is_judged_at_the_press(post, world, member, admin, stop):
    card = await proposed(member, *many(*ITEMS))
    await stop(world, admin)
    await member.taps(card, "Approve all")
    assert post.sent == []


@stops
async def test_a_yes_for_many_is_judged_for_each(post, world, member, admin, stop):
    card = await proposed(member, *many("tea", "jam"), *many("ink", "wax", at=post.now + HOUR))
    await member.taps(card, "Approve all")
    await stop(world, admin)
    await post.wait(2 * HOUR)
    assert post.sent == ["tea", "jam"]


async def test_many_wait_for_two_admins(post, world, member, admin, admin2):
    await world.with_rules(BY_ADMIN + "; approvals = 2")
    for person in (admin, admin2):
        await person.says("/start")
    await proposed(member, *many(*ITEMS))
    [first], [second] = admin.cards, admin2.cards
    for _ in range(2):
        await admin.taps(first, "Approve all")
    assert post.sent == []
    await admin2.taps(second, "Approve all")
    assert post.sent == ITEMS


async def test_the_person_is_told_of_too_many_calls(post, member):
    card = await proposed(member, *many(*(f"box{n}" for n in range(40))))
    assert "✅ Approve all 32" in card.buttons
    assert "I have taken only the first 32." in member.sees[-1].text


# For every run of a task.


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


# Work in several steps.


@pytest.mark.parametrize("nothing", ["", "-"])
async def test_a_task_with_nothing_to_say_is_silent(post, model, member, nothing):
    await post.add_task(member)
    before = len(member.sees)
    model.script(say(nothing))
    await post.fire()
    assert member.sees[before:] == []


async def test_a_task_is_not_silent_about_a_failure(post, world, model, member):
    await world.with_rules(FREE)
    await post.add_task(member)
    model.script(parcel("bad"), say("-"))
    await post.fire()
    assert member.sees[-1].text.endswith("Not done: post.")


async def test_the_work_goes_on_after_a_yes(post, model, member):
    card = await proposed(member, parcel("tea"))
    model.script(parcel("jam"))
    await member.taps(card, "Approve")
    await member.taps(member.cards[0], "Approve")
    assert post.sent == ["tea", "jam"]


async def test_a_lookup_beside_a_card_is_answered_at_once(post, model, member):
    weather = call("get_current_weather", location="Boston")
    model.script(together(weather, parcel("tea")), say("It is mild."))
    assert (await member.says(f"The weather in Boston? And post to {KIM}")).text.startswith("It is")
    assert len(member.cards) == 1


async def test_a_card_that_is_put_off_is_withdrawn(post, model, member):
    card = await proposed(member, parcel("tea"))
    model.script(call("schedule_task", text="Post the tea", at="in 20 hours"))
    await member.replies(card, "Post the tea tomorrow")
    assert "Withdrawn" in card.text
    assert "still waits" not in member.reads


async def test_a_reply_that_changes_nothing_says_so_and_keeps_the_zone(post, model, member):
    await member.says("/timezone Berlin")
    answer = await member.replies(await proposed(member, parcel("tea")), "What time is it?")
    assert "Europe/Berlin" in model.last.asked
    assert answer.text.endswith("Request 1 still waits, as it was.")


async def test_an_expiry_makes_a_sound(post, member):
    await proposed(member, mail())
    await post.wait(DAY + HOUR)
    assert member.sees[-1].text == "Request 1 has expired, and nothing was done."


async def test_a_failed_card_says_why(post, member):
    card = await proposed(member, parcel("bad"))
    await member.taps(card, "Approve")
    assert "❌ Failed. It is too heavy." in card.text


async def test_guests_do_not_read_why_a_members_tool_failed(post, model, group):
    model.script(parcel("bad"))
    card = await group.asks(f"Post it to {KIM}")
    await group.taps(card, "Approve")
    assert "❌ Failed." in card.text
    assert "too heavy" not in card.text


async def test_a_card_names_its_group(post, world, model, group, admin):
    await world.with_rules(BY_ADMIN)
    await admin.says("/start")
    model.script(parcel("tea"))
    await group.asks(f"Post it to {KIM}")
    assert "In the group Team." in admin.cards[0].text
