import datetime
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.agent import tasks
from tests.doubles.model import call, mail, never, say
from tests.world import GROUP, until
from tools.support import times


async def travel(world, moment):
    """To a UTC time. A restart would do the same as this round of the clock."""
    world.later = datetime.datetime.fromisoformat(f"{moment}Z").timestamp() - time.time()
    await world.app.store.write(tasks.fire, world.app.policy)
    await world.settled()


def remind(**when):
    return call("set_reminder", text="Water the ficus", **when)


async def test_the_zone_is_asked_for_only_when_it_matters(bot, model, member):
    await travel(bot, "2030-01-01T00:00")
    for when in ({"at": "2030-01-02T08:00"}, {"cron": "0 8 * * *"}):
        assert "Ask for it" in await member.gets(remind(**when))
    await member.gets(remind(at="2030-01-01T03:00+02:00"))
    assert (
        member.sees[-2].text
        == "⏰ Reminder 1: Tuesday, 2030-01-01 03:00 UTC+02:00\nWater the ficus"
    )
    await member.gets(call("set_timezone", zone="America/New_York"))
    await member.gets(remind(at="2030-01-02T08:00"))
    assert "2030-01-02 08:00 America/New_York" in member.sees[-2].text
    assert "19:00 America/New_York" in model.last.asked


@pytest.mark.parametrize(
    ("zone", "at", "shown"),
    [
        ("", "in 20 minutes", "Sunday, 2030-03-31 00:50 UTC"),
        (
            "Berlin",
            "In 1.5 hours",
            "Sunday, 2030-03-31 04:00 Europe/Berlin",
        ),  # The clocks change at 02:00.
        ("Berlin", "2030-04-01T09:00", "Monday, 2030-04-01 09:00 Europe/Berlin"),
        ("Berlin", "2030-04-01T09:00Z", "Monday, 2030-04-01 11:00 Europe/Berlin"),
    ],
)
async def test_a_time_is_a_delay_a_local_time_or_an_instant(bot, member, zone, at, shown):
    if zone:
        await member.says(f"/timezone {zone}")
    await travel(bot, "2030-03-31T00:30:01")
    await member.gets(remind(at=at))
    assert member.sees[-2].text == f"⏰ Reminder 1: {shown}\nWater the ficus"


@pytest.mark.parametrize(
    ("when", "fault"),
    [
        ({}, "either at or cron"),
        ({"at": "tomorrow"}, "Write the time like"),
        ({"at": "2020-01-01T08:00"}, "That is past"),
        ({"at": f"in {'9' * 400} days"}, "too far off"),
        ({"at": "2099-01-01"}, "Give a time of day"),
        ({"cron": "* * * * * *"}, "cron needs five fields"),
        ({"cron": "0 8 30 2 *"}, "cron is wrong"),
    ],
)
async def test_a_bad_time_sets_nothing(bot, member, when, fault):
    await member.says("/timezone utc")
    assert fault in await member.gets(remind(**when))
    assert "no reminders" in (await member.says("/reminders")).text


async def test_a_reminder_keeps_its_local_time_across_a_clock_change(bot, model, member):
    await travel(bot, "2030-03-30T00:00")
    await member.says("/timezone berlin")
    await member.gets(remind(cron="0 8 * * *"))
    before, requests = len(member.sees), len(model.requests)
    for moment, count in [
        ("03-30T06:59", 0),
        ("03-30T07:00", 1),
        ("03-31T05:59", 1),
        ("03-31T06:00", 2),
    ]:
        await travel(bot, f"2030-{moment}:01")
        assert [m.text for m in member.sees[before:]] == ["⏰ Water the ficus"] * count

    await bot.kill()
    bot.later += 10 * 86400 + 3600
    await bot.start()
    await until(lambda: member.sees[before + 2 :])
    await bot.app.store.write(tasks.fire, bot.app.policy)
    await bot.settled()
    (missed,) = member.sees[before + 2 :]
    assert "Late: it was due at 2030-04-01 08:00" in missed.text and len(model.requests) == requests


@given(
    st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "UTC+05:45"]),
    st.integers(0, 3),
    st.sampled_from([0, 30]),
)
def test_a_daily_reminder_comes_once_on_each_day_of_a_year(zone, hour, minute):
    now, days = datetime.datetime(2029, 12, 31, 12, tzinfo=times.zone(zone)).timestamp(), []
    for _ in range(365):
        now = times.next_after(f"{minute} {hour} * * *", zone, now + 1)
        days.append(times.moment(now, zone)[:10])
    assert len(set(days)) == 365 and days[-1] == "2030-12-31"


@pytest.mark.parametrize(
    ("typed", "zone"),
    [
        ("europe/berlin ", "Europe/Berlin"),
        ("New York", "America/New_York"),
        ("gmt -3", "UTC-03:00"),
        ("+5:30", "UTC+05:30"),
        ("EST", None),
        ("../x", None),
    ],
)
def test_zones_as_people_type_them(typed, zone):
    assert times.find_zone(typed) == zone


async def test_a_guest_can_set_one_and_only_they_or_an_admin_can_cancel_it(
    bot, guest, group, admin
):
    await travel(bot, "2030-01-01T00:00")
    for day in (2, 3):
        await guest.gets(remind(at=f"2030-01-0{day}T08:00Z"))
    listing = await guest.says("/reminders")
    assert await group.taps(listing, "Cancel 1") == "You have no reminder with that number here."
    assert await guest.taps(listing, "Cancel 1") == "Number 1 is cancelled."
    await travel(bot, "2030-01-03T08:00:01")
    assert guest.reads.count("⏰ Oz: Water the ficus") == 1
    assert "no reminders" in (await admin.at(GROUP).says("/reminders")).text


async def test_a_task_runs_with_its_author_s_present_rights_and_schedules_nothing(
    bot, model, member, admin, mails
):
    await travel(bot, "2030-01-01T00:00")
    await member.says("/timezone UTC")
    assert "minutes apart" in await member.gets(
        call("schedule_task", text="Spin", cron="* * * * *")
    )
    await member.gets(call("schedule_task", text="Mail the news", cron="0 8 * * *"))
    model.script(remind(cron="0 9 * * *"), mail(), remind(cron="0 9 * * *"), say("Sent."))
    await travel(bot, "2030-01-01T08:00:01")
    assert "Mail the news" in model.last.asked and not mails
    await member.taps(member.cards[0], "Approve")
    assert ["cannot schedule" in result for result in model.last.results[-3:]] == [
        True,
        False,
        True,
    ]

    await admin.says("/block 11")
    requests = len(model.requests)
    await travel(bot, "2030-01-02T08:00:01")
    assert len(model.requests) == requests


async def test_a_reminder_is_not_lost_to_crashes_while_it_is_being_set(
    bot, model, member, monkeypatch
):
    await travel(bot, "2030-01-01T00:00")
    attempts = []
    with monkeypatch.context() as patch:
        patch.setattr(
            "bot.agent.runner.Runner._attempt", lambda *call: never(attempts.append(call))
        )
        model.script(remind(at="2030-01-01T00:05Z"))
        member.sends("In five minutes")
        for count in range(1, 8):
            await until(lambda count=count: len(attempts) >= count)
            await (bot.start() if count < 7 else bot.kill())
    bot.later += 3600
    await bot.start()
    await until(lambda: "⏰ Water the ficus\n(Late" in member.reads)
