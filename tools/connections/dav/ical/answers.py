"""Works out the file and the reply that an answer to an invitation leads to (RFC 5546, 3.2.3)."""

import copy
import datetime
import time
from typing import Any

import icalendar

from tools.connections.calendar import (
    ANSWERED_ALREADY,
    COMING_DAYS,
    NO_INVITATION,
    OTHER_ORGANIZER,
    PRIVATE,
    SUPERSEDED,
    Event,
    Invitation,
)
from tools.connections.dav.ical import editor, events, lines, scheduling, zones
from tools.connections.dav.ical.event_times import put
from tools.connections.dav.ical.events import Component, address, every
from tools.connections.dav.ical.records import Edit, FileWish, Owner
from tools.connections.moments import DAY
from tools.interface import ToolError

STATUSES = {answer: status for status, answer in events.ANSWERS.items()}
# What a reply repeats of its event. Notes and the other attendees stay behind.
REPEATED = (
    "UID",
    "SEQUENCE",
    "RECURRENCE-ID",
    "DTSTAMP",
    "DTSTART",
    "DTEND",
    "DURATION",
    "SUMMARY",
)
NOT_A_REQUEST = {
    "REPLY": "That mail is an attendee's answer to an invitation, so there is nothing to answer.",
    "CANCEL": "That event is cancelled, so there is nothing to answer.",
}
NONE_IN_MAIL = "That mail holds no invitation that can be answered."
# The library raises these for a file that is malformed, or lacks a property that it must have.
MALFORMED = (ValueError, KeyError, AttributeError, TypeError, OverflowError)


def invitation_in(texts: list[str], zone: str) -> Invitation:
    """Pick the invitation from a mail's iCalendar parts. Many mails hold the same one twice."""
    found: dict[str, Invitation] = {}
    refusal = NONE_IN_MAIL
    for text in texts:
        try:
            calendar = events.parse(text)
            parts = calendar.walk("VEVENT")
            method = str(calendar.get("METHOD", "")).upper()
            if method == "REQUEST" and events.is_cancelled(_main(parts)):
                method = "CANCEL"
            if method != "REQUEST":
                refusal = NOT_A_REQUEST.get(method, refusal)
            elif len({(str(part["UID"]), events.organizer(part)) for part in parts}) == 1:
                main = _main(parts)
                uid = str(main["UID"])
                found.setdefault(uid, Invitation(text, uid, _described(main, zone, Owner([], []))))
        except MALFORMED:
            continue
    if len(found) > 1:
        raise ToolError("That mail holds several invitations. Answer them in a calendar program.")
    if not found:
        raise ToolError(refusal)
    return next(iter(found.values()))


def has_uid(text: str, uid: str) -> bool:
    try:
        return any(str(part.get("UID")) == uid for part in events.parse(text).walk("VEVENT"))
    except MALFORMED:
        return False


def answer(text: str, wish: FileWish, owner: Owner) -> Edit:
    """Answer the event in a stored file, or a mailed one. For the latter, `text` may be empty."""
    calendar = lines.load(text) if text else scheduling.empty_calendar()
    stored = copy.deepcopy(calendar.walk("VEVENT"))
    if not wish.sees_private and events.is_private_throughout(stored):
        raise ToolError(PRIVATE)
    if wish.mailed:
        editor.check_privacy(stored, wish)
        meant = _take_in(calendar, lines.load(wish.mailed))
        one = _main(meant)
    else:
        one, meant = _chosen(calendar, wish)
    editor.check_privacy(meant, wish)
    organizer = events.organizer(one)
    if organizer in ("", *owner.addresses):
        raise ToolError(NO_INVITATION)
    if not owner.addresses:
        raise ToolError("This connection has no mail address to answer from.")
    attendee = next((own for own in owner.addresses if own in events.attendees(one)), "")
    attendee = attendee or owner.addresses[0]  # They were invited through a list or an alias.

    old = _counterpart(stored, one) if wish.mailed else one
    before = _described(old, wish.zone, owner) if old else None
    is_same_answer = all(
        (known := _counterpart(stored, part))
        and _described(known, wish.zone, owner).answer == wish.answer
        for part in meant
    )
    if is_same_answer and _sequence(_counterpart(stored, one)) == _sequence(one):
        raise ToolError(ANSWERED_ALREADY)
    for part in meant:
        _enter(part, attendee, STATUSES[str(wish.answer)])

    parts = calendar.walk("VEVENT")
    # A server replies only when the answer changes, and only if the file leaves that to it.
    agent = str(every(one, "ORGANIZER")[0].params.get("SCHEDULE-AGENT", "SERVER")).upper()
    by_server = attendee in owner.scheduled and agent == "SERVER" and not is_same_answer
    editor.add_zones(calendar, parts, one)
    letters = []
    if not by_server:
        for line in (line for part in parts for line in every(part, "ORGANIZER")):
            lines.set_parameter(line, "SCHEDULE-AGENT", "CLIENT")
        replies = [_reply(part, organizer, attendee, wish) for part in meant]
        letters.append(scheduling.letter(calendar, [organizer], "REPLY", replies))
    sent = [letter.text for letter in letters]
    if by_server and not wish.mailed:
        # The server makes its reply from the owner's copy, which may hold notes of their own.
        copied = scheduling.empty_calendar()
        copied.subcomponents = [*calendar.walk("VTIMEZONE"), *meant]
        sent.append(lines.dump(copied))

    after = _described(one, wish.zone, owner)._replace(answer=str(wish.answer))
    rule = editor.rule_of(_main(meant))
    return Edit(
        text=lines.dump(calendar),
        before=before or after,
        after=after,
        rule=rule,
        coming=_coming(after, meant, wish.zone, owner) if rule or len(meant) > 1 else [after],
        is_own=False,
        organizer=organizer,
        invited=[],
        uninvited=[],
        told_by_server=[organizer] if by_server else [],
        letters=letters,
        sent=[one for one in editor.properties_in(sent, wish.zone) if one.text != attendee],
        old_version=editor.version(stored),
        new_version=editor.version(parts),
        moved_by=0.0,
        old_rule=editor.rule_of(_main(stored)) if stored and rule else rule,
    )


