"""Work that goes on after a card or in a task, and what is said of it."""

import pytest

from tests.approval.parcels import BY_ADMIN, FREE, proposed
from tests.doubles.model import call, mail, say, together
from tests.doubles.post import DAY, HOUR, KIM, parcel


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
