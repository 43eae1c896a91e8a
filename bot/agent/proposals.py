"""Sorts the calls that the model proposes: invalid, refused, free to run, or in need of a yes."""

from collections.abc import Sequence
from dataclasses import dataclass

import storage.cards
from bot.agent.preparing import Prepared
from bot.agent.turn_view import TurnView
from bot.approval import fingerprints, outcomes, showing
from bot.approval.policy import NEVER, Policy, Verdict, asking
from bot.approval.roles import role_of
from bot.chat.outgoing import tell
from storage import Db, audit, calls, chats, files, people, requests
from storage.calls import Call
from storage.ids import Place, RequestId, StepId
from storage.requests import Request
from storage.values import CallState, Decide, Role
from tools import Tool
from tools.support.i18n import _

LONGEST_CARD = 30_000  # Characters. Nobody reads more before saying yes.


@dataclass(frozen=True)
class Proposals:
    policy: Policy
    lifetime: float  # Of a request, in seconds.

    def consider(self, db: Db, view: TurnView, step_id: StepId, made: Sequence[Prepared]) -> None:
        turn, chat = view.due.turn, view.due.conversation.chat
        revised = requests.get(db, turn.revises) if turn.revises else None
        role = role_of(db, people.get(db, turn.requester), chats.get(db, chat.id))
        asked = list(filter(None, map(_Step(self, db, view, step_id, role, revised).sort, made)))
        also: list[Place] = []
        if asked and revised and revised.call.state == CallState.PENDING:
            # An admin who asked for the change from elsewhere sees what came of it.
            copies = (card.place for card in storage.cards.of_request(db, revised.id))
            readers = {copy: showing.reader_of(db, copy.chat) for copy in copies}
            also = [c for c, reader in readers.items() if reader and reader.role == Role.ADMIN]
            also += [view.due.here.place] if turn.aside else []
            outcomes.close(
                db, revised, CallState.WITHDRAWN, detail="A revised request replaces it."
            )
        for request in asked:
            showing.post(db, request, also)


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
        elif twin := next((twin for twin in twins if self._can_join(twin, tool)), None):
            self._add(new, CallState.JOINED, request_id=twin.request_id)
            if twin.step_id != self.id:
                words = _("That is already request {number}.", number=twin.request_id)
                tell(db, due.here.place, words)
        elif verdict.decide == Decide.NONE:
            allowed = self._add(new, CallState.APPROVED)
            if tool.acts:
                audit.begin(db, "allowed", allowed, acts=True, detail="by a rule")
        else:
            return self._request(new, tool, verdict)
        return None

    def _missing_files(self, new: Prepared) -> str:
        if new.tool and (attached := new.arguments.get(new.tool.attaches)):
            kept = files.listing(self.db, self.view.due.conversation.id)
            if not set(attached) <= set(kept):
                return f"This chat's files are: {', '.join(kept) or 'none'}."
        return ""

    def _verdict(self, tool: Tool, new: Prepared, twins: Sequence[Call]) -> Verdict:
        verdict = self.proposals.policy.judge(tool, self.role, new.arguments)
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

    def _can_join(self, twin: Call, tool: Tool) -> bool:
        if twin.request_id is None or twin.state == CallState.UNKNOWN:
            return False
        replaced = self.revised and self.revised.id == twin.request_id
        lapsed = not fingerprints.holds(twin.fingerprint, tool, twin.arguments)
        return twin.state != CallState.PENDING or not (replaced or lapsed)

    def _request(self, new: Prepared, tool: Tool, verdict: Verdict) -> Request | None:
        assert new.content
        if sum(len(field.value) for field in new.content.fields) > LONGEST_CARD:
            result = f"It is too long to be approved: the limit is {LONGEST_CARD} characters."
            self._add(new, CallState.INVALID, result=result)
            return None
        request = requests.add(
            self.db,
            self._add(new, CallState.PENDING),
            decide=verdict.decide,
            needed=verdict.approvals,
            content=new.content,
            expires_at=self.db.now + self.proposals.lifetime,
        )
        audit.begin(self.db, "requested", request.call, tool.acts)
        return request

    def _add(
        self, new: Prepared, state: CallState, result: str = "", request_id: RequestId | None = None
    ) -> Call:
        due = self.view.due
        return calls.add(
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
            result=result,
            request_id=request_id,
        )
