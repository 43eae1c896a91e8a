"""What every `Calendar` back end must do."""

import json

import pytest

from tests.connections.calendar_drivers import (  # noqa: F401
    caldav_driver,
    cyrus_caldav_driver,
    graph_driver,
)
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools import ToolError
from tools.connections import moments
from tools.connections.calendar import (
    ANSWERED_ALREADY,
    CANNOT_KEEP_QUIET,
    MUST_BE_HEARD,
    NO_ALARM,
    NO_INVITATION,
    NO_SUCH_EVENT,
    OTHER_ORGANIZER,
    PRIVATE,
    SUPERSEDED,
    UNANSWERED,
    DetailKind,
    Search,
    Wish,
)
from tools.connections.dav.ical import jobs

DRIVERS = ["caldav_driver", "cyrus_caldav_driver", "graph_driver"]
ZONE = "Europe/Berlin"  # Its clocks change on 2031-03-30.
SPRING = moments.read_span("2031-03-01", "2031-04-30", ZONE)
KIM, LEE = "kim@example.org", "lee@example.org"
WEEKLY = {"title": "Run", "start": "2031-03-17T07:00", "repeat": "FREQ=WEEKLY;COUNT=3"}


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.getfixturevalue(request.param)


async def plan(driver, **wish):
    calendar = driver.connect()
    if "event_id" not in wish:
        wish.setdefault("calendar_id", (await calendar.calendars())[0].id)
    return await calendar.plan(Wish(zone=ZONE, **wish))


async def go_on():
    pass


async def apply(driver, change, point_of_no_return=go_on):
    """Apply a change as after a restart: from stored JSON, and on a new connection."""
    return await driver.connect().apply(json.loads(json.dumps(change.state)), point_of_no_return)


async def make(driver, **wish):
    change = await plan(driver, **wish)
    await apply(driver, change)
    return change


async def entries(driver):
    agenda = await driver.connect().agenda(SPRING, ZONE)
    assert agenda.missing == []
    return agenda.entries


async def starts(driver):
    return [entry.event.start[5:] for entry in await entries(driver)]


async def recipients(driver):
    return sorted(recipient for recipient, _text in await driver.messages())


async def test_the_main_calendar_comes_first_and_all_are_read(driver):
    (main,) = await driver.connect().calendars()
    await driver.add_calendar("away")
    first, away = await driver.connect().calendars()
    assert first == main
    await make(driver, title="Late", start="2031-03-05T09:00")
    await make(driver, title="Early", start="2031-03-04T09:00", calendar_id=away.id)
    found = [(entry.event.title, entry.calendar) for entry in await entries(driver)]
    assert found == [("Early", "away"), ("Late", main.name)]


@pytest.mark.parametrize(
    ("start", "end", "listed_end"),
    [("2031-03-04T09:00", "", "2031-03-04T10:00"), ("2031-03-04", "2031-03-06", "2031-03-06")],
)
async def test_a_new_event_is_what_its_plan_said(driver, start, end, listed_end):
    words = 'Tea; é, "李" \\n <b>'
    change = await make(driver, title=words, location=words, start=start, end=end)
    (entry,) = await entries(driver)
    assert change.before is None
    assert entry.event == change.after
    assert (entry.event.start, entry.event.end) == (start, listed_end)
    assert (entry.event.title, entry.event.location) == (words, words)


async def test_nothing_happens_before_the_point_of_no_return(driver):
    async def refuse():
        raise ToolError("Withdrawn")

    change = await plan(driver, title="Tea", start="2031-03-04", attendees=[KIM])
    with pytest.raises(ToolError, match="Withdrawn"):
        await apply(driver, change, refuse)
    assert await entries(driver) == []
    assert await recipients(driver) == []


async def test_a_series_is_expanded_and_keeps_its_local_time(driver):
    change = await make(driver, **WEEKLY)
    assert await starts(driver) == ["03-17T07:00", "03-24T07:00", "03-31T07:00"]
    found = await entries(driver)
    assert [event.span for event in change.coming] == [entry.event.span for entry in found]
    assert len({entry.id for entry in found}) == 3
    assert len({entry.event.occurrence for entry in found}) == 3
    assert len({entry.series_id for entry in found}) == 1


