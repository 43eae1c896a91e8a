"""Who has which list, and all that follows when an item is added, ticked off or overdue."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.approval.policy import Policy
from bot.approval.roles import Seat, role_of, seat_of
from bot.chat.outgoing import tell
from bot.services import codes, list_messages
from bot.services.errors import Refusal
from storage import Db, cards, chats, conversations, group_members, lists, outbox, people
from storage.chats import Chat
from storage.ids import ItemId, ListId, Place
from storage.lists import Item, NamedList
from storage.people import Person
from storage.values import TRUSTED, Decide, Role
from tools import resources
from tools.i18n import N_, _, speaking
from tools.support.redaction import scrub
from tools.support.text import fold

MOST_ITEMS = 100  # Open items on one list.
LONGEST_ITEM = 200


class Due(NamedTuple):
    at: float
    zone: str


def key(text: str) -> str:
    """What two names or items must share to count as the same. Case and spacing do not matter."""
    return " ".join(text.casefold().split())


def at_hand(db: Db, person: Person, chat: Chat) -> list[NamedList]:
    """Return the lists that a person has in a chat, their own first."""
    if role_of(db, person, chat) not in TRUSTED:
        return []
    if chat.is_group:
        return lists.of_groups(db, [chat.id])
    groups = group_members.groups_of(db, person.id)
    return [*lists.owned_by(db, person.id), *lists.of_groups(db, groups)]


def has_lists(policy: Policy, seat: Seat) -> bool:
    """A rule that takes the list tools from somebody takes commands, buttons and pages too."""
    return resources.LISTS in policy.resources(seat)


def allowed(db: Db, policy: Policy, person: Person, chat: Chat) -> list[NamedList]:
    """Return the lists at hand, unless a rule keeps lists from the person."""
    return at_hand(db, person, chat) if has_lists(policy, seat_of(db, person, chat)) else []


def may_add_by_hand(policy: Policy, seat: Seat) -> bool:
    """Typing an item is one's own yes, which does not do where a rule asks for somebody else's."""
    verdict = policy.judge(policy.tools["add_to_list"], seat, {})
    is_own_yes = verdict.decide == Decide.REQUESTER or (
        verdict.decide == Decide.ADMIN and seat.role == Role.ADMIN
    )
    return verdict.decide == Decide.NONE or (is_own_yes and verdict.approvals == 1)


def called(among: Sequence[NamedList], name: str) -> list[NamedList]:
    """Return the lists that a name or a #number means. One's own wins over a group's."""
    found = [one for one in among if f"#{one.id}" == name.strip()]
    found = found or [one for one in among if key(one.name) == key(name)]
    found = found or [one for one in among if fold(name) and fold(one.name) == fold(name)]
    return [one for one in found if one.owner is not None] or found


def add(
    db: Db,
    named: NamedList,
    texts: Sequence[str],
    by: Person,
    *,
    trusted: bool,
    recipient: Person | None,
    due: Due | None,
) -> None:
    """Put items on a list. One that is already open for the same person only gets the date."""
    recipient_id = recipient.id if recipient else None
    present = {(key(item.text), item.recipient): item for item in lists.open_items(db, named.id)}
    changed = []
    for text in texts:
        known = present.get((key(text), recipient_id))
        item = known or lists.add_item(db, named.id, text, trusted, by.id, recipient_id)
        if due:
            item = lists.set_due(db, item.id, due.at, due.zone)
        if known:
            changed.append(item)
        elif recipient and recipient.id != by.id:
            list_messages.hand_over(db, item, recipient)
    list_messages.refresh(db, named, changed)


def add_by_hand(db: Db, policy: Policy, list_id: ListId, text: str, by: Person, chat: Chat) -> None:
    """Put an item that a person has typed on one of their lists."""
    named = next((one for one in allowed(db, policy, by, chat) if one.id == list_id), None)
    if not named:
        raise Refusal(_("You have no such list."))
    if not may_add_by_hand(policy, seat_of(db, by, chat)):
        raise Refusal(_("A rule does not let you add items yourself. Ask me in a chat."))
    text = " ".join(codes.hide_in_text(db, scrub(text)).split())
    if not 0 < len(text) <= LONGEST_ITEM:
        raise Refusal(_("An item has 1 to {count} characters.", count=LONGEST_ITEM))
    if len(lists.open_items(db, named.id)) >= MOST_ITEMS:
        raise Refusal(_("A list holds {count} open items. Tick some off first.", count=MOST_ITEMS))
    add(db, named, [text], by, trusted=True, recipient=None, due=None)


def tick(db: Db, named: NamedList, items: Sequence[Item], by: Person) -> None:
    """Mark open items as done. Whoever gave one to a person hears of it."""
    done = [lists.mark_done(db, item.id) for item in items]
    for item in done:
        if item.recipient is not None and item.author != by.id:
            _tell_author(db, named, item, N_("✅ {name} has ticked off: {item}"), by.label)
    lists.drop_old_done(db, named.id)
    list_messages.refresh(db, named, done)


def tick_by_number(db: Db, policy: Policy, number: ItemId, by: Person, chat: Chat) -> None:
    """Tick off an item for somebody who has its list here, or who was given the item."""
    item = lists.item(db, number)
    named = lists.get(db, item.list_id) if item else None
    is_theirs = item and item.recipient == by.id and by.role in TRUSTED
    is_in_reach = is_theirs or named in allowed(db, policy, by, chat)
    if not (item and named and is_in_reach):
        raise Refusal(_("You have no such item here."))
    if item.done_at is None:
        tick(db, named, [item], by)


def delete(db: Db, named: NamedList) -> None:
    """Delete a list. It must be empty, so that nobody's items are lost by a slip."""
    if lists.open_items(db, named.id):
        raise Refusal(_("Tick off its items first. Only an empty list can be deleted."))
    list_messages.retire_all(db, named)
    lists.remove(db, named.id)


def report_overdue(db: Db) -> None:
    """Tell the authors of a few overdue items, once for each item."""
    with outbox.unhurried(db):
        for item in lists.newly_overdue(db):
            lists.mark_alerted(db, item.id)
            if named := lists.get(db, item.list_id):
                _tell_author(db, named, item, N_("⏰ Overdue: {item}"))


def _tell_author(db: Db, named: NamedList, item: Item, words: str, name: str = "") -> None:
    """Write to an item's author in private, or else in the group whose list it is on."""
    author, home = people.get(db, item.author), conversations.get(db, named.conversation_id)
    if author.role not in TRUSTED:
        return
    private = chats.private(db, author.id)
    in_group = home.chat.is_group and home.chat.role == Role.MEMBER and not private.reachable
    place = home.place if in_group else Place(private.id)
    cards.mark_not_latest(db, place)
    with speaking(author.language):
        tell(db, place, _(words, name=name, item=list_messages.described(db, item)))
