"""Where each copy of a card stands, so that all of them can change together."""

from dataclasses import dataclass

from sqlalchemy import bindparam, delete, insert, select, true, update

from storage import quotas
from storage.engine.db import Db, columns, upsert
from storage.engine.prepared import Prepared
from storage.ids import (
    CardId,
    ChatId,
    ItemId,
    ListId,
    MessageId,
    MessageRef,
    PersonId,
    Place,
    QuestionId,
    RequestId,
    StepId,
)
from storage.tables import calls, card_parts, cards, requests

EDIT_SECONDS = 30 * 60  # For how long after Edit a person's next message is their correction.


@dataclass(frozen=True, slots=True)
class Card:
    id: CardId
    request_id: RequestId | None
    stranger: PersonId | None
    question_id: QuestionId | None
    step_id: StepId | None  # It shows all the requests of this step, of which that is the first.
    is_prompt: bool  # Edit's question: a reply to it asks for a change.
    chat: ChatId
    topic: str
    language: str
    message_id: MessageId | None  # The part with the buttons, once it is delivered.
    position: int | None
    is_latest: bool  # Nothing that a yes could be meant for has come since.
    list_id: ListId | None = None  # It shows this list instead of asking anything,
    item_id: ItemId | None = None  # or only this item of it.

    @property
    def place(self) -> Place:
        return Place(self.chat, self.topic)

    def is_above(self, message: MessageRef) -> bool:
        """Whether all of it stood in the chat when that message was sent."""
        return self.position is not None and self.position < message.position


_COLUMNS = columns(cards, Card)
_MARK_NOT_LATEST = Prepared(
    update(cards)
    .where(cards.c.chat == bindparam("in_chat"), cards.c.topic == bindparam("in_topic"))
    .where(cards.c.is_latest == true())
    .values(is_latest=False)
)
_ALL = select(*_COLUMNS).order_by(cards.c.id)
_ITS_STEP = select(calls.c.step_id).join(requests).where(requests.c.id == bindparam("request"))
_SHOW_IT = (cards.c.request_id == bindparam("request")) | (
    cards.c.step_id == _ITS_STEP.scalar_subquery()
)
_OF_REQUEST = Prepared(_ALL.where(_SHOW_IT, ~cards.c.is_prompt))
_SHOWN_AS = Prepared(
    _ALL.join(card_parts).where(
        card_parts.c.chat == bindparam("chat"), card_parts.c.message_id == bindparam("message")
    )
)
_ADD = Prepared(insert(cards).returning(*_COLUMNS))
_CHANGE = Prepared(update(cards).where(cards.c.id == bindparam("card")))
_EDITED_HERE = (
    cards.c.chat == bindparam("in_chat"),
    cards.c.topic == bindparam("in_topic"),
    cards.c.editor == bindparam("person"),
)
_BEING_EDITED = Prepared(_ALL.where(*_EDITED_HERE))
_END_EDIT = Prepared(update(cards).where(*_EDITED_HERE).values(editor=None))


def add(
    db: Db,
    place: Place,
    language: str,
    *,
    request_id: RequestId | None = None,
    stranger: PersonId | None = None,
    question_id: QuestionId | None = None,
    step_id: StepId | None = None,
    is_prompt: bool = False,
) -> Card:
    mark_not_latest(db, place)
    return db.one(
        Card,
        _ADD,
        **place._asdict(),
        language=language,
        request_id=request_id,
        stranger=stranger,
        question_id=question_id,
        step_id=step_id,
        is_prompt=is_prompt,
        is_latest=True,
    )


def add_for_list(
    db: Db, place: Place, language: str, list_id: ListId, item_id: ItemId | None = None
) -> Card:
    mark_not_latest(db, place)
    shown = {"list_id": list_id, "item_id": item_id}
    return db.one(Card, _ADD, **place._asdict(), language=language, **shown)


def of_list(db: Db, list_id: ListId) -> list[Card]:
    return db.all(Card, _ALL.where(cards.c.list_id == list_id))


def drop_for_list(db: Db, card_id: CardId) -> bool:
    """Stop updating a list's message. Returns False if the card is of another kind."""
    return db.changed(delete(cards).where(cards.c.id == card_id, cards.c.list_id.is_not(None)))


def begin_edit(db: Db, prompt: Card, person_id: PersonId) -> None:
    """This person's next message here answers Edit's question, and no earlier one."""
    end_edit(db, prompt.place, person_id)
    db.run(_CHANGE, card=prompt.id, editor=person_id)
    _start_timer(db, prompt)


def being_edited(db: Db, place: Place, person_id: PersonId) -> Card | None:
    """Edit's question that this person has yet to answer here. One that is too old is ended."""
    prompt = db.first(
        Card, _BEING_EDITED, in_chat=place.chat, in_topic=place.topic, person=person_id
    )
    if prompt and _start_timer(db, prompt):
        end_edit(db, place, person_id)
        return None
    return prompt


def end_edit(db: Db, place: Place, person_id: PersonId) -> None:
    db.run(_END_EDIT, in_chat=place.chat, in_topic=place.topic, person=person_id)


def _start_timer(db: Db, prompt: Card) -> bool:
    """False if the time for answering this question is still running."""
    return quotas.take(db, f"edit {prompt.request_id} {prompt.id}", within=EDIT_SECONDS)


def add_copy(db: Db, card: Card, message: MessageRef) -> None:
    """Another message turns out to show the same request."""
    same = {
        "request_id": card.request_id,
        "step_id": card.step_id,
        "language": card.language,
        **card.place._asdict(),
    }
    add_part(db, db.one(Card, _ADD, **same).id, card.chat, message, is_last=True)


def add_part(db: Db, card_id: CardId, chat: ChatId, message: MessageRef, is_last: bool) -> None:
    """Record a message that was delivered for a card."""
    upsert(db, card_parts, {"chat": chat, "message_id": message.id, "card_id": card_id})
    if is_last:
        db.run(_CHANGE, card=card_id, message_id=message.id, position=message.position)


def mark_not_latest(db: Db, place: Place) -> None:
    """Sayso has said something else here, so a bare /approve no longer means these cards."""
    db.run(_MARK_NOT_LATEST, in_chat=place.chat, in_topic=place.topic)


def disown(db: Db, number: RequestId) -> None:
    """Leave a request's cards as they stand in the chats, and send nothing more for them."""
    db.run(delete(cards).where(_SHOW_IT), request=number)


def of_request(db: Db, number: RequestId) -> list[Card]:
    return db.all(Card, _OF_REQUEST, request=number)


def of_stranger(db: Db, person_id: PersonId) -> list[Card]:
    return db.all(Card, _ALL.where(cards.c.stranger == person_id))


def of_question(db: Db, question_id: QuestionId) -> list[Card]:
    return db.all(Card, _ALL.where(cards.c.question_id == question_id))


def shown_as(db: Db, chat: ChatId, message_id: MessageId) -> Card | None:
    """The card that one of our messages is, or is a part of."""
    return db.first(Card, _SHOWN_AS, chat=chat, message=message_id)


def drop_undelivered(db: Db, card_id: CardId) -> Card | None:
    undelivered = delete(cards).where(cards.c.id == card_id, cards.c.message_id.is_(None))
    return db.first(Card, undelivered.returning(*_COLUMNS))
