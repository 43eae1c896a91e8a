"""Events are read in the zones that their own files mean."""

import datetime

import pytest

from tools.connections import moments
from tools.connections.dav.ical import editor, events
from tools.connections.dav.ical.records import FileWish, Owner
from tools.interface import ToolError

ZONE = "Europe/Berlin"
YEAR = moments.read_span("2031-01-01", "2031-12-31", ZONE)


def file(*lines, offset=""):
    rule = ["DTSTART:16010101T000000", f"TZOFFSETFROM:{offset}", f"TZOFFSETTO:{offset}"]
    zone = ["BEGIN:VTIMEZONE", "TZID:Own", "BEGIN:STANDARD", *rule, "END:STANDARD", "END:VTIMEZONE"]
    event = ["BEGIN:VEVENT", "UID:1", *lines, "END:VEVENT"]
    return "\r\n".join(["BEGIN:VCALENDAR", *(zone if offset else []), *event, "END:VCALENDAR", ""])


def listed(*texts):
    return [
        event
        for text in texts
        for event in events.within(events.parse(text).walk("VEVENT"), YEAR, ZONE, [])
    ]


def test_a_zones_definition_holds_only_for_its_own_file():
    start = "DTSTART;TZID=Own:20310311T100000"
    found = listed(file(start, offset="+0900"), file(start, offset="-0500"), file(start))
    assert [(one.start[11:], one.unknown_zone) for one in found] == [
        ("02:00", ""),
        ("16:00", ""),
        ("10:00", "Own"),
    ]


@pytest.mark.parametrize("until", ["20310318", "20310318T230000"])
@pytest.mark.parametrize(
    "start",
    [
        ";TZID=America/Lima:20310317T230000",
        ";TZID=Asia/Tokyo:20310317T010000",
        ":20310317T170000",
        ":20310317T170000Z",
    ],
)
def test_a_series_ends_on_its_last_day_by_its_own_clock(start, until):
    assert len(listed(file(f"DTSTART{start}", f"RRULE:FREQ=DAILY;UNTIL={until}"))) == 2


@pytest.mark.parametrize("kind", ["", ";VALUE=DATE"])
def test_a_date_with_a_zone_is_a_whole_day(kind):
    (event,) = listed(file(f"DTSTART;TZID=Asia/Tokyo{kind}:20310324"))
    assert (event.start, event.end) == ("2031-03-24", "2031-03-24")


@pytest.mark.parametrize(
    ("name", "hours"),
    [
        ("(UTC+09:00) Osaka, Sapporo, Tokyo", 9),
        ("(GMT+01.00) Amsterdam / Berlin / Bern / Rome", 2),
        ("(UTC-05:00) Eastern Time (US & Canada)", -4),
        ("(UTC) Dublin, Edinburgh, Lisbon, London", 1),
        ("(UTC+05:30) Chennai, Kolkata, Mumbai, New Delhi", 5.5),
        ("Pacific Standard Time", -7),
        ("Pacific Daylight Time", -7),
        ("GMT+0300", 3),
    ],
)
def test_a_zone_is_known_by_its_other_names(name, hours):
    (event,) = listed(file(f'DTSTART;TZID="{name}":20310711T120000'))
    zone = datetime.timezone(datetime.timedelta(hours=hours))
    assert event.span[0] == datetime.datetime(2031, 7, 11, 12, tzinfo=zone).timestamp()


def test_an_event_under_a_display_name_can_be_moved():
    text = file('DTSTART;TZID="(UTC+09:00) Osaka, Sapporo, Tokyo":20310711T120000')
    edit = editor.edit(text, FileWish(ZONE, start="2031-07-12T08:00"), Owner([], []))
    assert listed(edit[0])[0].start == "2031-07-12T08:00"


def test_an_event_in_an_unknown_zone_is_not_moved():
    text = file("DTSTART;TZID=Nowhere:20310711T120000")
    with pytest.raises(ToolError, match="zone is unknown"):
        editor.edit(text, FileWish(ZONE, start="2031-07-12T08:00"), Owner([], []))
