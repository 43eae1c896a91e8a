"""Deciding a request. Each method returns words for the person who tried."""

from dataclasses import dataclass

from bot.agent import cards, outcomes
from bot.agent.policy import Policy
from bot.agent.roles import TRUSTED, role_of
from bot.words import _
from storage import Db, audit, calls, conversations, people, requests
from storage.calls import State
from storage.people import Person, Role
from storage.requests import Request


@dataclass(frozen=True)
class Approvals:
    policy: Policy

    def may_decide(self, db: Db, request: Request, person: Person) -> bool:
        own = person.id == request.call.requester and person.role in TRUSTED
        return own or person.role == Role.ADMIN

    def approve(self, db: Db, request: Request, person: Person) -> str:
        if obstacle := self._obstacle(db, request, person):
            return obstacle
        if reason := self._lapsed(db, request):
            outcomes.close(db, request, State.WITHDRAWN, detail=reason)
            return _("Request {number} can no longer run, so it is withdrawn.", number=request.id)
        if calls.move(db, request.call, State.APPROVED):
            requests.change(
                db, request.id, approvers=[person.id], decided_by=person.label, decided_at=db.now
            )
            audit.add(db, "approved", request.call, person)
            cards.refresh(db, request.id)
        return _("Request {number} is approved.", number=request.id)

    def deny(self, db: Db, request: Request, person: Person) -> str:
        if obstacle := self._obstacle(db, request, person):
            return obstacle
        outcomes.close(db, request, State.DENIED, person)
        return _("Request {number} is denied.", number=request.id)

    def _obstacle(self, db: Db, request: Request, person: Person) -> str | None:
        if request.call.state != State.PENDING:
            return _("Request {number} is already settled.", number=request.id)
        if request.expires_at <= db.now:
            outcomes.close(db, request, State.EXPIRED)
            return _("Request {number} has expired.", number=request.id)
        if not self.may_decide(db, request, person):
            asker = people.get(db, request.call.requester).label
            return _("{name} or an admin may decide.", name=asker)
        return None

    def _lapsed(self, db: Db, request: Request) -> str | None:
        """Why a request that was in order when it was made is so no longer."""
        call = request.call
        tool = self.policy.tools.get(call.tool)
        if tool is None or tool.fingerprint != call.fingerprint:
            return "The tool was changed or removed."
        address = conversations.get(db, call.conversation_id).address
        role = role_of(people.get(db, call.requester), address)
        if self.policy.judge(tool, role, call.arguments).decide == "never":
            return "The requester may no longer use this tool."
        return None
