"""A yes for every run of a task or a hook. It covers what its card showed, and nothing else.

It pins the tool, every argument but the free text that the tool declares, how many calls a run may
make, and the private sources that the run's prompt may hold.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from bot.chat.outgoing import tell
from bot.guard import destinations
from bot.guard.history import History
from bot.guard.labels import Label, PrivateSource
from storage import (
    Db,
    audit,
    chats,
    conversations,
    people,
    quotas,
    reminders,
    requests,
    standings,
    turns,
)
from storage.audit import Detail
from storage.people import Person
from storage.requests import Request
from storage.standings import Cover, Standing
from storage.turns import Turn
from storage.values import CallState, CardContent, DetailKind, PassageKind
from tools import Tool
from tools.i18n import N_, _, speaking
from tools.interface import Arguments
from tools.support.times import moment

DAY = 86400
LASTS = 90 * DAY
NOTICE = 7 * DAY  # Its giver is told so long before it lapses.
MOST_TRIALS = 3  # How many runs a day that its giver starts by hand may use it.
WAKING_MAIL = "the mail that woke this run"
TASK_ASKS_AGAIN = N_("Standing yes {number} lapses on {time}. After that, task {task} asks again.")
HOOK_ASKS_AGAIN = N_(
    "Standing yes {number} lapses on {time}. After that, the hook {name} asks again."
)


def may_last(db: Db, turn: Turn, tool: Tool, content: CardContent) -> bool:
    """Whether a call's card may offer Always, and whether a standing yes may cover it."""
    warns = content.leaks or any(origin.warns for origin in content.origins)
    repeats = turn.task is not None and reminders.get(db, turn.task) is not None
    return repeats and tool.acts and not (warns or tool.destructive or tool.needs_admin)


def sources_of(label: Label, history: History) -> list[str] | None:
    """Names for all the private data in a run's prompt. None if the turn is no task's.

    The names stay the same from run to run, so that a standing yes can list those that it covers.
    """
    if history.turn.task is None:
        return None
    named = {_name_of(source, history.turns) for source in label.sources}
    for note in history.conversation.notes:
        named.add(f"note {hashlib.sha256(note.encode()).hexdigest()[:16]}")
    return sorted(named.union(*(answer.step.sources or () for answer in history.last_answers)))


def _name_of(source: PrivateSource, run: Sequence[Turn]) -> str:
    """A mail or a file is a source of its own, unless one of the run's searches found it."""
    if not source.item:
        return source.name
    if source.item == _waking_mail(run[0]):
        return WAKING_MAIL
    searches = (call for turn in run for call in turn.calls if call.is_listing)
    was_found = any(source.item in call.result for call in searches)
    return source.name if was_found else f"{source.name} {source.item}"


def give(
    db: Db, tools: Mapping[str, Tool], approved: Sequence[Request], giver: Person
) -> list[int]:
    """Make standing yeses of requests that the giver has just approved. Returns their numbers."""
    given: list[Cover] = []
    numbers = []
    for request in approved:
        turn, tool = turns.get(db, request.call.turn_id), tools[request.call.tool]
        first = turns.with_passages(db, turn.run or turn.id)
        cover = _cover(first, tool, request)
        if cover in given or not (task := reminders.get(db, cover.task)):
            continue
        made = requests.of_run(db, request.call.conversation_id, first.id)
        wanted = (r for r in made if r.call.state not in (CallState.DENIED, CallState.WITHDRAWN))
        most = sum(_cover(first, tool, r) == cover for r in wanted)
        for replaced in _with_cover(db, tool, cover):
            standings.remove(db, replaced.id)
        sources = sorted(_sources(request))
        numbers.append(standings.add(db, cover, giver.id, sources, most, first.id, db.now + LASTS))
        kind = DetailKind.STANDING_YES_FOR_HOOK if task.hook else DetailKind.STANDING_YES_FOR_TASK
        detail = Detail(kind, (numbers[-1], task.hook or task.id))
        audit.add(db, "standing", request.call, giver, detail)
        given.append(cover)
    return numbers


