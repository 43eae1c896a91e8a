"""The one place where rows become a prompt."""

import dataclasses
import datetime
import functools
import json
from collections.abc import Sequence, Set
from dataclasses import dataclass

from bot.agent import wording
from bot.agent.instructions import (
    GROUND_RULES,
    IN_GROUP,
    STATES,
    USER_NAME,
    WITHHELD,
    WITHHELD_ANSWER,
    about_connections,
)
from bot.agent.turn_view import TurnView
from bot.agent.wording import quoted
from bot.guard import labels
from bot.guard.labels import Label, is_paste
from bot.model import Assistant, PastCall, Prompt, User
from storage.calls import Call
from storage.overheard import Remark
from storage.turns import Step, Turn
from storage.values import TRUSTED, Passage, TurnKind, TurnState
from tools import Tool
from tools.plugins import finder
from tools.resources import confidential, plugin_resource
from tools.support import long_results, times

Messages = list[User | Assistant]

PICTURE_BYTES = 3000  # What a picture counts for: about a thousand tokens.
LONGEST_NAME = 64
LONGEST_LAST_ANSWER = 2000  # Characters.


@dataclass(frozen=True)
class Fit:
    """What a prompt may hold."""

    budget: int  # Tokens. With 0, only the present turn: no history, notes or summary.
    earlier_pictures: bool = True
    pictures: bool = True  # Whether it may hold any picture at all.
    longest_result: int | None = None  # The present turn's results are cut to so many characters.
    private: bool = True
    untrusted: bool = True


