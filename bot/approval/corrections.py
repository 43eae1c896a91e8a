"""Finds the waiting requests that a new call seems to correct, so that only one of them runs."""

from collections import Counter
from collections.abc import Sequence

from bot.guard import destinations
from bot.guard.labels import words_of
from storage import Db, calls, requests
from storage.calls import Call
from storage.requests import Request
from storage.turns import Turn
from tools import Tool
from tools.interface import Arguments, leaves

LEAST_SHARED = 0.7  # The share of their words that two calls must have in common.


def corrected_by(db: Db, call: Call, tool: Tool, history: Sequence[Turn]) -> list[Request]:
    """The waiting requests from other answers that have this call's asker, tool and targets."""
    return [
        request
        for request in requests.waiting(db, call.conversation_id)
        if (request.call.requester, request.call.tool) == (call.requester, call.tool)
        and request.call.step_id != call.step_id
        and _shared(tool, request.call.arguments, call.arguments) >= LEAST_SHARED
        and _targets(tool, request.call.arguments, history)
        == _targets(tool, call.arguments, history)
    ]


def still_waiting(db: Db, request: Request) -> list[Request]:
    """The requests that a yes to this one would withdraw."""
    others = (requests.get(db, number) for number in request.content.alike)
    return [other for other in others if other and other.call.state in calls.WAITING]


def _targets(tool: Tool, arguments: Arguments, history: Sequence[Turn]) -> set[str]:
    """Where a call goes, and what it acts on: the ids that it took from earlier results."""
    results = [call.result for turn in history for call in turn.calls]
    results += [passage.text for turn in history for passage in turn.passages]
    values = leaves([value for name, value in arguments.items() if name not in tool.free_text])
    tokens = (str(value) for value in values if len(str(value or "").split()) == 1)
    ids = {token for token in tokens if any(token in result for result in results)}
    return {*map(destinations.key, [*tool.destinations_of(arguments), *ids])}


def _shared(tool: Tool, one: Arguments, other: Arguments) -> float:
    first, second = _words(tool, one), _words(tool, other)
    return 2 * (first & second).total() / max(1, first.total() + second.total())


def _words(tool: Tool, arguments: Arguments) -> Counter[str]:
    given = [
        value
        for name, value in arguments.items()
        if name not in tool.destinations and not tool.is_default(name, value)
    ]
    return Counter(word for value in leaves(given) for word in words_of(str(value)))
