"""A logged-in IMAP client with its folders, and the ids that name the mails in them."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from tools.connections.ids import letters
from tools.connections.imap.client import Client
from tools.connections.mail_folders import INBOX, Folders, FolderUse
from tools.connections.mailbox import MailboxUnavailable, NoSuchMail
from tools.interface import ToolError

# An id is a hash of the folder, a hash of its UIDVALIDITY, and the UID. Stored requests and
# histories hold ids, so this form must not change.
_ID = re.compile(r"([a-z]{6})[a-z]{5}-([1-9][0-9]{0,9})")


class OpenFolder(NamedTuple):
    """The folder that a client has selected."""

    name: str
    validity: int  # The UIDVALIDITY, which changes when the server renumbers the mails.
    total: int  # How many mails it holds.

    def id_of(self, uid: int) -> str:
        """Make a mail's id. It fits no mail once this one has been moved or renumbered."""
        return f"{letters(self.name, 6)}{letters(f'{self.validity} {self.name}', 5)}-{uid}"


def uid_in(id: str) -> int:
    """Return the UID in an id. Raises `NoSuchMail` if the id is malformed."""
    parts = _ID.fullmatch(id)
    if not parts or int(parts[2]) >= 2**32:
        raise NoSuchMail(id)
    return int(parts[2])


class Session:
    """A client that is lent out for one job. It lists the folders at most once. It blocks."""

    def __init__(self, client: Client, reconnect: Callable[["Session"], None]) -> None:
        self.client = client
        self.unreadable: set[str] = set()  # The ids of mails that the server has failed to read.
        self._reconnect = reconnect

    def resume(self, folder: OpenFolder) -> None:
        """Go on reading a folder over a new connection, after the server has hung up."""
        self._reconnect(self)
        if self.open(folder.name).validity != folder.validity:
            raise MailboxUnavailable("The server renumbered the folder while it was being read.")

    @functools.cached_property
    def folders(self) -> Folders:
        uses = {}
        separator = "/"
        for flags, delimiter, name in self.client.list_folders():
            if delimiter and name.upper() == INBOX:
                separator = delimiter.decode()
            words = {flag.decode(errors="replace").lstrip("\\").lower() for flag in flags}
            if not words & {"noselect", "nonexistent"}:
                usual_name = INBOX if name.upper() == INBOX else name
                uses[usual_name] = [use for use in FolderUse if use in words]
        return Folders(uses, separator)

    def require(self, folder: str) -> None:
        """Raise unless the server has listed this name. No other name may go into a command."""
        if folder != INBOX and folder not in self.folders.names:
            raise ToolError(f"The folder {folder} is gone.")

    def open(self, folder: str, *, write: bool = False) -> OpenFolder:
        self.require(folder)
        state = self.client.select_folder(folder, readonly=not write)
        return OpenFolder(folder, state[b"UIDVALIDITY"], state[b"EXISTS"])

    def folder_in(self, id: str) -> str:
        """Return the folder that an id names. The mail may no longer be there."""
        if parts := _ID.fullmatch(id):
            for name in self.folders.names:
                if letters(name, 6) == parts[1]:
                    return name
        raise NoSuchMail(id)

    def find_or_create(self, use: FolderUse) -> str:
        """Return the folder for a use, after creating it if the mailbox has none."""
        if name := self.folders.used_for(use):
            return name
        return self.create(use.title())

    def create(self, name: str) -> str:
        """Make a folder among the user's own, and return its full name."""
        client = self.client
        namespaces = client.namespace().personal if client.has_capability("NAMESPACE") else None
        prefix = namespaces[0][0] if namespaces else ""  # Some servers want "INBOX." here.
        name = prefix + name.removeprefix(prefix)
        client.create_folder(name)
        del self.folders  # They are listed again when they are next needed.
        return name
