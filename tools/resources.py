"""The names of resources. A resource is something private that a person may or may not read.

A person has the resources that their tools give them in a chat. A result names the resources that
it came from, and is shown only to a reader who has them all. The names are stored with results, so
they never change.
"""

from collections.abc import Iterable
from typing import Protocol

_CONNECTION = "connection "
_PRIVATE_LISTS = "lists: "

MEMBERS = "members"  # Every member and admin has it, whatever their tools.
TASKS = "tasks"  # The right to have tasks run.
FILES = "files"  # The conversation's own files.
LIBRARY = "library"  # The documents that all members share.
SKILLS = "skills"  # The skills in the home, and their files.
LISTS = "lists"  # The right to use lists. In a group, it gives that group's.
OWN_LISTS = f"{_PRIVATE_LISTS}own"

MAIL = "mail"  # Whole mails.
MAIL_LIST = "mail list"  # Senders, subjects and folders, as a search shows them.
MAIL_CHANGES = "mail changes"  # What came of moving, marking or drafting a mail.
SENDING = "sending"  # What came of sending a mail.
UNSUBSCRIBING = "unsubscribing"  # What came of leaving a mailing list.
WATCHES = "watches"  # The right to be told of new mail.
FILTERS = "filters"  # The right to have new mail moved.

EVENTS = "events"
BUSY_TIMES = "busy times"
EVENT_CHANGES = "event changes"

CONTACTS = "contacts"
CONTACT_CHANGES = "contact changes"

# The resources of a connection that hold its contents, and not just what came of a change.
CONTENTS = (MAIL, MAIL_LIST, EVENTS, BUSY_TIMES, CONTACTS)

DATABASE = "database"
DATABASE_SCHEMA = "database schema"
DATABASE_CHANGES = "database changes"


def plugin_resource(plugin: str, tool: str) -> str:
    """Rules give a plugin's tools one by one, so each is a resource of its own."""
    return f"plugin {plugin}: {tool}"


def plugin_of(resource: str) -> str:
    """The name of the plugin that a resource belongs to. It is empty for any other resource."""
    is_plugins = resource.startswith("plugin ")
    return resource.removeprefix("plugin ").rpartition(": ")[0] if is_plugins else ""


def own_data(person: int) -> str:
    """What a personal tool told one person. Only that person has it."""
    return f"person {person}"


def group_lists(group: int) -> str:
    """A group's lists, as its members have them in their private chats."""
    return f"{_PRIVATE_LISTS}group {group}"


def through(connection: int | None, resource: str) -> str:
    """A resource such as `MAIL`, in a person's connection. With None, it is that of `main`."""
    return resource if connection is None else f"{_CONNECTION}{connection}: {resource}"


def confidential(resources: Iterable[str]) -> frozenset[str]:
    """Those of the resources that lie in people's own connections, or are lists read in private.

    They are guarded more closely than others. What the model said aloud after reading one is also
    shown only to a reader who has it.
    """
    return frozenset(one for one in resources if one.startswith((_CONNECTION, _PRIVATE_LISTS)))


def quotable(resources: Iterable[str]) -> list[str]:
    """Those of the resources that are the contents of people's connections.

    A note, a reminder or a file that was written with them in view may quote them.
    """
    return sorted(one for one in confidential(resources) if one.partition(": ")[2] in CONTENTS)


def connection_ids(resources: Iterable[str]) -> set[int]:
    """The ids of the people's connections that these resources lie in."""
    names = (one.removeprefix(_CONNECTION) for one in resources if one.startswith(_CONNECTION))
    return {int(name.partition(":")[0]) for name in names}


class StoredFile(Protocol):
    """What the store records of the connections behind a file."""

    @property
    def connection_id(self) -> int | None: ...

    @property
    def quotes(self) -> list[str] | None: ...


def of_file(file: StoredFile) -> frozenset[str]:
    """The resources in people's connections that a reader needs for a file."""
    attached = [] if file.connection_id is None else [through(file.connection_id, MAIL)]
    return frozenset([*attached, *(file.quotes or ())])
