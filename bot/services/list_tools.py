"""The tools with which the model reads and changes lists.

Their errors repeat no stored words, since an error carries none of a list's labels.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.services import list_messages, shared_lists
from bot.services.shared_lists import LONGEST_ITEM, MOST_ITEMS, Due, key
from storage import Db, chats, colleagues, conversations, lists, people
from storage.conversations import Conversation
from storage.lists import Item, NamedList
from storage.people import Person
from storage.values import TRUSTED
from tools import Context, Field, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.calendar.colleagues import named as colleague_named
from tools.builtin.reminder_times import FURTHEST
from tools.i18n import N_
from tools.interface import Arguments
from tools.support import times
from tools.support.due import once

MOST_LISTS = 30  # For one person, or for one group.
MOST_FOR_A_PERSON = 10  # In one call, since each is a message to them.
LONGEST_NAME = 60
_UNREACHABLE = " The person has no private chat with you, so the news may not reach them. Say so."
Texts = list[str]  # The tools have an argument called `list`, which hides the type.


@dataclass(frozen=True)
class _Asker:
    """Who asks and where, and the lists that they have there."""

    person: Person
    here: Conversation
    at_hand: list[NamedList]

    @classmethod
    def of(cls, db: Db, context: Context) -> "_Asker":
        if context.requester.role not in TRUSTED:
            raise ToolError("Guests have no lists.")
        person = people.get(db, context.requester.id)
        here = conversations.get(db, context.conversation)
        return cls(person, here, shared_lists.at_hand(db, person, here.chat))

    def find(self, name: str) -> NamedList | None:
        found = shared_lists.called(self.at_hand, name)
        if len(found) > 1:
            numbers = ", ".join(f"#{one.id}" for one in found)
            raise ToolError(
                f"Several lists have that name: {numbers}. show_list without a name says whose "
                "each is. Ask the user which they mean, and give its number as the name."
            )
        return found[0] if found else None

    def needs(self, shown: Sequence[NamedList]) -> list[str]:
        """The resources that a reader needs for a result about these lists."""
        needed = {resources.LISTS}
        for one in () if self.here.chat.is_group else shown:
            is_own = one.owner is not None
            needed.add(resources.OWN_LISTS if is_own else resources.group_lists(one.chat))
        return sorted(needed)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _texts(items: Sequence[str]) -> list[str]:
    """Tidy the items, and leave out repeats."""
    texts = {key(item): _one_line(item) for item in items}
    if not 0 < len(texts) <= MOST_ITEMS:
        raise ToolError(f"Give 1 to {MOST_ITEMS} items.")
    if not all(0 < len(text) <= LONGEST_ITEM for text in texts.values()):
        raise ToolError(f"An item has 1 to {LONGEST_ITEM} characters.")
    return [*texts.values()]


def _due(context: Context, due: str) -> Due | None:
    if not (due := due.strip()):
        return None
    zone = context.requester.zone
    if re.fullmatch(r"\d{4}-\d\d-\d\d", due):  # An item for a day is overdue when that day ends.
        due, zone = f"{due}T23:59", zone or "UTC"
    return Due(*once(due, zone, context.asked_at, context.asked_at + FURTHEST))


def _plan_adding(db: Db, context: Context, arguments: Arguments) -> Plan:
    """Fix the list, the person and the date, so that the call does what its card shows."""
    asker, name = _Asker.of(db, context), _one_line(arguments["list"])
    texts, due = _texts(arguments["items"]), _due(context, arguments["due"])
    named = asker.find(name)
    if not named and (name.startswith("#") or not 0 < len(name) <= LONGEST_NAME):
        raise ToolError(f"A new list's name has 1 to {LONGEST_NAME} characters, and no # first.")
    fields = [Field(N_("List"), list_messages.title(db, named) if named else name)]
    is_shared = named.owner is None if named else context.in_group
    recipient = None
    if arguments["person"].strip():
        if len(texts) > MOST_FOR_A_PERSON:
            raise ToolError(f"Give a person at most {MOST_FOR_A_PERSON} items at once.")
        members = colleagues.everybody(db, main_has_calendar=False)
        recipient = colleague_named(members, arguments["person"]).person
        is_shared = is_shared or recipient.id != asker.person.id
        fields.append(Field(N_("For"), recipient.label))
    if due:
        fields.append(Field(N_("When"), times.moment(due.at, due.zone), format="time"))
    return Plan(
        fields=[*fields, Field("", "\n".join(texts), block=True)],
        worded=["list", "items", "person", "due"],
        state={
            "list": named.id if named else None,
            "person": recipient.id if recipient else None,
            "due": [*due] if due else None,
        },
        shared_words=" ".join(texts if named else [name, *texts]) if is_shared else "",
    )


async def _plan(context: Context, arguments: Arguments) -> Plan:
    return await context.store.read(_plan_adding, context, arguments)


def _planned_list(context: Context, asker: _Asker, name: str) -> NamedList | None:
    """Return the list that the plan chose, or None if a new one is to be begun."""
    if number := context.planned["list"]:
        if not (found := [one for one in asker.at_hand if one.id == number]):
            raise ToolError("The user no longer has that list.")
        return found[0]
    # In private, a list that a group has begun since the plan must not get these words.
    own = [one for one in asker.at_hand if context.in_group or one.owner is not None]
    if found := shared_lists.called(own, name):
        return found[0]
    if len(own) >= MOST_LISTS:
        raise ToolError(f"There are {MOST_LISTS} lists already. /lists delete <name> deletes one.")
    return None


def _planned_person(db: Db, context: Context) -> Person | None:
    if (number := context.planned["person"]) is None:
        return None
    members = (person for person in people.with_roles(db) if person.role in TRUSTED)
    if not (found := next((person for person in members if person.id == number), None)):
        raise ToolError("That person is no longer a member.")
    return found


@tool(
    plants=True,
    untrusted=False,
    plan=_plan,
    title=N_("Add this to the list?"),
    internal=Internal(
        local=True,
        confidential=True,
        resource=resources.LISTS,
        words=lambda given: " ".join([given["list"], *given["items"], given["person"]]),
        rare=True,
    ),
)
def add_to_list(
    context: Context, list: str, items: Texts, person: str = "", due: str = ""
) -> Result:
    """Add items to a named list, such as shopping, which is begun if it is new.

    Args:
        items: Use the user's own words.
        person: Name the member who is to do them, if any.
        due: Give YYYY-MM-DD, or YYYY-MM-DDTHH:MM.
    """

    def add(db: Db) -> Result:
        asker, texts = _Asker.of(db, context), _texts(items)
        named, recipient = _planned_list(context, asker, list), _planned_person(db, context)
        present = lists.open_items(db, named.id) if named else []
        entries = {(key(item.text), item.recipient) for item in present}
        entries |= {(key(text), recipient.id if recipient else None) for text in texts}
        if len(entries) > MOST_ITEMS:
            raise ToolError(f"A list holds {MOST_ITEMS} open items, and this has {len(present)}.")
        said = "Added." if named else "Added to a new list."
        named = named or lists.add(db, asker.here.id, _one_line(list), context.trusted)
        date = Due(*context.planned["due"]) if context.planned["due"] else None
        shared_lists.add(
            db, named, texts, asker.person, trusted=context.trusted, recipient=recipient, due=date
        )
        list_messages.ensure_shown(db, named, asker.here.place, asker.person.language)
        if recipient and recipient.id != asker.person.id:
            is_reachable = chats.reachable(db, recipient.id)
            said += " The person is told in private." if is_reachable else _UNREACHABLE
        return Result(f"{said} The chat shows the list.", quotes=asker.needs([named]))

    return Result(commit=add)


@tool(
    read_only=True,
    inside=True,
    untrusted=False,
    internal=Internal(resource=resources.LISTS, rare=True),
)
def show_list(context: Context, list: str = "") -> Result:
    """Show a list's items, or without a name, which lists there are."""

    def show(db: Db) -> Result:
        asker = _Asker.of(db, context)
        if not (named := asker.find(list)):
            return _overview(db, asker, "There is no such list. " if list else "")
        list_messages.bring_into_sight(db, named, asker.here.place, asker.person.language)
        items = lists.items(db, named.id)
        waiting = [item for item in items if item.done_at is None]
        whose = "a group's" if named.owner is None else "the user's own"
        lines = [f"The list is {whose}, and the chat shows it. Open items: {len(waiting)}"]
        lines += [list_messages.line(db, item) for item in waiting]
        lines += [f"Done: {item.text}" for item in items if item.done_at is not None]
        return Result(
            "\n".join(lines),
            untrusted=not all(item.trusted for item in items),
            quotes=asker.needs([named]),
        )

    return Result(commit=show)


