"""Deciding a request. Rights are checked now, not as they stood when the card was written."""

import dataclasses
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from bot.approval import card_delivery, corrections, fingerprints, outcomes
from bot.approval.deciders import is_requester, may_decide
from bot.approval.policy import NEVER, Policy, Verdict
from bot.approval.roles import seat_of
from bot.chat.outgoing import tell
from bot.guard import origins
from storage import Db, audit, calls, flags, people, requests, standings, vouches
from storage.audit import Detail
from storage.flags import Flag
from storage.people import Person
from storage.requests import Request
from storage.values import CallState, Decide, DetailKind, OriginKind
from tools.i18n import N_, _, speaking

STANDING_ENDED = N_("Its standing yes has ended, so request {number} needs another yes.")


class Effect(Enum):
    """What came of a yes or a no."""

    APPROVED = auto()
    SCHEDULED = auto()  # Approved, for later.
    COUNTED = auto()  # More yeses are needed.
    DENIED = auto()
    WITHDRAWN = auto()  # By its requester, or after it was approved for later.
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


def approve_all(db: Db, policy: Policy, shown: Sequence[Request], person: Person) -> list[Decision]:
    """Approve requests in the order shown. None overtakes one that still needs more yeses."""
    made: list[Decision] = []
    for request in shown:
        earlier_waits = any(decision.effect == Effect.COUNTED for decision in made)
        others = [p for p in _approvers(db, request) if p.id != person.id] if earlier_waits else []
        if not earlier_waits or len(others) + 1 < request.needed:
            made.append(_approve(db, policy, request, person))
        if not made[-1].approvals:
            break
    _follow_up(db, [decision for decision in made if decision.approvals])
    return made


def _follow_up(db: Db, counted: Sequence[Decision]) -> None:
    card_delivery.refresh(db, *(decision.request.id for decision in counted))
    if counted and counted[-1].effect == Effect.SCHEDULED:
        outcomes.report(db, counted[-1].request.call)


def _approve(db: Db, policy: Policy, request: Request, person: Person) -> Decision:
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
    if flags.get(db, Flag.PAUSED):
        return Decision(Effect.PAUSED, present)

    approvers = _approvers(db, present)
    if person.id not in [approver.id for approver in approvers]:
        approvers.append(person)
        requests.add_approver(db, request.id, person.id)
        audit.add(
            db,
            "approved",
            request.call,
            person,
            Detail(
                DetailKind.APPROVALS,
                (
                    len(approvers),
                    present.needed,
                ),
            ),
        )
    _record_approvers(db, request, approvers)
    if len(approvers) < present.needed:
        return Decision(Effect.COUNTED, present, len(approvers))
    call, keys = request.call, origins.approved_keys(request.content.origins)
    if (tool := policy.tools.get(call.tool)) and tool.internal.vouches:
        vouches.add(db, call.conversation_id, call.turn_id, keys, OriginKind.APPROVED, person.id)
    for_later = let_run(db, policy, request) == CallState.SCHEDULED
    for other in corrections.still_waiting(db, request):
        detail = Detail(DetailKind.SIMILAR_APPROVED)
        outcomes.close(db, other, CallState.WITHDRAWN, person, detail)
    return Decision(Effect.SCHEDULED if for_later else Effect.APPROVED, present, len(approvers))


def let_run(db: Db, policy: Policy, request: Request, unasked: bool = False) -> CallState:
    """Let an approved call run, now or when its time comes.

    If Sayso is down at that time, the yes still holds for as long as a request would have waited.
    """
    state, not_before = CallState.APPROVED, request.call.not_before or 0
    if not_before > db.now:
        state = CallState.SCHEDULED
        requests.change(db, request.id, expires_at=not_before + policy.lifetime)
    calls.move(db, request.call, state, unasked=unasked)
    return state


def start_due(db: Db, policy: Policy, most: int = 200) -> None:
    """Start the calls whose time has come. One that was missed by too much asks again."""
    for request in requests.due(db, most):
        if db.now < request.expires_at:
            calls.move(db, request.call, CallState.APPROVED)
            card_delivery.refresh(db, request.id)
        else:
            why = N_("I was not running when request {number} was due, so it needs another yes.")
            outcomes.reopen(db, policy.lifetime, [request], why)


