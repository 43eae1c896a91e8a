"""Makes a turn of a script's question, and gathers that turn's answer.

Questions come through the API or from `sayso ask`. They never pass the router, so they cannot be a
command, a yes or a correction. All of the state is in rows, so any process can serve a retry.
"""

import base64
from collections.abc import Sequence

from bot.agent.budgets import ALL_SPENT, OWN_SPENT, Budgets
from bot.approval import card_text
from bot.approval.card_delivery import source_line
from bot.chat.events import kind_of_file
from bot.chat.messages import Message, Span
from bot.chat.questions import Question, Reason, Reply, Unanswered, Waiting
from bot.guard import origins
from bot.services import codes
from bot.services import keys as key_service
from storage import (
    Db,
    Store,
    blobs,
    calls,
    cards,
    chats,
    conversations,
    exchanges,
    keys,
    outbox,
    people,
    quotas,
    requests,
    turns,
    usage,
)
from storage.chats import Chat
from storage.conversations import Conversation
from storage.exchanges import Exchange
from storage.ids import API, ChatId, PersonId, Place, TurnId
from storage.keys import ASK, Key
from storage.outbox import Outgoing
from storage.people import Person
from storage.requests import Request
from storage.values import TRUSTED, Attachment, CallState, Role, TurnKind, TurnState
from tools import ToolError
from tools.i18n import _, speaking
from tools.support.redaction import scrub

# These are in seconds.
IDEMPOTENCY_LASTS = 86400
RETRY_OF_UNANSWERED = 3600  # For so long after it was asked, a retry gets an answer that waits.
# An answer may be lost on its way. But a retry may also be of a new question that never arrived,
# so an answer that was handed over is given again only for a short while.
RETRY_OF_ANSWERED = 120
HOLD = 30  # A `sayso ask` that has given no sign of life for so long counts as killed.

_BLOB = "blob:"


# Taking a question in


def key_for(db: Db, secret: str) -> Key:
    """Return the key that a client has presented, if it may be used now."""
    return _checked(db, key_service.find(db, secret))


def _checked(db: Db, key: Key | None) -> Key:
    if not key:
        raise Unanswered(Reason.WRONG_KEY, "That key is wrong, or it has been revoked.")
    if people.get(db, key.person_id).role not in TRUSTED:
        raise Unanswered(Reason.NOT_ADMITTED, "This key's person is no longer a member.")
    return key


def person_with(db: Db, key: Key) -> Person:
    """Return a key's person, if the key may still be used."""
    return people.get(db, _checked(db, keys.get(db, key.id)).person_id)


def conversation_at(db: Db, place: Place) -> Conversation:
    found = conversations.find(db, place)
    return found or conversations.begin(db, chats.get(db, place.chat), place.topic)


def repeated(db: Db, key: Key, question: Question) -> TurnId | None:
    """Return the turn that an earlier copy of this question began, if it is a repeat."""
    earlier = exchanges.latest(db, key.chat_id, question.fingerprint, question.idempotency_key)
    if not earlier:
        return None
    if question.idempotency_key:
        if db.now > earlier.at + IDEMPOTENCY_LASTS:
            return None
        if earlier.fingerprint != question.fingerprint:
            words = "That Idempotency-Key was already used for another request."
            raise Unanswered(Reason.KEY_REUSED, words)
        return earlier.id
    if earlier.answered_at is None:
        is_recent = db.now < earlier.at + RETRY_OF_UNANSWERED
    else:
        is_recent = db.now < earlier.answered_at + RETRY_OF_ANSWERED
    is_repeat = is_under_way(db, earlier.id) or (question.is_retry and is_recent)
    return earlier.id if is_repeat else None


def admit(db: Db, key: Key, budgets: Budgets, per_minute: int, kind: str) -> Person:
    """Count one request against a key's limits, and return the key's person."""
    person = person_with(db, key)
    with speaking(person.language):
        if _spent_today(db, usage.EVERYONE) >= budgets.total:
            raise Unanswered(Reason.BUDGET_SPENT, _(ALL_SPENT))
        if person.role != Role.ADMIN and _spent_today(db, person.id) >= budgets.each:
            raise Unanswered(Reason.BUDGET_SPENT, _(OWN_SPENT))
    if not quotas.take(db, f"key {key.id} {kind}", within=60, most=per_minute):
        words = f"This key may send {per_minute} {kind} a minute. Wait a minute."
        raise Unanswered(Reason.TOO_OFTEN, words)
    keys.note_use(db, key)
    return person


def _spent_today(db: Db, person_id: PersonId) -> int:
    return sum(row.input + row.output for row in usage.since(db, usage.today(db), person_id))


def begin(
    db: Db,
    person: Person,
    conversation: Conversation,
    question: Question,
    attachments: Sequence[Attachment],
    trusted: bool = False,
) -> TurnId:
    """Queue the turn for a question. `trusted` says that the person typed its words themselves."""
    turn_id = turns.add(
        db,
        conversation.id,
        TurnKind.MESSAGE,
        person.id,
        codes.hide_in_text(db, scrub(question.text)),
        trusted=trusted,
        zone=person.zone,
        attachments=attachments or None,
    )
    exchanges.add(db, turn_id, conversation.id, question.fingerprint, question.idempotency_key)
    if origins.may_name_a_destination(question.text):
        origins.index_typed(db, conversation.id, turns.get(db, turn_id))
    return turn_id


async def store_uploads(
    store: Store, conversation: Conversation, question: Question
) -> list[Attachment]:
    """Store a question's files, so that whichever process runs its turn can read them."""
    writer = blobs.Writer(store, conversation.id)
    attachments = []
    for name, media_type, content in question.uploads:
        stored = await writer.write(content)
        if isinstance(stored, blobs.Blob):
            handle = f"{_BLOB}{stored.id}"
        else:
            handle = base64.b64encode(stored).decode()
        kind = kind_of_file(media_type)
        attachments.append(Attachment(kind, handle, name, media_type, len(content)))
    return attachments


