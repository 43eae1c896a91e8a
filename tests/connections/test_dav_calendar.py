"""What histories and waiting requests hold of a CalDAV calendar must stay valid."""

from yarl import URL

from tests.connections.calendar_drivers import caldav_driver  # noqa: F401
from tests.connections.test_calendar_contract import entries, go_on, recipients
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools.connections.dav.calendar import _file_id
from tools.connections.dav.client import CALENDARS, Collection

# A plan that an earlier version made. Its ETag is outdated, so its text and letters are made anew.
STORED = {
    "name": "a.ics",
    "etag": '"old"',
    "text": "outdated",
    "letters": [],
    "told": ["kim@example.org"],
    "untold": [],
    "wish": {
        "zone": "UTC",
        "occurrence": "",
        "title": "",
        "start": "",
        "end": "",
        "location": "Attic",
        "repeat": "",
        "attendees": [],
        "uninvite": [],
        "series": False,
        "delete": False,
        "sees_private": False,
        "moved_since": None,
    },
    "versions": [
        "9900a0fa857e285a6a06281762e78d620d09f271f978713ecf0b96c698a51db4",
        "3f9971ec353850cb807d6c52a019199e6f2947c219f039144eaf8fb87608e964",
    ],
    "moved_by": 0.0,
    "event": "3a5d5157ac4b633675b9c60f7379b14b",
    "details": [
        "9054302a87a9ed281813f14ac48daa6c",
        "e36e11e2fe9a133219e3024948a99b8d",
        "8d5a55e7fbfd4d8c81db792f2af6def5",
        "4c4a11cb711a08ecf20cacf27c087b81",
        "de1490744282ebbaa9ee7d51fc296730",
        "96f39bd18669d876ea218ae51a15336a",
    ],
}


def test_an_events_id_is_what_it_always_was():
    calendar = Collection(CALENDARS, URL("https://dav.example/ada/calendar/"), "c", True)
    assert _file_id(calendar, "a.ics") == "fsphrqhmaafy"


async def test_a_stored_plan_still_applies(caldav_driver):  # noqa: F811
    await caldav_driver.put("a", "Tea", notes="Scones", attendees=["kim@example.org"])
    calendar = caldav_driver.connect()
    (main,) = await calendar.calendars()
    await calendar.apply(STORED | {"calendar": main.id}, go_on)
    assert [entry.event.location for entry in await entries(caldav_driver)] == ["Attic"]
    assert await recipients(caldav_driver) == ["kim@example.org"]
