"""Deciding a request. Rights are checked now, not as they stood when the card was written."""

import dataclasses
from enum import Enum, auto
from typing import NamedTuple

from bot.approval import destinations, fingerprints, outcomes, showing
from bot.approval.policy import NEVER, Policy, Verdict
from bot.approval.roles import ADMITTED, role_of
from bot.chat.outgoing import tell
from storage import Db, audit, calls, marks, people, requests, vouches
from storage.marks import Mark
from storage.people import Person
from storage.requests import Request
from storage.values import CallState, Decide, OriginKind, Role
from tools.support.i18n import _, speaking


class Effect(Enum):
    """What came of a yes or a no."""

    APPROVED = auto()
    COUNTED = auto()  # More yeses are needed.
    DENIED = auto()
    WITHDRAWN = auto()  # By its requester.
    LAPSED = auto()  # It can no longer run.
    EXPIRED = auto()
    ALREADY_SETTLED = auto()
    NOT_ENTITLED = auto()
    PLUGIN_IS_DOWN = auto()
    PAUSED = auto()


class Decision(NamedTuple):
    effect: Effect
    request: Request  # With what it needs now.
    approvals: int = 0


def may_decide(db: Db, request: Request, person: Person) -> bool:
    if person.role == Role.ADMIN:
        return True
    own = request.decide == Decide.REQUESTER and person.speaks_for is None
    return own and _is_requester(db, request, person)


def may_revise(db: Db, request: Request, person: Person) -> bool:
    return _is_requester(db, request, person) or may_decide(db, request, person)


def approve(db: Db, policy: Policy, request: Request, person: Person) -> Decision:
    if settled := _settled(db, request):
        return settled
    if not may_decide(db, request, person):
        return Decision(Effect.NOT_ENTITLED, request)
    if policy.toolbox.awaits(request.call.plugin):
        return Decision(Effect.PLUGIN_IS_DOWN, request)
    if not (present := _under_present_rules(db, policy, request)):
        return Decision(Effect.LAPSED, request)
    if not may_decide(db, present, person):
        return Decision(Effect.NOT_ENTITLED, present)
    if marks.get(db, Mark.PAUSED):
        return Decision(Effect.PAUSED, present)

    approvers = _approvers(db, present)
    if person.id not in [approver.id for approver in approvers]:
        approvers.append(person)
        requests.add_approver(db, request.id, person.id)
        audit.add(db, "approved", request.call, person, f"{len(approvers)} of {present.needed}")
    _record_approvers(db, request, approvers)
    if enough := len(approvers) >= present.needed:
        calls.move(db, request.call, CallState.APPROVED)
        call, origins = request.call, request.content.origins
        keys = {destinations.key(origin.value) for origin in origins if origin.is_target}
        vouches.add(db, call.conversation_id, call.turn_id, keys, OriginKind.APPROVED, person.id)
    showing.refresh(db, request.id)
    return Decision(Effect.APPROVED if enough else Effect.COUNTED, present, len(approvers))


def deny(db: Db, request: Request, person: Person, reason: str = "") -> Decision:
    if settled := _settled(db, request):
        return settled
    if not may_decide(db, request, person):
        if not _is_requester(db, request, person):
            return Decision(Effect.NOT_ENTITLED, request)
        outcomes.close(db, request, CallState.WITHDRAWN, person)
        return Decision(Effect.WITHDRAWN, request)
    outcomes.close(db, request, CallState.DENIED, person, reason and f"The reason: {reason}")
    if reason and person.id != request.call.requester:
        with speaking(people.get(db, request.call.requester).language):
            words = _("{name} denied request {number}: {reason}")
        words = words.format(name=person.label, number=request.id, reason=reason)
        tell(db, showing.home_of(db, request).place, words)
    return Decision(Effect.DENIED, request)


def reopen_if_short(db: Db, request: Request, verdict: Verdict) -> bool:
    """An approved request waits again if, by its start, its yeses are no longer enough."""
    present = _tightened(request, verdict)
    approvers = _approvers(db, present)
    if len(approvers) >= present.needed:
        return False
    requests.change(db, request.id, decide=present.decide, needed=present.needed)
    _record_approvers(db, request, approvers)
    calls.move(db, request.call, CallState.PENDING)
    audit.add(db, "reopened", request.call, detail=f"{len(approvers)} of {present.needed}")
    showing.refresh(db, request.id)
    with speaking(people.get(db, request.call.requester).language):
        words = _("Rights or rules have changed, so request {number} needs another yes.")
    tell(db, showing.home_of(db, request).place, words.format(number=request.id))
    showing.call_admins(db, requests.get(db, request.id) or present)
    return True


def _is_requester(db: Db, request: Request, person: Person) -> bool:
    asked = person.id == request.call.requester
    return asked and role_of(db, person, showing.home_of(db, request).chat) in ADMITTED


def _approvers(db: Db, request: Request) -> list[Person]:
    """Those who said yes, and still may."""
    earlier = (people.get(db, approver) for approver in requests.approvers(db, request.id))
    return [person for person in earlier if may_decide(db, request, person)]


def _record_approvers(db: Db, request: Request, approvers: list[Person]) -> None:
    requests.keep_approvers(db, request.id, [approver.id for approver in approvers])
    names = ", ".join(approver.label for approver in approvers)
    requests.change(db, request.id, decided_by=names, decided_at=db.now)


def _under_present_rules(db: Db, policy: Policy, request: Request) -> Request | None:
    """The request with what it needs now. None if it can no longer run, and is withdrawn."""
    call = request.call
    tool = policy.tools.get(call.tool)
    if tool is None or not fingerprints.holds(call.fingerprint, tool, call.arguments):
        outcomes.close(db, request, CallState.WITHDRAWN, detail="The tool was changed or removed.")
        return None
    role = role_of(db, people.get(db, call.requester), showing.home_of(db, request).chat)
    verdict = policy.judge(tool, role, call.arguments)
    if verdict == NEVER:
        outcomes.close(db, request, CallState.WITHDRAWN, detail="The requester lost the right.")
        return None
    present = _tightened(request, verdict)
    if present != request:
        requests.change(db, request.id, decide=present.decide, needed=present.needed)
        showing.refresh(db, request.id)
        showing.call_admins(db, present)
    return present


def _tightened(request: Request, verdict: Verdict) -> Request:
    """What a request needs can grow while it waits, but never shrink."""
    decide = Decide.ADMIN if verdict.decide == Decide.ADMIN else request.decide
    return dataclasses.replace(
        request, decide=decide, needed=max(request.needed, verdict.approvals)
    )


def _settled(db: Db, request: Request) -> Decision | None:
    if request.call.state != CallState.PENDING:
        return Decision(Effect.ALREADY_SETTLED, request)
    if request.expires_at <= db.now:
        outcomes.close(db, request, CallState.EXPIRED)
        return Decision(Effect.EXPIRED, request)
    return None
