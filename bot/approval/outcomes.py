"""What follows when a call ends: the audit row, the receipt, and the model's report."""

from collections import defaultdict
from collections.abc import Sequence

import storage.cards
from bot.approval import card_delivery, card_text
from bot.approval.policy import Policy
from bot.chat import file_quota
from bot.chat.messages import SEAL, Button, Message, Span, Verb
from bot.chat.outgoing import send_file, tell
from bot.guard import destinations, labels
from storage import (
    Db,
    Lane,
    audit,
    calls,
    connection_uses,
    conversations,
    outbox,
    people,
    pictures,
    requests,
    script_turns,
    turns,
    vouches,
)
from storage.audit import Detail
from storage.calls import UNDER_WAY, Call
from storage.files import Provenance, Ready
from storage.ids import Place
from storage.people import Person
from storage.requests import Request
from storage.values import (
    CallState,
    Decide,
    DetailKind,
    OriginKind,
    Passage,
    PassageKind,
    TurnKind,
    TurnState,
)
from tools import Result, Tool, ToolError
from tools.i18n import N_, _, speaking
from tools.i18n.punctuation import labelled, listed
from tools.resources import quotable
from tools.support.redaction import scrub

EXPIRED_AT_ONCE = 5  # In one transaction, which other chats wait for.


def close(
    db: Db, request: Request, state: CallState, by: Person | None = None, detail: Detail | str = ""
) -> None:
    """Settle a waiting request without running it."""
    if call := calls.move(db, request.call, state, result=str(detail), unasked=False):
        requests.change(db, request.id, decided_by=by.label if by else None, decided_at=db.now)
        audit.settle(db, call, by, detail)
        for number in (request.id, *request.content.alike):  # Those cards name this request.
            card_delivery.refresh(db, number)


def expire(db: Db) -> bool:
    """Expire a batch of requests that have waited too long. Returns whether there may be more."""
    overdue, by_home = requests.overdue(db, EXPIRED_AT_ONCE), defaultdict(list)
    with outbox.unhurried(db):
        for request in overdue:
            close(db, request, CallState.EXPIRED)
            by_home[request.call.conversation_id].append(request)
        for expired in by_home.values():  # Edits notify nobody, so a new message is sent too.
            _tell_of(db, expired, N_("Request {number} has expired, and nothing was done."))
    return len(overdue) == EXPIRED_AT_ONCE


def reopen(
    db: Db, lifetime: float, approved: Sequence[Request], why: str, keeping: Sequence[Person] = ()
) -> None:
    """Make approved requests of one step wait again. Only the yeses of `keeping` still count."""
    for request in approved:
        requests.keep_approvers(db, request.id, [person.id for person in keeping])
        names = listed(person.label for person in keeping)
        requests.change(
            db, request.id, decided_by=names, standing=None, expires_at=db.now + lifetime
        )
        if not request.needed:  # A rule had allowed it.
            requests.change(db, request.id, decide=Decide.REQUESTER, needed=1)
        calls.move(db, request.call, CallState.PENDING, unasked=False)
        audit.add(db, "reopened", request.call)
    card_delivery.refresh(db, *(request.id for request in approved))
    _tell_of(db, approved, why)
    if first := requests.get(db, approved[0].id):
        card_delivery.call_admins(db, first, together=len(approved) > card_delivery.MOST_APART)
    db.wake(Lane.TURNS, approved[0].call.conversation_id)


def hold_back_the_rest(db: Db, lifetime: float, call: Call) -> None:
    """After a call went wrong, ask again for the later ones, which may have counted on it."""
    unstarted = (CallState.APPROVED, CallState.SCHEDULED)
    siblings = requests.of_step(db, call.step_id)
    if not (rest := [r for r in siblings if r.call.id > call.id and r.call.state in unstarted]):
        return
    # Otherwise a double tap on "Approve all" would count as the yes that knows of the failure.
    for request in (*rest, *(r for r in siblings if r.call.id <= call.id)):
        requests.renew_token(db, request.id)
    why = N_("An earlier step did not succeed, so request {number} needs another yes.")
    reopen(db, lifetime, rest, why)
    card_delivery.refresh(db, *(r.id for r in siblings if r.call.id <= call.id))


