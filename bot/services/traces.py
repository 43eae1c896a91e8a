"""Gathers how a conversation's last turn went, as far as one reader may see it."""

from dataclasses import dataclass
from decimal import Decimal

from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.services import spending
from storage import Db, requests, traces
from storage.conversations import Conversation
from storage.traces import Exchange, Ruling, TracedCall, TracedStep
from storage.turns import Turn
from storage.values import TRUSTED, CallState, TurnState
from tools import call_lines

MOST_TURNS = 5  # A report is shown after the turn that it tells of, which may be a report too.


@dataclass(frozen=True)
class Decision:
    """What became of a call's request."""

    number: int
    by: str  # The names of those who decided it, if anybody has.
    standing: int | None  # The standing yes that approved it, if one did.
    waited: float | None  # Seconds until it was decided.


@dataclass(frozen=True)
class ShownCall:
    tool: str  # Empty if the model made the name up.
    arguments: dict[str, str]  # A few, cut short. They are the model's words.
    state: CallState
    ruling: Ruling | None
    decision: Decision | None
    seconds: float | None  # For how long it ran.


@dataclass(frozen=True)
class Round:
    """One answer of the model's: the requests that it took, and the calls that it made."""

    exchanges: list[Exchange]  # Empty if no figures were kept.
    calls: list[ShownCall]
    withheld: int  # How many more calls there are, which the reader may not see.


@dataclass(frozen=True)
class Trace:
    at: float
    state: TurnState
    seconds: float | None  # From the message to the last answer, with any wait for a yes.
    rounds: list[Round]
    tools: list[str]  # Those that were offered, and that the reader has too.
    other_tools: int  # How many more were offered.

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for one in self.rounds for exchange in one.exchanges]


def last(db: Db, policy: Policy, conversation: Conversation, seat: Seat) -> Trace | None:
    """Return the last turn since /new, or None. A guest gets only a turn of their own.

    `seat` is the reader's in that conversation's chat. The caller must know that they belong there.
    """
    whose = None if seat.role in TRUSTED else seat.person
    if not (latest := traces.last_turn(db, conversation, whose)):
        return None
    chain: list[Turn] = [latest]
    while len(chain) < MOST_TURNS and (earlier := traces.reported_on(db, conversation, chain[0])):
        chain.insert(0, earlier)
    steps = [step for turn in chain for step in traces.steps_of(db, turn.id)]
    traced = [step.trace for step in steps if step.trace]
    offered = dict.fromkeys(name for trace in traced for name in trace.tools.split())
    theirs, held = policy.names(seat), policy.resources(seat)
    tools = [name for name in offered if name in theirs]
    rounds = []
    for step in steps:
        each = (_shown(db, policy, step, call, held, seat.in_group) for call in step.calls)
        shown = [call for call in each if call]
        exchanges = list(step.trace.exchanges) if step.trace else []
        rounds.append(Round(exchanges, shown, len(step.calls) - len(shown)))
    seconds = max(0, traced[-1].at - chain[0].at) if traced else None
    return Trace(chain[0].at, latest.state, seconds, rounds, tools, len(offered) - len(tools))


def cost(exchanges: list[Exchange], url: str) -> Decimal | None:
    """Return what the requests cost at list prices, or None unless every price is known."""
    prices = [spending.of_request(one, url) for one in exchanges if one.is_answered]
    known = [price for price in prices if price is not None]
    return sum(known, Decimal()) if known and len(known) == len(prices) else None


def _shown(
    db: Db, policy: Policy, step: TracedStep, traced: TracedCall, held: set[str], in_group: bool
) -> ShownCall | None:
    """None if the reader lacks one of the call's resources."""
    call, tool = traced.call, policy.tools.get(traced.call.tool)
    needed = call_lines.resources_of(call, tool, step.resources)
    if not needed <= held:
        return None
    is_valid = call.state != CallState.INVALID
    # Everybody in a group reads the answer, so it shows only arguments that need no resource.
    has_arguments = is_valid and not (in_group and (needed or call.is_confidential))
    decision = None
    if request := requests.get(db, call.request_id) if call.request_id else None:
        waited = None
        if request.decided_at and step.trace and not call.unasked:
            waited = max(0, request.decided_at - step.trace.at)
        decision = Decision(request.id, request.decided_by or "", request.standing, waited)
    return ShownCall(
        call.tool if tool or is_valid else "",
        call_lines.main_arguments(call, tool) if has_arguments else {},
        call.state,
        traced.ruling,
        decision,
        traced.seconds,
    )
