"""Reading and editing iCalendar files, without a server."""

import pytest

from tools import ToolError
from tools.connections import moments
from tools.connections.dav.ical import editor, events
from tools.connections.dav.ical.records import FileWish, Owner

BERLIN, ME = "Europe/Berlin", "me@example.com"
NY = "TZID=America/New_York"
STANDUP = ["SUMMARY:Standup", f"DTSTART;{NY}:20310303T090000", f"DTEND;{NY}:20310303T093000"]
WEEKLY = [*STANDUP, "RRULE:FREQ=WEEKLY;BYDAY=MO;UNTIL=20310324T130000Z"]
ALARM = ["BEGIN:VALARM", "ACTION:DISPLAY", "TRIGGER:-PT5M", "END:VALARM"]
SECOND = "2031-03-10T13:00:00Z"


def file(*parts):
    lines = [line for event in parts for line in ("BEGIN:VEVENT", "UID:u", *event, "END:VEVENT")]
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *lines, "END:VCALENDAR", ""])


def listed(text, zone=BERLIN, start="2031-03-01", end="2031-03-31"):
    return events.expand([text], moments.read_span(start, end, zone), zone, [ME])[0]


def starts(text, *arguments):
    return [event.start[5:] for event in listed(text, *arguments)]


def edit(text, zone=BERLIN, scheduled=(), **wish):
    return editor.edit(text, FileWish(zone, **wish), Owner([ME], scheduled))


def test_a_series_follows_its_own_clock_and_its_exceptions():
    moved = [f"RECURRENCE-ID;{NY}:20310317T090000", f"DTSTART;{NY}:20310318T100000"]
    cancelled = [
        f"RECURRENCE-ID;{NY}:20310324T090000",
        f"DTSTART;{NY}:20310324T090000",
        "STATUS:CANCELLED",
    ]
    assert starts(file(WEEKLY, moved, cancelled)) == ["03-03T15:00", "03-10T14:00", "03-18T15:00"]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
@pytest.mark.parametrize(
    ("line", "start"), [(";VALUE=DATE:20310304", "03-04"), (":20310304T233000", "03-04T23:30")]
)
def test_days_and_floating_times_are_the_askers(zone, line, start):
    days = [
        starts(file([f"DTSTART{line}"]), zone, f"2031-03-0{d}", f"2031-03-0{d}") for d in (3, 4, 5)
    ]
    assert days == [[], [start], []]


def test_a_broken_or_endless_file_hides_no_other(monkeypatch):
    monkeypatch.setattr(events, "FILE_SECONDS", 0.5)
    texts = ["junk", file(["DTSTART:20000101T000000Z", "RRULE:FREQ=SECONDLY"]), file(STANDUP)]
    found = events.expand(texts, moments.read_span("2031-03-01", "2031-03-31", ""), "", [])
    assert [one and len(one) for one in found] == [None, None, 1]


def test_a_huge_agenda_loses_its_largest_series_and_its_late_details(monkeypatch):
    monkeypatch.setattr(events, "MOST_OCCURRENCES", 40)
    monkeypatch.setattr(events, "MOST_LISTED", 2)
    texts = [file([*STANDUP, "RRULE:FREQ=HOURLY"]), file([*WEEKLY, "DESCRIPTION:Bring tea"])]
    hourly, weekly = events.expand(texts, moments.read_span("2031-03-01", "2031-03-31", ""), "", [])
    assert hourly is None
    assert [event.notes for event in weekly] == ["Bring tea", "Bring tea", "", ""]


@pytest.mark.parametrize("line", ["TRANSP:TRANSPARENT", f"ATTENDEE;PARTSTAT=DECLINED:mailto:{ME}"])
def test_some_events_leave_the_time_free(line):
    assert not listed(file([*STANDUP, line]))[0].busy


def test_a_changed_occurrence_keeps_its_id_alarms_and_answers():
    kept = ["X-COLOUR:teal", "ATTENDEE;PARTSTAT=ACCEPTED:mailto:kim@example.org", *ALARM]
    text = edit(file(WEEKLY + kept), occurrence=SECOND, start="2031-03-11T08:00").text
    made = edit(text, occurrence=SECOND, title="Retro")
    assert listed(made.text)[1][:4] == (SECOND, "Retro", "2031-03-11T08:00", "2031-03-11T08:30")
    assert [
        made.text.count(words) for words in ("teal", "ACCEPTED", "BEGIN:VALARM", "RRULE:FREQ=W")
    ] == [2, 2, 2, 1]
    assert "VALARM" not in made.letters[0].text
    assert starts(edit(made.text, occurrence=SECOND, delete=True).text) == [
        "03-03T15:00",
        "03-17T14:00",
        "03-24T14:00",
    ]


