"""Turns a person's message into a turn for the model, and applies their later edits to it."""

from bot.approval.roles import spoken_by
from bot.chat.events import Said
from bot.commands.context import CommandContext
from bot.guard import origins
from storage import Db, Lane, connection_uses, conversations, requests, turns
from storage.conversations import Conversation
from storage.ids import Place
from storage.people import Person
from storage.turns import Details
from storage.values import (
    TRUSTED,
    Gathering,
    Passage,
    PassageKind,
    Piece,
    Role,
    TurnKind,
    TurnState,
)
from tools import resources

# These passages are the sender's own, unlike a quotation or a forwarded message.
OWN = (PassageKind.LOCATION, PassageKind.CONTACT, PassageKind.STICKER, PassageKind.LINK)


def begin_turn(
    context: CommandContext, text: str, no_tools: bool = False, must_call: str | None = None
) -> None:
    """Store a message as a new turn, or add it to a turn that awaits more of a paste or album."""
    db, said, person = context.db, context.said, context.person
    conversation = context.conversation
    gathering = conversation.gathering
    passages = _labelled(context)
    is_reply = any(passage.kind == PassageKind.REPLY_TO_SAYSO for passage in passages)
    quotes = _quotable(context) if is_reply else []
    is_more = continues(db, conversation, person, said)
    turn = turns.get(db, gathering.turn) if gathering and is_more else None
    if turn and turn.state == TurnState.OPEN:
        attachments = [*(turn.attachments or ()), *said.attachments] or None
        both = sorted({*(turn.quotes or ()), *quotes}) or None
        turns.extend(
            db, turn, text, passages, said.message.id, attachments=attachments, quotes=both
        )
        turn_id = turn.id
    else:
        in_group = context.chat.is_group
        details = spoken_by(person, context.role) if in_group else Details()
        details |= {
            "trusted": context.role in TRUSTED and not said.is_piped,
            "zone": person.zone,
            "attachments": said.attachments or None,
            "message_id": said.message.id if in_group else None,
            "pieces": [Piece(said.message.id, 0, len(text))],
            "no_tools": no_tools,
            "must_call": must_call,
            "quotes": quotes or None,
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


def _quotable(context: CommandContext) -> list[str]:
    """The resources in connections that a message of Sayso's in this conversation may quote.

    Only those that the sender has count. Somebody who replies to a message after losing them
    brings its words themselves, as if they had pasted it.
    """
    if not context.seat.connections:
        return []
    called, brought = connection_uses.used_in(context.db, context.conversation.id)
    used = called | resources.connection_ids(brought)
    possible = {resources.through(id, resource) for id in used for resource in resources.CONTENTS}
    return sorted(possible & context.bot.policy.resources(context.seat))


def _labelled(context: CommandContext) -> list[Passage]:
    """Label each passage that came with a message as trusted or not.

    The sender's own passages come first. Whatever follows a quotation is part of that quotation.
    """
    db, said = context.db, context.said
    labelled = []
    card = context.answered_card
    request = requests.get(db, card.request_id) if card and card.request_id else None
    is_foreign = request and request.call.conversation_id != context.conversation.id
    trusted = context.role in TRUSTED
    for passage in said.passages:
        if passage.kind == PassageKind.REPLY_TO_SAYSO and is_foreign:
            break  # The card is about another conversation, and must not enter this one.
        if passage.kind == PassageKind.REPLY_TO_SAYSO:
            # A list's message may show words that came from another conversation.
            is_doubtful = _has_said_untrusted(context) or bool(card and card.list_id)
            labelled.append(passage._replace(trusted=not is_doubtful))
        else:
            labelled.append(passage._replace(trusted=trusted and passage.kind in OWN))
        trusted = trusted and passage.kind in OWN
    return labelled


def _has_said_untrusted(context: CommandContext) -> bool:
    """A thread is a conversation of its own, but may begin under a message in the chat itself."""
    here = context.conversation
    main = conversations.find(context.db, Place(here.chat.id)) if here.topic else None
    return here.has_untrusted or bool(main and main.has_untrusted)


def continues(db: Db, conversation: Conversation | None, person: Person | None, said: Said) -> bool:
    """Whether this message is the next piece of a long paste or an album by the same person."""
    gathering = conversation and conversation.gathering
    if not gathering or not person or said.command or gathering.sender != person.id:
        return False
    longest_gap = 2 * (gathering.until - gathering.began)  # A backlog arrives all at once.
    return gathering.seconds_left(db.now) > 0 and said.at <= gathering.sent_at + longest_gap


def correct(db: Db, conversation: Conversation, person: Person, role: Role, said: Said) -> None:
    """Update the turn of an edited message. A turn that was answered is not answered again."""
    turn = turns.holding_message(db, conversation.id, said.message.id)
    if not turn or turn.author != person.id:
        return
    began_with = "ask" if turn.no_tools else "use" if turn.must_call else ""
    if said.command not in ("", began_with):
        return  # An edit cannot turn a message into another command.
    text = "".join(said.text.split(maxsplit=1)[1:]) if said.command == "use" else said.text
    turns.rewrite(db, turn, said.message.id, text, trusted=role in TRUSTED)
    origins.index_typed(db, conversation.id, turns.get(db, turn.id))
    if turn.state == TurnState.OPEN:
        db.wake(Lane.TURNS, conversation.id)
