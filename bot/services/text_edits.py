"""Editing a request's text by hand, such as a mail's subject and body, with no model.

The edited call is validated, planned, guarded and judged as one of the model's is, and becomes a
new request in place of the old one. It is stored as a turn of its own, so the model learns of it.
"""

import dataclasses
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from bot.agent import turn_view
from bot.agent.calls import CallChecker
from bot.agent.turn_view import TurnView
from bot.approval import card_content, deciders, proposals
from bot.approval.policy import Policy
from bot.approval.proposals import Proposal, Rejected
from bot.guard import edited_origins
from bot.guard.labels import Label, PrivateSource
from bot.model import Answer, NewCall, Usage
from bot.services import request_actions
from bot.services.errors import Refusal
from storage import Db, Store, audit, calls, conversations, people, requests, turns
from storage.ids import TurnId
from storage.people import Person
from storage.requests import Request
from storage.traces import Ground
from storage.turns import NextTurn, Step, Turn
from storage.values import CallState, OriginKind, TurnKind
from tools.i18n import N_, _, speaking

NOTE = (
    "(Note from Sayso: a person edited the text of request {number} by hand. "
    "The next call holds their words, and replaces it.)"
)
# The built-in tools' free texts. A plugin's are labelled with their exact names.
LABELS = {"subject": N_("Subject"), "body": N_("Text"), "send_at": N_("Send at")}
LONGEST_LINE = 200


class Text(NamedTuple):
    """An argument that may be edited."""

    name: str
    label: str
    value: str
    is_passage: bool  # It may have several lines.


class Edit(NamedTuple):
    """An edited call that has been checked, and is yet to be stored."""

    view: TurnView
    label: Label
    proposal: Proposal


def texts_of(policy: Policy, request: Request) -> list[Text]:
    """Return the arguments that the request's tool declares as free text."""
    call = request.call
    tool = policy.tools.get(call.tool)
    passages = [field.value for field in request.content.fields if field.block]
    texts = []
    for name in tool.free_text if tool else ():
        if isinstance(value := call.arguments.get(name), str):
            label = name if call.plugin or name not in LABELS else _(LABELS[name])
            is_passage = value in passages or "\n" in value or len(value) > LONGEST_LINE
            texts.append(Text(name, card_content.literal(label), value, is_passage))
    return texts


def require_editable(db: Db, request: Request, editor: Person) -> None:
    pending = [CallState.PENDING]
    if obstacle := request_actions.obstacle(db, request, editor, pending, deciders.may_revise):
        raise Refusal(obstacle)
    if request.expires_at <= db.now:
        raise Refusal(_("Request {number} has expired.", number=request.id))


async def check(
    store: Store,
    policy: Policy,
    persona: str,
    request: Request,
    editor: Person,
    typed: Mapping[str, str],
) -> Edit:
    """Plan and guard the edited call. This may wait for the network, and stores no request."""
    old = request.call
    changes = {
        text.name: typed[text.name]
        for text in texts_of(policy, request)
        if text.name in typed and typed[text.name].splitlines() != text.value.splitlines()
    }
    if not changes:
        raise Refusal(_("You have not changed anything."))
    view, step = await store.read(_load, request, editor, persona)
    label = _label(request, step)
    # Some servers take only ids of nine letters and digits.
    edited = NewCall(f"e{secrets.token_hex(4)}", old.tool, old.arguments | changes)
    offered = policy.offered(view.seat)
    if not any(tool.name == old.tool for tool in offered):
        raise Refusal(_("Request {number} can no longer be changed.", number=request.id))
    answer = Answer(model="", text="", calls=[edited], echo=None, usage=Usage(), cut_short=False)
    _answer, (proposal,) = await CallChecker(store, policy).check(view, offered, answer, label)
    if isinstance(proposal, Rejected):
        raise _unusable(proposal.fault.partition(f" Call {old.tool} again")[0])
    if proposal.seat.connection_id != old.connection_id:
        raise Refusal(_("Request {number} can no longer be changed.", number=request.id))
    _inherit(proposal, request, editor)
    return Edit(view, label, proposal)