async def test_a_moved_occurrence_keeps_its_id_and_leaves_the_others(driver):
    await make(driver, **WEEKLY)
    second = (await entries(driver))[1]
    change = await make(driver, event_id=second.id, start="2031-03-25T08:00")
    assert (change.before, change.series_id) == (second.event, second.series_id)
    assert await starts(driver) == ["03-17T07:00", "03-25T08:00", "03-31T07:00"]
    assert (await entries(driver))[1].id == second.id


async def test_a_whole_series_is_moved_through_any_occurrence(driver):
    await make(driver, **WEEKLY)
    second = (await entries(driver))[1]
    await make(driver, event_id=second.id, start="2031-03-24T08:00", series=True)
    assert await starts(driver) == ["03-17T08:00", "03-24T08:00", "03-31T08:00"]


@pytest.mark.parametrize(("series", "left"), [(False, ["03-17T07:00", "03-31T07:00"]), (True, [])])
async def test_an_occurrence_or_its_series_is_deleted(driver, series, left):
    await make(driver, **WEEKLY)
    change = await make(driver, event_id=(await entries(driver))[1].id, delete=True, series=series)
    assert change.after is None
    assert await starts(driver) == left


@pytest.mark.parametrize(
    ("wish", "told"),
    [
        ({"start": "2031-03-05T09:00"}, KIM),
        ({"attendees": [LEE]}, LEE),
        ({"uninvite": [KIM]}, KIM),
        ({"delete": True}, KIM),
    ],
)
async def test_exactly_the_people_in_the_plan_are_told_once(driver, wish, told):
    await driver.put("a", "Tea", attendees=[KIM])
    change = await plan(driver, event_id=(await entries(driver))[0].id, **wish)
    assert told in change.told
    assert await apply(driver, change) == (True, [])
    assert await recipients(driver) == (sorted(change.told) if driver.announces_guests else [told])


async def test_an_invitation_and_each_later_change_are_mailed_once(driver):
    await make(driver, **WEEKLY, attendees=[KIM, LEE])
    assert await recipients(driver) == [KIM, LEE]
    first, second, third = await entries(driver)
    wishes = [
        {"event_id": first.id, "title": "Walk"},
        {"event_id": second.id, "delete": True},
        {"event_id": third.id, "start": "2031-04-01T07:00"},
        {"event_id": third.id, "location": "Park", "series": True},
        {"event_id": third.id, "delete": True, "series": True},
    ]
    for count, wish in enumerate(wishes, start=2):
        await make(driver, **wish)
        assert await recipients(driver) == [KIM] * count + [LEE] * count, wish


async def test_changes_to_one_series_that_were_planned_together_all_apply(driver):
    await make(driver, **WEEKLY, attendees=[KIM])
    first, second, third = await entries(driver)
    changes = [
        await plan(driver, event_id=first.id, title="Walk"),
        await plan(driver, event_id=second.id, delete=True),
        await plan(driver, event_id=third.id, series=True, location="Park"),
    ]
    calendar = driver.connect()
    for change in changes:
        await calendar.apply(change.state, go_on)
    found = [(entry.event.title, entry.event.location) for entry in await entries(driver)]
    assert found == [("Walk", "Park"), ("Run", "Park")]


async def test_the_plan_holds_the_notes_that_a_new_attendee_gets(driver):
    await driver.put("a", "Tea", notes="Prices rise")
    change = await make(driver, event_id=(await entries(driver))[0].id, attendees=[KIM])
    ((_recipient, text),) = await driver.messages()
    assert "Prices rise" in text
    assert list(change.invited) == [KIM]
    assert [one.text for one in change.details if one.kind is DetailKind.NOTES] == ["Prices rise"]


async def test_only_the_organizer_changes_who_is_invited(driver):
    await driver.put("a", "Tea", organizer=LEE, attendees=[KIM])
    (entry,) = await entries(driver)
    with pytest.raises(ToolError, match="organizer"):
        await plan(driver, event_id=entry.id, uninvite=[KIM])
    change = await plan(driver, event_id=entry.id, delete=True)
    assert not change.is_own
    assert KIM not in change.told


