"""A mailbox's folders, and what each is used for."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Mapping
from enum import StrEnum

from tools.interface import ToolError

INBOX = "INBOX"  # Every back end gives the inbox this name.
MOST_LISTED = 60
LONGEST_NAME = 200  # Characters in the full name of a new folder.


class FolderUse(StrEnum):
    SENT = "sent"
    DRAFTS = "drafts"
    ARCHIVE = "archive"
    TRASH = "trash"
    JUNK = "junk"
    ALL = "all"  # Gmail has a folder that shows every mail of the other folders again.


# People ask for a folder by these names. They also tell its use if the server does not.
USUAL_NAMES = {
    FolderUse.SENT: ("sent", "sent items", "sent messages", "sent mail", "已发送", "отправленные"),
    FolderUse.DRAFTS: ("drafts", "draft", "草稿箱", "черновики"),
    FolderUse.ARCHIVE: ("archive", "archives", "архив"),
    FolderUse.TRASH: ("trash", "deleted items", "deleted messages", "已删除", "корзина"),
    FolderUse.JUNK: ("junk", "spam", "junk email", "垃圾邮件", "спам"),
}


class NoSuchFolder(ToolError):
    """No folder has the wanted name. The message lists the folders, which may be private."""


class Folders:
    """The folders that a mailbox had when they were listed."""

    def __init__(
        self, declared_uses: Mapping[str, Collection[FolderUse]], separator: str = "/"
    ) -> None:
        """Take each folder's full name, with the uses that the server declares for it.

        `separator` is what the server puts between a folder's name and its parent's.
        """
        self._declared_uses = declared_uses
        self.separator = separator

    @property
    def names(self) -> list[str]:
        return list(self._declared_uses)

    @property
    def listed_names(self) -> list[str]:
        """As many of the names as the model is shown."""
        return self.names[:MOST_LISTED]

    def used_for(self, use: FolderUse) -> str | None:
        """Return the main folder for a use, if there is one."""
        if found := self._all_used_for(use):
            return found[0]
        # Gmail archives a mail by keeping it only in "All Mail".
        return self.used_for(FolderUse.ALL) if use == FolderUse.ARCHIVE else None

    def is_trash(self, name: str) -> bool:
        """Tell whether a folder is a trash folder or lies in one. A mailbox may have several."""
        trashes = self._all_used_for(FolderUse.TRASH)
        if any(name == one or name.startswith((f"{one}/", f"{one}.")) for one in trashes):
            return True
        # A folder that is yet to be made will count as one by its name.
        return re.sub(r"^inbox[./]", "", name.lower()) in USUAL_NAMES[FolderUse.TRASH]

    def find(self, wanted: str) -> str:
        """Return the server's name for the folder that a person means. No name means the inbox."""
        if found := self._match(wanted) or self._match(self._path(self._levels(wanted))):
            return found
        names = ", ".join(self.listed_names)
        raise NoSuchFolder(f"There is no such folder. The folders are: {names}.")

    def find_or_name(self, wanted: str) -> str:
        """Return an existing folder's name, or else the name to give `Mailbox.create_folder`.

        A slash nests folders on every server. Raises `ToolError` if no folder can have that name.
        """
        with contextlib.suppress(NoSuchFolder):
            return self.find(wanted)
        levels = self._levels(wanted)
        if len(wanted) > LONGEST_NAME:
            raise ToolError(f"A folder's name can have at most {LONGEST_NAME} characters.")
        if any(not level.strip(".") for level in levels):
            raise ToolError(f"A folder's name needs text on each side of a / or {self.separator}.")
        has_controls = any(unicodedata.category(one) in ("Cc", "Cs", "Zl", "Zp") for one in wanted)
        if has_controls or {"*", "%"} & set(wanted) or levels[0].startswith(("~", "#")):
            raise ToolError(
                "A folder's name must be one line, without * or %, and cannot begin with ~ or #."
            )
        return self._path(levels)

    def _match(self, wanted: str) -> str | None:
        if wanted in self._declared_uses:
            return wanted
        folded = _folded(wanted.strip() or INBOX)
        # Some servers keep every folder inside the inbox.
        forms = (folded, _folded(f"{INBOX}{self.separator}{folded}"))
        alike, nested = ([name for name in self.names if _folded(name) == f] for f in forms)
        by_use = (self.used_for(use) for use, names in USUAL_NAMES.items() if folded in names)
        return next(filter(None, [*alike, *by_use, *nested]), None)

    def _levels(self, wanted: str) -> list[str]:
        path = unicodedata.normalize("NFC", wanted).replace(self.separator, "/")
        return [level.strip() for level in path.split("/")]

    def _path(self, levels: list[str]) -> str:
        """Join the levels of a name, and spell those that exist as the server does."""
        for depth in range(len(levels) - 1, 0, -1):
            parent = self.separator.join(levels[:depth])
            # A parent that cannot hold mail is known only from the names of its children.
            parents = (self.separator.join(n.split(self.separator)[:depth]) for n in self.names)
            unlisted = (name for name in parents if _folded(name) == _folded(parent))
            if parent and (known := next(unlisted, None) or self._match(parent)):
                return self.separator.join([known, *levels[depth:]])
        return self.separator.join(levels)

    def _all_used_for(self, use: FolderUse) -> list[str]:
        declared = [name for name, uses in self._declared_uses.items() if use in uses]
        usual = [
            name
            for name in self.names
            if re.sub(r"^inbox[./]", "", name.lower()) in USUAL_NAMES.get(use, ())
        ]
        return declared + usual


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
