"""Turns the model's calls into proposals: validated, guarded, planned and laid out for a card.

All this happens once, and before the transaction that stores the calls, because it may wait for
the network. What comes of it is exactly what is stored, shown and run.
"""

import asyncio
import dataclasses
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from bot.agent.ask import Asker
from bot.agent.turn_view import TurnView
from bot.approval import connection_choice
from bot.approval.card_content import lay_out
from bot.approval.policy import Policy
from bot.approval.proposals import MOST_CALLS, Proposal, Rejected
from bot.approval.roles import Seat
from bot.chat.file_quota import NO_ROOM
from bot.guard import lookups, origins, own_words, recognition, replies
from bot.guard.labels import Label
from bot.model import Answer, NewCall
from storage import NoRoom, Store, blobs
from storage.files import Ready
from storage.traces import Ground
from storage.values import Capability, Decide, Origin, OriginKind, TurnKind
from tools import Context, InvalidArguments, Tool, ToolError
from tools.declare import in_thread
from tools.support.redaction import redact, scrub, using_connection

log = logging.getLogger(__name__)

PLUGIN_SECONDS = 10  # How long a plugin's validators and its card may take.
PLAN_SECONDS = 45
LOOKUP_SECONDS = 10  # How long a directory may take to say whether it knows some addresses.

Checked = list[Proposal | Rejected]


