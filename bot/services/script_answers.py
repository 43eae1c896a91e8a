"""Gathers the answer to a script's question.

A script's chat has no platform to deliver to. What a turn says there becomes its answer, and all
other messages go on to the person's own chat.
"""

from bot.approval import card_text
from bot.approval.card_delivery import source_line
from bot.chat.messages import Message, Span
from bot.chat.scripts import Reason, Reply, Tokens, Unanswered, Waiting
from storage import (
    Db,
    calls,
    cards,
    chats,
    conversations,
    outbox,
    people,
    requests,
    script_turns,
    traces,
    turns,
)
from storage.chats import Chat
from storage.ids import ChatId, TurnId
from storage.outbox import Outgoing
from storage.people import Person
from storage.requests import Request
from storage.script_turns import ScriptTurn
from storage.values import CallState, TurnState
from tools.i18n import _, speaking


def is_under_way(db: Db, turn_id: TurnId) -> bool:
    return bool(script_turns.get(db, turn_id)) and turns.get(db, turn_id).state == TurnState.OPEN


def collect(db: Db, turn_id: TurnId) -> Reply | Unanswered:
    """Return the answer of a turn that has ended, or why it has none.

    A failure is returned and not raised, so that the transaction still commits.
    """
    question = script_turns.get(db, turn_id)
    conversation = question and conversations.if_any(db, question.conversation_id)
    if not conversation:
        return Unanswered(Reason.FAILED, "The conversation was erased before it was answered.")
    sort_out(db, conversation.chat.id)
    question = script_turns.get(db, turn_id)
    assert question
    if question.answered_at is None:
        script_turns.change(db, turn_id, answered_at=db.now)
    turn = turns.get(db, turn_id)
    messages = [Message.from_json(body) for body in question.messages]
    numbers = dict.fromkeys(c.request_id for c in calls.of_turn(db, turn_id) if c.request_id)
    made = [request for number in numbers if (request := requests.get(db, number))]
    with speaking(people.get(db, turn.requester).language):
        messages += [Message([Span(_standing_of(request))]) for request in made]
    if turn.state != TurnState.DONE or not messages:
        reason = Reason.BAD_REQUEST if turn.state == TurnState.REFUSED else Reason.FAILED
        words = "\n\n".join("".join(span.text for span in one.spans) for one in messages)
        return Unanswered(reason, words or "The turn was stopped before it was answered.")
    waiting = (one for one in made if one.call.state == CallState.PENDING)
    numbered = [Waiting(one.id, one.call.tool) for one in waiting]
    return Reply(messages, numbered, _tokens_of(db, turn_id))


def _tokens_of(db: Db, turn_id: TurnId) -> Tokens:
    """Add up all of a turn's requests to the model."""
    steps = traces.steps_of(db, turn_id)
    made = [one for step in steps if step.trace for one in step.trace.exchanges]
    return Tokens(
        sum(one.input for one in made),
        sum(one.cached for one in made),
        sum(one.output for one in made),
    )


def _standing_of(request: Request) -> str:
    if request.call.state == CallState.PENDING:
        return _(
            "Request {number} ({tool}) waits for approval. Decide it in your chat with me, where "
            "/pending shows it.",
            number=request.id,
            tool=request.call.tool,
        )
    outcome = _(card_text.OUTCOMES[request.call.state])
    return _("Request {number}: {outcome}.", number=request.id, outcome=outcome)


def sort_out(db: Db, chat_id: ChatId) -> None:
    """Empty the outbox of a script's chat.

    A turn's own words join its answer. Files, and all that comes later, go to the person's chat.
    """
    while batch := outbox.waiting(db, chat_id):
        for outgoing in batch:
            _sort(db, outgoing)


def _sort(db: Db, outgoing: Outgoing) -> None:
    message = Message.from_json(outgoing.body)
    turn_id = script_turns.turn_of(outgoing.topic)
    question = script_turns.get(db, turn_id) if turn_id else None
    if outgoing.is_edit or (turn_id and not question):
        outbox.remove(db, outgoing)
    elif not question or question.answered_at is not None:
        _pass_to_person(db, outgoing, message)
    elif message.file_name:
        with speaking(_person_of(db, outgoing.chat).language):
            words = _("I have sent the file {name} to your chat with me.", name=message.file_name)
        _add_to_answer(db, question, Message([Span(words)]))
        _pass_to_person(db, outgoing, message)
    else:
        _add_to_answer(db, question, Message([*message.spans, *message.footer]))
        outbox.remove(db, outgoing)
    if outgoing.card_id:  # A list's message cannot be kept up to date here.
        cards.drop_for_list(db, outgoing.card_id)


def _add_to_answer(db: Db, question: ScriptTurn, message: Message) -> None:
    script_turns.change(db, question.id, messages=[*question.messages, message.to_json()])


def _pass_to_person(db: Db, outgoing: Outgoing, message: Message) -> None:
    """Send a message on to the person's own chat. Its buttons would not work there."""
    person = _person_of(db, outgoing.chat)
    chat = chats.private(db, person.id)
    theirs = conversations.meet(db, chat)
    if not message.file_name:
        with speaking(person.language):
            message = Message([*source_line(outgoing.chat), *message.spans], message.footer)
    # A script's words may be in it, so a reply that quotes it must not count as trusted.
    conversations.change(db, theirs.id, has_untrusted=True)
    cards.mark_not_latest(db, theirs.place)
    script_turns.redirect(db, outgoing, theirs.place, message.to_json())


def _person_of(db: Db, chat: Chat) -> Person:
    assert chat.person_id is not None
    return people.get(db, chat.person_id)
