"""The one place where rows become a prompt."""

import dataclasses
import datetime
import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent import wording
from bot.agent.instructions import GROUND_RULES, IN_GROUP, STATES, USER_NAME, WITHHELD
from bot.agent.turn_view import TurnView
from bot.agent.wording import quoted
from bot.guard.labels import (
    FILES,
    MEMBERS,
    READS_MAIL,
    WATCH,
    Label,
    PrivateSource,
    holders_of,
    is_paste,
)
from bot.model import Assistant, PastCall, Prompt, User
from storage.calls import Call
from storage.overheard import Remark
from storage.turns import Step, Turn
from storage.values import TRUSTED, Audience, Passage, PassageKind, TurnKind, TurnState
from tools import Tool
from tools.plugins import finder
from tools.support import times

Messages = list[User | Assistant]

PICTURE_BYTES = 3000  # What a picture counts for: about a thousand tokens.
LONGEST_NAME = 64
LONGEST_LAST_ANSWER = 2000  # Characters.


@dataclass(frozen=True)
class Fit:
    """What a prompt may hold."""

    budget: int  # Tokens. With 0, only the present turn: no history, notes or summary.
    earlier_pictures: bool = True
    pictures: bool = True  # Any at all.
    longest_result: int | None = None  # Of the present turn's calls, in characters.
    private: bool = True
    untrusted: bool = True


def build(persona: str, view: TurnView, tools: Sequence[Tool], fit: Fit) -> tuple[Prompt, Label]:
    """The prompt, and its strictest labels. Earlier turns are kept whole or left out."""
    (*earlier, turn), conversation = view.history, view.due.conversation
    writer, remembers = _Writer(view, tools, fit), fit.private and not turn.aside
    memory, label = writer.memory() if fit.budget and remembers else ([], Label())
    overheard = _overheard(view.overheard, fit.budget // 3) if fit.private and fit.untrusted else []
    present, of_present = writer.turn(turn)
    label |= of_present | Label(bool(overheard), bool(overheard))
    kept = [[*overheard, *present]]
    room = fit.budget - tokens(memory) - tokens(kept[0])
    retried = {later.about for later in view.history if later.kind == TurnKind.RETRY}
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
        f"About {t.plugin}'s tools: {t.instructions}" for t in listed if t.instructions
    )
    if conversation.persona and remembers:
        system.append(f"This chat's instructions: {conversation.persona}")
        label |= Label(private=True)
    name = " ".join(view.due.requester.name.split())[:LONGEST_NAME]
    if name and fit.private and not conversation.chat.is_group:  # There, each message has its own.
        # Not in the system text: servers put the tools after that, and cache only a shared start.
        memory = [User(USER_NAME.format(name=json.dumps(name, ensure_ascii=False))), *memory]
    messages = [message for messages in [memory, *reversed(kept)] for message in messages]
    return Prompt(
        "\n\n".join(filter(None, system)), messages, listed, must_call, conversation.model
    ), label


def tokens(messages: Sequence[User | Assistant]) -> int:
    """An estimate that errs on the high side in any script: three bytes to a token."""
    return sum(map(_size, messages)) // 3


def weight(turn: Turn) -> int:
    """The same estimate for a turn."""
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
    has_files = view.due.conversation.has_files
    used = {call.tool for turn in view.history for call in turn.calls}
    ready = [
        tool
        for tool in tools
        if (has_files or not tool.internal.with_files)
        and (not tool.internal.after or used.intersection(tool.internal.after))
    ]
    return finder.listed(ready, view.history)


