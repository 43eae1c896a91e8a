"""The Waiting page: each request that concerns a person, whole, and what they can do about it."""

from collections.abc import Callable, Sequence

from aiohttp import web

from bot.approval import card_text
from bot.approval.card_content import literal
from bot.console.page import Page
from bot.console.visit import FieldRefusal, Visit
from bot.services import request_actions, request_overview, text_edits
from bot.services.errors import Refusal
from bot.services.request_actions import Outcome
from bot.services.request_overview import Waiting
from storage import Db, blobs, calls
from storage.files import Ready
from storage.requests import Request
from storage.values import CallState
from tools.i18n import N_, _

# The words and the tone of each state's badge. A state that is not here is that of a running call.
BADGES = {
    CallState.DONE: (N_("Done"), "good"),
    CallState.FAILED: (N_("Failed"), "danger"),
    CallState.UNKNOWN: (N_("Outcome unknown"), "warning"),
    CallState.DENIED: (N_("Denied"), ""),
    CallState.EXPIRED: (N_("Expired"), ""),
    CallState.WITHDRAWN: (N_("Withdrawn"), ""),
}
RUNNING = N_("Running"), "info"
LONGEST_REASON = 500  # Characters. The model is told the reason for a denial.
FIELD = "text-"  # Begins the name of an edited argument's field, so that it clashes with no other.

page = Page("/waiting", N_("Waiting"), "waiting", count=request_overview.count)


@page.view(version=lambda db, visit: request_overview.state(db, visit.person))
async def show(visit: Visit) -> web.Response:
    overview = await visit.read(request_overview.of, visit.bot.policy, visit.person)
    return _render(visit, "waiting.html", overview=overview, badges=BADGES, running=RUNNING)


@page.action("/approve")
async def approve(visit: Visit) -> web.Response:
    is_lasting = bool(visit.text("always"))
    say_yes = request_actions.approve_always if is_lasting else request_actions.approve
    return await _decide(
        visit, lambda db, shown: say_yes(db, visit.bot.policy, shown, visit.person)
    )


@page.action("/deny")
async def deny(visit: Visit) -> web.Response:
    if len(reason := await visit.words("reason")) > LONGEST_REASON:
        raise FieldRefusal("reason", _("Type this on one line, and keep it short."))
    return await _decide(
        visit, lambda db, shown: request_actions.deny(db, shown, visit.person, reason)
    )


@page.view("/{number}/file")
async def download(visit: Visit) -> web.Response:
    def find(db: Db) -> Ready:
        request = _find(db, visit, visit.number("number"))
        if request.call.state in calls.WAITING:
            for file in request_actions.attachments(db, request).kept:
                if file.name == visit.query.get("name"):
                    return file
        raise web.HTTPNotFound

    file = await visit.read(find)
    try:
        return visit.download(file.name, await blobs.read(visit.store, file.content))
    except blobs.Gone:
        raise web.HTTPNotFound from None


@page.view("/{number}/edit")
async def show_editor(visit: Visit) -> web.Response:
    def load(db: Db) -> tuple[Waiting, list[text_edits.Text]]:
        request = _find(db, visit, visit.number("number"))
        waiting = request_overview.described(db, visit.bot.policy, request, visit.person)
        return waiting, text_edits.texts_of(visit.bot.policy, request)

    waiting, texts = await visit.read(load)
    # After a refusal the form is shown whatever became of the request, so no typing is lost.
    if not (waiting.may_edit or visit.problem):
        if waiting.request.call.state == CallState.PENDING:
            raise web.HTTPForbidden
        words = _("Request {number} can no longer be changed.", number=waiting.request.id)
        return visit.redirect(page.path, words, "warning")
    edited = {literal(text.value, text.is_passage) for text in texts}
    labels = {text.label for text in texts}
    unedited = [
        field
        for field in card_text.fields(waiting.request)
        if field.label not in labels and (field.label or field.value not in edited)
    ]
    values = {"texts": texts, "unedited": unedited, "prefix": FIELD}
    return _render(visit, "waiting_edit.html", one=waiting, **values)


@page.action("/edit")
async def edit(visit: Visit) -> web.Response:
    def editable(db: Db) -> Request:
        request, *_others = _shown(db, visit)
        text_edits.require_editable(db, request, visit.person)
        return request

    policy, persona = visit.bot.policy, visit.running.settings.system_prompt
    names = [name for name in visit.form if name.startswith(FIELD)]
    typed = {name.removeprefix(FIELD): await visit.words(name, strip=False) for name in names}
    old = await visit.read(editable)
    checked = await text_edits.check(visit.store, policy, persona, old, visit.person, typed)
    new = await visit.write(
        lambda db: text_edits.replace(db, policy, editable(db), visit.person, checked)
    )
    words = _("Request {number} replaces request {old}. It still needs a yes.")
    return visit.redirect(f"{page.path}#request-{new.id}", words.format(number=new.id, old=old.id))


async def _decide(visit: Visit, act: Callable[[Db, Sequence[Request]], Outcome]) -> web.Response:
    try:
        outcome = await visit.write(lambda db: act(db, _shown(db, visit)))
    except Refusal as refusal:  # The form is out of date, so its page is shown afresh.
        outcome = Outcome(str(refusal))
    return visit.redirect(page.path, outcome.words, "good" if outcome.counted else "warning")


def _shown(db: Db, visit: Visit) -> list[Request]:
    """Return the requests that a form names, which must all be as its page showed them."""
    shown = {}
    for named in visit.texts("card")[: request_overview.MOST_SHOWN]:
        number, _dot, version = named.partition(".")
        if not (number.isascii() and number.isdecimal() and len(number) < 19):
            raise web.HTTPBadRequest
        request = _find(db, visit, int(number))
        request_overview.require_unchanged(request, version)
        shown[request.id] = request
    if len({request.call.step_id for request in shown.values()}) != 1:
        raise web.HTTPBadRequest
    return [shown[number] for number in sorted(shown)]


def _find(db: Db, visit: Visit, number: int) -> Request:
    if not (request := request_overview.find(db, number, visit.person)):
        raise web.HTTPNotFound
    return request


def _render(visit: Visit, template: str, **values: object) -> web.Response:
    """The templates take a card's words from the functions that write it for the chats."""
    return visit.render(template, card_text=card_text, literal=literal, **values)
