"""What one person may see and end of the schedules, standing yeses and lists in all chats.

Everybody has their own. An admin also has those of the groups, and only counts of what is in other
people's private chats.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.approval.policy import Policy
from bot.approval.roles import seat_of
from bot.services import schedules, shared_lists
from bot.services.errors import Refusal
from storage import Db, chats, connections, conversations, lists, people, reminders, standings
from storage.chats import Chat
from storage.ids import ChatId, ConversationId, ListId, PersonId
from storage.lists import Item, NamedList
from storage.people import Person
from storage.reminders import Counts, Reminder
from storage.standings import Standing
from storage.values import Role
from tools.i18n import _
from tools.resources import MAIL, confidential, through

MOST_GIVEN = 50  # Items that are shown from lists which the reader does not have.


class Entry(NamedTuple):
    """A reminder, a task, a watch or a filter."""

    reminder: Reminder
    chat: Chat
    is_readable: bool  # If not, neither its text nor the mail that it looks for may be shown.
    author: str  # Empty if the reader set it.
    recipient: str  # Empty if it is for its author, or for everybody.
    connection: str  # The name of a watch's connection. Empty for `main`.


class Yes(NamedTuple):
    """A standing yes, with as much of its task as the reader may see."""

    standing: Standing
    hook: str | None
    text: str
    destinations: list[str]
    giver: str


class ShownList(NamedTuple):
    named: NamedList
    group: str  # Empty for the reader's own list.
    is_at_hand: bool  # If not, it is shown to an admin who is not in its group, only to be read.
    open_items: int  # How many it has. `items` may hold only the first of them.
    items: list[Item]


class Overview:
    """One reader's view, for the length of one transaction. `chat` is the private chat they use."""

    def __init__(self, db: Db, policy: Policy, reader: Person, chat: Chat) -> None:
        self._db, self._policy, self._reader, self._chat = db, policy, reader, chat
        self._is_admin = reader.role == Role.ADMIN
        self._seat = seat_of(db, reader, chat)
        self._own = reminders.belonging_to(reader.id, self._seat.groups)
        self._chats: dict[ConversationId, Chat] = {}
        self._resources: dict[ChatId, set[str]] = {}
        self._names: dict[PersonId, str] = {}

    def own(self, skip: int, most: int) -> list[Entry]:
        return [self._entry(one) for one in reminders.listing(self._db, self._own, skip, most)]

    def of_groups(self, skip: int, most: int) -> list[Entry]:
        """Return what others have set in groups. Only an admin gets any."""
        if not self._is_admin:
            return []
        chosen = reminders.in_groups_but(self._own)
        return [self._entry(one) for one in reminders.listing(self._db, chosen, skip, most)]

    def private_counts(self, skip: int, most: int) -> list[tuple[str, Counts]]:
        """Return other people's names, with the counts for their private chats."""
        counted = reminders.count_private(self._db) if self._is_admin else []
        others = [one for one in counted if one.person_id != self._reader.id]
        return [(self.name(one.person_id), one) for one in others[skip : skip + most]]

    def cancel(self, number: int) -> None:
        reminder = reminders.get(self._db, number)
        if not reminder or not self._reaches(reminder):
            raise Refusal(_("That is no longer scheduled."))
        conversation = conversations.get(self._db, reminder.conversation_id)
        schedules.cancel(self._db, self._policy, conversation, number, self._reader)

    def standing_yeses(self, skip: int, most: int) -> list[Yes]:
        return [self._yes(*one) for one in self._yeses_in_reach()[skip : skip + most]]

    def revoke(self, number: int) -> None:
        if all(standing.id != number for standing, _task in self._yeses_in_reach()):
            raise Refusal(_("You have no standing yes with that number."))
        schedules.revoke_standing_yes(self._db, self._policy, number, self._reader)

    def has_lists(self) -> bool:
        return shared_lists.has_lists(self._policy, self._seat)

    def may_add_items(self) -> bool:
        return shared_lists.may_add_by_hand(self._policy, self._seat)

    def lists_in_reach(self) -> dict[NamedList, bool]:
        """Return the lists that the reader may see, and whether each is at hand to be changed."""
        if not self.has_lists():
            return {}
        found = dict.fromkeys(shared_lists.at_hand(self._db, self._reader, self._chat), True)
        for one in lists.of_allowed_groups(self._db) if self._is_admin else ():
            found.setdefault(one, False)
        return found

    def shown(self, chosen: Sequence[tuple[NamedList, bool]], most_items: int) -> list[ShownList]:
        """Read the first open items of some of the `lists_in_reach`."""
        ids = [named.id for named, _is_at_hand in chosen]
        counts = lists.count_open(self._db, ids)
        items: dict[ListId, list[Item]] = defaultdict(list)
        for item in lists.first_open(self._db, ids, most_items):
            items[item.list_id].append(item)
        return [
            ShownList(
                named,
                "" if named.owner is not None else chats.get(self._db, named.chat).label,
                is_at_hand,
                counts.get(named.id, 0),
                items[named.id],
            )
            for named, is_at_hand in chosen
        ]

    def given_items(self, at_hand: Iterable[NamedList]) -> list[Item]:
        """Return the items that the reader was given from lists that they do not have."""
        return lists.given_to(self._db, self._reader.id, [one.id for one in at_hand], MOST_GIVEN)

    def name(self, person_id: PersonId) -> str:
        if person_id not in self._names:
            self._names[person_id] = people.get(self._db, person_id).label
        return self._names[person_id]

    def _chat_of(self, reminder: Reminder) -> Chat:
        if (home := reminder.conversation_id) not in self._chats:
            self._chats[home] = conversations.get(self._db, home).chat
        return self._chats[home]

    def _reaches(self, reminder: Reminder) -> bool:
        """Whether it is among `own` or `of_groups`, or is a hook's task in such a place."""
        chat, reader = self._chat_of(reminder), self._reader.id
        if not chat.is_group:
            return chat.person_id == reader
        is_for_them = reminder.recipient == reader and chat.id in self._seat.groups
        return self._is_admin or reminder.author == reader or is_for_them

    def _yeses_in_reach(self) -> list[tuple[Standing, Reminder]]:
        """Return those that the reader gave or whose task they reach, each with its task."""
        given = standings.everyones(self._db)
        tasks = reminders.with_numbers(self._db, {one.task for one in given})
        return [
            (one, task)
            for one in given
            if (task := tasks.get(one.task))
            and (one.giver == self._reader.id or self._reaches(task))
        ]

    def _has(self, needed: Iterable[str], chat: Chat) -> bool:
        """Whether the reader has these resources here, or in a chat that they are in."""
        missing = set(needed)
        is_in_it = chat.person_id == self._reader.id or chat.id in self._seat.groups
        for one in [self._chat, chat] if is_in_it else [self._chat]:
            if missing and one.id not in self._resources:
                seat = seat_of(self._db, self._reader, one)
                self._resources[one.id] = self._policy.resources(seat)
            missing -= self._resources.get(one.id, set())
        return not missing

    def _is_readable(self, reminder: Reminder) -> bool:
        needed = [*(reminder.quotes or ())]
        if reminder.watch and reminder.author != self._reader.id:
            needed.append(through(reminder.watch.connection_id, MAIL))
        return self._has(needed, self._chat_of(reminder))

    def _entry(self, reminder: Reminder) -> Entry:
        is_readable = self._is_readable(reminder)
        watched = reminder.watch.connection_id if reminder.watch and is_readable else None
        connection = None if watched is None else connections.get(self._db, watched)
        return Entry(
            reminder,
            self._chat_of(reminder),
            is_readable,
            "" if reminder.author == self._reader.id else self.name(reminder.author),
            "" if reminder.recipient is None else self.name(reminder.recipient),
            connection.name if connection else "",
        )

    def _yes(self, standing: Standing, task: Reminder) -> Yes:
        """Whoever gave a yes or set its task has seen its card, and so its destinations."""
        is_readable = self._reaches(task) and self._is_readable(task)
        text = schedules.task_text(self._db, standing, self._reader) if is_readable else ""
        behind = [*confidential(standing.sources)]
        if standing.connection_id is not None:
            tool = self._policy.tools.get(standing.tool)
            behind.append(through(standing.connection_id, tool.resource if tool else MAIL))
        has_seen = self._reader.id in (standing.giver, task.author)
        knows_where = has_seen or (is_readable and self._has(behind, self._chat_of(task)))
        destinations = standing.destinations if knows_where else []
        return Yes(standing, task.hook, text, destinations, self.name(standing.giver))