@pytest.mark.parametrize("wish", [{"delete": True}, {"location": "Attic"}])
@pytest.mark.parametrize("meanwhile", [{"notes": "Secret"}, {"attendees": [KIM, LEE]}])
async def test_an_event_that_changed_since_its_plan_is_left_alone(driver, wish, meanwhile):
    await driver.put("a", "Tea", attendees=[KIM])
    change = await plan(driver, event_id=(await entries(driver))[0].id, **wish)
    await driver.put("a", "Tea", **{"attendees": [KIM], **meanwhile})
    theirs = await entries(driver)
    with pytest.raises(ToolError, match="has changed"):
        await apply(driver, change)
    assert await entries(driver) == theirs
    assert await recipients(driver) == []


async def test_a_private_event_is_marked_and_a_refusal_gives_nothing_away(driver):
    await driver.put("a", "Clinic", private=True)
    (entry,) = await entries(driver)
    assert entry.event.is_private
    for guess in ({"title": "Clinic"}, {"uninvite": [KIM]}, {"delete": True}):
        with pytest.raises(ToolError) as refusal:
            await plan(driver, event_id=entry.id, **guess)
        assert str(refusal.value) == PRIVATE
    await make(driver, event_id=entry.id, delete=True, sees_private=True)
    assert await entries(driver) == []


async def test_busy_times_count_private_events_and_not_free_ones(driver):
    await driver.put("a", "Clinic", private=True)
    await driver.put("b", "Birthday", free=True)
    busy = await driver.connect().busy_times(SPRING, ZONE)
    assert busy.spans == [moments.read_span("2031-03-04T10:00", "2031-03-04T11:00", ZONE)]


@pytest.mark.parametrize("event_id", ["", "nonsense", "../contacts/", "a?b#c"])
async def test_a_made_up_id_names_nothing(driver, event_id):
    await driver.put("a", "Tea")
    with pytest.raises(ToolError) as refusal:
        await plan(driver, event_id=event_id, delete=True)
    assert str(refusal.value) == NO_SUCH_EVENT


