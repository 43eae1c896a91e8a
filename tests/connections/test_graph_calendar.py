"""What is special about Graph's calendars. The contract suite has the rest."""

import pytest
from aiohttp import web

from tests.connections.calendar_drivers import graph_driver  # noqa: F401
from tests.connections.test_calendar_contract import (
    KIM,
    LEE,
    SPRING,
    WEEKLY,
    ZONE,
    apply,
    entries,
    go_on,
    make,
    plan,
    recipients,
    starts,
)
from tools import ToolError
from tools.connections import moments
from tools.connections.calendar import Wish
from tools.interface import File, OutcomeUnknown


@pytest.fixture
def driver(graph_driver):  # noqa: F811
    return graph_driver


def bodies(driver, method):
    return [one.body for one in driver.server.log if one.method == method]


def lose_answers(driver, method, count):
    """Carry requests out, but answer as a gateway that has timed out."""
    left = [count]

    async def hook(request, handler):
        response = await handler(request)
        if request.method == method and left[0]:
            left[0] -= 1
            return web.Response(status=504)
        return response

    driver.server.hooks.append(hook)


async def test_a_lost_answer_is_retried_and_makes_one_event(driver):
    lose_answers(driver, "POST", 1)
    await make(driver, title="Tea", start="2031-03-04T09:00", attendees=[KIM])
    assert len(bodies(driver, "POST")) == 2
    assert await starts(driver) == ["03-04T09:00"]
    assert await recipients(driver) == [KIM]


async def test_two_lost_answers_leave_the_outcome_unknown(driver):
    lose_answers(driver, "POST", 2)
    with pytest.raises(OutcomeUnknown):
        await make(driver, title="Tea", start="2031-03-04")


async def test_a_change_whose_answer_is_lost_is_not_repeated(driver):
    await driver.put("a", "Tea", attendees=[KIM])
    lose_answers(driver, "PATCH", 1)
    with pytest.raises(OutcomeUnknown):
        await make(driver, event_id=(await entries(driver))[0].id, title="Coffee")
    assert await recipients(driver) == [KIM]


@pytest.mark.parametrize("wish", [{"delete": True}, {"title": "Coffee"}])
async def test_a_change_is_noticed_even_if_if_match_is_ignored(driver, wish):
    driver.exchange.heeds_if_match = False
    await driver.put("a", "Tea")
    change = await plan(driver, event_id=(await entries(driver))[0].id, **wish)
    await driver.put("a", "Tea", attendees=[LEE])
    with pytest.raises(ToolError, match="has changed"):
        await apply(driver, change)


@pytest.mark.parametrize("wish", [{"delete": True}, {"title": "Coffee"}])
async def test_if_match_catches_a_change_after_the_fresh_read(driver, wish):
    await driver.put("a", "Tea")
    change = await plan(driver, event_id=(await entries(driver))[0].id, **wish)
    with pytest.raises(ToolError, match="has changed"):
        await apply(driver, change, lambda: driver.put("a", "Lunch"))
    assert [entry.event.title for entry in await entries(driver)] == ["Lunch"]


async def test_a_change_keeps_the_teams_link_and_the_others_roles(driver):
    stored = await driver.put("a", "Tea", notes="Join", attendees=[KIM])
    stored.properties["onlineMeeting"] = meeting = {"joinUrl": "https://teams.example/1"}
    stored.properties["attendees"][0]["type"] = "optional"
    stored.files["plan.txt"] = b"Prices"
    id = (await entries(driver))[0].id
    change = await make(driver, event_id=id, start="2031-03-05T09:00", attendees=[LEE])
    assert stored.properties["onlineMeeting"] == meeting
    assert [one["type"] for one in stored.properties["attendees"]] == ["optional", "required"]
    assert meeting["joinUrl"] in [one.text for one in change.details]
    assert [one.file for one in change.details if one.file] == [File("plan.txt", b"Prices")]


async def test_a_colleagues_calendar_is_listed_but_takes_no_time(driver):
    theirs = driver.exchange.add_calendar("Lee", owner=LEE)
    change = await make(driver, title="Tea", start="2031-03-04T09:00", calendar_id=theirs)
    assert not change.in_own_calendar
    assert [entry.event.busy for entry in await entries(driver)] == [False]
    assert (await driver.connect().busy_times(SPRING, ZONE)).spans == []