def replace(db: Db, policy: Policy, request: Request, editor: Person, edit: Edit) -> Request:
    """Withdraw a request, and make the edited one. After a `Refusal`, the caller must roll back."""
    require_editable(db, request, editor)
    view, label, old = edit.view, edit.label, request.call
    details = _details(turns.get(db, old.turn_id), request, editor)
    note = NOTE.format(number=request.id)
    turn_id = turns.add(db, old.conversation_id, TurnKind.REPORT, old.requester, note, **details)
    turn, sources = turns.get(db, turn_id), turns.step(db, old.step_id).sources
    step_id = turns.add_step(db, turn, "", None, True, label.untrusted, label.resources, sources)
    assert step_id
    turns.end(db, turns.get(db, turn_id))  # The model is not asked.
    due = dataclasses.replace(view.due, turn=turn)
    view = dataclasses.replace(view, due=due, turns=[*view.turns[:-1], turn])

    audit.add(db, "edited", old, editor)
    with speaking(due.requester.language):
        proposals.Step(db, policy, view, step_id, label).store([edit.proposal])
    if not (made := requests.of_step(db, step_id)):
        (call,) = calls.of_step(db, step_id)
        if call.state == CallState.JOINED:
            raise Refusal(_("That is already request {number}.", number=call.request_id))
        # The fault may list the files of the asker's chat.
        raise _unusable(call.result if editor.id == old.requester else call.result.split(". ")[0])
    audit.add(db, "edited", made[0].call, editor)
    return made[0]


def _unusable(fault: str) -> Refusal:
    return Refusal(
        _("The edit cannot be used, so the request is unchanged. {reason}", reason=fault)
    )


def _details(asked: Turn, request: Request, editor: Person) -> turns.Details:
    """The edit's turn follows the one that made the request, and stays in its task's run."""
    return {
        "author": editor.id,
        "trusted": True,
        "about": asked.id,
        "revises": request.id,
        "zone": asked.zone,
        "unattended": asked.unattended,
        "task": asked.task,
        "run": (asked.run or asked.id) if asked.task else None,
    }


def _load(db: Db, request: Request, editor: Person, persona: str) -> tuple[TurnView, Step]:
    """Return a view of the edit's turn, which is not stored yet, and the request's step."""
    old = request.call
    conversation, asked = conversations.get(db, old.conversation_id), turns.get(db, old.turn_id)
    turn = dataclasses.replace(
        asked,
        id=TurnId(0),
        kind=TurnKind.REPORT,
        text="",
        aside=None,
        no_tools=False,
        pictures=None,
        at=db.now,
        author=editor.id,
        about=asked.id,
        revises=request.id,
    )
    # A card quotes the words around a link, so anybody else could use the history to read it.
    history = turns.history(db, conversation, asked) if editor.id == old.requester else []
    due = NextTurn(conversation, people.get(db, old.requester), turn, True, 0, 0, conversation)
    return turn_view.of(db, due, [*history, turn], persona), turns.step(db, old.step_id)


def _label(request: Request, step: Step) -> Label:
    """The edited text is still made of all that the first one was."""
    # The prompt's private sources are not stored. Only a reply that was found to hold none but its
    # own mail is known to be free of them.
    is_plain_reply = any(origin.kind == OriginKind.SENDER for origin in request.content.origins)
    sources = frozenset([] if is_plain_reply else [PrivateSource(request.call.tool)])
    untrusted = step.untrusted or request.call.untrusted
    return Label(untrusted, True, frozenset(step.resources or ()), sources)


def _inherit(proposal: Proposal, request: Request, editor: Person) -> None:
    """Keep the old request's doubts, and let no standing yes approve the new one unseen."""
    old = request.content
    proposal.origins = edited_origins.merged(
        old.origins, request.call.arguments, proposal.origins, proposal.arguments, editor.label
    )
    proposal.untrusted |= request.call.untrusted
    proposal.doubt = Ground.COULD_LEAK if old.leaks else proposal.doubt
    proposal.plan = dataclasses.replace(proposal.plan, always_asks=True)
    proposal.content = dataclasses.replace(
        proposal.content, hook=old.hook, restored=old.restored, edited_by=editor.label
    )