def deny_all(db: Db, shown: Sequence[Request], person: Person, reason: str = "") -> list[Decision]:
    """Deny requests of one step. One that was approved for later is cancelled."""
    made = []
    for request in shown:
        for_later, decides = (
            request.call.state == CallState.SCHEDULED,
            may_decide(db, request, person),
        )
        if not for_later and (settled := _settled(db, request)):
            made.append(settled)
        elif not decides and not is_requester(db, request, person):
            made.append(Decision(Effect.NOT_ENTITLED, request))
        elif for_later or not decides:
            outcomes.close(db, request, CallState.WITHDRAWN, person)
            made.append(Decision(Effect.WITHDRAWN, request))
        else:
            outcomes.close(
                db,
                request,
                CallState.DENIED,
                person,
                Detail(DetailKind.REASON, (reason,)) if reason else "",
            )
            made.append(Decision(Effect.DENIED, request))
    if denied := [decision.request for decision in made if decision.effect == Effect.DENIED]:
        call = denied[0].call
        outcomes.report(db, call)
        if reason and person.id != call.requester:
            with speaking(people.get(db, call.requester).language):
                words = _("{name} denied request {number}: {reason}")
            numbers = ", ".join(str(request.id) for request in denied)
            words = words.format(name=person.label, number=numbers, reason=reason)
            tell(db, card_delivery.home_of(db, denied[0]).place, words)
    return made


def reopen_if_short(db: Db, policy: Policy, request: Request, verdict: Verdict) -> bool:
    """Reopen an approved request whose yeses are no longer enough. Returns whether it did."""
    present = _tightened(request, verdict)
    approvers = _approvers(db, present)
    if _lost_its_standing_yes(db, request):
        why = STANDING_ENDED
    elif len(approvers) < present.needed:
        why = N_("Rights or rules have changed, so request {number} needs another yes.")
    else:
        return False
    requests.change(db, request.id, decide=present.decide, needed=present.needed)
    outcomes.reopen(db, policy.lifetime, [present], why, () if request.call.unasked else approvers)
    outcomes.hold_back_the_rest(db, policy.lifetime, request.call)
    return True


def reopen_uncovered(db: Db, policy: Policy) -> None:
    """Ask for a yes to each call that was put off under a standing yes that has ended since."""
    for request in requests.waiting(db):
        if _lost_its_standing_yes(db, request):
            outcomes.reopen(db, policy.lifetime, [request], STANDING_ENDED)


def _lost_its_standing_yes(db: Db, request: Request) -> bool:
    return request.standing is not None and not standings.holds(db, request.standing)


def judge_again(db: Db, policy: Policy) -> None:
    """Bring the cards that wait for a yes into line with the present rules and tools."""
    for listed in requests.waiting(db):
        request = requests.get(db, listed.id)  # Withdrawing an earlier one may have changed it.
        if request and not policy.toolbox.awaits(request.call.plugin) and not _settled(db, request):
            _under_present_rules(db, policy, request)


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
    if tool is None or not fingerprints.holds(call, tool):
        outcomes.close(db, request, CallState.WITHDRAWN, detail=Detail(DetailKind.TOOL_CHANGED))
        return None
    seat = seat_of(db, people.get(db, call.requester), card_delivery.home_of(db, request).chat)
    verdict = policy.judge_stored(tool, seat, call)
    if verdict == NEVER:
        outcomes.close(db, request, CallState.WITHDRAWN, detail=Detail(DetailKind.RIGHT_LOST))
        return None
    present = _tightened(request, verdict)
    if present != request:
        requests.change(db, request.id, decide=present.decide, needed=present.needed)
        card_delivery.refresh(db, request.id)
        card_delivery.call_admins(db, present)
    return present


def _tightened(request: Request, verdict: Verdict) -> Request:
    """What a request needs can grow while it waits, but never shrink."""
    if verdict.decide == Decide.NONE:
        return request
    decide = max(request.decide, verdict.decide, key=lambda one: one.strictness)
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