def _overview(db: Db, asker: _Asker, opening: str) -> Result:
    shown = asker.at_hand
    names = [f"#{one.id} {list_messages.title(db, one)}" for one in shown]
    return Result(
        "\n".join([f"{opening}Lists here: {len(shown)}", *names]),
        # A group's title is part of its lists' titles, and a guest may have chosen it.
        untrusted=any(one.owner is None or not one.trusted for one in shown),
        quotes=asker.needs(shown),
    )


def _meant(waiting: Sequence[Item], text: str, asker: Person) -> Item:
    """Return the one open item that has this text, or else contains it."""
    found = [item for item in waiting if key(item.text) == key(text)]
    found = [item for item in found if item.recipient == asker.id] or found
    found = found or [item for item in waiting if key(text) in key(item.text)]
    if len(found) != 1:
        raise ToolError(
            f"Nothing was ticked off, since {text!r} fits {len(found)} open items. show_list "
            "gives their words, and the user can also press an item's button."
        )
    return found[0]


@tool(
    untrusted=False,
    title=N_("Tick this off?"),
    card=lambda given: [
        Field(N_("List"), given["list"]),
        *(Field("", item, block=True) for item in given["items"]),
    ],
    internal=Internal(
        local=True,
        confidential=True,
        resource=resources.LISTS,
        words=lambda given: " ".join(given["items"]),
        rare=True,
    ),
)
def tick_off(context: Context, list: str, items: Texts) -> Result:
    """Mark items on a list as done."""

    def tick(db: Db) -> Result:
        asker = _Asker.of(db, context)
        if not (named := asker.find(list)):
            raise ToolError("There is no such list. show_list without a name gives the names.")
        waiting = lists.open_items(db, named.id)
        meant = [*dict.fromkeys(_meant(waiting, text, asker.person) for text in _texts(items))]
        shared_lists.tick(db, named, meant, asker.person)
        list_messages.ensure_shown(db, named, asker.here.place, asker.person.language)
        left = len(waiting) - len(meant)
        return Result(f"Ticked off. Open items: {left}", quotes=asker.needs([named]))

    return Result(commit=tick)


LIST_TOOLS: list[Tool] = [add_to_list, show_list, tick_off]