@dataclass(frozen=True)
class CallChecker:
    store: Store
    policy: Policy
    asker: Asker | None = None  # Without one, no call is written again, and doubts stay.

    async def check(
        self, view: TurnView, tools: Sequence[Tool], answer: Answer, label: Label
    ) -> tuple[Answer, Checked]:
        """The answer changes only if the model had to be asked again for safer calls."""
        if not answer.calls:
            return answer, []
        checked = await self._validate(view, tools, answer.calls)
        answer, checked = await self._guard_lookups(view, tools, answer, label, checked)
        answer, checked = await self._rewrite_notes(view, tools, answer, label, checked)
        checked = await asyncio.gather(*(self._plan(view, call) for call in checked))
        proposals = [call for call in checked if isinstance(call, Proposal)]
        for proposal in proposals:
            _guard_planting(view, proposal, label)
            if self._may_get_a_card(view, proposal):
                await self._trace_origins(view, proposal, label)
        await self._consult_directories(view, proposals)
        await asyncio.gather(*(self._recognize(view, proposal) for proposal in proposals))
        return answer, checked

    async def _validate(
        self, view: TurnView, offered: Sequence[Tool], made: Sequence[NewCall]
    ) -> Checked:
        tools = {} if view.turn.no_tools else {tool.name: tool for tool in offered}
        checked: Checked = []
        for position, call in enumerate(made):
            try:
                if position >= MOST_CALLS:
                    raise InvalidArguments(f"Make at most {MOST_CALLS} calls at once.")
                tool = _usable_tool(view, tools, call)
                propose = partial(_propose, tool, self._seat_for(view, tool, call), call)
                checked.append(await _in_own_thread(propose) if tool.plugin else propose())
            except InvalidArguments as error:
                plugin = tools[call.name].plugin if call.name in tools else ""
                fault = scrub(redact(str(error)))
                checked.append(Rejected(call.id, call.name, plugin, call.arguments, fault))
        return checked

    def _seat_for(self, view: TurnView, tool: Tool, call: NewCall) -> Seat:
        """The requester's seat, with the connection that the call is to use."""
        if not tool.internal.uses:
            return view.seat
        ways = self.policy.ways(tool, view.seat)
        # A revision stays with its request's connection, unless it names another.
        revised = [
            w for w in ways if view.revised and w.connection_id == view.revised.connection_id
        ]
        usual = revised[0] if revised else self.policy.usual_way(tool, view.seat)
        return connection_choice.choose(tool, ways, call.arguments, usual)

    async def _guard_lookups(
        self, view: TurnView, tools: Sequence[Tool], answer: Answer, label: Label, checked: Checked
    ) -> tuple[Answer, Checked]:
        """Replace the lookups that could leak with safer ones, or else make them need a yes."""
        allowance, held = lookups.Allowance(view, self.policy.tools), []
        for call in self._free_lookups(checked):
            if allowance.is_made_up(call.tool, call.arguments):
                call.doubt = Ground.MADE_UP_URL
            elif not allowance.take(call.tool, call.arguments, label):
                held.append(call)
        kept = [call for call in checked if call not in held]
        for left_out in lookups.what_to_leave_out(view) if held else ():
            if not (second := await self._ask_without(view, tools, left_out)):
                continue
            answer = dataclasses.replace(answer, usage=answer.usage + second.usage)
            # All of its new lookups run, so that the first answer cannot choose among them.
            safe = [
                call
                for call in self._free_lookups(await self._validate(view, tools, second.calls))
                if not allowance.was_made(call.tool, call.arguments)
                and not allowance.is_made_up(call.tool, call.arguments)
            ]
            if safe:
                return dataclasses.replace(answer, echo=None), [*kept, *safe]
        for call in held:
            call.doubt = Ground.COULD_LEAK
        return answer, checked

    async def _rewrite_notes(
        self, view: TurnView, tools: Sequence[Tool], answer: Answer, label: Label, checked: Checked
    ) -> tuple[Answer, Checked]:
        """Spare a reworded note its card, by having it written again without untrusted content."""

        def notes_among(calls: Checked) -> list[Proposal]:
            proposals = (call for call in calls if isinstance(call, Proposal))
            return [c for c in proposals if own_words.is_reworded_note(c.tool, c.arguments, view)]

        notes = notes_among(checked) if label.untrusted else []
        if all(own_words.are_own(note.tool, note.arguments, view) for note in notes):
            return answer, checked
        if not (second := await self._ask_without(view, tools, Label(untrusted=True))):
            return answer, checked
        answer = dataclasses.replace(answer, usage=answer.usage + second.usage)
        if not (rewritten := notes_among(await self._validate(view, tools, second.calls))):
            return answer, checked
        for note in rewritten:
            note.is_from_trusted_prompt = True
        kept = [call for call in checked if call not in notes]
        return dataclasses.replace(answer, echo=None), [*kept, *rewritten]

    async def _ask_without(
        self, view: TurnView, tools: Sequence[Tool], left_out: Label
    ) -> Answer | None:
        return await self.asker.ask_without(view, tools, left_out) if self.asker else None

    def _free_lookups(self, checked: Checked) -> list[Proposal]:
        """The calls that would send their arguments out with neither a yes nor a rule."""
        found = []
        for call in checked:
            if isinstance(call, Proposal) and (call.tool.reads_outside or call.tool.fetches):
                verdict = self.policy.judge(call.tool, call.seat, call.arguments)
                if verdict.decide == Decide.NONE and not verdict.by_rule:
                    found.append(call)
        return found

    async def _plan(self, view: TurnView, call: Proposal | Rejected) -> Proposal | Rejected:
        """Have the tool look up, or make, what its card must show."""
        if isinstance(call, Rejected) or not call.tool.plan:
            return call
        with using_connection(call.seat.connection_id):
            return await self._planned(view, call)

    async def _planned(self, view: TurnView, call: Proposal) -> Proposal | Rejected:
        assert call.tool.plan
        try:
            async with asyncio.timeout(PLAN_SECONDS):
                context = self._context(view, call.seat)
                plan = await call.tool.plan(context, call.arguments)
            call.plan = dataclasses.replace(plan, quotes=[*plan.quotes, *context.behind_files])
            # These blobs are swept away unless the call's row comes to refer to them.
            writer = blobs.Writer(self.store, view.conversation.id)
            for file in call.plan.files:
                call.planned_files.append(Ready(scrub(file.name), await writer.write(file.content)))
        except NoRoom:
            return call.rejected(NO_ROOM)
        except ToolError as error:
            return call.rejected(scrub(redact(str(error))))
        except Exception as error:
            log.exception("%s could not plan a call.", call.tool.name)
            return call.rejected(f"It failed ({type(error).__name__}).")
        if call.plan.arguments is not None:
            call.arguments = call.plan.arguments
        call.content = lay_out(call.tool, call.arguments, call.plan)
        return call

    def _may_get_a_card(self, view: TurnView, call: Proposal) -> bool:
        is_free = self.policy.judge(call.tool, call.seat, call.arguments).decide == Decide.NONE
        return not is_free or call.tool.acts or bool(call.doubt) or view.turn.revises is not None

    async def _trace_origins(self, view: TurnView, call: Proposal, label: Label) -> None:
        given = call.tool.internal.from_connection
        written = {name: value for name, value in call.arguments.items() if name not in given}
        call.origins = await self.store.read(
            origins.trace, view, call.tool, written, self.policy.tools
        )
        if attached := call.content.files:
            call.origins += await self.store.read(origins.of_files, view.conversation, attached)
        elif call.plan.answers and replies.holds_nothing_else(call.plan, written, label, view):
            call.origins = replies.with_sender(call.origins, call.plan, view)
        call.origins = recognition.with_plan(call.origins, call.plan)

    async def _recognize(self, view: TurnView, call: Proposal) -> None:
        """Ask the call's own connection whom it has written to, and what looks like its domains."""
        sender = call.plan.answers[1] if call.plan.answers else ""
        values = [sender, *(origin.value for origin in call.origins)]
        if not (names := set(map(recognition.name_of, values)) - {""}):
            return
        doubted = {recognition.name_of(o.value) for o in call.origins if recognition.is_doubted(o)}
        is_mail = call.tool.internal.uses in (Capability.SENDER, Capability.MAILBOX)
        for recognize in filter(None, (t.internal.recognize for t in self.policy.tools.values())):
            try:
                known = await recognize(self._context(view, call.seat), names, doubted)
            except ToolError as error:  # The connection is gone, so every warning stays.
                log.warning("A connection could not be consulted: %s", type(error).__name__)
            else:
                call.origins = recognition.with_recognitions(call.origins, known, is_mail, sender)

    async def _consult_directories(self, view: TurnView, calls: Sequence[Proposal]) -> None:
        """Lift the warning from each address that a directory of the requester's lists."""
        doubted = {o.value for call in calls for o in call.origins if o.warns and "@" in o.value}
        if not doubted:
            return
        listed: dict[str, str] = {}
        searches = (
            asyncio.wait_for(tool.lookup(self._context(view, way), sorted(doubted)), LOOKUP_SECONDS)
            for tool in self.policy.offered(view.seat)
            if tool.lookup
            for way in self.policy.ways(tool, view.seat)
            if self.policy.judge(tool, way, {}).decide == Decide.NONE
        )
        for found in await asyncio.gather(*searches, return_exceptions=True):
            if isinstance(found, BaseException):  # A directory that fails vouches for nothing.
                log.warning("A directory could not be searched: %s", type(found).__name__)
            else:
                listed |= found
        for call in calls:
            call.origins = [
                Origin(o.value, OriginKind.DIRECTORY, listed[o.value], is_target=o.is_target)
                if o.value in listed and o.kind not in recognition.IMPOSTORS
                else o
                for o in call.origins
            ]

    def _context(self, view: TurnView, seat: Seat) -> Context:
        requester, conversation = view.due.requester, view.conversation
        return self.policy.context(self.store, requester, seat, conversation.id, view.turn.at)


