"""The one place where rows become a prompt."""

import dataclasses
import datetime
import functools
from collections.abc import Container, Sequence

from bot.agent import wording
from bot.agent.instructions import GROUND_RULES, IN_GROUP, STATES, WITHHELD
from bot.agent.turn_view import TurnView
from bot.agent.wording import quoted
from bot.model import Assistant, PastCall, Prompt, User
from storage.calls import Call
from storage.conversations import Conversation
from storage.overheard import Remark
from storage.turns import Step, Turn
from storage.values import Role, TurnKind, TurnState
from tools import Tool
from tools.plugins import finder
from tools.support import times

Messages = list[User | Assistant]


def build(
    persona: str, view: TurnView, tools: Sequence[Tool], budget: int, clip: bool = False
) -> Prompt:
    """Earlier turns are kept whole or left out. With `clip`, this turn's results are cut to fit."""
    (*earlier, turn), conversation = view.history, view.due.conversation
    # A guest sees the results of only those tools that guests have.
    visible = {tool.name for tool in tools} if view.role == Role.GUEST else None
    memory = _memory(conversation)
    present = [*_overheard(view.overheard, budget // 3), *_messages(view, turn)]
    if clip and tokens(present) > budget:
        present = _clipped(present, budget)
    room, kept = budget - tokens(memory) - tokens(present), [present]
    retried = {later.about for later in view.history if later.kind == TurnKind.RETRY}
    for past in reversed(earlier):
        had, room = room, room - weight(past)
        if room >= 0 or past.id == turn.about or past is earlier[-1]:
            again = past.id in retried or (past.kind == TurnKind.RETRY and past.about == turn.about)
            messages = _messages(view, past, visible, without_answer=again)
            # A follow-up needs the turn before it, even if not all of its results fit.
            messages = messages if room >= 0 else _clipped(messages, had // 2)
            if room >= 0 or past.id == turn.about or tokens(messages) <= had:
                kept.append(messages)
    own = f"This chat's instructions: {conversation.persona}" if conversation.persona else ""
    system = [persona, GROUND_RULES, IN_GROUP if conversation.chat.is_group else "", own]
    must_call = turn.must_call if not turn.steps else None
    return Prompt(
        "\n\n".join(filter(None, system)),
        [message for messages in [memory, *reversed(kept)] for message in messages],
        _listed(view, tools, must_call),
        must_call,
        conversation.model,
    )


def tokens(messages: Sequence[User | Assistant]) -> int:
    """An estimate that errs on the high side in any script: three bytes to a token."""
    return sum(map(_size, messages)) // 3


def weight(turn: Turn) -> int:
    """The same estimate for a turn."""
    said = f"{wording.context(turn)}{wording.said(turn)}".encode()
    return (50 + len(said) + sum(map(_size, turn.steps))) // 3


def _size(said: User | Assistant | Step) -> int:
    calls = () if isinstance(said, User) else said.calls
    of_calls = sum(60 + len(f"{call.result}{call.arguments}".encode()) for call in calls)
    return 12 + len(said.text.encode()) + of_calls


def _listed(view: TurnView, tools: Sequence[Tool], must_call: str | None) -> list[Tool]:
    # Some servers ignore a forced choice, but they cannot call a tool that is not listed.
    if must_call or view.turn.no_tools:
        return [tool for tool in tools if tool.name == must_call]
    has_files = view.due.conversation.has_files
    return finder.listed([tool for tool in tools if has_files or not tool.with_files], view.history)


def _memory(conversation: Conversation) -> Messages:
    kept = {
        "Your notes": "\n".join(conversation.notes),
        "A summary of earlier talk": conversation.summary,
    }
    return [User(quoted(heading, text)) for heading, text in kept.items() if text]


def _messages(
    view: TurnView, turn: Turn, visible: Container[str] | None = None, without_answer: bool = False
) -> Messages:
    lines = [
        wording.context(turn),
        wording.said(turn),
        f"(Use the tool {turn.must_call}.)" if turn.must_call else "",
        "(Answer this again. Do not redo what was done.)" if turn.kind == TurnKind.RETRY else "",
        # Each turn carries its own time, so the clock comes last and earlier bytes never change.
        f"(Sent {_moment(turn.at, turn.zone)})",
    ]
    pictures = [view.pictures[name] for name in turn.pictures or () if name in view.pictures]
    messages: Messages = [User("\n".join(filter(None, lines)), pictures)]
    withholding = False
    for step in turn.steps:
        hidden = [call for call in step.calls if visible is not None and call.tool not in visible]
        withholding = withholding or bool(hidden)
        if step.calls or (step.text and not without_answer):
            calls = [_past(call, call in hidden) for call in step.calls]
            # The model's reasoning may repeat what is withheld.
            messages.append(Assistant(step.text, calls, None if withholding else step.echo))
    return (
        [*messages, Assistant("(Stopped by the user.)")]
        if turn.state == TurnState.STOPPED
        else messages
    )


def _clipped(messages: Messages, budget: int) -> Messages:
    count = sum(len(message.calls) for message in messages if isinstance(message, Assistant))
    longest = max(200, 2 * budget // max(1, count))

    def clipped(call: PastCall) -> PastCall:
        cut = f"{call.result[:longest]}\n(Cut: the rest does not fit.)"
        return dataclasses.replace(call, result=cut) if len(cut) < len(call.result) else call

    return [
        dataclasses.replace(m, calls=list(map(clipped, m.calls))) if isinstance(m, Assistant) else m
        for m in messages
    ]


def _past(call: Call, withheld: bool) -> PastCall:
    state = STATES[call.state].format(number=call.request_id, result=call.result).strip()
    result = WITHHELD if withheld else state or "(empty)"
    return PastCall(call.id, call.wire_id, call.tool, call.arguments, result)


def _overheard(remarks: Sequence[Remark], budget: int) -> Messages:
    lines: list[str] = []
    room = 3 * budget
    for remark in reversed(remarks):
        line = f"{_moment(remark.at)}, {remark.speaker}: {' '.join(remark.text.split())}"
        if (room := room - len(line.encode())) < 0:
            break
        lines.append(line)
    heading = "Recent talk in the group, not addressed to you"
    return [User(quoted(heading, "\n".join(reversed(lines))))] if lines else []


@functools.lru_cache(2000)
def _moment(seconds: float, zone: str = "") -> str:
    weekday = f"{datetime.datetime.fromtimestamp(seconds, times.zone(zone)):%a}"
    return f"{weekday} {times.moment(seconds, zone)}"
