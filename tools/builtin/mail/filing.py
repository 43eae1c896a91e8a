"""Puts our own mail into the mailbox: a copy of what was sent, or a draft."""

import asyncio
import logging
from collections.abc import Sequence

from imapclient import SEEN, IMAPClient
from yarl import URL

from tools.builtin.mail import searching
from tools.builtin.mail.folders import Folders
from tools.builtin.mail.imap import Mailbox
from tools.documents.mail import Mail

log = logging.getLogger(__name__)

WAIT_SECONDS = 3.0  # A planned stop waits so long for a copy.
# These file a copy themselves, but possibly only after we have looked for one.
SELF_FILING = ("smtp.gmail.com", "smtp.office365.com", "smtp-mail.outlook.com")


class SentCopies:
    """Keeps one copy of each mail in Sent. A failure is only logged: the mail has gone."""

    def __init__(self, mailbox: Mailbox, smtp_url: URL) -> None:
        self._mailbox = mailbox
        same_account = (smtp_url.user or "").lower() == (mailbox.login.url.user or "").lower()
        self._server_files = same_account and smtp_url.host in SELF_FILING
        self._filing: set[asyncio.Task[None]] = set()

    async def file(self, content: bytes, bcc: Sequence[str]) -> None:
        if self._server_files:
            return
        blind = ("Bcc: " + ",\r\n ".join(bcc) + "\r\n").encode() if bcc else b""
        task = asyncio.create_task(self._file(blind + content))
        self._filing.add(task)
        task.add_done_callback(self._filing.discard)
        await asyncio.wait([task], timeout=WAIT_SECONDS)

    async def _file(self, content: bytes) -> None:
        try:
            await self._mailbox.run(lambda client: _append_once(client, content))
        except Exception as error:
            log.warning("A mail was sent, but no copy could be filed: %s", error)


def folder_for(client: IMAPClient, use: str) -> str:
    """The folder for "sent" or "drafts". It is made if the account has none."""
    if not (name := Folders(client).special(use)):
        spaces = client.namespace().personal if client.has_capability("NAMESPACE") else None
        prefix = spaces[0][0] if spaces else ""  # Such as "INBOX."
        name = f"{prefix}{use.title()}"
        client.create_folder(name)
    return name


def _append_once(client: IMAPClient, content: bytes) -> None:
    opened = Folders(client).open(folder_for(client, "sent"))
    latest = f"{max(1, opened.total - searching.FIRST_WINDOW)}:*"
    same = [latest, "HEADER", "Message-ID", searching.term(Mail(content).message_id)]
    if not (opened.total and searching.search(client, same)):
        client.append(opened.name, content, [SEEN])
