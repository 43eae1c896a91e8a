"""Turns Telegram's updates into our events. `fields.py` lists the fields that can be read here."""

import re
from typing import Any

from telegram import (
    CallbackQuery,
    Chat,
    ChatMember,
    ChatMemberRestricted,
    ChatMemberUpdated,
    Contact,
    Message,
    MessageEntity,
    MessageOrigin,
    TelegramObject,
    Update,
    User,
)

from bot.chat.events import (
    PICTURES,
    Address,
    Attachment,
    AttachmentKind,
    Edited,
    Event,
    External,
    Garbled,
    Left,
    Membership,
    Moved,
    Passage,
    PassageKind,
    Pressed,
    Reachable,
    Said,
    Sender,
    as_ids,
)
from bot.platforms.telegram import fields, ids
from bot.platforms.telegram.fields import Json
from tools.support.redaction import scrub

COMMAND = re.compile(r"/([A-Za-z0-9_]+)(?:@(\w+))?(?:\s+|$)")
CAPTION_ONLY = "You cannot see it, and have only the words that came with it."  # For the model.
RICH_TEXT_KEYS = ("label", "summary", "text", "expression", "alternative_text", "caption", "credit")


def event(data: Json, me: User) -> Event | None:
    """Parses one update. Returns None if it means nothing to us, and raises if it is malformed."""
    update = Update.de_json(fields.UPDATE.select(data))
    if message := update.message:
        if message.migrate_to_chat_id or message.migrate_from_chat_id:
            return Moved(
                ids.external(message.migrate_from_chat_id or message.chat_id),
                ids.external(message.migrate_to_chat_id or message.chat_id),
            )
        if gone := message.left_chat_member:
            return Left(ids.external(message.chat_id), ids.external(gone.id))
        return _said(message, me)
    if update.edited_message:
        said = _said(update.edited_message, me)
        return Edited(said) if said else None
    if update.callback_query:
        return _pressed(update.callback_query)
    if update.my_chat_member:
        return _membership(update.my_chat_member)
    return None


