"""The messages that show a list or one of its items, and that are edited when it changes."""

import dataclasses
from collections.abc import Sequence

from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit, edit_card, send_card
from storage import Db, cards, chats, group_members, lists, people, quotas
from storage.cards import Card
from storage.ids import Place
from storage.lists import Item, NamedList
from storage.people import Person
from storage.values import TRUSTED, Role
from tools.i18n import _, speaking
from tools.support.times import moment

# Only a message's last part can be edited, so a list must fit into one part on every platform.
MOST_SHOWN = 24
ROOM = 1600  # UTF-16 code units, for the items' lines.
DONE_SHOWN = 3
LONGEST_LABEL = 24
RECENT = 600  # For so many seconds, a list's message counts as still being in sight.


def title(db: Db, named: NamedList) -> str:
    """A list's name, with its group's if it has one."""
    if named.owner is not None:
        return named.name
    return f"{named.name} ({chats.get(db, named.chat).label})"


def line(db: Db, item: Item) -> str:
    return f"{'☐' if item.done_at is None else '☑'} {described(db, item)}"


def described(db: Db, item: Item) -> str:
    """An item's text, with its person and its date."""
    parts = [item.text]
    if item.recipient is not None:
        parts.append(f"👤 {people.get(db, item.recipient).label}")
    if item.due_at is not None:
        parts.append(f"⏰ {moment(item.due_at, item.zone)}")
    return " · ".join(parts)


def ensure_shown(db: Db, named: NamedList, place: Place, language: str) -> None:
    """Post a list, unless it already has a message in this place."""
    if not _shown_at(db, named, place):
        post(db, named, place, language)


def bring_into_sight(db: Db, named: NamedList, place: Place, language: str) -> None:
    """Post a list, unless it was posted here a moment ago."""
    if _start_timer(db, named, place) or not _shown_at(db, named, place):
        post(db, named, place, language)


def post(db: Db, named: NamedList, place: Place, language: str) -> None:
    """Post a list at the end of a chat. Its earlier message there shrinks to a pointer."""
    for old in _shown_at(db, named, place):
        _retire(db, old, f"📋 {named.name} ↓")
    _start_timer(db, named, place)
    with speaking(language):
        message = _list_message(db, named)
    send_card(db, cards.add_for_list(db, place, language, named.id), message)


def refresh(db: Db, named: NamedList, changed: Sequence[Item]) -> None:
    """Edit every message that shows this list, or one of the changed items."""
    by_id = {item.id: item for item in changed}
    for card in cards.of_list(db, named.id):
        with speaking(card.language):
            if card.item_id is None and _may_show(db, named, card):
                edit_card(db, card, _list_message(db, named))
            elif card.item_id is None:
                _retire(db, card, f"📋 {named.name}")
            elif item := by_id.get(card.item_id):
                edit_card(db, card, _item_message(db, item))


def retire_all(db: Db, named: NamedList) -> None:
    for card in cards.of_list(db, named.id):
        if card.item_id is None:
            _retire(db, card, f"🗑 {named.name}")


def hand_over(db: Db, item: Item, recipient: Person) -> None:
    """Tell a person of their item in private. They learn nothing else of its list."""
    place = chats.private_place(db, recipient.id)
    card = cards.add_for_list(db, place, recipient.language, item.list_id, item.id)
    with speaking(recipient.language):
        send_card(db, card, _item_message(db, item))


def _shown_at(db: Db, named: NamedList, place: Place) -> list[Card]:
    return [c for c in cards.of_list(db, named.id) if c.place == place and c.item_id is None]


def _start_timer(db: Db, named: NamedList, place: Place) -> bool:
    """Returns False if the timer of the list's latest posting here is still running."""
    return quotas.take(db, f"list {named.id} {place.chat} {place.topic}", within=RECENT)


def _may_show(db: Db, named: NamedList, card: Card) -> bool:
    """Whether the chat in which a message stands still has its list."""
    chat = chats.get(db, card.chat)
    if chat.person_id is None:
        return chat.id == named.chat and chat.role == Role.MEMBER
    if people.get(db, chat.person_id).role not in TRUSTED:
        return False
    is_in_group = named.chat in group_members.groups_of(db, chat.person_id)
    return is_in_group or named.owner == chat.person_id


def _retire(db: Db, card: Card, words: str) -> None:
    cards.drop_for_list(db, card.id)
    if card.message_id and not chats.get(db, card.chat).moved_to:
        edit(db, card.place, card.message_id, words)


def _list_message(db: Db, named: NamedList) -> Message:
    items = lists.items(db, named.id)
    waiting = [item for item in items if item.done_at is None]
    done = sorted((item for item in items if item.done_at), key=lambda item: -(item.done_at or 0))
    lines, buttons, room = [], [], ROOM
    for item in [*waiting[:MOST_SHOWN], *done[:DONE_SHOWN]]:
        text = line(db, item)
        if (room := room - len(text.encode("utf-16")) // 2) < 0:
            break
        lines.append(text)
        if item.done_at is None:
            is_long = len(item.text) > LONGEST_LABEL
            label = f"{item.text[: LONGEST_LABEL - 1]}…" if is_long else item.text
            buttons.append(_tick_button(f"✓ {label}", item))
    if hidden := len(waiting) - len(buttons):
        lines.insert(len(buttons), _("Further items: {count}", count=hidden))
    if not waiting:
        lines.insert(0, _("Nothing is left on this list."))
    spans = [Span(f"📋 {title(db, named)}", "bold"), Span("\n" + "\n".join(lines))]
    return Message(spans, buttons=[buttons[at : at + 2] for at in range(0, len(buttons), 2)])


def _item_message(db: Db, item: Item) -> Message:
    heading = _("📋 {name} has an item for you:", name=people.get(db, item.author).label)
    buttons = [[_tick_button(_("✅ Done"), item)]] if item.done_at is None else []
    text = line(db, dataclasses.replace(item, recipient=None))
    return Message([Span(f"{heading}\n{text}")], buttons=buttons)


def _tick_button(label: str, item: Item) -> Button:
    return Button.of(label, Verb.TICK, item.id, f"/lists done {item.id}")
