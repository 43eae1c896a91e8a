"""Finding folders, and the ids that name the mails in them."""

import hashlib
import re
import string
from typing import NamedTuple

from imapclient import IMAPClient

from tools.interface import ToolError

INBOX = "INBOX"
MOST_LISTED = 60
# For a server that does not flag its special folders: each flag, and the names that are usual.
USUAL_NAMES = {
    "sent": ("sent", "sent items", "sent messages", "sent mail", "已发送", "отправленные"),
    "drafts": ("drafts", "draft", "草稿箱", "черновики"),
    "archive": ("archive", "archives", "архив"),
    "trash": ("trash", "deleted items", "deleted messages", "已删除", "корзина"),
    "junk": ("junk", "spam", "junk email", "垃圾邮件", "спам"),
}
_ID = re.compile(r"([a-z]{6})[a-z]{5}-([1-9][0-9]{0,9})")


class Opened(NamedTuple):
    """The folder that a client has open."""

    name: str
    validity: int  # UIDVALIDITY. It changes when the server numbers the mails anew.
    total: int  # How many mails it holds.

    def id_of(self, uid: int) -> str:
        return mail_id(self.name, self.validity, uid)


class NoSuchMail(ToolError):
    def __init__(self, id: str) -> None:
        super().__init__(f"No mail has the id {id[:40]!r} now. It may have moved: search again.")


def mail_id(folder: str, validity: int, uid: int) -> str:
    """A mail's name for the model. It fits no mail once that has moved or been numbered anew."""
    return f"{_letters(folder, 6)}{_letters(f'{validity} {folder}', 5)}-{uid}"


def _letters(text: str, count: int) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return "".join(string.ascii_lowercase[byte % 26] for byte in digest[:count])


class NoSuchFolder(ToolError):
    """Its message lists the folders that there are."""


class Folders:
    """The folders that an account has now."""

    def __init__(self, client: IMAPClient) -> None:
        self._client = client
        self._flags: dict[str, set[str]] = {}
        for flags, _separator, name in client.list_folders():
            words = {flag.decode(errors="replace").lstrip("\\").lower() for flag in flags}
            if not words & {"noselect", "nonexistent"}:
                self._flags[INBOX if name.upper() == INBOX else name] = words

    @property
    def names(self) -> list[str]:
        return self.every_name[:MOST_LISTED]

    @property
    def every_name(self) -> list[str]:
        return list(self._flags)

    @property
    def all_mail(self) -> str | None:
        """The folder that shows every mail of the account, as Gmail has one."""
        return next((name for name, flags in self._flags.items() if "all" in flags), None)

    def is_trash(self, name: str) -> bool:
        """Whether it is a trash folder or lies in one. An account may have several."""
        trashes = self._used_for("trash")
        return any(name == one or name.startswith((f"{one}/", f"{one}.")) for one in trashes)

    def special(self, use: str) -> str | None:
        """The folder for one of the uses in `USUAL_NAMES`."""
        # Gmail archives a mail by keeping it in "All Mail" alone.
        return next(iter(self._used_for(use)), self.all_mail if use == "archive" else None)

    def _used_for(self, use: str) -> list[str]:
        flagged = [name for name, flags in self._flags.items() if use in flags]
        usual = [
            name
            for name in self._flags
            if re.sub(r"^inbox[./]", "", name.lower()) in USUAL_NAMES[use]
        ]
        return flagged + usual

    def find(self, wanted: str) -> str:
        """The server's own name for a folder. Only such a name is ever sent back to it."""
        if wanted in self._flags:
            return wanted
        folded = wanted.strip().casefold() or "inbox"
        alike = (name for name in self._flags if name.casefold() == folded)
        special = (self.special(use) for use, names in USUAL_NAMES.items() if folded in names)
        if found := next(alike, None) or next(special, None):
            return found
        raise NoSuchFolder(f"There is no such folder. The folders are: {', '.join(self.names)}.")

    def open(self, name: str, *, write: bool = False) -> Opened:
        state = self._client.select_folder(name, readonly=not write)
        return Opened(name, state[b"UIDVALIDITY"], state[b"EXISTS"])

    def locate(self, id: str) -> tuple[str, int]:
        """The folder and UID in an id. Whether they still hold shows when the folder is open."""
        if parts := _ID.fullmatch(id):
            for name in self._flags:
                if _letters(name, 6) == parts[1] and int(parts[2]) < 2**32:
                    return name, int(parts[2])
        raise NoSuchMail(id)

    def open_at(self, id: str) -> tuple[Opened, int]:
        """Open a mail's folder for reading. Returns the mail's UID too."""
        name, uid = self.locate(id)
        opened = self.open(name)
        if opened.id_of(uid) != id:
            raise NoSuchMail(id)
        return opened, uid