def garbled(data: Json) -> Garbled | None:
    """Returns the event for a malformed update, or None if not even its chat can be found.

    It reads the JSON itself, because the update could not be parsed.
    """
    try:
        body = next(data[kind] for kind in fields.UPDATE_KINDS if kind in data)
        message = body.get("message", body)
        topic = message["message_thread_id"] if message.get("is_topic_message") else 0
        return Garbled(ids.address(int(message["chat"]["id"]), topic))
    except (StopIteration, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return None


def _address(message: Message) -> Address:
    # A thread id also marks plain reply chains, which are not topics.
    topic = message.message_thread_id if message.is_topic_message else None
    return ids.address(int(message.chat_id), topic or 0)


def _pressed(press: CallbackQuery) -> Pressed | None:
    card = press.message
    if not isinstance(card, Message):
        return None
    data = press.data or ""
    # A client can send any data. We can check it only if Telegram includes the card's buttons.
    is_genuine = None
    if card.reply_markup and (rows := card.reply_markup.inline_keyboard):
        is_genuine = any(button.callback_data == data for row in rows for button in row)
    ref = ids.message_ref(card.message_id)
    return Pressed(_address(card), _sender(press.from_user), ref, data, is_genuine)


def _membership(change: ChatMemberUpdated) -> Event | None:
    """The bot was added to a group or removed from it, or a person blocked or unblocked it."""
    was_member = _is_member(change.old_chat_member)
    is_member = _is_member(change.new_chat_member)
    here = ids.address(int(change.chat.id))
    if change.chat.type == Chat.PRIVATE:
        return Reachable(here, _sender(change.from_user), is_member)
    if change.chat.type == Chat.CHANNEL or was_member == is_member:
        return None
    return Membership(here, _sender(change.from_user), _name(change.chat), is_member)


def _is_member(member: ChatMember) -> bool:
    if isinstance(member, ChatMemberRestricted):
        return member.is_member is not False
    return member.status not in (ChatMember.LEFT, ChatMember.BANNED)


def _said(message: Message, me: User) -> Said | None:
    """Returns None for a service message, a bot's message, or a command that is not for us."""
    if not (sender := _author(message)):
        return None
    earlier = message.reply_to_message
    if earlier and earlier.forum_topic_created:
        earlier = None  # In a topic, a message that is no reply points to the topic's creation.
    replies_to_us = bool(earlier and earlier.from_user and earlier.from_user.id == me.id)
    text = _text(message)
    passages = _passages(message)
    context = _quotation(message, earlier, replies_to_us)
    origin = message.forward_origin

    media = _unreadable_media(message)
    unreadable = bool(media) and not text
    if media and text:
        passages.append(Passage(PassageKind.UNREADABLE, CAPTION_ONLY, f"({media})"))

    mention = re.compile(rf"(?<![A-Za-z0-9_.])@{me.username}(?![A-Za-z0-9_])[,:]? ?", re.IGNORECASE)
    mentioned = not origin and bool(mention.search(text) or _mentions_by_name(message, me))
    if mentioned:
        text = mention.sub("", text).strip() or text

    command = ""
    if found := COMMAND.match(text):
        name, addressee = found.groups()
        if origin or (addressee and addressee.lower() != str(me.username).lower()):
            return None
        command = name.lower()
        text = as_ids(text[found.end() :].strip(), _people_mentioned(message))
    elif origin and (text or passages):
        context = [Passage(PassageKind.FORWARD, text, _origin_name(origin)), *passages]
        text = ""
        passages = []

    attachments = () if media else _attachments(message)  # An animation is also a `document`.
    if not (text or passages or command or unreadable or attachments or (origin and context)):
        return None
    if earlier:
        attachments = (*_attachments_replied_to(earlier, replies_to_us), *attachments)
    here = _address(message)
    return Said(
        here,
        sender,
        ids.message_ref(message.message_id),
        text,
        command,
        (*passages, *context),  # Passages that follow a quotation belong to the quoted message.
        unreadable,
        addressed=not here.is_group or bool(command) or mentioned or replies_to_us,
        answers=ids.message_ref(earlier.message_id).id if earlier and replies_to_us else None,
        regarding=_regarding(earlier, here) if earlier else None,
        attachments=attachments,
        chat_name=_name(message.chat),
        at=message.date.timestamp(),
        bulk=bool(origin or message.media_group_id),
    )


def _field(item: TelegramObject, name: str) -> Any:
    """Reads a field that only some classes have. The others keep it in `api_kwargs`, if it came."""
    return getattr(item, name, None) or item.api_kwargs.get(name)


def _unreadable_media(message: Message) -> str | None:
    return next((kind for kind in fields.UNREADABLE_MEDIA if getattr(message, kind)), None)


def _entities(message: Message) -> tuple[MessageEntity, ...]:
    return message.entities or message.caption_entities


def _mentions_by_name(message: Message, me: User) -> bool:
    """Whether it mentions the bot by display name. That can be any words, so they are kept."""
    return any(entity.user and entity.user.id == me.id for entity in _entities(message))


def _people_mentioned(message: Message) -> list[tuple[str, External]]:
    """Returns the mentions by display name, which apps make for a person who has no @name."""
    text_of = message.parse_entity if message.text else message.parse_caption_entity
    return [
        (text_of(entity), ids.external(entity.user.id))
        for entity in _entities(message)
        if entity.user
    ]


def _attachments(message: Message, is_own: bool = True) -> tuple[Attachment, ...]:
    """Returns the message's file. Speech counts as the sender's words only if it is their own."""
    is_own = is_own and not message.forward_origin
    speech = AttachmentKind.VOICE if is_own else AttachmentKind.RECORDING
    largest_photo = message.photo[-1] if message.photo else None
    for file, kind, default_name in (
        (message.document, AttachmentKind.FILE, "file"),
        (largest_photo, AttachmentKind.PHOTO, "photo.jpg"),
        (message.voice, speech, "voice.ogg"),
        (message.video_note, speech, "voice.mp4"),
        (message.audio, AttachmentKind.RECORDING, "audio.mp3"),
    ):
        if file:
            name = scrub(_field(file, "file_name") or default_name)
            media_type = _field(file, "mime_type") or ""
            if media_type in PICTURES:
                kind = AttachmentKind.PHOTO
            return (Attachment(kind, file.file_id, name, media_type, file.file_size or 0),)
    return ()


def _attachments_replied_to(earlier: Message, is_ours: bool) -> tuple[Attachment, ...]:
    """A reply to a file asks about that file.

    Files that we sent are stored already, but the model must be given a picture again to see it.
    """
    if _unreadable_media(earlier):
        return ()
    found = _attachments(earlier, is_own=False)
    return tuple(one for one in found if not is_ours or one.kind == AttachmentKind.PHOTO)


def _author(message: Message) -> Sender | None:
    """Returns who wrote the message, or None if a bot did."""
    if chat := message.sender_chat:  # Then `from_user` is a placeholder that many people share.
        return Sender(ids.external(chat.id), _name(chat), "", True, "")
    return _person(message.from_user)


def _person(user: User | None) -> Sender | None:
    if not user or user.is_bot or user.id in ids.PLACEHOLDERS:
        return None
    return _sender(user)


def _regarding(earlier: Message, here: Address) -> Sender | None:
    """Returns the person whom a reply such as /allow is about.

    That is the earlier message's author. In a private chat it can also be a shared contact, or the
    author of a forwarded message.
    """
    if not here.is_group and (contact := earlier.contact):
        if not contact.user_id:
            return None
        return _person(User(contact.user_id, contact.first_name, False, contact.last_name))
    if not here.is_group and earlier.forward_origin:
        return _person(_field(earlier.forward_origin, "sender_user"))
    return _author(earlier)


def _sender(user: User) -> Sender:
    language = str(user.language_code or "")[:16]
    username = scrub(user.username or "")[:64]
    return Sender(ids.external(user.id), _name(user), language, False, username)


def _name(party: User | Chat | Contact | None) -> str:
    if party is None:
        return ""
    if isinstance(party, Chat) and party.title:
        return party.title
    return f"{party.first_name or ''} {party.last_name or ''}"


def _origin_name(origin: MessageOrigin | None) -> str:
    """Returns the name of whoever first wrote a forwarded or quoted message."""
    if origin is None:
        return "someone"
    party = _field(origin, "sender_user") or _field(origin, "sender_chat") or _field(origin, "chat")
    return _name(party) if party else _field(origin, "sender_user_name") or "someone"


def _text(message: Message) -> str:
    # The library does not know rich messages yet, so it leaves them as JSON.
    if rich := message.api_kwargs.get("rich_message"):
        return scrub(_rich_text(rich.get("blocks", []), "\n")).strip()
    return scrub(message.text or message.caption or "")


def _rich_text(node: Any, separator: str = "") -> str:
    """Returns the text in a rich message's block, or in a list of blocks."""
    if isinstance(node, list):
        return separator.join(_rich_text(item) for item in node)
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    pieces = [_rich_text(node.get(key)) for key in RICH_TEXT_KEYS]
    pieces += [_rich_text(node.get(key), "\n") for key in ("blocks", "items")]
    rows = (row if isinstance(row, list) else [row] for row in node.get("cells", ()))
    pieces.append("\n".join(_rich_text(row, " | ") for row in rows))
    if "url" in node and node["url"] not in pieces:
        pieces.append(f"({node['url']})")
    return " ".join(filter(None, pieces))


def _passages(message: Message) -> list[Passage]:
    """Returns what a message holds besides its text: a place, a contact, a sticker or links."""
    if place := message.location:
        venue = message.venue.title if message.venue else None
        point = f"{place.latitude},{place.longitude}"
        return [Passage(PassageKind.LOCATION, point, scrub(venue or ""))]
    if contact := message.contact:
        return [Passage(PassageKind.CONTACT, scrub(contact.phone_number), _name(contact))]
    if sticker := message.sticker:
        return [Passage(PassageKind.STICKER, scrub(sticker.emoji or ""))]
    urls = (entity.url for entity in _entities(message) if entity.url)
    return [Passage(PassageKind.LINK, scrub(url)) for url in urls]


def _quotation(message: Message, earlier: Message | None, replies_to_us: bool) -> list[Passage]:
    """Returns what a message replies to: the selected fragment, or else the whole message."""
    text = scrub(message.quote.text or "") if message.quote else ""
    passages = []
    if earlier and not text:
        text = _text(earlier)
        passages = _passages(earlier)
    if not (text or passages):
        return []
    if message.external_reply:
        quoted = Passage(PassageKind.QUOTE, text, _origin_name(message.external_reply.origin))
    elif replies_to_us:
        quoted = Passage(PassageKind.REPLY_TO_SAYSO, text, "")
    else:
        author = (earlier.sender_chat or earlier.from_user) if earlier else None
        quoted = Passage(PassageKind.REPLY, text, _name(author))
    return [quoted, *passages]