class _Writer:
    """Writes what the reader may see and the fit allows, each piece with its labels."""

    def __init__(self, view: TurnView, tools: Sequence[Tool], fit: Fit) -> None:
        self._view, self._fit = view, fit
        self.present = {turn.id for turn in view.present}
        # The result of a built-in tool that changes something only says what it did.
        self._reporting = {tool.name for tool in tools if not (tool.read_only or tool.plugin)}
        self._has = {tool.name for tool in tools} | ({MEMBERS} if view.role in TRUSTED else set())
        self._has |= {f"{tool.plugin}:{tool.name}" for tool in tools if tool.plugin}
        # What the reader has just asked for is theirs to see, though its plugin is down by now.
        theirs = (t for t in view.present if t.requester == view.turn.requester)
        keeps = view.role in TRUSTED and not view.turn.aside
        self._own = {call.id for turn in theirs for call in turn.calls if keeps}

    def memory(self) -> tuple[Messages, Label]:
        chat, anything = self._view.due.conversation, self._fit.untrusted
        notes = [note for note in chat.notes if anything or note not in chat.untrusted_notes]
        has_summary = not self._view.turn.unattended and (anything or not chat.summary_untrusted)
        summary = chat.summary if has_summary else ""
        untrusted = any(note in chat.untrusted_notes for note in notes)
        label = Label(untrusted or bool(summary and chat.summary_untrusted), bool(notes or summary))
        answers = []
        for at, step in reversed(self._view.last_answers):
            of_step = Label(step.untrusted, True, frozenset(step.holders or ()))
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
        passages = [p for p in turn.passages if self._fits(_label_of(p))]
        label = Label(untrusted, not is_present)
        for passage in passages:
            label |= _label_of(passage)
        fit = self._fit
        shows = (
            fit.pictures and (is_present or fit.earlier_pictures) and fit.private and fit.untrusted
        )
        messages: Messages = [self._said(turn, passages, shows)]
        for step in turn.steps:
            if step.calls:
                label |= self._add_calls(messages, step, is_present, shows)
            elif step.text and not without_answer and self._fits(Label(step.untrusted, True)):
                # It was said aloud, but the reasoning behind it was not.
                echo = step.echo if not step.holders or self._has.issuperset(step.holders) else None
                messages.append(Assistant(step.text, (), echo))
                label |= Label(
                    step.untrusted, True, frozenset(step.holders if echo and step.holders else ())
                )
        if (
            not self._fit.untrusted
            and turn.steps
            and turn is not self._view.turn
            and isinstance(messages[-1], User)
        ):
            messages.append(
                Assistant("(Answered.)")
            )  # Or it would pass for part of the next message.
        if turn.state == TurnState.STOPPED:
            messages.append(Assistant("(Stopped by the user.)"))
        return messages, label

    def public_calls(self, turn: Turn) -> tuple[Messages, Label]:
        """An earlier turn's lookups, without a word of its talk."""
        messages: Messages = []
        label = Label()
        for step in turn.steps:
            label |= self._add_calls(messages, step, is_present=False, shows=False)
        return [User("(Left out.)"), *messages, Assistant("(Answered.)")] * bool(messages), label

    def _fits(self, label: Label) -> bool:
        fit = self._fit
        allowed = (fit.untrusted or not label.untrusted) and (fit.private or not label.private)
        return allowed and label.holders <= self._has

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
        calls = [
            c
            for c in step.calls
            if fit.private or (c.audience == Audience.PUBLIC and not c.request_id)
        ]
        label, past, seen = Label(step.untrusted), [], []
        for call in calls:
            holders = frozenset([*(step.holders or ()), *holders_of(call)])
            if not holders <= self._has and call.id not in self._own:
                past.append(PastCall(call.id, call.wire_id, call.tool, {}, WITHHELD))
            elif call.brings_untrusted and not fit.untrusted:
                past.append(
                    PastCall(call.id, call.wire_id, call.tool, call.arguments, "(Left out.)")
                )
            else:
                past.append(_past(call, fit.longest_result if is_present else None))
                private = call.audience != Audience.PUBLIC
                label |= Label(call.brings_untrusted, private, holders, self._sources_of(call))
                seen.append(call)
        whole = fit.private and len(seen) == len(step.calls)  # Reasoning may repeat the rest.
        if past:
            messages.append(Assistant(step.text * fit.private, past, step.echo if whole else None))
        if shows:  # A result can hold only text.
            messages += [
                User(f"(From {c.tool}:)", pictures[c.id]) for c in seen if c.id in pictures
            ]
        return label

    def _sources_of(self, call: Call) -> frozenset[PrivateSource]:
        is_restricted = bool(holders_of(call)) and call.tool not in self._reporting
        holds_data = call.brings_untrusted or is_restricted or call.is_listing or call.plugin
        if call.audience == Audience.PUBLIC or not (holds_data and call.runs):
            return frozenset()
        return frozenset([PrivateSource(call.tool, call.item, call.is_listing)])


def _label_of(passage: Passage) -> Label:
    """A person's own location or link is a part of their message. All else is private."""
    if passage.kind == PassageKind.MAIL:
        source = PrivateSource(WATCH, passage.source, is_listing=not passage.source)
        return Label(True, True, frozenset([READS_MAIL]), frozenset([source]))
    own = passage.trusted and passage.kind != PassageKind.REPLY_TO_SAYSO
    is_file = passage.kind in (PassageKind.DOCUMENT, PassageKind.SPREADSHEET, PassageKind.PICTURE)
    sources = frozenset([PrivateSource(FILES, passage.source)] if is_file else [])
    return Label(not passage.trusted, not own, sources=sources)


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
