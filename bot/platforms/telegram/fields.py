"""Lists the fields of Telegram's objects that Sayso reads. To read a new one, add it here.

python-telegram-bot parses every field that it knows, and fails if a required one is missing. A
server of another API version could therefore make a message unreadable because of a field that we
never use, such as an option of the poll that it replies to. So the library is given only the
fields below, and None for any other that it requires.
"""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import telegram

Json = dict[str, Any]


class Fields:
    """The fields that we read of one kind of object.

    Those in `required` must be present. Those in `nested` hold other objects.
    `placeholders` gives values to unread fields for which the library does not accept None.
    """

    def __init__(
        self,
        kind: type[telegram.TelegramObject],
        optional: Sequence[str] = (),
        required: Sequence[str] = (),
        nested: "dict[str, Fields] | None" = None,
        placeholders: Json | None = None,
    ) -> None:
        self._kind = kind
        self._optional = optional
        self._required = required
        self._nested = nested or {}
        self._placeholders = placeholders or {}

    def select(self, data: Any) -> Any:
        """Returns a copy of an object's JSON, or of a list of them, that the library can parse."""
        if isinstance(data, list):
            return [self.select(item) for item in data]
        selected = self._defaults.copy()
        for name in self._required:
            selected[name] = data[name]
        for name, value in data.items():
            if name in self._nested and value is not None:
                selected[name] = self._nested[name].select(value)
            elif name in self._optional:
                selected[name] = value
        return selected

    @functools.cached_property
    def _defaults(self) -> Json:
        """A value for each field that the library requires.

        Subclasses count too, because the library picks one by an object's `type` or `status`.
        """
        defaults: Json = {
            parameter.name: None
            for variant in (self._kind, *self._kind.__subclasses__())
            for parameter in inspect.signature(variant).parameters.values()
            if parameter.default is parameter.empty
        }
        return defaults | self._placeholders


def _file(kind: type[telegram.TelegramObject]) -> Fields:
    return Fields(kind, ["file_name", "mime_type", "file_size"], required=["file_id"])


USER = Fields(
    telegram.User, ["id", "is_bot", "first_name", "last_name", "username", "language_code"]
)
CHAT = Fields(telegram.Chat, ["id", "type", "title", "first_name", "last_name"])
ENTITY = Fields(telegram.MessageEntity, ["type", "offset", "length", "url"], nested={"user": USER})
ORIGIN = Fields(
    telegram.MessageOrigin,
    ["type", "sender_user_name"],
    nested={"sender_user": USER, "sender_chat": CHAT, "chat": CHAT},
)

# Sayso cannot read these, so it only notes that a message has one.
UNREADABLE_MEDIA = {
    "video": Fields(telegram.Video),
    "animation": Fields(telegram.Animation),
    "story": Fields(telegram.Story, placeholders={"chat": {"id": 0, "type": ""}}),
    "poll": Fields(telegram.Poll, placeholders={"allows_revoting": False, "members_only": False}),
    "dice": Fields(telegram.Dice),
    "game": Fields(telegram.Game),
    "paid_media": Fields(telegram.PaidMediaInfo),
    "checklist": Fields(telegram.Checklist),
}
# Both a message and the one that it replies to may hold these.
CONTENT = UNREADABLE_MEDIA | {
    "from": USER,
    "sender_chat": CHAT,
    "forward_origin": ORIGIN,
    "entities": ENTITY,
    "caption_entities": ENTITY,
    "document": _file(telegram.Document),
    "photo": _file(telegram.PhotoSize),
    "voice": _file(telegram.Voice),
    "video_note": _file(telegram.VideoNote),
    "audio": _file(telegram.Audio),
    "location": Fields(telegram.Location, required=["latitude", "longitude"]),
    "venue": Fields(telegram.Venue, ["title"]),
    "contact": Fields(telegram.Contact, ["first_name", "last_name", "user_id"], ["phone_number"]),
    "sticker": Fields(telegram.Sticker, ["emoji"]),
    "forum_topic_created": Fields(telegram.ForumTopicCreated),
}
TEXT = ["text", "caption", "rich_message"]
TOPIC = ["message_thread_id", "is_topic_message"]

MESSAGE = Fields(
    telegram.Message,
    [
        "message_id",
        "date",
        "media_group_id",
        "migrate_to_chat_id",
        "migrate_from_chat_id",
        *TEXT,
        *TOPIC,
    ],
    nested={
        **CONTENT,
        "chat": CHAT,
        "reply_to_message": Fields(telegram.Message, ["message_id", *TEXT], nested=CONTENT),
        "left_chat_member": USER,
        "quote": Fields(telegram.TextQuote, ["text"]),
        "external_reply": Fields(telegram.ExternalReplyInfo, nested={"origin": ORIGIN}),
    },
)

BUTTON = Fields(telegram.InlineKeyboardButton, ["callback_data"])
KEYBOARD = Fields(telegram.InlineKeyboardMarkup, nested={"inline_keyboard": BUTTON})
CARD = Fields(
    telegram.Message, ["message_id", *TOPIC], nested={"chat": CHAT, "reply_markup": KEYBOARD}
)
PRESS = Fields(telegram.CallbackQuery, ["data"], nested={"from": USER, "message": CARD})

MEMBER = Fields(
    telegram.ChatMember,
    ["is_member"],
    required=["status"],
    placeholders={"can_react_to_messages": False},
)
MEMBERSHIP = Fields(
    telegram.ChatMemberUpdated,
    nested={"chat": CHAT, "from": USER, "old_chat_member": MEMBER, "new_chat_member": MEMBER},
)

# These are the kinds of update that Sayso asks Telegram for.
UPDATE_KINDS = {
    "message": MESSAGE,
    "edited_message": MESSAGE,
    "callback_query": PRESS,
    "my_chat_member": MEMBERSHIP,
}
UPDATE = Fields(telegram.Update, ["update_id"], nested=UPDATE_KINDS)

# The results of our requests, each under a field that only that kind of result has.
RESULTS = {
    "message_id": Fields(telegram.Message, ["message_id"]),
    "username": Fields(telegram.User, ["username", "can_read_all_group_messages"], ["id"]),
    "file_path": Fields(telegram.File, ["file_path"]),
    "url": Fields(
        telegram.WebhookInfo,
        ["url", "pending_update_count", "last_error_date", "last_error_message"],
    ),
}
