import pytest

from storage import reminders, standings
from tests.agent.test_reminders import remind, travel
from tests.doubles.model import call, mail, say
from tests.world import GROUP

NONE = "The user has none"


@pytest.fixture(autouse=True)
async def new_year(bot, member):
    await travel(bot, "2030-01-01T00:00")
    await member.says("/timezone UTC")


def task(cron="0 16 * * 5"):
    return call("schedule_task", text="Mail the news", cron=cron)


async def set_one(person, trusted):
    person.world.model.script(remind(at="in 1 hour"))
    await person.says("Go" if trusted else "A long paste. " * 50)
    if not trusted:
        await person.taps(person.cards[-1], "Approve")


async def test_one_is_moved_and_cancelled_and_both_are_undone(member):
    await member.gets(remind(cron="0 16 * * 5"))
    await member.gets(call("move_reminder", number=1, cron="0 9 * * 1"))
    moved = member.sees[-2]
    assert "Mondays at 09:00. Next: Monday, 2030-01-07 09:00 UTC" in moved.text
    assert "so give cron" in await member.gets(call("move_reminder", number=1, at="in 1 hour"))
    await member.gets(call("cancel_reminder", number=1))
    cancelled = member.sees[-2]
    assert NONE in await member.gets(call("list_reminders"))
    await member.taps(cancelled, "Undo")
    assert "Reminder 1: Mondays" in await member.gets(call("list_reminders"))
    await member.taps(moved, "Undo")
    assert "Reminder 1: Fridays" in await member.gets(call("list_reminders"))


async def test_the_tools_reach_only_the_askers_own_in_this_conversation(member, group, admin):
    await group.gets(remind(at="in 1 hour"))
    assert NONE in await member.gets(call("list_reminders"))
    assert NONE in await admin.gets(call("list_reminders"))
    assert "ficus" in await admin.at(GROUP).gets(call("list_reminders"))
    for other in (member, admin.at(GROUP)):
        assert NONE in await other.gets(call("cancel_reminder", number=1))
        assert NONE in await other.gets(call("move_reminder", number=1, at="in 2 hours"))


@pytest.mark.parametrize(
    "change",
    [call("cancel_reminder", number=1), call("move_reminder", number=1, at="in 9 days")],
)
async def test_after_untrusted_content_a_change_needs_a_yes(bot, model, group, guest, change):
    await group.gets(remind(at="in 1 hour"))
    before = await bot.app.store.read(reminders.get, 1)
    await guest.says("@sayso_bot Get rid of reminder 1")
    model.script(change)
    await group.says("@sayso_bot What is 1 and 1?")
    assert "Water the ficus" in group.cards[-1].text
    assert await bot.app.store.read(reminders.get, 1) == before


async def test_untrusted_text_is_listed_for_the_person_and_not_a_clean_prompt(member):
    await set_one(member, trusted=False)
    await member.says("/new")
    assert "ficus" not in await member.gets(call("list_reminders"))
    assert "ficus" in member.sees[-2].text


async def test_one_for_another_person_mentions_them_and_is_theirs_to_snooze(
    bot, model, group, guest, admin
):
    assert "Nobody of that name" in await group.gets(remind(at="in 1 hour", person="Oz"))
    await guest.says("@sayso_bot Hello")
    await group.gets(remind(at="in 1 hour", person="oz"))
    await travel(bot, "2030-01-01T01:00:50")
    came = group.sees[-1]
    assert came.text == f"⏰ Oz: Water the ficus\n(From {group.name}.)"
    assert came.styled("text_mention") == ["Oz"]
    await bot.start()
    assert await admin.at(GROUP).taps(came, "Done") == "That reminder is somebody else's."
    data = came.buttons["💤 1 hour"]
    assert "2030-01-01 02:0" in await guest.taps(came, "1 hour")
    assert await guest.taps(came, data=data) == "That button no longer works."
    await travel(bot, "2030-01-01T02:02")
    assert await group.taps(group.sees[-1], "Done") == "✅ Done"
    assert group.sees[-1].text == "⏰ Water the ficus\n✅ Done"


async def test_a_person_is_found_without_the_accents_and_signs_in_their_name(group, guest):
    guest.name = "José🌸 Ruiz"
    await guest.says("@sayso_bot Hello")
    await group.gets(remind(at="in 1 hour", person="Jose"))
    assert "José🌸 Ruiz: Water the ficus" in group.sees[-2].text


async def test_a_name_that_two_people_have_is_refused(group, guest, admin):
    twin = admin.at(GROUP)
    twin.name = "Oz Two"
    for person in (guest, twin):
        await person.says("@sayso_bot Hello")
    assert "Several people" in await group.gets(remind(at="in 1 hour", person="Oz"))


@pytest.mark.parametrize("trusted", [True, False])
async def test_the_model_knows_what_came_and_how_far_to_trust_it(bot, model, member, trusted):
    await set_one(member, trusted)
    await member.says("/new")
    requests, cards = len(model.requests), len(member.cards)
    await travel(bot, "2030-01-01T01:00:50")
    assert len(model.requests) == requests
    model.script(call("remember", fact="Ferns"))
    await member.says("What was that?")
    assert "> Water the ficus" in str(model.last.messages)
    assert len(member.cards) == cards + (not trusted)


async def test_a_task_is_tried_now_and_keeps_its_yes_until_it_runs_more_often(
    bot, model, member, admin, mails
):
    await member.gets(task(), "Send the news to kim@example.org")
    before = await bot.app.store.read(reminders.get, 1)
    model.script(mail(to="kim@example.org"), say("Sent."))
    await member.says("/reminders run 1")
    await member.taps(member.cards[-1], "Always")
    model.script(mail(to="kim@example.org"), say("Sent."))
    await member.says("/reminders run 1")
    assert len(mails) == 2
    assert await bot.app.store.read(reminders.get, 1) == before
    for cron, left in [("0 9 * * 1", 1), ("0 9 * * *", 0)]:
        await member.gets(call("move_reminder", number=1, cron=cron))
        assert len(await bot.app.store.read(standings.everyones)) == left


async def test_only_its_owner_tries_a_task_and_not_during_a_pause(group, admin):
    await group.gets(task())
    assert "no task with that number" in (await admin.at(GROUP).says("/reminders run 1")).text
    await admin.says("/pause")
    assert "is paused" in (await group.says("/reminders run 1")).text


async def test_a_task_that_is_tried_out_is_never_silent(bot, model, member):
    await member.says("/timezone UTC")
    await member.gets(call("schedule_task", text="Look", cron="0 9 * * *"), saying="Look daily")
    model.script(say("-"))
    assert (await member.says("/reminders run 1")).text == "The task has nothing to say."