def covering(db: Db, run: Sequence[Turn], tool: Tool, request: Request) -> Standing | None:
    """The standing yes that has room for a new request. `run` ends with the request's turn."""
    if not request.content.may_last or request.needed > 1:
        return None
    for standing in _with_cover(db, tool, _cover(run[0], tool, request)):
        within = _sources(request) <= set(standing.sources)
        if within and _used(standing, run[-1]) < standing.most and _may_start(db, standing, run[0]):
            return standing
    return None


def _may_start(db: Db, standing: Standing, first: Turn) -> bool:
    """A yes for a task's schedule does not cover every run that somebody starts by hand."""
    if first.message_id is None or first.id == standing.run:
        return True
    is_giver = first.requester == standing.giver
    return is_giver and quotas.take(db, f"trials of standing {standing.id}", DAY, MOST_TRIALS)


def use(db: Db, turn: Turn, standing: Standing) -> None:
    standings.change(db, standing.id, run=turn.run or turn.id, used=_used(standing, turn) + 1)


def warn_of_lapses(db: Db) -> None:
    for standing in standings.lapsing(db, db.now + NOTICE):
        standings.change(db, standing.id, warned=True)
        giver, task = people.get(db, standing.giver), reminders.get(db, standing.task)
        assert task
        home = conversations.get(db, task.conversation_id).place
        with speaking(giver.language):
            words = _(HOOK_ASKS_AGAIN if task.hook else TASK_ASKS_AGAIN)
        lapses = moment(standing.expires_at, giver.zone)
        words = words.format(number=standing.id, time=lapses, task=task.id, name=task.hook)
        tell(db, home if giver.id == task.author else chats.private_place(db, giver.id), words)


def _used(standing: Standing, turn: Turn) -> int:
    """How often this run has used it. Only the latest run is counted, so older ones get no more."""
    run = turn.run or turn.id
    if run == standing.run:
        return standing.used
    return 0 if run > standing.run else standing.most


def pinned(tool: Tool, arguments: Arguments) -> str:
    """The arguments that a standing yes pins, as JSON that is equal only if they all are."""
    return json.dumps(_pins(tool, arguments), sort_keys=True)


def _with_cover(db: Db, tool: Tool, cover: Cover) -> list[Standing]:
    wanted = cover.tool, cover.fingerprint, cover.destinations, pinned(tool, cover.arguments)
    return [
        s
        for s in standings.of_task(db, cover.task)
        if (s.tool, s.fingerprint, s.destinations, pinned(tool, s.arguments)) == wanted
    ]


def _cover(first: Turn, tool: Tool, request: Request) -> Cover:
    """`first` is the turn that began the request's run."""
    call = request.call
    keys = sorted({destinations.key(o.value) for o in request.content.origins if o.is_target})
    pins = _pins(tool, call.arguments, _waking_mail(first))
    return Cover(first.task or 0, call.tool, call.fingerprint, keys, pins, call.connection_id)


def _pins(tool: Tool, arguments: Arguments, waking_mail: str = "") -> Arguments:
    return {
        name: _generalised(value, waking_mail)
        for name, value in arguments.items()
        if name not in tool.free_text and not tool.is_default(name, value)
    }


def _generalised(value: Any, waking: str) -> Any:
    """Replaces the waking mail's id, which is another in each run, with a name for it."""
    if isinstance(value, list):
        return [_generalised(item, waking) for item in value]
    return {"is": WAKING_MAIL} if waking and value == waking else value


def _waking_mail(first: Turn) -> str:
    return next((p.source for p in first.passages if p.kind == PassageKind.WATCHED), "")


def _sources(request: Request) -> set[str]:
    """The results of a run's earlier calls to the same tool are in its prompt too."""
    return {*request.content.sources, request.call.tool}
