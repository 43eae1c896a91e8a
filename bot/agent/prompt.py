"""The one place where rows become a prompt."""

import dataclasses
import datetime
import functools
from collections.abc import Container, Sequence
from dataclasses import dataclass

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

PICTURE_BYTES = 3000  # What a picture counts for: about a thousand tokens.


@dataclass(frozen=True)
class Fit:
    """How much a prompt may hold."""

    budget: int  # Tokens. With 0, only the present turn: no history, notes or summary.
    earlier_pictures: bool = True
    pictures: bool = True  # Any at all.
    longest_result: int | None = None  # Of the present turn's calls, in characters.


def build(persona: str, view: TurnView, tools: Sequence[Tool], fit: Fit) -> Prompt:
    """Earlier turns are kept whole or left out."""
    (*earlier, turn), conversation = view.history, view.due.conversation
    # A guest sees the results of only those tools that guests have.
    writer = _Writer(view, fit, {tool.name for tool in tools} if view.role == Role.GUEST else None)
    memory = _memory(conversation) if fit.budget else []
    present = [*_overheard(view.overheard, fit.budget // 3), *writer.messages(turn)]
    room, kept = fit.budget - tokens(memory) - tokens(present), [present]
    retried = {later.about for later in view.history if later.kind == TurnKind.RETRY}
    for past in reversed(earlier):
        had, room = room, room - weight(past)
        if room >= 0 or past.id == turn.about or past is earlier[-1]:
            again = past.id in retried or (past.kind == TurnKind.RETRY and past.about == turn.about)
            messages = writer.messages(past, without_answer=again)
            # A follow-up needs the turn before it, even if not all of its results fit.
            messages = messages if room >= 0 else _clipped(messages, had // 2)
            if room >= 0 or past.id == turn.about or tokens(messages) <= had:
                kept.append(messages)
    must_call = turn.must_call if not turn.steps else None
    listed = _listed(view, tools, must_call)
    system = [persona, GROUND_RULES, IN_GROUP if conversation.chat.is_group else ""]
    system += dict.fromkeys(
        f"About {t.plugin}'s tools: {t.instructions}" for t in listed if t.instructions
    )
    system += [f"This chat's instructions: {conversation.persona}"] * bool(conversation.persona)
    return Prompt(
        "\n\n".join(filter(None, system)),
        [message for messages in [memory, *reversed(kept)] for message in messages],
        listed,
        must_call,
        conversation.model,
    )


def tokens(messages: Sequence[User | Assistant]) -> int:
    """An estimate that errs on the high side in any script: three bytes to a token."""
    return sum(map(_size, messages)) // 3


def weight(turn: Turn) -> int:
    """The same estimate for a turn."""
    said = f"{wording.context(turn)}{wording.said(turn)}".encode()
    return (
        50 + len(said) + PICTURE_BYTES * len(turn.pictures or ()) + sum(map(_size, turn.steps))
    ) // 3


def _size(said: User | Assistant | Step) -> int:
    if isinstance(said, User):
        return 12 + len(said.text.encode()) + PICTURE_BYTES * len(said.pictures)
    of_calls = sum(60 + len(f"{call.result}{call.arguments}".encode()) for call in said.calls)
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


@dataclass(frozen=True)
class _Writer:
    view: TurnView
    fit: Fit
    visible: Container[str] | None  # The tools whose results the reader may see, if not all.

    def messages(self, turn: Turn, without_answer: bool = False) -> Messages:
        view, is_present = self.view, turn.id in (self.view.turn.id, self.view.turn.about)
        shows = self.fit.pictures and (is_present or self.fit.earlier_pictures)
        pictures = [view.pictures[name] for name in turn.pictures or () if name in view.pictures]
        lines = [
            wording.context(turn),
            "(The picture cannot be shown to you.)" if pictures and not shows else "",
            wording.said(turn),
            f"(Use the tool {turn.must_call}.)" if turn.must_call else "",
            "(Answer this again. Do not redo what was done.)"
            if turn.kind == TurnKind.RETRY
            else "",
            # Each turn carries its own time, so that earlier bytes never change.
            f"(Sent {_moment(turn.at, turn.zone)})",
        ]
        messages: Messages = [User("\n".join(filter(None, lines)), pictures if shows else [])]
        longest, withholding = self.fit.longest_result if is_present else None, False
        for step in turn.steps:
            hidden = [
                c for c in step.calls if self.visible is not None and c.tool not in self.visible
            ]
            withholding = withholding or bool(hidden)
            if step.calls or (step.text and not without_answer):
                calls = [_past(call, call in hidden, longest) for call in step.calls]
                # The model's reasoning may repeat what is withheld.
                messages.append(Assistant(step.text, calls, None if withholding else step.echo))
            for call in step.calls if shows and view.tools_pictures else ():
                if (
                    call.id in view.tools_pictures and call not in hidden
                ):  # A result holds only text.
                    messages.append(User(f"(From {call.tool}:)", view.tools_pictures[call.id]))
        if turn.state == TurnState.STOPPED:
            messages.append(Assistant("(Stopped by the user.)"))
        return messages


def _cut(result: str, longest: int) -> str:
    if not longest:
        return "(The model's server refuses this result, so it is left out.)"
    return min(result, f"{result[:longest]}\n(Cut: the rest does not fit.)", key=len)


def _clipped(messages: Messages, budget: int) -> Messages:
    count = sum(len(message.calls) for message in messages if isinstance(message, Assistant))
    longest = max(200, 2 * budget // max(1, count))

    def clipped(call: PastCall) -> PastCall:
        return dataclasses.replace(call, result=_cut(call.result, longest))

    return [
        dataclasses.replace(m, calls=list(map(clipped, m.calls))) if isinstance(m, Assistant) else m
        for m in messages
    ]


def _past(call: Call, withheld: bool, longest: int | None) -> PastCall:
    longest = call.shown_length if longest is None else longest
    said = call.result if longest is None or not call.result else _cut(call.result, longest)
    state = STATES[call.state].format(number=call.request_id, result=said).strip()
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