async def read_upload(store: Store, attachment: Attachment) -> bytes:
    """Read back a file that `store_uploads` stored."""
    if not attachment.handle.startswith(_BLOB):
        return base64.b64decode(attachment.handle)
    try:
        blob = await store.read(blobs.get, int(attachment.handle.removeprefix(_BLOB)))
        return await blobs.read(store, blob)
    except blobs.Gone:
        words = _("{platform} did not give it to me. Please send it again.", platform="API")
        raise ToolError(words) from None


# Gathering the answer


def is_under_way(db: Db, turn_id: TurnId) -> bool:
    return bool(exchanges.get(db, turn_id)) and turns.get(db, turn_id).state == TurnState.OPEN


def collect(db: Db, turn_id: TurnId, key: Key | None = None) -> Reply | Unanswered:
    """Return the answer of a turn that has ended, or why it has none.

    A failure is returned and not raised, so that the transaction still commits.
    """
    if key:
        _checked(db, keys.get(db, key.id))
    exchange = exchanges.get(db, turn_id)
    conversation = exchange and conversations.if_any(db, exchange.conversation_id)
    if not conversation:
        return Unanswered(Reason.FAILED, "The conversation was erased before it was answered.")
    sort_out(db, conversation.chat.id)
    exchange = exchanges.get(db, turn_id)
    assert exchange
    if exchange.answered_at is None:
        exchanges.change(db, turn_id, answered_at=db.now)
    turn = turns.get(db, turn_id)
    messages = [Message.from_json(body) for body in exchange.messages]
    numbers = dict.fromkeys(c.request_id for c in calls.of_turn(db, turn_id) if c.request_id)
    made = [request for number in numbers if (request := requests.get(db, number))]
    with speaking(people.get(db, turn.requester).language):
        messages += [Message([Span(_standing_of(request))]) for request in made]
    if turn.state != TurnState.DONE or not messages:
        reason = Reason.BAD_REQUEST if turn.state == TurnState.REFUSED else Reason.FAILED
        words = "\n\n".join("".join(span.text for span in one.spans) for one in messages)
        return Unanswered(reason, words or "The turn was stopped before it was answered.")
    waiting = (one for one in made if one.call.state == CallState.PENDING)
    return Reply(messages, [Waiting(one.id, one.call.tool) for one in waiting])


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
    turn_id = exchanges.turn_of(outgoing.topic)
    exchange = exchanges.get(db, turn_id) if turn_id else None
    if outgoing.is_edit or (turn_id and not exchange):
        outbox.remove(db, outgoing)
    elif not exchange or exchange.answered_at is not None:
        _pass_to_person(db, outgoing, message)
    elif message.file_name:
        with speaking(_person_of(db, outgoing.chat).language):
            words = _("I have sent the file {name} to your chat with me.", name=message.file_name)
        _add_to_answer(db, exchange, Message([Span(words)]))
        _pass_to_person(db, outgoing, message)
    else:
        _add_to_answer(db, exchange, Message([*message.spans, *message.footer]))
        outbox.remove(db, outgoing)
    if outgoing.card_id:  # A list's message cannot be kept up to date here.
        cards.drop_for_list(db, outgoing.card_id)


def _add_to_answer(db: Db, exchange: Exchange, message: Message) -> None:
    exchanges.change(db, exchange.id, messages=[*exchange.messages, message.to_json()])


def _pass_to_person(db: Db, outgoing: Outgoing, message: Message) -> None:
    """Send a message on to the person's own chat. Its buttons would not work there."""
    person = _person_of(db, outgoing.chat)
    theirs = conversation_at(db, Place(chats.private(db, person.id).id))
    if not message.file_name:
        with speaking(person.language):
            message = Message([*source_line(outgoing.chat), *message.spans], message.footer)
    # A script's words may be in it, so a reply that quotes it must not count as trusted.
    conversations.change(db, theirs.id, has_untrusted=True)
    cards.mark_not_latest(db, theirs.place)
    exchanges.redirect(db, outgoing, theirs.place, message.to_json())


def _person_of(db: Db, chat: Chat) -> Person:
    assert chat.person_id is not None
    return people.get(db, chat.person_id)


# `sayso ask`, which runs its own turn


def new_conversation(db: Db, person: Person) -> Conversation:
    """Begin a conversation that no bot will touch until it is handed over."""
    return conversations.begin(db, keys.new_chat(db, ASK, person.id, "sayso ask"), "")


def hold(db: Db, turn_id: TurnId) -> None:
    """Record that the process which runs this turn is still alive."""
    exchanges.change(db, turn_id, held_until=db.now + HOLD)


def hand_over(db: Db, turn_id: TurnId) -> None:
    """Leave a conversation to the bot, which runs its requests once they are approved."""
    if not (exchange := exchanges.get(db, turn_id)):
        return
    exchanges.change(db, turn_id, held_until=None)
    if conversation := conversations.if_any(db, exchange.conversation_id):
        key_service.stop_turns(db, conversation)
        sort_out(db, conversation.chat.id)
        chat = conversation.chat
        # The operator decides in `sayso chat`, which runs only what is on the terminal's platform.
        is_operator = chat.person_id == people.OPERATOR
        platform = chats.private(db, people.OPERATOR).platform if is_operator else API
        keys.move_chat(db, chat.id, platform)


async def take_over_abandoned(store: Store) -> None:
    """Take over the conversation of each `sayso ask` that was killed."""
    for turn_id in await store.read(exchanges.abandoned):
        await store.write(hand_over, turn_id)
