"""A mailbox's folders, and what each is used for."""

import re
from collections.abc import Collection, Mapping
from enum import StrEnum

from tools.interface import ToolError

INBOX = "INBOX"  # Every back end gives the inbox this name.
MOST_LISTED = 60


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

    def __init__(self, declared_uses: Mapping[str, Collection[FolderUse]]) -> None:
        """Take each folder's full name, with the uses that the server declares for it."""
        self._declared_uses = declared_uses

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
        return any(name == one or name.startswith((f"{one}/", f"{one}.")) for one in trashes)

    def find(self, wanted: str) -> str:
        """Return the server's name for the folder that a person means. No name means the inbox."""
        if wanted in self._declared_uses:
            return wanted
        folded = wanted.strip().casefold() or INBOX.casefold()
        alike = (name for name in self.names if name.casefold() == folded)
        by_use = (self.used_for(use) for use, names in USUAL_NAMES.items() if folded in names)
        if found := next(alike, None) or next(by_use, None):
            return found
        names = ", ".join(self.listed_names)
        raise NoSuchFolder(f"There is no such folder. The folders are: {names}.")

    def _all_used_for(self, use: FolderUse) -> list[str]:
        declared = [name for name, uses in self._declared_uses.items() if use in uses]
        usual = [
            name
            for name in self.names
            if re.sub(r"^inbox[./]", "", name.lower()) in USUAL_NAMES.get(use, ())
        ]
        return declared + usual
