"""A yes for every run of a task."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.approval import standing
from tests.approval.parcels import BY_ADMIN, ITEMS, many, proposed, stops
from tests.doubles.model import call, say
from tests.doubles.post import DAY, HOUR, KIM, LEE, parcel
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


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=3,
)


async def test_no_tool_is_covered_for_a_call_that_differs_in_a_pinned_argument(world):
    accounts = {"SAYSO_IMAP_URL": "imap", "SAYSO_CALDAV_URL": "http", "SAYSO_CARDDAV_URL": "http"}
    unused = {name: f"{scheme}://me:password@127.0.0.1:1/" for name, scheme in accounts.items()}
    await world.start(
        **unused, SAYSO_SQL_URL=f"sqlite:///{world.home}/shop.db", SAYSO_SQL_WRITE="1"
    )
    acting = [one for one in world.app.policy.tools.values() if one.acts]
    assert {"send_email", "move_mail", "delete_event", "add_contact"} <= {t.name for t in acting}

    @given(st.sampled_from(acting), st.data())
    def check(one, data):
        names = list(one.parameters["properties"])
        first = data.draw(st.fixed_dictionaries(dict.fromkeys(names, JSON)))
        name, value = data.draw(st.sampled_from(names)), data.draw(JSON)
        pins = [standing.pinned(one, given) for given in (first, first | {name: value})]
        is_mail = one.name in ("send_email", "save_draft")
        is_free = is_mail and name in ("subject", "body", "send_at")
        assert (pins[0] == pins[1]) == (
            is_free or json.dumps(value, sort_keys=True) == json.dumps(first[name], sort_keys=True)
        )

    check()


async def test_an_argument_that_is_not_free_text_is_pinned(post, world, member):
    world.tools = [post.declared("post", free_text=[])]
    await world.start()
    await post.add_task(member)
    await post.run_task(parcel("tea"))
    await member.taps(member.cards[0], "Always")
    for item in ("tea", "jam"):
        await post.run_task(parcel(item))
    assert post.sent == ["tea", "tea"]


async def test_a_run_sees_its_own_answers_and_none_of_the_chats_talk(always, model, member):
    await member.says("The door code is 4471")
    model.script(say("The parcel weighed 3 kg."))
    await always.fire()
    await always.fire()
    assert "The parcel weighed 3 kg." in model.last.text
    assert "4471" not in model.last.text


async def test_a_note_that_was_made_later_brings_a_card(always, member):
    await member.gets(call("remember", fact="The code is 4471"), saying="The code is 4471")
    await always.run_task(parcel("4471"))
    assert always.sent == []


async def test_each_file_is_a_source_of_its_own(post, model, member):
    for name in ("report.txt", "salaries.txt"):
        await member.uploads(name, f"This is {name}.")
    await post.add_task(member)
    for name in ("report.txt", "report.txt", "salaries.txt"):
        model.script(call("read_file", name=name), parcel(name))
        await post.fire()
        if not post.sent:
            await member.taps(member.cards[0], "Always")
    assert post.sent == ["report.txt", "report.txt"]


async def test_an_answer_made_of_other_sources_stays_out_of_later_runs(always, model, member):
    await member.uploads("salaries.txt", "Kim earns 90,000.")
    model.script(call("read_file", name="salaries.txt"), say("Kim earns 90,000."))
    await always.fire()
    await always.run_task(parcel("tea"))
    assert "90,000" not in model.last.text
    assert always.sent == ["tea"]


@pytest.mark.parametrize("ending", ["/standing revoke 1", "/reminders cancel 1", "the model"])
async def test_what_was_put_off_asks_again_once_its_standing_yes_has_ended(always, member, ending):
    await always.run_task(parcel("tea", at=always.now + HOUR))
    if ending == "the model":
        await member.says("/new")
        await member.gets(call("cancel_reminder", number=1))
    else:
        await member.says(ending)
    await always.wait(2 * HOUR)
    assert always.sent == []
    assert "Its standing yes has ended, so request 2 needs another yes." in member.reads
    await member.taps(member.cards[0], "Approve")
    assert always.sent == ["tea"]


async def test_runs_that_the_giver_starts_by_hand_are_covered_a_few_times(always, model, member):
    for item in ITEMS:
        model.script(parcel(item))
        await member.says("/reminders run 1")
    assert always.sent == ITEMS[: standing.MOST_TRIALS]


async def test_a_run_that_somebody_else_starts_by_hand_asks(post, world, model, member, admin):
    await world.with_rules(BY_ADMIN)
    await admin.says("/start")
    await post.add_task(member)
    await post.run_task(parcel("tea"))
    await admin.taps(admin.cards[0], "Always")
    model.script(parcel("jam"))
    await member.says("/reminders run 1")
    assert post.sent == ["tea"]