def mailed(driver, organizer=KIM, hour=9, sequence=0):
    """An invitation to the event that `driver.put` makes under the key "visit"."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", "METHOD:REQUEST", "BEGIN:VEVENT"]
    lines += ["UID:visit", "DTSTAMP:20300101T000000Z", "SUMMARY:Visit", f"SEQUENCE:{sequence}"]
    lines += [f"DTSTART:20310304T{hour:02}0000Z", "DURATION:PT1H", f"ORGANIZER:mailto:{organizer}"]
    lines += [f"ATTENDEE;RSVP=TRUE:mailto:{one}" for one in (driver.owner, LEE)]
    return jobs.invitation(["\r\n".join([*lines, "END:VEVENT", "END:VCALENDAR", ""])], ZONE)


@pytest.mark.parametrize("answer", ["accept", "maybe", "decline"])
async def test_an_answer_reaches_the_organizer_once(driver, answer):
    await driver.put("visit", "Visit", attendees=[driver.owner, LEE], organizer=KIM)
    (entry,) = await entries(driver)
    assert (entry.event.organizer, entry.event.answer) == (KIM, UNANSWERED)
    change = await make(driver, event_id=entry.id, answer=answer)
    assert list(change.told) == await recipients(driver) == [KIM]
    (answered,) = await entries(driver)
    assert (answered.id, answered.event.answer) == (entry.id, answer)
    assert answered.event.busy == (answer != "decline")
    with pytest.raises(ToolError, match=ANSWERED_ALREADY):
        await apply(driver, change)


async def test_a_mailed_invitation_is_answered_and_stays_one_event(driver):
    await driver.receive("visit", "Visit", KIM)
    for answer in ("maybe", "accept"):
        await make(driver, invitation=mailed(driver), answer=answer)
        assert [entry.event.answer for entry in await entries(driver)] == [answer]
    assert await recipients(driver) == [KIM, KIM]


async def test_a_mail_from_another_organizer_or_an_outdated_one_gets_no_answer(driver):
    await driver.receive("visit", "Visit", KIM)
    await make(driver, invitation=mailed(driver, sequence=2), answer="accept")
    with pytest.raises(ToolError, match=OTHER_ORGANIZER):
        await plan(driver, invitation=mailed(driver, LEE, sequence=3), answer="decline")
    with pytest.raises(ToolError, match=SUPERSEDED):
        await plan(driver, invitation=mailed(driver, hour=14, sequence=1), answer="decline")


@pytest.mark.parametrize("driver", DRIVERS[:2], indirect=True)
async def test_a_newer_mail_moves_the_stored_event_and_is_answered_again(driver):
    await make(driver, invitation=mailed(driver), answer="accept")
    await make(driver, invitation=mailed(driver, hour=14, sequence=1), answer="accept")
    assert await starts(driver) == ["03-04T15:00"]
    assert await recipients(driver) == [KIM, KIM]


async def test_ones_own_event_gets_no_answer(driver):
    await driver.put("own", "Own", attendees=[KIM])
    with pytest.raises(ToolError, match=NO_INVITATION):
        await plan(driver, event_id=(await entries(driver))[0].id, answer="accept")


async def test_a_search_finds_words_and_people_but_nothing_private(driver):
    await driver.put("a", "Review", notes="The Café budget", attendees=[KIM])
    await driver.put("b", "Budget talk", attendees=[f"joa{KIM}"], private=True)

    async def found(*search):
        agenda = await driver.connect().agenda(SPRING, ZONE, Search(*search))
        return sorted(entry.event.title for entry in agenda.entries)

    assert await found("BUDGET", "", True) == ["Budget talk", "Review"]
    assert await found("budget cafe", "", True) == await found("", KIM, True) == ["Review"]
    assert await found("budget", "", False) == await found("", "kim", False) == ["Review"]


async def test_an_event_has_notes_and_an_alarm_that_concerns_nobody_else(driver):
    new = {"title": "Review", "start": "2031-03-04T09:00", "attendees": [KIM]}
    await make(driver, **new, description="Plans; all\nof them", alarm_minutes=25)
    (entry,) = await entries(driver)
    assert (entry.event.notes, tuple(entry.event.alarms)) == ("Plans; all\nof them", (25,))
    for minutes, alarms in ((0, (0,)), (NO_ALARM, ())):
        assert not (await make(driver, event_id=entry.id, alarm_minutes=minutes)).told
        assert tuple((await entries(driver))[0].event.alarms) == alarms
    assert await recipients(driver) == [KIM]


async def test_a_rule_is_changed(driver):
    await make(driver, **WEEKLY)
    first = {"event_id": (await entries(driver))[0].id, "series": True}
    change = await make(
        driver, **first, start="2031-03-18T08:00", repeat="FREQ=WEEKLY;BYDAY=TU,TH;COUNT=3"
    )
    assert await starts(driver) == ["03-18T08:00", "03-20T08:00", "03-25T08:00"]
    assert [event.start[5:] for event in change.coming] == await starts(driver)


async def test_a_single_event_is_given_a_rule(driver):
    await driver.put("a", "Run")
    await make(driver, event_id=(await entries(driver))[0].id, repeat="FREQ=DAILY;COUNT=2")
    assert await starts(driver) == ["03-04T10:00", "03-05T10:00"]


async def test_a_new_rule_loses_no_changed_occurrence(driver):
    await make(driver, **WEEKLY)
    first, second, _third = await entries(driver)
    await make(driver, event_id=second.id, title="Race")
    with pytest.raises(ToolError, match="make a new series"):
        await plan(driver, event_id=first.id, series=True, repeat="FREQ=WEEKLY;INTERVAL=2")


async def test_a_quiet_change_mails_nobody_or_is_refused(driver):
    await driver.put("a", "Review", attendees=[KIM])
    quietly = {"event_id": (await entries(driver))[0].id, "notify": False}
    vital = {"start": "2031-03-05T09:00", "location": "Roof", "repeat": "FREQ=DAILY"}
    for name, value in (vital | {"attendees": [LEE], "uninvite": [KIM]}).items():
        with pytest.raises(ToolError, match=MUST_BE_HEARD):
            await plan(driver, **quietly, **{name: value})
    if driver.can_keep_quiet:
        assert not (await make(driver, **quietly, title="Audit")).told
        assert (await entries(driver))[0].event.title == "Audit"
    else:
        with pytest.raises(ToolError, match=CANNOT_KEEP_QUIET):
            await plan(driver, **quietly, title="Audit")
    assert await recipients(driver) == []
