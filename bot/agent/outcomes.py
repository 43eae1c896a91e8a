"""What follows when a call ends: the audit row, the receipt, and the model's report."""

from bot.agent import cards
from bot.messages import tell
from bot.words import _, speaking
from storage import Db, Lane, audit, calls, conversations, people, requests, turns
from storage.calls import UNDER_WAY, Call, State
from storage.people import Person
from storage.requests import Request
from storage.turns import Kind
from tools import Result


def close(
    db: Db, request: Request, state: State, by: Person | None = None, detail: str = ""
) -> None:
    """Settle a pending request without running it."""
    if call := calls.move(db, request.call, state, result=detail):
        requests.change(db, request.id, decided_by=by and by.label, decided_at=db.now)
        audit.add(db, state, call, by, detail)
        cards.refresh(db, request.id)
        if state == State.DENIED:
            _report(db, call)


def expire(db: Db) -> None:
    for request in requests.overdue(db):
        close(db, request, State.EXPIRED)


def finish(db: Db, started: Call, state: State, result: Result, acts: bool) -> None:
    """Record how a call ran. `acts` says whether its tool has an effect."""
    call = calls.move(db, started, state, result=result.text, sources=result.sources or None)
    if call is None:
        return
    address = conversations.get(db, call.conversation_id).address
    if acts or call.request_id is not None:
        audit.add(db, state, call, detail=result.text[:500] if acts else "")
    if call.request_id is not None:
        cards.refresh(db, call.request_id)
    with speaking(people.get(db, call.requester).language):
        if state == State.UNKNOWN:  # An edit makes no sound, and this must not be missed.
            words = _(
                "The outcome of {tool} is unknown: it may or may not have happened. I will not "
                "try it again by myself.",
                tool=call.tool,
            )
            tell(db, address, words)
    if result.receipt:
        tell(db, address, result.receipt)
    if call.request_id is None:
        db.wake(Lane.TURNS, call.conversation_id)
    else:
        _report(db, call)


def _report(db: Db, call: Call) -> None:
    """Queue a turn for the model to say what happened; one for calls that were decided together."""
    siblings = requests.of_step(db, call.step_id)
    if any(sibling.call.state in UNDER_WAY for sibling in siblings):
        return
    if call.turn_id < conversations.get(db, call.conversation_id).since:
        return
    states = ", ".join(f"request {s.id} ({s.call.tool}) is {s.call.state}" for s in siblings)
    note = f"(Note from Sayso: {states}. The result is above. Tell the user the outcome.)"
    turns.add(db, call.conversation_id, Kind.REPORT, call.requester, note, about=call.turn_id)
