"""The requests that concern one person, from all their chats, for reading outside any chat."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from bot.approval import card_delivery, card_text, deciders
from bot.approval.policy import Policy
from bot.services import request_actions, text_edits
from bot.services.errors import Refusal
from bot.services.request_actions import Attachments
from storage import Db, calls, flags, people, requests
from storage.chats import Chat
from storage.flags import Flag
from storage.ids import RequestId
from storage.people import Person
from storage.requests import Request
from storage.values import CallState
from tools.i18n import _

MOST_SHOWN = 40  # More than one answer can make.
MOST_SETTLED = 8


@dataclass(frozen=True)
class Waiting:
    """A request that waits, with what its reader may do about it."""

    request: Request
    version: str
    asker: Person
    chat: Chat
    attachments: Attachments
    remarks: list[str]  # Who decides, who has said yes, and what else a yes would do.
    may_decide: bool
    needs_their_yes: bool
    may_edit: bool

    @property
    def warns(self) -> bool:
        return card_text.warns(self.request)

    @property
    def offers_always(self) -> bool:
        return card_text.offers_always(self.request)


class Overview(NamedTuple):
    theirs: list[list[Waiting]]  # Those that need this person's yes, grouped by answer.
    others: list[Waiting]  # Those that wait for somebody else's yes, or for their time.
    more: int  # How many are left out, because there are too many.
    settled: list[Request]
    is_paused: bool


def of(db: Db, policy: Policy, person: Person) -> Overview:
    """The oldest come first, so that a new request moves none of the others."""
    visible = _visible(db, person)
    visible.sort(key=lambda request: not _needs_yes_of(db, request, person))
    shown = [described(db, policy, request, person) for request in visible[:MOST_SHOWN]]
    by_step: dict[int, list[Waiting]] = {}
    for one in shown:
        if one.needs_their_yes:
            by_step.setdefault(one.request.call.step_id, []).append(one)
    return Overview(
        list(by_step.values()),
        [one for one in shown if not one.needs_their_yes],
        len(visible) - len(shown),
        _settled(db, person),
        bool(flags.get(db, Flag.PAUSED)),
    )


def count(db: Db, person: Person) -> int:
    """Count the requests that need this person's yes."""
    return sum(_needs_yes_of(db, request, person) for request in _visible(db, person))


def state(db: Db, person: Person) -> object:
    """Return a value that changes whenever the person's overview does."""
    waiting = [(version_of(request), request.decided_by) for request in _visible(db, person)]
    settled = [(request.id, request.call.state) for request in _settled(db, person)]
    return waiting, settled, flags.get(db, Flag.PAUSED)


def described(db: Db, policy: Policy, request: Request, person: Person) -> Waiting:
    is_pending = request.call.state == CallState.PENDING
    return Waiting(
        request,
        version_of(request),
        people.get(db, request.call.requester),
        card_delivery.home_of(db, request).chat,
        request_actions.attachments(db, request),
        card_text.remarks(db, request),
        deciders.may_decide(db, request, person),
        _needs_yes_of(db, request, person),
        may_edit=is_pending
        and bool(text_edits.texts_of(policy, request))
        and deciders.may_revise(db, request, person),
    )


def find(db: Db, number: int, person: Person) -> Request | None:
    """Return a request, in any state. None if there is none that this person may see."""
    request = requests.get(db, RequestId(number))
    return request if request and deciders.may_see_in_private(db, request, person) else None


def version_of(request: Request) -> str:
    """Name what a request's card shows and asks. Another person's yes does not change it.

    A request that is reopened gets a new expiry, so no earlier yes can be sent again for it.
    """
    asked = request.token, request.call.state, request.expires_at, request.decide, request.needed
    return hashlib.sha256(ascii((asked, request.content)).encode()).hexdigest()[:24]


def require_unchanged(request: Request, version: str) -> None:
    """Raise `Refusal` unless a request still waits as it did when its card was shown."""
    if request.call.state not in calls.WAITING:
        raise Refusal(_("Request {number} is already settled.", number=request.id))
    if version != version_of(request):
        words = _("Request {number} has changed, so nothing was done. Read it again.")
        raise Refusal(words.format(number=request.id))


def _visible(db: Db, person: Person) -> list[Request]:
    return [one for one in requests.waiting(db) if deciders.may_see_in_private(db, one, person)]


def _needs_yes_of(db: Db, request: Request, person: Person) -> bool:
    if request.call.state != CallState.PENDING or not deciders.may_decide(db, request, person):
        return False
    return request.needed == 1 or person.id not in requests.approvers(db, request.id)


def _settled(db: Db, person: Person) -> list[Request]:
    """An admin's right to decide a request gives no view of it once others have done so."""
    latest = requests.settled_lately(db, person.id, MOST_SETTLED)
    return [request for request in latest if deciders.may_see_in_private(db, request, person)]