def _chosen(calendar: Any, wish: FileWish) -> tuple[Component, list[Component]]:
    """Return the stored occurrence that the card shows, and all that are answered."""
    parts = calendar.walk("VEVENT")
    if not events.is_series(parts):
        if wish.occurrence:
            raise ToolError(editor.GONE)
        return parts[0], parts
    one = editor.find_occurrence(parts, wish.occurrence)
    if wish.series:
        return one, parts
    if not any(part is one for part in parts):
        calendar.add_component(one)
    return one, [one]


def _take_in(calendar: Any, mailed: Any) -> list[Component]:
    """Put a mail's events into the file in place of their older versions, and return them."""
    stored, new = calendar.walk("VEVENT"), mailed.walk("VEVENT")
    if any(events.organizer(part) != events.organizer(new[0]) for part in stored):
        raise ToolError(OTHER_ORGANIZER)
    for part in new:
        old = _counterpart(stored, part)
        if old and _sequence(part) < _sequence(old):
            raise ToolError(SUPERSEDED)
        # Alarms, privacy and who sends replies are for the owner to set. An alarm can send mail.
        part.subcomponents = copy.deepcopy(old.subcomponents) if old else []
        if old and events.is_private(old):
            part["CLASS"] = old["CLASS"]
        for line in [*every(part, "ORGANIZER"), *every(part, "ATTENDEE")]:
            for name in [name for name in line.params if name.startswith("SCHEDULE-")]:
                del line.params[name]
                line.line = ""
        if old and "ORGANIZER" in old:
            part["ORGANIZER"] = copy.deepcopy(old["ORGANIZER"])
    replaced = set(map(_key, new))
    # A new version of a whole series also ends the changes that were made to older ones.
    oldest = _sequence(_main(new)) if "" in replaced else 0
    kept = [part for part in stored if _key(part) not in replaced and _sequence(part) >= oldest]
    defined = {
        str(zone.get("TZID")): zone
        for zone in [*calendar.walk("VTIMEZONE"), *mailed.walk("VTIMEZONE")]
    }
    calendar.subcomponents = [*defined.values(), *sorted([*kept, *new], key=_key)]
    return list(new)


def _enter(part: Component, attendee: str, status: str) -> None:
    """Write the owner's answer into an event."""
    if attendee not in events.attendees(part):
        part["ATTENDEE"] = [*every(part, "ATTENDEE"), icalendar.vCalAddress(f"mailto:{attendee}")]
    for line in every(part, "ATTENDEE"):
        if address(line) == attendee:
            lines.set_parameter(line, "PARTSTAT", status)
            if "RSVP" in line.params:
                lines.set_parameter(line, "RSVP", "FALSE")
    put(part, "DTSTAMP", datetime.datetime.now(datetime.UTC).replace(microsecond=0))


def _reply(part: Component, organizer: str, attendee: str, wish: FileWish) -> Component:
    reply = icalendar.Event()
    for name in REPEATED:
        if name in part:
            reply[name] = part[name]
    reply.add("ORGANIZER", f"mailto:{organizer}")
    reply.add("ATTENDEE", f"mailto:{attendee}", {"PARTSTAT": STATUSES[str(wish.answer)]})
    return reply


def _coming(first: Event, parts: list[Component], zone: str, owner: Owner) -> list[Event]:
    start = max(first.span[0], time.time())
    span = start, start + COMING_DAYS * DAY.total_seconds()
    return events.within(parts, span, zone, owner.addresses)


def _described(part: Component, zone: str, owner: Owner) -> Event:
    event = events.described(part, "RECURRENCE-ID" in part, zone, owner.addresses)
    return event._replace(unknown_zone=zones.unknown(part)[: events.LONGEST_LINE])


def _counterpart(stored: list[Component], part: Component) -> Component | None:
    """Find the stored version of an event or an occurrence, or else the series that holds it."""
    by_key = {_key(one): one for one in stored}
    return by_key.get(_key(part)) or by_key.get("")


def _main(parts: list[Component]) -> Component:
    """Return the event or series itself, or else the first of its occurrences."""
    return min(parts, key=_key)


def _key(part: Component) -> str:
    return events.key(part["RECURRENCE-ID"].dt) if "RECURRENCE-ID" in part else ""


def _sequence(part: Component) -> int:
    return int(part.get("SEQUENCE", 0))
