"""What a person does with a request, and what they are told of it.

Commands, buttons and the console all come here once they know which requests are meant. Whether the
person may decide, and what follows, is up to `bot.approval.decisions`.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from bot.approval import card_text, decisions, standing
from bot.approval.decisions import Decision, Effect
from bot.approval.policy import Policy
from storage import Db, calls, files, planned_files, requests
from storage.files import Ready
from storage.people import Person
from storage.requests import Request
from storage.values import CallState
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

WORDS = {
    Effect.APPROVED: N_("Request {number} is approved."),
    Effect.SCHEDULED: N_("Request {number} is approved for later."),
    Effect.COUNTED: N_("Request {number} has {count} of {needed} approvals."),
    Effect.DENIED: N_("Request {number} is denied."),
    Effect.WITHDRAWN: N_("Request {number} is withdrawn."),
    Effect.LAPSED: N_("Request {number} can no longer run, so it is withdrawn."),
    Effect.EXPIRED: N_("Request {number} has expired."),
    Effect.ALREADY_SETTLED: N_("Request {number} is already settled."),
    Effect.PLUGIN_IS_DOWN: N_("The plugin {name} is not reachable. The request waits."),
    Effect.PAUSED: N_("Sayso is paused, so nothing can be approved until an admin says /resume."),
}


class Outcome(NamedTuple):
    """What to tell the person."""

    words: str
    counted: bool = False  # Their yes or no had its effect.


class Attachments(NamedTuple):
    kept: list[Ready]
    gone: list[str]  # The names of those that have been deleted since the request was made.


def approve(db: Db, policy: Policy, shown: Sequence[Request], person: Person) -> Outcome:
    """Approve some requests of one step, in the order in which they were shown."""
    return _summed_up(db, decisions.approve_all(db, policy, shown, person))


def approve_always(db: Db, policy: Policy, shown: Sequence[Request], person: Person) -> Outcome:
    """Approve these requests, and give their task a standing yes for the same calls."""
    if not all(map(card_text.offers_always, shown)):
        return Outcome(_("This needs a yes each time."))
    made = decisions.approve_all(db, policy, shown, person)
    approved = [d.request for d in made if d.approvals and card_text.offers_always(d.request)]
    if numbers := listed(standing.give(db, policy.tools, approved, person)):
        words = _(
            "Approved for 90 days, as standing yes {number}. /standing lists it.", number=numbers
        )
        return Outcome(words, counted=True)
    return _summed_up(db, made)


def deny(db: Db, shown: Sequence[Request], person: Person, reason: str = "") -> Outcome:
    """Deny some requests of one step. An asker who may not decide withdraws them instead."""
    return _summed_up(db, decisions.deny_all(db, shown, person, reason))


def attachments(db: Db, request: Request) -> Attachments:
    """Return the files that go with a request. The caller checks who may see them."""
    named = request.content.files
    contents = files.stored(db, request.call.conversation_id, named) if named else {}
    kept = [Ready(name, content) for name, content in contents.items()]
    if request.content.has_planned_files:
        kept += planned_files.of(db, request.call.id)
    return Attachments(kept, [name for name in named if name not in contents])


def obstacle(
    db: Db,
    request: Request,
    person: Person,
    states: Collection[CallState],
    may: Callable[[Db, Request, Person], bool],
) -> str:
    """Say why the person cannot edit or open a request. Return an empty string if they can."""
    if request.call.state not in states:
        return _worded(db, Decision(Effect.ALREADY_SETTLED, request))
    return "" if may(db, request, person) else card_text.who_decides(db, request)


def _worded(db: Db, decision: Decision) -> str:
    effect, request, count = decision
    if effect == Effect.NOT_ENTITLED:
        return card_text.who_decides(db, request)
    facts = {"number": request.id, "needed": request.needed, "name": request.call.plugin}
    return _(WORDS[effect], count=count, **facts)


def _summed_up(db: Db, made: Sequence[Decision]) -> Outcome:
    """Sum up several decisions in one sentence that is short enough for a pop-up."""
    done = [d for d in made if d.approvals or d.effect in (Effect.DENIED, Effect.WITHDRAWN)]
    if len(made) == 1 or not done or done[-1].effect == Effect.COUNTED:
        return Outcome(_worded(db, made[-1]), bool(done))
    words = _("Approved: {count}.") if done[0].approvals else _("Called off: {count}.")
    return Outcome(words.format(count=len(done)), counted=True)


def waiting_with(db: Db, request: Request) -> list[Request]:
    """Return the requests of the same step that have not begun to run."""
    return [r for r in requests.of_step(db, request.call.step_id) if r.call.state in calls.WAITING]
