"""What follows when a call ends: the audit row, the receipt, and the model's report."""

import storage.cards
from bot.approval import destinations, showing
from bot.chat import keeping
from bot.chat.messages import SEAL, Button, Message, Span, Verb
from bot.chat.outgoing import send_file, tell
from storage import (
    Db,
    Lane,
    audit,
    calls,
    conversations,
    people,
    pictures,
    requests,
    turns,
    vouches,
)
from storage.calls import UNDER_WAY, Call
from storage.people import Person
from storage.requests import Request
from storage.values import (
    Audience,
    CallState,
    OriginKind,
    Passage,
    PassageKind,
    TurnKind,
    TurnState,
)
from tools import File, Result, Tool, ToolError
from tools.support.i18n import _, speaking


def close(
    db: Db, request: Request, state: CallState, by: Person | None = None, detail: str = ""
) -> None:
    """Settle a pending request without running it."""
    if call := calls.move(db, request.call, state, result=detail):
        requests.change(db, request.id, decided_by=by.label if by else None, decided_at=db.now)
        audit.settle(db, call, by, detail)
        showing.refresh(db, request.id)
        if state == CallState.DENIED:
            _report(db, call)


def expire(db: Db) -> None:
    for request in requests.overdue(db):
        close(db, request, CallState.EXPIRED)


def finish(db: Db, started: Call, state: CallState, result: Result, tool: Tool | None) -> None:
    """Record how a call ran, together with all that comes of it."""
    if calls.get(db, started.id) != started:
        return  # Another process took it for interrupted, or the conversation was erased.
    place = conversations.get(db, started.conversation_id).place
    requester = people.get(db, started.requester)
    language = requester.language
    if result.commit:
        try:
            with speaking(language):
                result = result.commit(db)
        except ToolError as error:  # Raised before it has written anything.
            state, result = CallState.FAILED, Result(str(error))
    with speaking(language):
        lines = [result.text, *(_hand_over(db, started, requester, file) for file in result.files)]
    text, sources, links = "\n".join(filter(None, lines)), result.sources, result.links
    call = calls.move(
        db,
        started,
        state,
        result=text,
        sources=sources or None,
        links=links or None,
        has_pictures=bool(result.pictures),
        brings_untrusted=tool is None or tool.untrusted,
        audience=_audience(tool, result),
        undo=result.undo,
    )
    assert call
    if result.pictures:
        pictures.add(db, call, result.pictures)
    if tool and tool.directory and state == CallState.DONE:
        listed = destinations.entries_of(result.text, call.arguments)
        vouches.add(db, call.conversation_id, call.turn_id, listed, OriginKind.DIRECTORY, tool.name)
    acts = tool is None or tool.acts
    if acts or call.request_id is not None:
        audit.settle(db, call, detail=result.text[:500] if acts else "")
    if acts:
        _start_next(db, call)
    if call.request_id is not None:
        showing.refresh(db, call.request_id)
    with speaking(language):
        if state == CallState.UNKNOWN:  # An edit makes no sound, and this must not be missed.
            words = _(
                "The outcome of {tool} is unknown: it may or may not have happened. I will not "
                "try it again by myself.",
                tool=call.tool,
            )
            tell(db, place, words)
        elif (
            acts
            and call.request_id is None
            and turns.get(db, call.turn_id).state == TurnState.STOPPED
        ):
            tell(db, place, f"{call.tool}: {_(showing.OUTCOMES[state])}")  # No answer will tell.
    if result.receipt or result.display:
        storage.cards.bury(db, place)
    if result.receipt:
        with speaking(language):
            undo = Button.of(_("↩️ Undo"), Verb.UNDO, call.id, f"/undo {call.id}")
        buttons = [] if result.undo is None else [[undo]]
        tell(
            db,
            place,
            Message([*([] if buttons else [SEAL]), Span(result.receipt)], buttons=buttons),
        )
    if result.display:
        tell(db, place, Message([Span(result.display, "pre")]))
    if call.request_id is None:
        db.wake(Lane.TURNS, call.conversation_id)
    elif state != CallState.WITHDRAWN:
        _report(db, call)


def _audience(tool: Tool | None, result: Result) -> Audience:
    if result.members_only:
        return Audience.MEMBERS
    if tool and tool.public:
        return Audience.PUBLIC
    return Audience.CONVERSATION if tool and (tool.guests or tool.local) else Audience.HOLDERS


def _hand_over(db: Db, call: Call, requester: Person, file: File) -> str:
    """Send a tool's file to the chat, and keep it if there is room. Returns words for the model."""
    place = conversations.get(db, call.conversation_id).place
    try:
        file = File(keeping.keep(db, call.conversation_id, requester, file), file.content)
    except ToolError as error:
        send_file(db, place, file)
        tell(db, place, _("I have not kept {name}. {reason}", name=file.name, reason=error))
        return f"The file {file.name} was sent to the chat, but is not kept for later use."
    send_file(db, place, file)
    return f"The file {file.name} was sent to the chat."


def _start_next(db: Db, call: Call) -> None:
    """The calls of one answer act in turn."""
    waiting = (c for c in calls.of_steps(db, [call.step_id]) if c.state == CallState.APPROVED)
    if following := next(waiting, None):
        db.wake(Lane.CALL, following.id)


def _report(db: Db, call: Call) -> None:
    """Queue a turn for the model to say what happened; one for calls that were decided together."""
    siblings = requests.of_step(db, call.step_id)
    if any(sibling.call.state in UNDER_WAY for sibling in siblings):
        return
    if call.turn_id < conversations.get(db, call.conversation_id).since:
        return
    asked = turns.get(db, call.turn_id)
    outcomes = [
        Passage(PassageKind.OUTCOME, f"{s.id} {s.call.state}", s.call.tool, trusted=True)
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
    )
