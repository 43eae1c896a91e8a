"""Beginning a turn, stopping one, and taking one again."""

from bot.approval.roles import spoken_by
from bot.chat.events import Said
from bot.commands.context import CommandContext, command
from bot.guard import origins
from storage import Db, Lane, audit, calls, conversations, requests, turns
from storage.conversations import Conversation
from storage.people import Person
from storage.turns import Details
from storage.values import (
    TRUSTED,
    CallState,
    Gathering,
    Passage,
    PassageKind,
    Piece,
    Role,
    TurnKind,
    TurnState,
)
from tools.i18n import N_, _

# The passages that are the sender's own, unlike a quotation or a forward.
OWN = (PassageKind.LOCATION, PassageKind.CONTACT, PassageKind.STICKER, PassageKind.LINK)


def begin_turn(
    context: CommandContext, text: str, no_tools: bool = False, must_call: str | None = None
) -> None:
    """Or add to the turn that waits for the rest of a long paste or an album."""
    db, said, conversation, person = context.db, context.said, context.conversation, context.person
    gathering, passages = conversation.gathering, _labelled(context)
    is_more = continues(db, conversation, person, said)
    turn = turns.get(db, gathering.turn) if gathering and is_more else None
    if turn and turn.state == TurnState.OPEN:
        attachments = [*(turn.attachments or ()), *said.attachments] or None
        turns.extend(db, turn, text, passages, said.message.id, attachments=attachments)
        turn_id = turn.id
    else:
        in_group, trusted = context.chat.is_group, context.role in TRUSTED
        details = spoken_by(person, context.role) if in_group else Details()
        details |= {
            "trusted": trusted,
            "zone": person.zone,
            "attachments": said.attachments or None,
            "message_id": said.message.id if in_group else None,
            "pieces": [Piece(said.message.id, 0, len(text))],
            "no_tools": no_tools,
            "must_call": must_call,
        }
        turn_id = turns.add(
            db, conversation.id, TurnKind.MESSAGE, person.id, text, passages, **details
        )
    if origins.may_name_a_destination(text):
        origins.index_typed(db, conversation.id, turns.get(db, turn_id))
    limits = context.platform.limits
    if limits.paste_seconds and (said.bulk or len(text) >= limits.paste_length):
        waiting = Gathering(turn_id, person.id, said.at, db.now, db.now + limits.paste_seconds)
        conversations.change(db, conversation.id, gathering=waiting)
    elif gathering and (turn or not gathering.seconds_left(db.now)):
        conversations.change(db, conversation.id, gathering=None)


def _labelled(context: CommandContext) -> list[Passage]:
    """What came with a message. The sender's own passages stand before any quotation."""
    db, said, labelled = context.db, context.said, []
    card = context.answered_card
    request = requests.get(db, card.request_id) if card and card.request_id else None
    is_foreign = request and request.call.conversation_id != context.conversation.id
    trusted = context.role in TRUSTED
    for passage in said.passages:
        if passage.kind == PassageKind.REPLY_TO_SAYSO and is_foreign:
            break  # The card tells of another conversation, and must not enter this one.
        if passage.kind == PassageKind.REPLY_TO_SAYSO:
            labelled.append(passage._replace(trusted=not context.conversation.has_untrusted))
        else:
            labelled.append(passage._replace(trusted=trusted and passage.kind in OWN))
        trusted = trusted and passage.kind in OWN
    return labelled


def continues(db: Db, conversation: Conversation | None, person: Person | None, said: Said) -> bool:
    """Whether this is the next piece of the person's last message. Only the first has a mention."""
    gathering = conversation and conversation.gathering
    if not gathering or not person or said.command or gathering.sender != person.id:
        return False
    longest_gap = 2 * (gathering.until - gathering.began)  # A backlog arrives all at once.
    return gathering.seconds_left(db.now) > 0 and said.at <= gathering.sent_at + longest_gap


def correct(db: Db, conversation: Conversation, person: Person, role: Role, said: Said) -> None:
    """An edited message changes its stored turn. It is not answered again unless it still waits."""
    turn = turns.holding_message(db, conversation.id, said.message.id)
    if not turn or turn.author != person.id:
        return
    if said.command and said.command != ("ask" if turn.no_tools else turn.must_call and "use"):
        return
    text = "".join(said.text.split(maxsplit=1)[1:]) if said.command == "use" else said.text
    turns.rewrite(db, turn, said.message.id, text, trusted=role in TRUSTED)
    origins.index_typed(db, conversation.id, turns.get(db, turn.id))
    if turn.state == TurnState.OPEN:
        db.wake(Lane.TURNS, conversation.id)


@command(N_("Stop the answer under way"))
def stop(context: CommandContext) -> None:
    db, due = context.db, turns.next_in(context.db, context.conversation.id)
    if not due or due.turn.kind == TurnKind.COMMAND:
        context.reply(_("There is nothing to stop."))
    elif context.role != Role.ADMIN and due.turn.requester != context.person.id:
        context.reply(_("Only the person who asked, or an admin, can stop that."))
    else:
        turns.end(db, due.turn, TurnState.STOPPED)
        for call in calls.of_turn(db, due.turn.id):
            is_free = call.state == CallState.APPROVED and call.request_id is None
            result = "The user stopped the turn."
            if is_free and (stopped := calls.move(db, call, CallState.WITHDRAWN, result=result)):
                audit.settle_if_begun(db, stopped)
        db.wake(Lane.INTERRUPT, context.conversation.id)
        db.wake(Lane.TURNS, context.conversation.id)
        context.reply(_("Stopped."))


@command(N_("Answer the last message again"), queued=True)
def retry(context: CommandContext) -> None:
    assert context.turn_id
    last = turns.last_message(
        context.db, context.conversation, context.person.id, before=context.turn_id
    )
    if not last:
        context.reply(_("There is no message of yours to answer again."))
        return
    turns.add(
        context.db,
        context.conversation.id,
        TurnKind.RETRY,
        last.requester,
        last.text,
        about=last.id,
        author=last.author,
        trusted=last.trusted,
        speaker=last.speaker,
        speaker_role=last.speaker_role,
        message_id=last.message_id,
        no_tools=last.no_tools,
        must_call=last.must_call,
        zone=last.zone,
        revises=last.revises,
        attachments=last.attachments,
        pictures=last.pictures,
    )
