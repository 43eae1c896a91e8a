"""Writes a turn as messages, with only what its reader may see, and with its labels."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from bot.agent import folding, instructions, shortening, wording
from bot.agent.turn_view import TurnView
from bot.guard import labels
from bot.guard.labels import Label, is_paste
from bot.model import Assistant, PastCall, User
from storage.calls import RECALL, Call
from storage.ids import CallId
from storage.turns import Step, Turn
from storage.values import TRUSTED, CallState, Passage, TurnKind, TurnState
from tools import Tool, call_lines
from tools.resources import confidential, plugin_resource

Messages = list[User | Assistant]

LONGEST_IN_LINE = 200  # Characters. A folded call's line repeats a result as short as this.


@dataclass(frozen=True)
class Fit:
    """What a prompt may hold."""

    budget: int  # Tokens. With 0, only the present turn: no history, notes or summary.
    turn_budget: int  # Tokens for any one turn, with its results.
    earlier_pictures: bool = True
    pictures: bool = True  # Whether it may hold any picture at all.
    longest_result: int | None = None  # The present turn's results are cut to so many characters.
    private: bool = True
    untrusted: bool = True
    small_context: bool = False  # The model has too little room for all the built-in tools.


@dataclass(slots=True)
class Section:
    """Some messages of a prompt, and the strictest label of what is in them."""

    messages: Messages
    label: Label

    def add(self, other: "Section") -> None:
        self.messages += other.messages
        self.label |= other.label


class TurnWriter:
    def __init__(
        self, view: TurnView, tools: Sequence[Tool], resources: Set[str], fit: Fit
    ) -> None:
        self._view, self._fit = view, fit
        self.tools = {tool.name: tool for tool in tools}
        self._can_recall = RECALL in self.tools and not self.tools[RECALL].plugin
        self.present = {turn.id for turn in view.present}
        self._resources = set(resources)
        if view.role in TRUSTED and not view.turn.aside:
            # What the reader has just got from a plugin is theirs, even if it is down by now.
            theirs = (turn for turn in view.present if turn.requester == view.turn.requester)
            for call in (call for turn in theirs for call in turn.calls if call.plugin):
                self._resources.add(plugin_resource(call.plugin, call.tool))

    def admits(self, label: Label) -> bool:
        """Whether the prompt may hold something that has this label."""
        fit = self._fit
        allowed = (fit.untrusted or not label.untrusted) and (fit.private or not label.private)
        return allowed and label.resources <= self._resources

    def turn(
        self, turn: Turn, budget: int, folded: bool = False, without_answer: bool = False
    ) -> Section:
        """A turn's messages. Its results are shortened if it has more tokens than `budget`."""
        fit, is_present = self._fit, turn.id in self.present
        untrusted = not turn.trusted or is_paste(turn.text)
        if untrusted and not fit.untrusted:
            return Section([], Label())
        shows_pictures = (
            fit.pictures and (is_present or fit.earlier_pictures) and fit.private and fit.untrusted
        )
        shown = turn.for_reader(self._resources)
        passages = [one for one in shown.passages if self.admits(labels.of_passage(one))]
        quotes = shown.quotes if passages or turn.kind == TurnKind.TASK else None
        label = Label(untrusted, not is_present, frozenset(quotes or ()))
        for passage in passages:
            label |= labels.of_passage(passage)
        section = Section([self._said(shown, passages, shows_pictures, folded)], label)

        limits = None
        for step in turn.steps:
            if step.calls and folded and folding.can_fold(step):
                self._add_folded_calls(section, step, shows_pictures)
            elif step.calls:
                limits = self._limits(turn, budget) if limits is None else limits
                self._add_calls(section, step, limits, shows_pictures)
            elif step.text and not without_answer:
                self._add_answer(section, step, folded)

        was_answered = turn.steps and turn is not self._view.turn
        if (
            was_answered
            and (folded or not fit.untrusted)
            and isinstance(section.messages[-1], User)
        ):
            # Without an answer after it, this message would pass for a part of the next one.
            section.messages.append(Assistant(instructions.ANSWERED))
        if turn.state == TurnState.STOPPED:
            section.messages.append(Assistant(instructions.STOPPED))
        return section

    def public_calls(self, turn: Turn) -> Section:
        """An earlier turn's public lookups and their results, without anything that was said."""
        section, limits = Section([], Label()), self._limits(turn, self._fit.turn_budget)
        for step in turn.steps:
            self._add_calls(section, step, limits, shows_pictures=False)
        if section.messages:
            section.messages.insert(0, User(instructions.LEFT_OUT))
            section.messages.append(Assistant(instructions.ANSWERED))
        return section

    def _said(
        self, turn: Turn, passages: Sequence[Passage], shows_pictures: bool, folded: bool
    ) -> User:
        kept = self._view.pictures.get(turn.id, ())
        if folded:
            passages = [wording.folded(p) if folding.is_bulky_file(p) else p for p in passages]
        lines = [
            # Each turn carries its own time, so that earlier bytes never change. It comes first,
            # since a small model answers whatever comes last.
            f"({wording.moment(turn.at, turn.zone)})",
            wording.context(turn, passages),
            instructions.PICTURE_HIDDEN if kept and not shows_pictures else "",
            wording.said(turn),
            instructions.USE_TOOL.format(name=turn.must_call) if turn.must_call else "",
            instructions.ANSWER_AGAIN if turn.kind == TurnKind.RETRY else "",
        ]
        return User("\n".join(filter(None, lines)), kept if shows_pictures else ())

    def _add_answer(self, section: Section, step: Step, folded: bool) -> None:
        if not self._fit.private or (step.untrusted and not self._fit.untrusted):
            return
        behind = frozenset(step.resources or ())
        guarded = confidential(behind) if behind else behind
        if not guarded <= self._resources:
            section.messages.append(Assistant(instructions.WITHHELD_ANSWER))
            return
        # Everybody in the chat saw the answer, but not the reasoning that came with it.
        echo = step.echo if behind <= self._resources and not folded else None
        section.messages.append(Assistant(step.text, (), echo))
        section.label |= Label(step.untrusted, True, behind if echo else guarded)

    def _add_calls(
        self, section: Section, step: Step, limits: dict[CallId, int], shows_pictures: bool
    ) -> None:
        fit = self._fit
        if step.untrusted and not fit.untrusted:
            return
        section.label |= Label(step.untrusted)
        # The arguments of a public call that needed no yes have gone out already.
        calls = [c for c in step.calls if fit.private or (c.is_public and not c.request_id)]
        past, seen = [], []
        for call in calls:
            label, arguments = self._label_of(call, step), call.arguments
            if not label.resources <= self._resources:
                arguments, result = {}, instructions.WITHHELD
            elif call.brings_untrusted and not fit.untrusted:
                result = instructions.LEFT_OUT
            else:
                result = self._result(call, limits.get(call.id))
                section.label |= label
                seen.append(call)
            past.append(PastCall(call.id, call.wire_id, call.tool, arguments, result))
        if past:
            # The model's reasoning may repeat what was left out, so it goes only with a whole step.
            echo = step.echo if fit.private and len(seen) == len(step.calls) else None
            section.messages.append(Assistant(self._remark(section, step), past, echo))
        if shows_pictures:
            self._add_pictures(section, seen)

    def _add_folded_calls(self, section: Section, step: Step, shows_pictures: bool) -> None:
        """A line for each call. It keeps the result's labels, so folding loosens no guard.

        The lines stand in the user's role. In its own, the model would learn to write such lines
        instead of making calls.
        """
        if step.untrusted and not self._fit.untrusted:
            return
        section.label |= Label(step.untrusted)
        lines, seen = [], []
        for call in step.calls:
            label = self._label_of(call, step)
            if not label.resources <= self._resources:
                lines.append(f"{call.tool}: {instructions.WITHHELD}")
            elif call.brings_untrusted and not self._fit.untrusted:
                lines.append(f"{call.tool}: {instructions.LEFT_OUT}")
            else:
                lines.append(self._line(call))
                section.label |= label
                seen.append(call)
        if remark := self._remark(section, step):
            section.messages.append(Assistant(remark))
        last, heading = section.messages[-1], wording.quoted(instructions.FOLDED_CALLS, "")
        if isinstance(last, User) and last.text.startswith(heading):  # Rounds share one heading.
            heading = last.text
            section.messages.pop()
        section.messages.append(User("\n".join([heading, *wording.as_quotation(lines)])))
        if shows_pictures:
            self._add_pictures(section, seen)

    def _line(self, call: Call) -> str:
        line = call_lines.line(call, self.tools.get(call.tool))
        result = " ".join(call.result.split()) if len(call.result) <= LONGEST_IN_LINE else ""
        if not line.endswith(result) and call.shown_length != 0:
            line += f" {result}"
        if self._can_recall and (len(call.result) > LONGEST_IN_LINE or call.has_long_arguments):
            line += f" ({RECALL} {call.id})"
        return line

    def _add_pictures(self, section: Section, calls: Sequence[Call]) -> None:
        """A result can hold only text, so its pictures follow as a message."""
        pictures = self._view.tools_pictures
        section.messages += [
            User(f"(From {call.tool}:)", pictures[call.id]) for call in calls if call.id in pictures
        ]

    def _remark(self, section: Section, step: Step) -> str:
        """What the model said aloud while it made a step's calls, if the reader may see that."""
        behind = Label(resources=confidential(step.resources or ()))
        if not (step.text and self._fit.private and self.admits(behind)):
            return ""
        section.label |= behind
        return step.text

    def _label_of(self, call: Call, step: Step) -> Label:
        label = labels.of_result(call, self.tools.get(call.tool))
        if original := call.recalled:  # Its data still comes from where it first came from.
            sources = labels.of_result(original, self.tools.get(original.tool)).sources
            label = label._replace(sources=sources)
        # The arguments may repeat anything that the step's prompt held.
        return label | Label(resources=frozenset(step.resources or ()))

    def _limits(self, turn: Turn, budget: int) -> dict[CallId, int]:
        """How many characters to show of each result that cannot be shown whole."""
        limits = shortening.limits(turn, budget)
        trying = self._fit.longest_result if turn.id in self.present else None
        for call in turn.calls:
            if (accepted := call.shown_length if trying is None else trying) is not None:
                limits[call.id] = min(accepted, limits.get(call.id, accepted))
        return limits

    def _result(self, call: Call, longest: int | None) -> str:
        result = call.result
        if result and longest is not None:
            result = shortening.shortened(call, longest, self._can_recall)
        if call.state != CallState.DONE:
            result = instructions.STATES[call.state].format(number=call.request_id, result=result)
        return result.strip() or "(empty)"
