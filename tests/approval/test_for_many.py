"""One yes for many calls."""

import pytest

from tests.approval.parcels import BY_ADMIN, FREE, ITEMS, many, proposed, stops
from tests.doubles.model import together
from tests.doubles.post import HOUR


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