async def test_a_calendar_that_can_only_be_read_is_refused_before_the_card(driver):
    holidays = driver.exchange.add_calendar("Holidays", can_edit=False)
    with pytest.raises(ToolError, match="can only be read"):
        await plan(driver, title="Tea", start="2031-03-04", calendar_id=holidays)


async def test_cancelled_events_are_left_out_and_declined_ones_are_free(driver):
    (await driver.put("a", "Tea")).properties["isCancelled"] = True
    (await driver.put("b", "Talk")).properties["responseStatus"] = {"response": "declined"}
    assert [(one.event.title, one.event.busy) for one in await entries(driver)] == [("Talk", False)]


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "Pacific/Honolulu"])
async def test_an_all_day_event_has_its_date_in_every_zone(driver, zone):
    await make(driver, title="Fair", start="2031-03-04")
    for day, count in [("03", 0), ("04", 1), ("05", 0)]:
        span = moments.read_span(f"2031-03-{day}T01:00", f"2031-03-{day}T02:00", zone)
        assert len((await driver.connect().agenda(span, zone)).entries) == count


async def test_a_zone_that_graph_does_not_list_keeps_its_local_time(driver):
    calendar = driver.connect()
    (main,) = await calendar.calendars()
    change = await calendar.plan(Wish(zone="Europe/Vienna", calendar_id=main.id, **WEEKLY))
    await calendar.apply(change.state, go_on)
    assert await starts(driver) == ["03-17T07:00", "03-24T07:00", "03-31T07:00"]


async def test_every_page_is_read(driver):
    for number in range(12):
        driver.exchange.add_calendar(f"Room {number}")
    await make(driver, **WEEKLY)
    assert len(await driver.connect().calendars()) == 13
    assert len(await entries(driver)) == 3


@pytest.mark.parametrize("start", ["2031-03-17T20:00", "2031-03-31T05:00", "2031-04-02T07:00"])
async def test_an_occurrence_cannot_reach_a_neighbours_day(driver, start):
    await make(driver, **WEEKLY)
    with pytest.raises(ToolError, match="day of another one"):
        await plan(driver, event_id=(await entries(driver))[1].id, start=start)


async def test_an_occurrence_that_was_moved_far_is_found_again(driver):
    await make(driver, **WEEKLY)
    last = (await entries(driver))[2].id
    await make(driver, event_id=last, start="2031-04-20T07:00")
    await make(driver, event_id=last, delete=True)
    assert await starts(driver) == ["03-17T07:00", "03-24T07:00"]


@pytest.mark.parametrize("exception", [{"delete": True}, {"title": "Walk"}])
async def test_a_series_is_not_moved_if_that_would_undo_its_exceptions(driver, exception):
    await make(driver, **WEEKLY)
    first, second, _third = await entries(driver)
    move = {"event_id": first.id, "start": "2031-03-17T08:00", "series": True}
    planned_before = await plan(driver, **move)
    await make(driver, event_id=second.id, **exception)
    with pytest.raises(ToolError, match="would undo"):
        await plan(driver, **move)
    with pytest.raises(ToolError, match="has changed"):
        await apply(driver, planned_before)


async def test_a_series_moves_to_another_weekday_with_its_end(driver):
    await make(driver, **WEEKLY | {"repeat": "FREQ=WEEKLY;UNTIL=20310331"})
    last = (await entries(driver))[2].id
    change = await make(driver, event_id=last, start="2031-04-01T09:00", series=True)
    assert await starts(driver) == ["03-18T09:00", "03-25T09:00", "04-01T09:00"]
    assert change.rule == "FREQ=WEEKLY;BYDAY=TU;UNTIL=20310401"


async def test_a_newcomer_to_a_series_is_shown_to_get_its_exceptions(driver):
    await make(driver, **WEEKLY)
    first, second, _third = await entries(driver)
    await make(driver, event_id=second.id, title="Layoffs")
    change = await plan(driver, event_id=first.id, series=True, attendees=[KIM])
    assert ("2031-03-24T07:00", "Layoffs") in [(one.occurrence, one.text) for one in change.details]
