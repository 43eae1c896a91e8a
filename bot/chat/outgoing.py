"""Queues messages in the outbox. They are sent if, and only if, the transaction commits."""

from bot.chat import signs
from bot.chat.events import Address
from bot.chat.messages import Message, Span
from storage import Db, chats, outbox, people, quotas
from storage.cards import Card
from storage.chats import Chat
from storage.files import Ready
from storage.ids import MessageId, PersonId, Place
from tools import File
from tools.i18n import _, speaking


def address_of(chat: Chat, topic: str = "") -> Address:
    return Address(chat.external, chat.is_group, topic)


def tell(db: Db, place: Place, message: str | Message) -> None:
    outbox.add(db, place, _as_message(message).to_json())


def send_file(db: Db, place: Place, file: File | Ready, asked_in: Place | None = None) -> None:
    message = Message([], file_name=file.name, asked_in=asked_in)
    outbox.add(db, place, message.to_json(), attachment=file.content)


def send_card(db: Db, card: Card, message: Message) -> None:
    outbox.add(db, card.place, message.to_json(), card_id=card.id)


def edit_card(db: Db, card: Card, message: Message) -> None:
    outbox.add_edit(db, card.place, message.to_json(), card_id=card.id)


def edit(db: Db, place: Place, message_id: MessageId, message: str | Message) -> None:
    outbox.add_edit(db, place, _as_message(message).to_json(), message_id=message_id)


def alert_admins(
    db: Db,
    /,
    subject: str,
    words: str,
    told: PersonId | None = None,
    within: float = 86400,
    **values: object,
) -> None:
    """Send each admin a message in their own language, at most once in `within` seconds.

    `subject` tells one alert from another. The admin named by `told` already knows, and is skipped.
    """
    if quotas.take(db, f"alert {subject}", within):
        for admin in people.admins(db):
            if admin.id != told:
                chat = chats.private(db, admin.id)
                with speaking(admin.language), signs.on(chat.platform):
                    tell(db, Place(chat.id), _(words, **values))


def _as_message(message: str | Message) -> Message:
    return Message([Span(message)]) if isinstance(message, str) else message