def _tell_of(db: Db, some: Sequence[Request], words: str) -> None:
    with speaking(people.get(db, some[0].call.requester).language):
        words = _(words, number=listed(request.id for request in some))
    tell(db, card_delivery.home_of(db, some[0]).place, words)


def finish(
    db: Db,
    policy: Policy,
    started: Call,
    state: CallState,
    result: Result,
    sent: Sequence[Ready] = (),
    kept: Sequence[Ready] = (),
) -> None:
    """Record how a call ran, and all that comes of it. `sent` and `kept` are its files."""
    if calls.get(db, started.id) != started:
        return  # Another process took it for interrupted, or the conversation was erased.
    tool, requester = policy.tools.get(started.tool), people.get(db, started.requester)
    conversation = conversations.get(db, started.conversation_id)
    place = conversation.place
    with speaking(requester.language), script_turns.answering(db, conversation, started):
        if result.commit:
            try:
                result = result.commit(db)
                sent = [Ready(file.name, file.content) for file in result.files]
            except ToolError as error:  # It raises this before it has written anything.
                state, result = CallState.FAILED, Result(str(error))
        quotes = _behind_new_file(db, started, tool, result) if sent else None
        lines = [result.text, *(_hand_over(db, started, requester, file, quotes) for file in sent)]
        lines += [_keep(db, started, requester, file, result) for file in kept]
    call = _store(db, started, tool, state, result, "\n".join(filter(None, lines)))
    acts = tool is None or tool.acts
    if acts or call.request_id is not None:
        audit.settle(db, call, detail=result.text[:500] if acts else "")
    if acts and state != CallState.DONE:
        hold_back_the_rest(db, policy.lifetime, call)
    if acts:
        _start_next(db, call)
    if tool and tool.internal.schedules and state == CallState.DONE:
        _withdraw_revised(db, call)
    if call.request_id is not None:
        card_delivery.refresh(db, call.request_id)
    with speaking(requester.language), script_turns.answering(db, conversation, call):
        _tell_outcome(db, call, place, result, acts)
    _pass_on(db, call, place, requester.language)


def _store(
    db: Db, started: Call, tool: Tool | None, state: CallState, result: Result, text: str
) -> Call:
    """Store a result together with its labels."""
    needed = labels.resources_behind(started, tool, result)
    # A person's server may hold strangers' words, even where the tool's source in `main` cannot.
    reads_a_server = bool(tool and tool.read_only and started.connection_id is not None)
    call = calls.move(
        db,
        started,
        state,
        result=text,
        sources=result.sources or None,
        links=result.links or None,
        has_pictures=bool(result.pictures),
        brings_untrusted=tool is None or tool.untrusted or result.untrusted or reads_a_server,
        is_public=bool(tool and tool.public and not needed),
        resources=needed or None,
        undo=result.undo,
        item=result.item,
        is_listing=result.is_listing,
    )
    assert call
    if result.pictures:
        pictures.add(db, call, result.pictures)
    if tool and tool.directory and state == CallState.DONE:
        keys = destinations.entries_of(result.text, call.arguments)
        vouches.add(db, call.conversation_id, call.turn_id, keys, OriginKind.DIRECTORY, tool.name)
    return call


def _behind_new_file(db: Db, call: Call, tool: Tool | None, result: Result) -> list[str] | None:
    """The resources in people's connections that a file made by a call may quote."""
    behind = [
        *connection_uses.prompt_resources(db, call),
        *labels.resources_behind(call, tool, result),
    ]
    return quotable(behind) or None


def _tell_outcome(db: Db, call: Call, place: Place, result: Result, acts: bool) -> None:
    """Send the messages that Sayso itself has about a call, beside the model's answer."""
    if call.state == CallState.UNKNOWN:  # Edits notify nobody, and this must not be missed.
        words = _(
            "The outcome of {tool} is unknown: it may or may not have happened. I will not "
            "try it again by myself.",
            tool=call.tool,
        )
        tell(db, place, words)
    elif acts and not call.request_id and turns.get(db, call.turn_id).state == TurnState.STOPPED:
        # It has no card, and after /stop the model will not tell of it either.
        tell(db, place, labelled(call.tool, _(card_text.OUTCOMES[call.state])))
    if result.receipt or result.display:
        storage.cards.mark_not_latest(db, place)
    if result.receipt and result.undo is not None:
        undo = Button.of(_("↩️ Undo"), Verb.UNDO, call.id, f"/undo {call.id}")
        tell(db, place, Message([Span(result.receipt)], buttons=[[undo]]))
    elif result.receipt:
        tell(db, place, Message([SEAL, Span(result.receipt)]))
    if result.display:
        tell(db, place, Message([Span(result.display, "pre")]))


