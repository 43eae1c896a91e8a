"""A yes for every run of a task. It covers what its card showed. Anything else brings a card."""

from collections.abc import Sequence

from bot.approval import destinations
from bot.approval.labels import FILES
from bot.chat.outgoing import tell
from storage import Db, audit, chats, conversations, people, reminders, requests, standings, turns
from storage.calls import Call
from storage.ids import Place
from storage.people import Person
from storage.requests import Request
from storage.standings import Cover, Standing
from storage.turns import Turn
from storage.values import CallState, CardContent
from tools import Tool
from tools.support.i18n import _, speaking
from tools.support.times import moment

LASTS, NOTICE = 90 * 86400, 7 * 86400  # Seconds. Its giver is told so long before it lapses.


def may_last(db: Db, turn: Turn, tool: Tool, content: CardContent) -> bool:
    """Whether a call's card may offer Always, and whether a standing yes may cover it."""
    warns = content.leaks or any(origin.warns for origin in content.origins)
    repeats = turn.task is not None and reminders.get(db, turn.task) is not None
    return repeats and tool.acts and not (warns or tool.destructive or tool.needs_admin)


def give(db: Db, approved: Sequence[Request], giver: Person) -> list[int]:
    """For requests that the giver has just approved. Returns the standing yeses' numbers."""
    given: list[Cover] = []
    numbers = []
    for request in approved:
        turn = turns.get(db, request.call.turn_id)
        cover, run = _cover(turn, request.call, request.content), turn.run or turn.id
        if cover in given or not reminders.get(db, cover.task):
            continue
        made = requests.of_run(db, request.call.conversation_id, run)
        wanted = (r for r in made if r.call.state not in (CallState.DENIED, CallState.WITHDRAWN))
        most = sum(_cover(turn, r.call, r.content) == cover for r in wanted)
        for replaced in standings.covering(db, cover):
            standings.remove(db, replaced.id)
        sources = sorted(_sources(request.call, request.content))
        numbers.append(standings.add(db, cover, giver.id, sources, most, run, db.now + LASTS))
        audit.add(db, "standing", request.call, giver, f"{numbers[-1]}, for task {cover.task}")
        given.append(cover)
    return numbers


def covering(db: Db, turn: Turn, request: Request) -> Standing | None:
    """The standing yes that has room for a new request in this run."""
    if not request.content.may_last or request.needed > 1:
        return None
    for standing in standings.covering(db, _cover(turn, request.call, request.content)):
        within = _sources(request.call, request.content) <= set(standing.sources)
        if within and _used(standing, turn) < standing.most:
            return standing
    return None


def use(db: Db, turn: Turn, standing: Standing) -> None:
    standings.change(db, standing.id, run=turn.run or turn.id, used=_used(standing, turn) + 1)


def warn_of_lapses(db: Db) -> None:
    for standing in standings.lapsing(db, db.now + NOTICE):
        standings.change(db, standing.id, warned=True)
        giver, task = people.get(db, standing.giver), reminders.get(db, standing.task)
        assert task
        home = conversations.get(db, task.conversation_id).place
        with speaking(giver.language):
            words = _("Standing yes {number} lapses on {time}. After that, task {task} asks again.")
        words = words.format(
            number=standing.id, time=moment(standing.expires_at, giver.zone), task=task.id
        )
        tell(db, home if giver.id == task.author else Place(chats.private(db, giver.id).id), words)


def _used(standing: Standing, turn: Turn) -> int:
    """Only the latest run is counted, so an earlier one that goes on late has no room left."""
    run = turn.run or turn.id
    if run == standing.run:
        return standing.used
    return 0 if run > standing.run else standing.most


def _cover(turn: Turn, call: Call, content: CardContent) -> Cover:
    keys = sorted({destinations.key(o.value) for o in content.origins if o.is_target})
    return Cover(turn.task or 0, call.tool, call.fingerprint, keys)


def _sources(call: Call, content: CardContent) -> set[str]:
    """The tool's own earlier results are in every later run's prompt."""
    return {*content.sources, call.tool, *([f"attached {FILES}"] if content.files else [])}
