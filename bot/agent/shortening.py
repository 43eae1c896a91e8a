"""Keeps one turn's results within a budget, by showing only the start of the largest."""

import dataclasses
import re

from bot.agent import instructions, sizes
from storage.calls import Call
from storage.ids import CallId
from storage.turns import Turn
from tools.support import long_results

SHORTEST = 200  # Characters. No result is shortened further than this.
NOTE = 200  # Bytes, for the note that says what is missing.
JSON_LIST = re.compile(r'\s*\[\s*[\[{"]')


def limits(turn: Turn, budget: int) -> dict[CallId, int]:
    """How many characters to show of the results that keep a turn from fitting so many tokens.

    The latest results matter most, since the model has not read them yet. When they do not fit,
    the earlier ones shrink to a third of the room. That leaves space for some more rounds, in
    which the prompt only grows at its end.
    """
    room = budget * sizes.BYTES_PER_TOKEN - sizes.PICTURE * len(turn.pictures or ())
    room -= sizes.of_turn(dataclasses.replace(turn, steps=[]))
    shown: dict[CallId, int] = {}  # In bytes.
    for step in turn.steps:
        if not step.calls:
            continue
        latest = {call.id: len(call.result.encode()) for call in step.calls}
        room -= len(step.text.encode()) + sum(map(sizes.of_call, step.calls)) - sum(latest.values())
        if sum(shown.values()) + sum(latest.values()) > room:
            shown = _shared(shown, min(room // 3, max(room // 6, room - sum(latest.values()))))
            latest = _shared(latest, room - sum(shown.values()))
        shown |= latest
    return {
        call.id: max(SHORTEST, (shown[call.id] - NOTE) * len(call.result) // whole)
        for call in turn.calls
        if shown[call.id] < (whole := len(call.result.encode()))
    }


def _shared(wanted: dict[CallId, int], room: int) -> dict[CallId, int]:
    """Share out the room. The small get all that they want, and the large get equal parts."""
    given = {}
    smallest_first = sorted(wanted, key=wanted.__getitem__)
    for place, call_id in enumerate(smallest_first):
        share = max(SHORTEST + NOTE, room // (len(wanted) - place))
        given[call_id] = min(wanted[call_id], share)
        room -= given[call_id]
    return given


def shortened(call: Call, longest: int, can_recall: bool) -> str:
    """The start of a call's result, after a note on what is missing and how to get it."""
    result = call.result
    if not longest:
        return instructions.REFUSED_RESULT
    cut = long_results.cut(result, longest)
    if cut == result:
        return result
    kept, _, note = cut.rpartition("\n")
    if JSON_LIST.match(kept) and result.startswith(kept):  # Not even its first item fits.
        kept, note = "[]", f"(Cut: all its items are missing. {long_results.ADVICE})"
    if can_recall:
        # What is kept is the result's start, and then perhaps the brackets that close its list.
        start = next((at for at, one in enumerate(kept) if one != result[at]), len(kept))
        note = note.replace(
            long_results.ADVICE, instructions.THE_REST.format(number=call.id, start=start)
        )
    return min(result, f"{note}\n{kept}", key=len)
