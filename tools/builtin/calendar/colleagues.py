"""Finds out when colleagues are busy. Nothing else about their calendars leaves this module."""

import asyncio
import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

from storage import Db, colleagues, connections, people
from storage.colleagues import Colleague
from storage.ids import ConnectionId
from storage.people import OPERATOR, Person
from storage.values import TRUSTED
from tools import Context, ToolError, resources
from tools.connections.moments import Span
from tools.connections.pool import Pool
from tools.support.text import fold

log = logging.getLogger(__name__)

WAIT_SECONDS = 8  # How long the colleagues' servers may take. They are all asked at once.
MOST_MATCHES_LISTED = 10


class Times(NamedTuple):
    """When one colleague is busy."""

    name: str
    zone: str
    busy: list[Span]
    is_known: bool  # If false, they may be busy at other times too.


async def team(pool: Pool, context: Context) -> list[Colleague]:
    """List the colleagues whom the asker may ask about. For a guest there are none."""
    if context.requester.role not in TRUSTED or "find_free_time" not in context.tools:
        return []
    return await context.store.read(_team, bool(pool.main.calendar), pool.main.address.lower())


def _team(db: Db, main_has_calendar: bool, main_address: str) -> list[Colleague]:
    if not colleagues.have_calendars(db):
        return []
    found = colleagues.everybody(db, main_has_calendar)
    if main_has_calendar:
        # `main` can be named like a colleague, since its address belongs to no one admin.
        zone = next((admin.zone for admin in people.admins(db) if admin.zone), "")
        owner = Person(OPERATOR, connections.MAIN, main_address, zone=zone)
        addresses = {main_address}.difference([""], *(one.addresses for one in found))
        shown: list[ConnectionId | None] = [None] if connections.main_shows_busy(db) else []
        found.append(Colleague(owner, {connections.MAIN}, set(), addresses, [None], shown))
    return found


def named(everybody: Sequence[Colleague], name: str) -> Colleague:
    """Find the one colleague who has this id, address, username or name."""
    text = name.strip().lower()
    matches = [one for one in everybody if text in one.ids or text in one.addresses]
    if not matches:
        matches = [one for one in everybody if _is_called(one, text)]
    if not matches:
        raise ToolError(f"No member is known as {name!r}. Ask the user whom they mean.")
    if len(matches) > 1:
        listed = [f"{one.person.label} (id {one.person.handle})" for one in matches]
        raise ToolError(
            f"{name!r} fits {len(matches)} members: {', '.join(listed[:MOST_MATCHES_LISTED])}. "
            "Ask the user which they mean, and give that one's id."
        )
    return matches[0]


def _is_called(colleague: Colleague, text: str) -> bool:
    if text.removeprefix("@") in colleague.usernames:
        return True
    words = _words(text)
    return "@" not in text and bool(words) and words <= _words(colleague.person.name)


def _words(name: str) -> set[str]:
    return set(map(fold, name.replace("-", " ").split())) - {""}


def in_use(context: Context) -> list[ConnectionId | None]:
    """The connection whose busy times the asker has in this call, if there is one."""
    if resources.BUSY_TIMES not in context.resources:
        return []
    return [context.connection_id]


async def times_of(
    pool: Pool, context: Context, asked: Sequence[Colleague], span: Span
) -> list[Times]:
    """Read these colleagues' busy times, leaving out the calendar that the caller reads itself."""

    async def read(colleague: Colleague) -> Times:
        zone = colleague.person.zone or context.requester.zone or "UTC"
        wanted = [id for id in colleague.calendars if id not in in_use(context)]
        shown = [id for id in wanted if id in colleague.shown]
        answers = await asyncio.gather(*(_busy(pool, context, id, span, zone) for id in shown))
        is_known = bool(colleague.calendars) and shown == wanted
        return Times(
            colleague.person.label,
            zone,
            sorted(one for answer in answers for one in answer.spans),
            is_known and all(answer.is_complete for answer in answers),
        )

    return await asyncio.gather(*map(read, asked))


@dataclasses.dataclass(frozen=True)
class _Answer:
    spans: Sequence[Span] = ()
    is_complete: bool = False


async def _busy(
    pool: Pool, context: Context, id: ConnectionId | None, span: Span, zone: str
) -> _Answer:
    """Ask one server. Its errors may name a host or a calendar, so none is passed on."""
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            if not (calendar := (await pool.open(context.store, id)).calendar):
                return _Answer()
            spans, missing = await calendar.busy_times(span, zone)
    except Exception as error:
        log.warning("A colleague's busy times could not be read: %s", type(error).__name__)
        return _Answer()
    return _Answer(spans, is_complete=not missing)
