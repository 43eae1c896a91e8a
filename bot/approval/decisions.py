"""Deciding a request. Rights are checked now, not as they stood when the card was written."""

import dataclasses
from dataclasses import dataclass

from bot.approval import fingerprints, outcomes, showing
from bot.approval.policy import NEVER, Policy, Verdict
from bot.approval.roles import ADMITTED, role_of
from bot.chat.messages import tell
from storage import Db, audit, calls, marks, people, requests
from storage.calls import State
from storage.people import Person, Role
from storage.requests import Request
from tools.support.i18n import _, speaking


class NotEntitled(Exception):
    """The message says who is, and is for that person alone."""


@dataclass(frozen=True)
class Approvals:
    """Each decision returns words for the person who made it."""

    policy: Policy

    def may_decide(self, db: Db, request: Request, person: Person) -> bool:
        if person.role == Role.ADMIN:
            return True
        # One negative id may stand for several people, so it is nobody's own.
        own = request.decide == "requester" and person.id >= 0
        return own and self.is_requester(db, request, person)

    def is_requester(self, db: Db, request: Request, person: Person) -> bool:
        asked = person.id == request.call.requester
        return asked and role_of(db, person, showing.home_of(db, request)) in ADMITTED

    def approve(self, db: Db, request: Request, person: Person) -> str:
        if settled := _settled(db, request):
            return settled
        self._require(db, request, person)
        if self.policy.toolbox.awaits(request.call.plugin):
            return _(
                "The plugin {name} is not reachable. The request waits.", name=request.call.plugin
            )
        if not (present := self._under_present_rules(db, request)):
            return _("Request {number} can no longer run, so it is withdrawn.", number=request.id)
        if not self.may_decide(db, present, person):
            return showing.who_decides(db, present)
        if marks.get(db, marks.PAUSED):
            return _("Sayso is paused, so nothing can be approved until an admin says /resume.")

        approvers = self._approvers(db, present) | {person.id: person.label}
        names = ", ".join(approvers.values())
        requests.change(db, request.id, approvers=[*approvers], decided_by=names, decided_at=db.now)
        if person.id not in request.approvers:
            audit.add(db, "approved", request.call, person, f"{len(approvers)} of {present.needed}")
        if len(approvers) < present.needed:
            words = _("Request {number} has {count} of {needed} approvals.")
        else:
            calls.move(db, request.call, State.APPROVED)
            words = _("Request {number} is approved.")
        showing.refresh(db, request.id)
        return words.format(number=request.id, count=len(approvers), needed=present.needed)

    def deny(self, db: Db, request: Request, person: Person, reason: str = "") -> str:
        if settled := _settled(db, request):
            return settled
        if self.is_requester(db, request, person) and not self.may_decide(db, request, person):
            outcomes.close(db, request, State.WITHDRAWN, person)
            return _("Request {number} is withdrawn.", number=request.id)
        self._require(db, request, person)
        outcomes.close(db, request, State.DENIED, person, reason and f"The reason: {reason}")
        if reason and person.id != request.call.requester:
            with speaking(people.get(db, request.call.requester).language):
                words = _("{name} denied request {number}: {reason}")
            words = words.format(name=person.label, number=request.id, reason=reason)
            tell(db, showing.home_of(db, request), words)
        return _("Request {number} is denied.", number=request.id)

    def reopen_if_short(self, db: Db, request: Request, verdict: Verdict) -> bool:
        """An approved request waits again if, by its start, its yeses are no longer enough."""
        present = _tightened(request, verdict)
        approvers = self._approvers(db, present)
        if len(approvers) >= present.needed:
            return False
        requests.change(
            db,
            request.id,
            decide=present.decide,
            needed=present.needed,
            approvers=[*approvers],
            decided_by=", ".join(approvers.values()),
        )
        calls.move(db, request.call, State.PENDING)
        audit.add(db, "reopened", request.call, detail=f"{len(approvers)} of {present.needed}")
        showing.refresh(db, request.id)
        with speaking(people.get(db, request.call.requester).language):
            words = _("Rights or rules have changed, so request {number} needs another yes.")
        tell(db, showing.home_of(db, request), words.format(number=request.id))
        showing.call_admins(db, requests.get(db, request.id) or present)
        return True

    def _approvers(self, db: Db, request: Request) -> dict[int, str]:
        """Those who said yes, and still may."""
        earlier = (people.get(db, approver) for approver in request.approvers)
        return {p.id: p.label for p in earlier if self.may_decide(db, request, p)}

    def may_revise(self, db: Db, request: Request, person: Person) -> bool:
        return self.is_requester(db, request, person) or self.may_decide(db, request, person)

    def _require(self, db: Db, request: Request, person: Person) -> None:
        if not self.may_decide(db, request, person):
            raise NotEntitled(showing.who_decides(db, request))

    def _under_present_rules(self, db: Db, request: Request) -> Request | None:
        call = request.call
        tool = self.policy.tools.get(call.tool)
        if tool is None or not fingerprints.holds(call.fingerprint, tool, call.arguments):
            outcomes.close(db, request, State.WITHDRAWN, detail="The tool was changed or removed.")
            return None
        role = role_of(db, people.get(db, call.requester), showing.home_of(db, request))
        verdict = self.policy.judge(tool, role, call.arguments)
        if verdict == NEVER:
            outcomes.close(db, request, State.WITHDRAWN, detail="The requester lost the right.")
            return None
        present = _tightened(request, verdict)
        if present != request:
            requests.change(db, request.id, decide=present.decide, needed=present.needed)
            showing.refresh(db, request.id)
            showing.call_admins(db, present)
        return present


def _tightened(request: Request, verdict: Verdict) -> Request:
    """What a request needs can grow while it waits, but never shrink."""
    decide = "admin" if verdict.decide == "admin" else request.decide
    return dataclasses.replace(
        request, decide=decide, needed=max(request.needed, verdict.approvals)
    )


def _settled(db: Db, request: Request) -> str | None:
    if request.call.state != State.PENDING:
        return _("Request {number} is already settled.", number=request.id)
    if request.expires_at <= db.now:
        outcomes.close(db, request, State.EXPIRED)
        return _("Request {number} has expired.", number=request.id)
    return None