def _pass_on(db: Db, call: Call, place: Place, language: str) -> None:
    """Has the model go on from a call's outcome, or else tells the person."""
    if not call.was_asked:
        db.wake(Lane.TURNS, call.conversation_id)
    request = requests.get(db, call.request_id) if call.request_id else None
    if request and (call.not_before or 0) > (request.decided_at or 0):
        with speaking(language):  # Its turn is long over, and edits notify nobody.
            outcome = _(card_text.OUTCOMES[call.state])
            words = _("Request {number}: {outcome}.", number=request.id, outcome=outcome)
        tell(db, place, Message([SEAL, Span(words)]))
    elif call.was_asked and call.state != CallState.WITHDRAWN:
        report(db, call)


def _withdraw_revised(db: Db, call: Call) -> None:
    """Withdraw a request if a reply to its card, such as "send it tomorrow", became a task."""
    revises = turns.get(db, call.turn_id).revises
    if (revised := revises and requests.get(db, revises)) and revised.call.state in calls.WAITING:
        close(db, revised, CallState.WITHDRAWN, detail=Detail(DetailKind.POSTPONED))


def _keep(db: Db, call: Call, owner: Person, file: Ready, result: Result) -> str:
    """Keeps a file without sending it. Returns what the model is to be told."""
    name = scrub(file.name)
    if conversations.get(db, call.conversation_id).chat.is_group:
        return f"({name} was not kept, since everybody in a group can read its files.)"
    origin = Provenance(call.tool, scrub(result.kept_from), result.item, call.connection_id)
    try:
        kept_as = file_quota.keep(db, call.conversation_id, owner, file._replace(name=name), origin)
    except ToolError as error:
        return f"({name} was not kept. {error})"
    return f"({name} is now this chat's file {kept_as}, for read_file.)"


def _hand_over(db: Db, call: Call, requester: Person, file: Ready, quotes: list[str] | None) -> str:
    """Send a tool's file to the chat, and keep it if there is room. Returns words for the model."""
    place = conversations.get(db, call.conversation_id).place
    origin = Provenance(call.tool, quotes=quotes)
    try:
        name = file_quota.keep(db, call.conversation_id, requester, file, origin)
        file = file._replace(name=name)
    except ToolError as error:
        send_file(db, place, file)
        tell(db, place, _("I have not kept {name}. {reason}", name=file.name, reason=error))
        return f"The file {file.name} was sent to the chat, but is not kept for later use."
    send_file(db, place, file)
    return f"The file {file.name} was sent to the chat."


def _start_next(db: Db, call: Call) -> None:
    """Start the next approved call of the same answer, since they act one after another."""
    waiting = (c for c in calls.of_step(db, call.step_id) if c.state == CallState.APPROVED)
    if following := next(waiting, None):
        db.wake(Lane.CALL, following.id)


def report(db: Db, call: Call) -> None:
    """Queue a turn for the model to go on from what happened. Calls decided together share one."""
    siblings = requests.of_step(db, call.step_id)
    if any(s.call.state in UNDER_WAY and s.call.was_asked for s in siblings):
        return
    if call.turn_id < conversations.get(db, call.conversation_id).since:
        return
    asked = turns.get(db, call.turn_id)
    outcomes = [
        Passage(
            PassageKind.OUTCOME,
            source=s.call.tool,
            trusted=True,
            request_id=s.id,
            state=s.call.state,
        )
        for s in siblings
    ]
    turns.add(
        db,
        call.conversation_id,
        TurnKind.REPORT,
        call.requester,
        "",
        outcomes,
        about=call.turn_id,
        trusted=True,
        zone=asked.zone,
        unattended=asked.unattended,
        task=asked.task,
        run=(asked.run or asked.id) if asked.task else None,
    )
