"""The calendar's tools, in conversations with Microsoft Graph behind them."""

import pytest

from tests.connections.calendar_drivers import graph_driver  # noqa: F401
from tests.connections.test_calendar_contract import entries
from tests.doubles.graph.logins import log_in_main
from tests.doubles.model import call

KIM = "kim@example.org"
MEETING = {"title": "Budget", "start": "2031-03-04T09:00", "attendees": [KIM]}


@pytest.fixture
async def outlook(world, admin, graph_driver):  # noqa: F811
    await log_in_main(world, graph_driver.server)
    await world.start()
    await admin.says("/timezone Europe/Vienna")
    return graph_driver


async def test_an_event_with_an_attendee_is_made_on_a_yes(world, admin, outlook):
    world.model.script(call("create_event", **MEETING))
    await admin.says(f"Invite {KIM} to the budget meeting")
    (card,) = admin.cards
    assert KIM in card.text
    assert not any(one.method == "POST" for one in outlook.server.log)
    await admin.taps(card, "Approve")
    assert await outlook.messages() == [(KIM, "Budget\n")]
    listed = await admin.gets(call("list_events", start="2031-03-04", end="2031-03-04"))
    assert "2031-03-04T09:00" in listed


async def test_a_rule_that_outlook_lacks_gets_no_card(admin, outlook):
    result = await admin.gets(call("create_event", **MEETING, repeat="FREQ=MONTHLY;BYDAY=1TU,3TU"))
    assert "Outlook cannot repeat an event like that" in result
    assert not admin.cards


async def test_a_description_never_replaces_a_teams_link(admin, outlook):
    stored = await outlook.put("a", "Budget", notes="Join here")
    stored.properties["onlineMeeting"] = {"joinUrl": "https://teams.example/1"}
    (entry,) = await entries(outlook)
    result = await admin.gets(call("update_event", id=entry.id, description="Agenda"))
    assert "link to its online meeting" in result
    assert not admin.cards