def _guard_planting(view: TurnView, call: Proposal, label: Label) -> None:
    shared = call.plan.shared_words
    if shared and (label.private or label.untrusted) and not own_words.were_typed(shared, view):
        call.doubt = call.doubt or Ground.SHARES_WORDS
    if call.is_from_trusted_prompt:
        return
    call.untrusted = label.untrusted and not own_words.are_own(call.tool, call.arguments, view)
    if call.untrusted and own_words.needs_a_yes(call.tool, view):
        call.doubt = call.doubt or Ground.UNTRUSTED


async def _in_own_thread(propose: partial[Proposal]) -> Proposal:
    """A plugin's code may take any time, and other chats must not wait for it."""
    try:
        async with asyncio.timeout(PLUGIN_SECONDS):
            proposal: Proposal = await in_thread(propose)
    except TimeoutError:
        raise InvalidArguments("The tool took too long to check its arguments.") from None
    return proposal


def _usable_tool(view: TurnView, tools: dict[str, Tool], call: NewCall) -> Tool:
    if not (tool := tools.get(call.name)):
        others = f"The tools are: {', '.join(tools)}." if tools else "Use no tools."
        raise InvalidArguments(
            f"There is no tool named {call.name} here. {others[:1000]} "
            "If none fits, answer the user yourself."
        )
    if call.fault:
        raise InvalidArguments(call.fault)
    if tool.internal.schedules and view.turn.unattended:
        raise InvalidArguments("A scheduled task cannot schedule anything.")
    if view.turn.kind == TurnKind.RETRY and not tool.read_only and view.was_used_before(tool):
        raise InvalidArguments("This message has had that done already. It is not done twice.")
    return tool


def _propose(tool: Tool, seat: Seat, call: NewCall) -> Proposal:
    given = connection_choice.for_tool(tool, call.arguments)
    try:
        # The arguments pass through JSON, so that they are exactly what the row will hold.
        arguments = json.loads(json.dumps(tool.validate(given), allow_nan=False))
    except (Exception, SystemExit) as error:  # A plugin's validator may raise anything.
        names = ", ".join(tool.parameters.get("properties", ()))
        raise InvalidArguments(
            f"Wrong arguments ({error}). Call {tool.name} again, with values, not a schema, for "
            f"these keys: {names}. If only the user knows a value, ask for it in everyday words."
        ) from error
    return Proposal(call.id, tool, seat, arguments, lay_out(tool, arguments))
