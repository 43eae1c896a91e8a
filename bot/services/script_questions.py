"""Makes a turn of a script's question. `script_answers` gathers that turn's answer.

Questions come through the API or from `sayso ask`. They never pass the router, so they cannot be a
command, a yes or a correction. All of the state is in rows, so any process can serve a retry.
"""

import base64
from collections.abc import Sequence

from bot.agent.budgets import Budgets
from bot.chat.events import kind_of_file
from bot.chat.scripts import Question, Reason, Unanswered
from bot.guard import origins
from bot.services import codes, script_answers
from bot.services import keys as key_service
from storage import (
    Db,
    Store,
    audit,
    blobs,
    calls,
    chats,
    conversations,
    erasure,
    keys,
    lists,
    people,
    quotas,
    reminders,
    script_turns,
    turns,
)
from storage.conversations import Conversation
from storage.ids import API, Place, TurnId
from storage.keys import ASK, Key
from storage.people import Person
from storage.values import TRUSTED, Attachment, TurnKind
from tools import ToolError
from tools.i18n import _, speaking
from tools.support.redaction import scrub

# These are in seconds.
IDEMPOTENCY_LASTS = 86400
RETRY_OF_UNANSWERED = 3600  # For so long after it was asked, a retry gets an answer that waits.
# An answer may be lost on its way. But a retry may also be of a new question that never arrived,
# so an answer that was handed over is given again only for a short while.
RETRY_OF_ANSWERED = 120
# Most clients do not mark a retry. For so long after a question was asked, the same messages count
# as one if its answer has reached nobody.
UNMARKED_RETRY = 600
HOLD = 30  # A `sayso ask` that has given no sign of life for so long counts as killed.

_BLOB = "blob:"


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
    return conversations.meet(db, chats.get(db, place.chat), place.topic)


def repeated(db: Db, key: Key, question: Question) -> TurnId | None:
    """Return the turn that an earlier copy of this question began, if it is a repeat."""
    earlier = script_turns.latest(db, key.chat_id, question.fingerprint, question.idempotency_key)
    if not earlier:
        return None
    if question.idempotency_key:
        if db.now > earlier.at + IDEMPOTENCY_LASTS:
            return None
        if earlier.fingerprint != question.fingerprint:
            words = "That Idempotency-Key was already used for another request."
            raise Unanswered(Reason.KEY_REUSED, words)
        return earlier.id
    if script_answers.is_under_way(db, earlier.id):
        return earlier.id
    if earlier.answered_at is None:
        patience = RETRY_OF_UNANSWERED if question.is_retry else UNMARKED_RETRY
        is_repeat = db.now < earlier.at + patience
    else:
        is_repeat = question.is_retry and db.now < earlier.answered_at + RETRY_OF_ANSWERED
    return earlier.id if is_repeat else None


def admit(db: Db, key: Key, budgets: Budgets, per_minute: int, kind: str) -> Person:
    """Count one request against a key's limits, and return the key's person."""
    person = person_with(db, key)
    if spent := budgets.spent_for(db, person):
        with speaking(person.language):
            raise Unanswered(Reason.BUDGET_SPENT, _(spent))
    if not quotas.take(db, f"key {key.id} {kind}", within=60, most=per_minute):
        words = f"This key may send {per_minute} {kind} a minute. Wait a minute."
        raise Unanswered(Reason.TOO_OFTEN, words)
    keys.note_use(db, key)
    return person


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
    script_turns.add(db, turn_id, conversation.id, question.fingerprint, question.idempotency_key)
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


# `sayso ask`, which runs its own turn


def new_conversation(db: Db, person: Person) -> Conversation:
    """Begin a conversation that no bot will touch until it is handed over."""
    return conversations.begin(db, keys.new_chat(db, ASK, person.id, "sayso ask"), "")


def hold(db: Db, turn_id: TurnId) -> None:
    """Record that the process which runs this turn is still alive."""
    script_turns.change(db, turn_id, held_until=db.now + HOLD)


def hand_over(db: Db, turn_id: TurnId) -> None:
    """Leave a conversation to the bot, which runs its requests once they are approved.

    One that has set nothing going is erased, since nobody can read it or go on with it.
    """
    if not (question := script_turns.get(db, turn_id)):
        return
    script_turns.change(db, turn_id, held_until=None)
    if conversation := conversations.if_any(db, question.conversation_id):
        key_service.stop_turns(db, conversation)
        script_answers.sort_out(db, conversation.chat.id)
        chat = conversation.chat
        if not _is_still_needed(db, conversation, turn_id):
            erasure.begin(db, conversation)
            keys.remove_chat(db, chat.id)
            return
        # The operator decides in `sayso chat`, which runs only what is on the terminal's platform.
        is_operator = chat.person_id == people.OPERATOR
        platform = chats.private(db, people.OPERATOR).platform if is_operator else API
        keys.move_chat(db, chat.id, platform)


def _is_still_needed(db: Db, conversation: Conversation, turn_id: TurnId) -> bool:
    """Whether a conversation has left anything that would go with it, or that /forget must find."""
    made = calls.of_turn(db, turn_id)
    return bool(
        any(call.request_id or call.state in calls.UNDER_WAY for call in made)
        or audit.has_words_of(db, conversation.id)
        or reminders.of(db, conversation.id)
        or lists.begun_in(db, conversation.id)
    )


async def take_over_abandoned(store: Store) -> None:
    """Take over the conversation of each `sayso ask` that was killed."""
    for turn_id in await store.read(script_turns.abandoned):
        await store.write(hand_over, turn_id)