def build(
    persona: str, view: TurnView, tools: Sequence[Tool], resources: Set[str], fit: Fit
) -> tuple[Prompt, Label]:
    """The prompt for a reader who has these resources, and the strictest label of what is in it.

    Earlier turns are added from the latest back, each whole or not at all, while they fit.
    """
    (*earlier, turn), conversation = view.turns, view.conversation
    writer, remembers = _Writer(view, tools, resources, fit), fit.private and not turn.aside
    memory, label = writer.memory() if fit.budget and remembers else ([], Label())
    overheard = _overheard(view.overheard, fit.budget // 3) if fit.private and fit.untrusted else []
    present, of_present = writer.turn(turn)
    label |= of_present | Label(bool(overheard), bool(overheard))
    kept = [[*overheard, *present]]
    room = fit.budget - tokens(memory) - tokens(kept[0])
    retried = {later.about for later in view.turns if later.kind == TurnKind.RETRY}
    for past in reversed(earlier if fit.private else view.present[:-1]):
        had, room, needed = room, room - weight(past), past.id in writer.present
        if room >= 0 or needed or past is earlier[-1]:
            again = past.id in retried or (past.kind == TurnKind.RETRY and past.about == turn.about)
            messages, of_past = writer.turn(past, without_answer=again)
            # A follow-up needs the turn before it, even if not all of its results fit.
            messages = messages if room >= 0 else _clipped(messages, had // 2)
            if room >= 0 or needed or tokens(messages) <= had:
                kept.append(messages)
                label |= of_past
    if not fit.private and fit.untrusted:  # A follow-up needs what was found, which is public.
        for past in [past for past in earlier if past.id not in writer.present][:-3:-1]:
            messages, of_past = writer.public_calls(past)
            if (room := room - tokens(messages)) >= 0:
                kept.append(messages)
                label |= of_past
    must_call = turn.must_call if not turn.steps else None
    listed = _listed(view, tools, must_call)
    system = [persona, GROUND_RULES, IN_GROUP if conversation.chat.is_group else ""]
    system += dict.fromkeys(
        f"About {t.plugin}'s tools: {t.instructions}" if t.plugin else t.instructions
        for t in listed
        if t.instructions
    )
    system.append(about_connections(view.seat) if fit.private else "")
    if conversation.persona and remembers:
        system.append(f"This chat's instructions: {conversation.persona}")
        label |= Label(private=True)
    name = " ".join(view.due.requester.name.split())[:LONGEST_NAME]
    if name and fit.private and not conversation.chat.is_group:  # In a group, each message has it.
        # The name stays out of the system text, so that all chats share one cached prefix.
        memory = [User(USER_NAME.format(name=json.dumps(name, ensure_ascii=False))), *memory]
    messages = [message for messages in [memory, *reversed(kept)] for message in messages]
    return Prompt(
        "\n\n".join(filter(None, system)), messages, listed, must_call, conversation.model
    ), label


def tokens(messages: Sequence[User | Assistant]) -> int:
    """Estimate tokens at three bytes each, which errs on the high side in any script."""
    return sum(map(_size, messages)) // 3


def weight(turn: Turn) -> int:
    """Estimate a turn's tokens in the same way, without writing it out."""
    said = f"{wording.context(turn, turn.passages)}{wording.said(turn)}".encode()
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
    has_files = view.conversation.has_files
    used = {call.tool for turn in view.turns for call in turn.calls}
    ready = [
        tool
        for tool in tools
        if (has_files or not tool.internal.with_files)
        and (view.has_library or not tool.internal.with_library)
        and (not tool.internal.after or used.intersection(tool.internal.after))
    ]
    return finder.listed(ready, view.turns)


class _Writer:
    """Writes what the reader may see and the fit allows, each piece with its labels."""

    def __init__(
        self, view: TurnView, tools: Sequence[Tool], resources: Set[str], fit: Fit
    ) -> None:
        self._view, self._fit = view, fit
        self._tools = {tool.name: tool for tool in tools}
        self.present = {turn.id for turn in view.present}
        self._resources = set(resources)
        if view.role in TRUSTED and not view.turn.aside:
            # What the reader has just got from a plugin is theirs, even if it is down by now.
            theirs = (turn for turn in view.present if turn.requester == view.turn.requester)
            for call in (call for turn in theirs for call in turn.calls if call.plugin):
                self._resources.add(plugin_resource(call.plugin, call.tool))

    def memory(self) -> tuple[Messages, Label]:
        """What stands before the turns: the notes, the summary, and a task's last answers."""
        chat, anything = self._view.conversation, self._fit.untrusted
        notes = [note for note in chat.notes if anything or note not in chat.untrusted_notes]
        notes = [note for note in notes if self._resources.issuperset(chat.quoted_by(note))]
        has_summary = not self._view.turn.unattended and (anything or not chat.summary_untrusted)
        behind_summary = Label(resources=frozenset(chat.summary_resources))
        summary = chat.summary if has_summary and self._fits(behind_summary) else ""
        untrusted = any(note in chat.untrusted_notes for note in notes)
        label = Label(untrusted or bool(summary and chat.summary_untrusted), bool(notes or summary))
        label |= behind_summary if summary else Label()
        label |= Label(resources=frozenset(one for note in notes for one in chat.quoted_by(note)))
        answers = []
        for at, step in reversed(self._view.last_answers):
            of_step = Label(step.untrusted, True, frozenset(step.resources or ()))
            if self._fits(of_step):
                when = _moment(at, self._view.turn.zone)
                answers.append(f"{when}: {_cut(step.text, LONGEST_LAST_ANSWER)}")
                label |= of_step
        kept = {
            "Your notes": "\n".join(notes),
            "A summary of earlier talk": summary,
            "What you answered in the last runs of this task": "\n".join(answers),
        }
        return [User(quoted(heading, text)) for heading, text in kept.items() if text], label

    def turn(self, turn: Turn, without_answer: bool = False) -> tuple[Messages, Label]:
        is_present = turn.id in self.present
        untrusted = not turn.trusted or is_paste(turn.text)
        if untrusted and not self._fit.untrusted:
            return [], Label()
        shown = turn.for_reader(self._resources)
        passages = [p for p in shown.passages if self._fits(labels.of_passage(p))]
        quotes = shown.quotes if passages or turn.kind == TurnKind.TASK else None
        label = Label(untrusted, not is_present, frozenset(quotes or ()))
        for passage in passages:
            label |= labels.of_passage(passage)
        fit = self._fit
        shows = (
            fit.pictures and (is_present or fit.earlier_pictures) and fit.private and fit.untrusted
        )
        messages: Messages = [self._said(shown, passages, shows)]
        for step in turn.steps:
            if step.calls:
                label |= self._add_calls(messages, step, is_present, shows)
            elif step.text and not without_answer:
                label |= self._add_answer(messages, step)
        was_answered = turn.steps and turn is not self._view.turn
        if was_answered and not fit.untrusted and isinstance(messages[-1], User):
            # Without an answer after it, this message would pass for a part of the next one.
            messages.append(Assistant("(Answered.)"))
        if turn.state == TurnState.STOPPED:
            messages.append(Assistant("(Stopped by the user.)"))
        return messages, label

    def _add_answer(self, messages: Messages, step: Step) -> Label:
        if not self._fits(Label(step.untrusted, True)):
            return Label()
        behind = frozenset(step.resources or ())
        if not confidential(behind) <= self._resources:
            messages.append(Assistant(WITHHELD_ANSWER))
            return Label()
        # Everybody in the chat saw the answer, but not the reasoning that came with it.
        echo = step.echo if behind <= self._resources else None
        messages.append(Assistant(step.text, (), echo))
        return Label(step.untrusted, True, behind if echo else confidential(behind))

    def public_calls(self, turn: Turn) -> tuple[Messages, Label]:
        """An earlier turn's public lookups and their results, without anything that was said."""
        messages: Messages = []
        label = Label()
        for step in turn.steps:
            label |= self._add_calls(messages, step, is_present=False, shows=False)
        if messages:
            messages = [User("(Left out.)"), *messages, Assistant("(Answered.)")]
        return messages, label

    def _fits(self, label: Label) -> bool:
        fit = self._fit
        allowed = (fit.untrusted or not label.untrusted) and (fit.private or not label.private)
        return allowed and label.resources <= self._resources

    def _said(self, turn: Turn, passages: Sequence[Passage], with_pictures: bool) -> User:
        kept = self._view.pictures
        pictures = [kept[name] for name in turn.pictures or () if name in kept]
        lines = [
            # Each turn carries its own time, so that earlier bytes never change. It comes first,
            # since a small model answers whatever comes last.
            f"({_moment(turn.at, turn.zone)})",
            wording.context(turn, passages),
            "(The picture cannot be shown to you.)" if pictures and not with_pictures else "",
            wording.said(turn),
            f"(Use the tool {turn.must_call}.)" if turn.must_call else "",
            "(Answer this again. Do not redo what was done.)"
            if turn.kind == TurnKind.RETRY
            else "",
        ]
        return User("\n".join(filter(None, lines)), pictures if with_pictures else [])

    def _add_calls(self, messages: Messages, step: Step, is_present: bool, shows: bool) -> Label:
        fit, pictures = self._fit, self._view.tools_pictures
        if step.untrusted and not fit.untrusted:
            return Label()
        # The arguments of a public call that needed no yes have gone out already.
        calls = [c for c in step.calls if fit.private or (c.is_public and not c.request_id)]
        label, past, seen = Label(step.untrusted), [], []
        for call in calls:
            # The arguments may repeat anything that the step's prompt held.
            of_call = labels.of_result(call, self._tools.get(call.tool))
            of_call |= Label(resources=frozenset(step.resources or ()))
            if not of_call.resources <= self._resources:
                past.append(PastCall(call.id, call.wire_id, call.tool, {}, WITHHELD))
            elif call.brings_untrusted and not fit.untrusted:
                past.append(
                    PastCall(call.id, call.wire_id, call.tool, call.arguments, "(Left out.)")
                )
            else:
                past.append(_past(call, fit.longest_result if is_present else None))
                label |= of_call
                seen.append(call)
        # The model's reasoning may repeat what was left out, so it goes only with a whole step.
        whole = fit.private and len(seen) == len(step.calls)
        if past:
            text = ""
            behind = Label(resources=confidential(step.resources or ()))
            if step.text and fit.private and behind.resources <= self._resources:
                text, label = step.text, label | behind
            messages.append(Assistant(text, past, step.echo if whole else None))
        if shows:  # A result can hold only text, so its pictures follow as a message.
            messages += [
                User(f"(From {c.tool}:)", pictures[c.id]) for c in seen if c.id in pictures
            ]
        return label


def _cut(result: str, longest: int) -> str:
    if not longest:
        return "(The model's server refuses this result, so it is left out.)"
    return min(result, long_results.cut(result, longest), key=len)


def _clipped(messages: Messages, budget: int) -> Messages:
    count = sum(len(message.calls) for message in messages if isinstance(message, Assistant))
    longest = max(200, 2 * budget // max(1, count))

    def clipped(call: PastCall) -> PastCall:
        return dataclasses.replace(call, result=_cut(call.result, longest))

    return [
        dataclasses.replace(m, calls=list(map(clipped, m.calls))) if isinstance(m, Assistant) else m
        for m in messages
    ]


def _past(call: Call, longest: int | None) -> PastCall:
    longest = call.shown_length if longest is None else longest
    said = call.result if longest is None or not call.result else _cut(call.result, longest)
    state = STATES[call.state].format(number=call.request_id, result=said).strip()
    result = state or "(empty)"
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