def test_a_moved_series_takes_its_exceptions_and_its_last_date_along():
    text = edit(file(WEEKLY), occurrence="2031-03-17T13:00:00Z", delete=True).text
    text = edit(text, occurrence="2031-03-03T14:00:00Z", title="Kickoff").text
    made = edit(text, occurrence=SECOND, start="2031-03-11T16:00", title="Sync", series=True)
    assert [(event.title, event.start[5:]) for event in listed(made.text)] == [
        ("Kickoff", "03-04T17:00"),
        ("Sync", "03-11T16:00"),
        ("Sync", "03-25T16:00"),
    ]
    assert made.after.start == "2031-03-11T16:00"


def test_deleting_the_only_occurrence_deletes_the_file():
    text = file([*STANDUP, "RRULE:FREQ=DAILY;COUNT=1"])
    assert not edit(text, occurrence="2031-03-03T14:00:00Z", delete=True).text


def test_an_all_day_series_is_made_and_cut():
    text = edit("", title="Bins", start="2031-03-04", repeat="FREQ=WEEKLY;UNTIL=20310318").text
    assert "DTEND;VALUE=DATE:20310305" in text
    text = edit(text, occurrence="2031-03-11", delete=True).text
    assert "EXDATE;VALUE=DATE:20310311" in text
    assert starts(text) == ["03-04", "03-18"]


@pytest.mark.parametrize("zone", [BERLIN, "UTC+09:00", "UTC+05:30", "UTC"])
def test_a_new_series_keeps_its_local_time(zone):
    text = edit(
        "",
        zone,
        title="Run",
        start="2031-03-24T07:00",
        repeat="FREQ=WEEKLY;BYDAY=MO;UNTIL=20310331",
    ).text
    assert starts(text, zone) == ["03-24T07:00", "03-31T07:00"]
    assert "UTC+" not in text
    assert ("TZID=" in text) == ("BEGIN:VTIMEZONE" in text)


def test_each_attendee_is_told_by_the_server_or_by_us():
    people = [f"ORGANIZER:mailto:{ME}", f"ATTENDEE:mailto:{ME}", "ATTENDEE:mailto:a@example.org"]
    people += [f"ATTENDEE;SCHEDULE-AGENT=CLIENT:mailto:{name}@example.org" for name in "bc"]
    made = edit(
        file(STANDUP + people),
        scheduled=[ME],
        attendees=["A@example.org", "d@example.org"],
        uninvite=["c@example.org"],
    )
    assert made.told_by_server == ["a@example.org", "d@example.org"]
    assert [letter[:2] for letter in made.letters] == [
        (["b@example.org"], "REQUEST"),
        (["c@example.org"], "CANCEL"),
    ]
    assert all("SEQUENCE:1" in letter.text for letter in made.letters)


def test_the_guests_of_somebody_elses_event_hear_nothing():
    text = file([*STANDUP, "ORGANIZER:mailto:boss@example.org", "ATTENDEE:mailto:a@example.org"])
    made = edit(text, scheduled=[ME], delete=True)
    assert (made.told_by_server, made.letters) == (["boss@example.org"], [])


@pytest.mark.parametrize(
    ("text", "wish", "cause"),
    [
        ("", {"start": "tomorrow"}, "Write a time"),
        ("", {"start": "2031-03-04T09:00", "zone": ""}, "zone is unknown"),
        ("", {"start": "2031-03-04T09:00", "end": "2031-03-04T08:00"}, "after the start"),
        ("", {"start": "2031-03-04", "end": "2031-03-04T08:00"}, "both"),
        ("", {"start": "2031-03-04", "repeat": "FREQ=SECONDLY"}, "Write repeat"),
        ("", {"start": "2031-03-04", "repeat": "FREQ=WEEKLY;BYDAY=MO"}, "first occurrence"),
        (file(STANDUP), {"title": "Standup"}, "already"),
        (file(STANDUP), {"occurrence": SECOND, "delete": True}, "no longer there"),
        (file(WEEKLY), {"occurrence": "2031-03-11T13:00:00Z", "delete": True}, "no longer there"),
        (file(WEEKLY), {"delete": True}, "no longer there"),
    ],
)
def test_a_bad_wish_is_refused_with_its_cause(text, wish, cause):
    with pytest.raises(ToolError, match=cause):
        edit(text, **wish)
