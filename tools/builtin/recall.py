"""Brings back a result that a prompt has folded or shortened, under the labels that it had."""

import json

from storage import Db, calls, turns
from storage.calls import Call
from storage.ids import CallId
from storage.turns import Step
from storage.values import CallState
from tools import Context, Result, Source, ToolError, call_lines, tool

# One answer for every case, so that it tells nothing about other chats' or other people's calls.
NOT_FOUND = "There is no such result here for this user. Call the tool itself if it only reads."


@tool(name=calls.RECALL, read_only=True, inside=True, guests=True, untrusted=False)
async def recall(context: Context, call: int, start: int = 0) -> Result:
    """Read a folded or shortened result again. Give `call` 17 where it says "recall 17".

    Args:
        start: Skip this many characters.
    """
    if not (found := await context.store.read(_find, context, call)):
        raise ToolError(NOT_FOUND)
    earlier, step = found
    # The arguments, and a result that repeats them, may quote anything in the step's prompt.
    needed = {*(earlier.resources or ()), *(step.resources or ())}
    if not needed <= set(context.all_resources):
        raise ToolError(NOT_FOUND)
    text = earlier.result
    if earlier.has_long_arguments:
        text += f"\n\nIts arguments were: {json.dumps(earlier.arguments, ensure_ascii=False)}"
    text = text[max(0, start) :]
    if earlier.state != CallState.DONE:  # Otherwise its arguments would read as a thing done.
        text = f"(That call's outcome: {call_lines.OUTCOMES[earlier.state]}.)\n{text.lstrip()}"
    return Result(
        text,
        sources=[Source(*source) for source in earlier.sources or ()],
        untrusted=earlier.brings_untrusted or step.untrusted,
        quotes=sorted(needed),
        item=earlier.item,
        is_listing=earlier.is_listing,
        extra_room=len(text),
    )


def _find(db: Db, context: Context, number: int) -> tuple[Call, Step] | None:
    """A call of this conversation since /new. A task's run reaches only its own calls."""
    call = calls.get(db, CallId(number)) if 0 < number < 2**63 else None
    due = turns.next_in(db, context.conversation)
    if not (call and due) or call.conversation_id != context.conversation:
        return None
    if due.turn.unattended or due.turn.aside:
        run = turns.history(db, due.conversation, due.turn)
        is_in_reach = any(turn.id == call.turn_id for turn in run)
    else:
        is_in_reach = call.turn_id > due.conversation.since
    return (call, turns.step(db, call.step_id)) if is_in_reach else None
