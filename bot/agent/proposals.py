"""Sorts the calls that the model proposes: invalid, refused, free to run, or in need of a yes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import storage.cards
from bot.agent.preparing import MOST_CALLS, Prepared
from bot.agent.turn_view import TurnView
from bot.approval import card_delivery, corrections, decisions, fingerprints, outcomes, standing
from bot.approval.policy import NEVER, Policy, Verdict, asking
from bot.approval.roles import role_of
from bot.chat.outgoing import tell
from storage import Db, audit, calls, chats, files, people, planned_files, requests
from storage.calls import Call
from storage.ids import Place, RequestId, StepId
from storage.requests import Request
from storage.values import CallState, Decide, Role
from tools import Tool
from tools.i18n import _

LONGEST_CARD = 30_000  # Characters. Nobody reads more before saying yes.


@dataclass(frozen=True)
class Proposals:
    policy: Policy

    def consider(self, db: Db, view: TurnView, step_id: StepId, made: Sequence[Prepared]) -> None:
        turn, chat = view.due.turn, view.due.conversation.chat
        revised = requests.get(db, turn.revises) if turn.revises else None
        role = role_of(db, people.get(db, turn.requester), chats.get(db, chat.id))
        asked = list(filter(None, map(_Step(self, db, view, step_id, role, revised).sort, made)))
        also: list[Place] = []
        if asked and revised and revised.call.state in calls.WAITING:
            # An admin who asked for the change from elsewhere sees what came of it.
            copies = (card.place for card in storage.cards.of_request(db, revised.id))
            readers = {copy: card_delivery.reader_of(db, copy.chat) for copy in copies}
            also = [c for c, reader in readers.items() if reader and reader.role == Role.ADMIN]
            also += [view.due.here.place] if turn.aside else []
            outcomes.close(
                db, revised, CallState.WITHDRAWN, detail="A revised request replaces it."
            )
        if asked:
            card_delivery.post(db, asked, also)
        if len(made) > MOST_CALLS:
            words = _(
                "That is too much at once, so I have taken only the first {count}. "
                "Ask me for the rest afterwards."
            )
            tell(db, view.due.here.place, words.format(count=MOST_CALLS))


@dataclass(frozen=True)
class _Step:
    proposals: Proposals
    db: Db
    view: TurnView
    id: StepId
    role: Role
    revised: Request | None

    def sort(self, new: Prepared) -> Request | None:
        db, due, tool = self.db, self.view.due, new.tool
        if fault := new.fault or self._missing_files(new):
            self._add(new, CallState.INVALID, result=fault)
            return None
        assert tool
        twins = calls.twins(db, due.conversation.id, due.turn.requester, tool.name, new.arguments)
        verdict = self._verdict(tool, new, twins)
        if verdict == NEVER:
            refused = self._add(new, CallState.DENIED, result="A rule forbids this call.")
            audit.add(db, "refused", refused)
        elif twin := next((twin for twin in twins if self._can_join(twin, tool, new)), None):
            self._add(new, CallState.JOINED, request_id=twin.request_id)
            if twin.step_id != self.id:
                words = _("That is already request {number}.", number=twin.request_id)
                tell(db, due.here.place, words)
        elif verdict.decide == Decide.NONE and new.not_before is None:
            allowed = self._add(new, CallState.APPROVED)
            if tool.acts:
                audit.begin(db, "allowed", allowed, True, "by a rule", new.looked_up)
        else:
            return self._request(new, tool, verdict, twins)
        return None

    def _missing_files(self, new: Prepared) -> str:
        if new.tool and (attached := new.arguments.get(new.tool.attaches)):
            kept = files.listing(self.db, self.view.due.conversation.id)
            if missing := [name for name in attached if name not in kept]:
                return (
                    f"Not done: there is no file {missing[0]!r} to attach. "
                    f"This chat's files are: {', '.join(kept) or 'none'}."
                )
        return ""

    def _verdict(self, tool: Tool, new: Prepared, twins: Sequence[Call]) -> Verdict:
        verdict = self.proposals.policy.judge(tool, self.view.seat, new.arguments)
        if verdict.decide != Decide.NONE:
            return verdict
        revision = self.revised and (self.revised.call.tool == tool.name or tool.acts)
        if revision or self._may_be_a_repeat(tool, twins):
            return asking(self.role)
        if not verdict.by_rule and new.needs_a_yes:
            return asking(self.role)
        return verdict

    def _may_be_a_repeat(self, tool: Tool, twins: Sequence[Call]) -> bool:
        """After an `unknown`, the model may try again in the same words or in others."""
        turn = self.view.turn
        recent = (past for past in self.view.history if past.id in (turn.id, turn.about))
        made = (c for past in recent for step in past.steps for c in step.calls)
        return any(c.tool == tool.name and c.state == CallState.UNKNOWN for c in (*twins, *made))

    def _can_join(self, twin: Call, tool: Tool, new: Prepared) -> bool:
        if twin.request_id is None or twin.state == CallState.UNKNOWN:
            return False
        replaced = self.revised and self.revised.id == twin.request_id
        lapsed = not fingerprints.holds(twin.fingerprint, tool, twin.arguments)
        lapsed = lapsed or twin.planned != new.planned
        return twin.state not in calls.WAITING or not (replaced or lapsed)

    def _request(
        self, new: Prepared, tool: Tool, verdict: Verdict, twins: Sequence[Call]
    ) -> Request | None:
        assert new.content
        if sum(len(field.value) for field in new.content.fields) > LONGEST_CARD:
            result = f"It is too long to be approved: the limit is {LONGEST_CARD} characters."
            self._add(new, CallState.INVALID, result=result)
            return None
        db, turn, policy = self.db, self.view.turn, self.proposals.policy
        is_free = verdict.decide == Decide.NONE  # It has a card only so that it can be cancelled.
        always_asks = new.always_asks or self._may_be_a_repeat(tool, twins)
        may_last = not always_asks and standing.may_last(db, turn, tool, new.content)
        call = self._add(new, CallState.PENDING)
        alike = [] if is_free or turn.unattended else self._corrected_by(call, tool)
        request = requests.add(
            db,
            call,
            decide=verdict.decide,
            needed=0 if is_free else verdict.approvals,
            content=dataclasses.replace(
                new.content, may_last=may_last, alike=[r.id for r in alike]
            ),
            expires_at=db.now + policy.lifetime,
        )
        for other in alike:
            content = dataclasses.replace(other.content, alike=[*other.content.alike, request.id])
            requests.change(db, other.id, content=content)
            card_delivery.refresh(db, other.id)
        audit.begin(
            db,
            "allowed" if is_free else "requested",
            request.call,
            tool.acts,
            "by a rule" * is_free,
            new.looked_up,
        )
        if is_free or self._has_a_standing_yes(tool, request):
            requests.change(db, request.id, decided_at=db.now)
            decisions.let_run(db, policy, request, unasked=True)
        return requests.get(db, request.id)

    def _corrected_by(self, call: Call, tool: Tool) -> list[Request]:
        """A request that is being revised is left out, since it is withdrawn at once."""
        found = corrections.corrected_by(self.db, call, tool, self.view.history)
        return [request for request in found if request.id != self.view.turn.revises]

    def _has_a_standing_yes(self, tool: Tool, request: Request) -> bool:
        db, turn = self.db, self.view.turn
        if not (found := standing.covering(db, self.view.history, tool, request)):
            return False
        giver = people.get(db, found.giver)
        if not decisions.may_decide(db, request, giver):
            return False
        standing.use(db, turn, found)
        requests.add_approver(db, request.id, giver.id)
        requests.change(db, request.id, decided_by=giver.label, standing=found.id)
        audit.add(db, "approved", request.call, giver, f"by standing yes {found.id}")
        return True

    def _add(
        self, new: Prepared, state: CallState, result: str = "", request_id: RequestId | None = None
    ) -> Call:
        due = self.view.due
        call = calls.add(
            self.db,
            conversation_id=due.conversation.id,
            turn_id=due.turn.id,
            step_id=self.id,
            requester=due.turn.requester,
            wire_id=new.wire_id,
            tool=new.name,
            plugin=new.tool.plugin if new.tool else "",
            fingerprint=new.fingerprint,
            arguments=new.arguments,
            state=state,
            untrusted=new.untrusted,
            planned=new.planned,
            not_before=new.not_before,
            unasked=False,
            result=result,
            request_id=request_id,
        )
        if state in (CallState.PENDING, CallState.APPROVED):
            planned_files.add(self.db, call.id, new.planned_files)
        return call
