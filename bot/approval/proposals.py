"""Stores the calls that the model proposes, and sorts them by what each needs.

A call is invalid, refused by a rule, joined to an identical request, free to run, or a new request
that waits for a yes.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import storage.cards
from bot.approval import (
    card_delivery,
    corrections,
    deciders,
    decisions,
    fingerprints,
    outcomes,
    standing,
)
from bot.approval.card_content import looked_up
from bot.approval.connection_choice import ACCOUNT, name_of
from bot.approval.policy import NEVER, Policy, Verdict, usual_verdict
from bot.approval.roles import Seat, role_of
from bot.chat.outgoing import tell
from bot.guard.history import History
from bot.guard.labels import Label, hook_of
from storage import Db, audit, calls, chats, connection_uses, files, people, planned_files, requests
from storage.audit import Detail
from storage.calls import Call
from storage.files import Ready
from storage.ids import Place, RequestId, StepId
from storage.requests import Request
from storage.traces import Ground
from storage.values import CallState, CardContent, Decide, DetailKind, Field, Origin, Role
from tools import Plan, Tool
from tools.i18n import N_, _
from tools.interface import Arguments
from tools.resources import confidential, of_file

MOST_CALLS = 32  # In one answer.
LONGEST_CARD = 30_000  # Characters. Nobody reads more before saying yes.
FORBIDDEN = "A rule forbids this call."


@dataclass(frozen=True, eq=False)
class Rejected:
    """A call that must not run. It is stored all the same, since the model needs an answer."""

    wire_id: str  # The id that the model's server gave the call.
    name: str
    plugin: str
    arguments: Arguments
    fault: str  # What is wrong, in words for the model.


@dataclass(eq=False)
class Proposal:
    """A valid call. `bot.agent.calls` fills it in, stage by stage."""

    wire_id: str
    tool: Tool
    seat: Seat  # The requester's, with the connection that the call uses.
    arguments: Arguments  # Those for the tool itself, without `account`.
    content: CardContent
    plan: Plan = field(default_factory=Plan)
    planned_files: list[Ready] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    untrusted: bool = True  # The arguments were made of untrusted words.
    doubt: Ground | None = None  # Why the guard wants a yes, though the tool would run at once.
    is_from_trusted_prompt: bool = False  # The model wrote it again, without untrusted content.

    @property
    def stored_arguments(self) -> Arguments:
        """The arguments with the name of their connection, if the person has more than `main`."""
        if not (self.tool.internal.uses and self.seat.connections):
            return self.arguments
        return self.arguments | {ACCOUNT: name_of(self.seat)}

    def rejected(self, fault: str) -> Rejected:
        return Rejected(
            self.wire_id, self.tool.name, self.tool.plugin, self.stored_arguments, fault
        )


class Step:
    """Stores the calls of one answer, inside the transaction that stores that answer."""

    def __init__(self, db: Db, policy: Policy, history: History, id: StepId, label: Label) -> None:
        self._db, self._policy, self._history = db, policy, history
        self._id, self._label = id, label
        self._turn = history.turn
        self._revised = requests.get(db, self._turn.revises) if self._turn.revises else None
        # The role is read again, because it may have changed while the model was answering.
        chat = chats.get(db, history.conversation.chat.id)
        self._role = role_of(db, people.get(db, self._turn.requester), chat)

    def store(self, checked: Sequence[Proposal | Rejected]) -> None:
        if made := list(filter(None, map(self._sort, checked))):
            card_delivery.post(self._db, made, also=self._withdraw_revised())
        if len(checked) > MOST_CALLS:
            words = _(
                "That is too much at once, so I have taken only the first {count}. "
                "Ask me for the rest afterwards.",
                count=MOST_CALLS,
            )
            tell(self._db, self._history.due.here.place, words)

    def _sort(self, call: Proposal | Rejected) -> Request | None:
        """Store one call. Returns its request, if it makes a new one."""
        db = self._db
        if isinstance(call, Proposal) and (fault := self._missing_files(call)):
            call = call.rejected(fault)
        if isinstance(call, Rejected):
            self._add_rejected(call)
            return None
        conversation_id = self._history.conversation.id
        twins = calls.twins(
            db, conversation_id, self._turn.requester, call.tool.name, call.stored_arguments
        )
        verdict = self._verdict(call, twins)
        if verdict == NEVER:
            audit.add(db, "refused", self._add(call, CallState.DENIED, verdict, FORBIDDEN))
        elif twin := next((twin for twin in twins if self._can_join(twin, call)), None):
            joined = dataclasses.replace(verdict, ground=Ground.JOINED)
            self._add(call, CallState.JOINED, joined, request_id=twin.request_id)
            if twin.step_id != self._id:
                words = _("That is already request {number}.", number=twin.request_id)
                tell(db, self._history.due.here.place, words)
        elif verdict.decide == Decide.NONE and call.plan.not_before is None:
            allowed = self._add(call, CallState.APPROVED, verdict)
            if call.tool.acts:
                self._begin_audit(allowed, call, by_rule=True)
        elif sum(len(line.value) for line in call.content.fields) > LONGEST_CARD:
            fault = f"It is too long to be approved: the limit is {LONGEST_CARD} characters."
            self._add_rejected(call.rejected(fault))
        else:
            return self._request(call, verdict, twins)
        return None

    def _missing_files(self, call: Proposal) -> str:
        if not call.content.files:
            return ""
        held = self._policy.resources(call.seat)
        closed = {name for name, needed in self._connected_files().items() if not needed <= held}
        listed = files.listing(self._db, self._history.conversation.id)
        kept = [name for name in listed if name not in closed]
        if missing := [name for name in call.content.files if name not in kept]:
            return (
                f"Not done: there is no file {missing[0]!r} to attach. "
                f"This chat's files are: {', '.join(kept) or 'none'}."
            )
        return ""

    def _connected_files(self) -> dict[str, frozenset[str]]:
        """The chat's files that came from people's connections, with the resources behind each."""
        found = connection_uses.files(self._db, self._history.conversation.id)
        return {file.name: of_file(file) for file in found}

    def _is_confidential(self, call: Proposal) -> bool:
        """Whether a call uses a person's connection, or may quote or attach what came from one."""
        if call.seat.connection or confidential([*self._label.resources, *call.plan.quotes]):
            return True
        attached = call.content.files
        return bool(attached) and any(name in attached for name in self._connected_files())

    def _verdict(self, call: Proposal, twins: Sequence[Call]) -> Verdict:
        """The policy's verdict, made stricter where a call that is free should be seen first."""
        tool, revised = call.tool, self._revised
        verdict = self._policy.judge(tool, call.seat, call.arguments)
        if verdict.decide != Decide.NONE:
            return verdict
        if revised and (revised.call.tool == tool.name or tool.acts):
            ground = Ground.REVISION
        elif call.doubt and not verdict.by_rule:
            ground = call.doubt
        elif self._may_be_a_repeat(tool, twins):
            ground = Ground.MAY_REPEAT
        else:
            return verdict
        return dataclasses.replace(usual_verdict(self._role), ground=ground)

    def _may_be_a_repeat(self, tool: Tool, twins: Sequence[Call]) -> bool:
        """Whether an earlier call of this tool ended `unknown`, so that this could act twice."""
        recent = (t for t in self._history.turns if t.id in (self._turn.id, self._turn.about))
        earlier = [*twins, *(call for turn in recent for call in turn.calls)]
        return any(c.tool == tool.name and c.state == CallState.UNKNOWN for c in earlier)

    def _can_join(self, twin: Call, call: Proposal) -> bool:
        """Whether an identical earlier call has a request that can stand for this one too."""
        if twin.request_id is None or twin.state == CallState.UNKNOWN:
            return False
        if twin.state not in calls.WAITING:
            return True
        is_replaced = self._revised is not None and self._revised.id == twin.request_id
        is_current = fingerprints.holds(twin, call.tool)
        return is_current and twin.planned == call.plan.state and not is_replaced

    def _request(self, call: Proposal, verdict: Verdict, twins: Sequence[Call]) -> Request | None:
        db, tool = self._db, call.tool
        # A call for later that a rule allows gets a card too, so that it can be cancelled.
        by_rule = verdict.decide == Decide.NONE
        stored = self._add(call, CallState.PENDING, verdict)
        alike = [] if by_rule or self._turn.unattended else self._corrected_by(stored, tool)
        hook = hook_of(self._history.turns[0]) if self._turn.unattended else ""
        content = dataclasses.replace(
            call.content,
            fields=[*_connection_line(call), *call.content.fields],
            origins=call.origins,
            leaks=call.doubt == Ground.COULD_LEAK,
            sources=standing.sources_of(self._label, self._history) or (),
            alike=[other.id for other in alike],
            hook=call.content.hook or hook,
        )
        always_asks = call.plan.always_asks or self._may_be_a_repeat(tool, twins)
        may_last = not always_asks and standing.may_last(db, self._turn, tool, content)
        request = requests.add(
            db,
            stored,
            decide=verdict.decide,
            needed=0 if by_rule else verdict.approvals,
            content=dataclasses.replace(content, may_last=may_last),
            expires_at=db.now + self._policy.lifetime,
        )
        for other in alike:
            content = dataclasses.replace(other.content, alike=[*other.content.alike, request.id])
            requests.change(db, other.id, content=content)
            card_delivery.refresh(db, other.id)
        self._begin_audit(request.call, call, by_rule)
        if by_rule or self._approve_by_standing_yes(tool, request):
            requests.change(db, request.id, decided_at=db.now)
            decisions.let_run(db, self._policy, request, unasked=True)
        return requests.get(db, request.id)

    def _corrected_by(self, call: Call, tool: Tool) -> list[Request]:
        """A request that is being revised is left out, since it is withdrawn at once."""
        found = corrections.corrected_by(self._db, call, tool, self._history.turns)
        return [request for request in found if request.id != self._turn.revises]

    def _approve_by_standing_yes(self, tool: Tool, request: Request) -> bool:
        db = self._db
        if not (found := standing.covering(db, self._history.turns, tool, request)):
            return False
        giver = people.get(db, found.giver)
        if not deciders.may_decide(db, request, giver):
            return False
        standing.use(db, self._turn, found)
        requests.add_approver(db, request.id, giver.id)
        requests.change(db, request.id, decided_by=giver.label, standing=found.id)
        audit.add(
            db, "approved", request.call, giver, Detail(DetailKind.BY_STANDING_YES, (found.id,))
        )
        return True

    def _withdraw_revised(self) -> list[Place]:
        """Withdraw the request that this turn revises. Returns where its successor is shown too."""
        db, revised = self._db, self._revised
        if not revised or revised.call.state not in calls.WAITING:
            return []
        places = [
            card.place
            for card in storage.cards.of_request(db, revised.id)
            if (reader := card_delivery.reader_of(db, card.chat)) and reader.role == Role.ADMIN
        ]
        outcomes.close(db, revised, CallState.WITHDRAWN, detail=Detail(DetailKind.REVISED))
        return [*places, self._history.due.here.place] if self._turn.aside else places

    def _begin_audit(self, stored: Call, call: Proposal, by_rule: bool) -> None:
        tool, arguments, lines = call.tool, stored.arguments, looked_up(call.arguments, call.plan)
        if stored.is_confidential:  # Admins read the audit, and may see only where it goes.
            audited = {ACCOUNT, *tool.destinations, *tool.internal.audited}
            arguments, lines = {k: v for k, v in arguments.items() if k in audited}, []
        event: audit.Event = "allowed" if by_rule else "requested"
        detail = Detail(DetailKind.BY_RULE) if by_rule else ""
        audit.begin(self._db, event, stored, arguments if tool.acts else None, detail, lines)

    def _add(
        self,
        call: Proposal,
        state: CallState,
        verdict: Verdict,
        result: str = "",
        request_id: RequestId | None = None,
    ) -> Call:
        stored = calls.add(
            self._db,
            **self._position(call.wire_id),
            tool=call.tool.name,
            plugin=call.tool.plugin,
            arguments=call.stored_arguments,
            connection_id=call.seat.connection_id,
            is_confidential=call.tool.internal.confidential or self._is_confidential(call),
            state=state,
            untrusted=call.untrusted,
            result=result,
            fingerprint=fingerprints.of(call.tool, call.arguments, call.seat.connection_id),
            planned=call.plan.state,
            not_before=call.plan.not_before,
            request_id=request_id,
            ruling=self._policy.ruling(verdict),
            subject=call.plan.subject,
        )
        if state in (CallState.PENDING, CallState.APPROVED):
            planned_files.add(self._db, stored.id, call.planned_files)
        return stored

    def _add_rejected(self, call: Rejected) -> None:
        calls.add(
            self._db,
            **self._position(call.wire_id),
            tool=call.name,
            plugin=call.plugin,
            arguments=call.arguments,
            state=CallState.INVALID,
            untrusted=self._label.untrusted,
            result=call.fault,
        )

    def _position(self, wire_id: str) -> calls.Position:
        return {
            "conversation_id": self._history.conversation.id,
            "turn_id": self._turn.id,
            "step_id": self._id,
            "requester": self._turn.requester,
            "wire_id": wire_id,
        }


def _connection_line(call: Proposal) -> list[Field]:
    """The card names the connection, unless `main` is all that the person has."""
    name = call.stored_arguments.get(ACCOUNT) if call.tool.internal.uses else None
    return [Field(N_("Connection"), name)] if name else []
