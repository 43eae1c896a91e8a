"""The protocols for a mailbox and for sending mail, and the types that they use.

A back end only stores and fetches. Parsing MIME, matching watches, detecting loops and making cards
are done above it, in `tools.builtin.mail`. `tests/connections/test_mailbox_contract.py` holds every
back end to these docstrings.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Protocol

from tools.connections.mail_folders import INBOX, Folders
from tools.documents.mail import Mail
from tools.interface import ToolError

# Every summary has at least these headers. Stored digests are made of them, in this order.
HEADERS = ("FROM", "TO", "REPLY-TO", "SUBJECT", "MESSAGE-ID", "IN-REPLY-TO", "REFERENCES")
# A summary also has Cc, and these, which show that a list or a program sent the mail.
BULK_HEADERS = ("LIST-ID", "LIST-POST", "LIST-UNSUBSCRIBE", "PRECEDENCE", "AUTO-SUBMITTED")
LONGEST_THREAD = 30  # Mails.
FINAL_REPLY_SECONDS = 600.0  # How long a server may take to accept a mail (RFC 5321, 4.5.3.2.6).

Refusals = dict[str, str]  # For each refused recipient, the address with the server's reason.


class PointOfNoReturn(Protocol):
    """Awaited just before an effect. A `trace` is stored with the call by the time it returns."""

    def __call__(self, trace: str = "") -> Awaitable[None]: ...


class MailboxUnavailable(ToolError):
    """The mailbox cannot be reached at all. Any other `ToolError` is about one request."""


class LoginRefused(MailboxUnavailable):
    """The server answers, but does not accept the password or the token."""


class NoSuchMail(ToolError):
    """An id is malformed, or its mail is no longer where the id says."""

    def __init__(self, id: str) -> None:
        super().__init__(f"No mail has the id {id[:40]!r} now. It may have moved: search again.")


class SearchUnsupported(ToolError):
    """The server cannot search for these words, so the caller has to look at the mails itself."""


class ThreadIncomplete(ToolError):
    """The server cannot search for a thread. `mails` has the part that was found without it."""

    def __init__(self, mails: list["Summary"]) -> None:
        super().__init__("This server cannot search for threads, so older mails may be missing.")
        self.mails = mails


class MailFlag(StrEnum):
    READ = "read"
    FLAGGED = "flagged"
    ANSWERED = "answered"


@dataclass(frozen=True)
class Query:
    """What to search for. A mail must meet every condition that is given."""

    folder: str = INBOX  # One of `Folders.names`.
    text: str = ""  # Each word must be in the subject, an address, the body or a file's name.
    sender: str = ""  # A part of the sender's name or address.
    since: float = 0  # The earliest arrival, in seconds since 1970.
    unread: bool = False
    to: str = ""  # A part of a name or an address in To or Cc.
    subject: str = ""  # Each word must be in the subject.
    before: float = 0  # If it is not 0, the mail arrived earlier than this.

    @property
    def words(self) -> str:
        """All that the server is asked to find in the mails. It is empty if there is nothing."""
        return " ".join(f"{self.text} {self.sender} {self.to} {self.subject}".split())

    def without_words(self) -> "Query":
        return replace(self, text="", sender="", to="", subject="")

    def covers(self, arrived: float) -> bool:
        """Tell whether a time of arrival is within the period."""
        return arrived >= self.since and not (self.before and arrived >= self.before)

    def matches_headers(self, headers: Mail) -> bool:
        """Tell whether a mail meets the conditions on its sender, recipients and subject."""
        recipients = f"{headers.people('To')}, {headers.people('Cc')}"
        wanted = [(self.sender, headers.sender), (self.to, recipients)]
        wanted += [(word, headers.subject) for word in self.subject.split()]
        return all(" ".join(part.casefold().split()) in whole.casefold() for part, whole in wanted)


@dataclass(frozen=True)
class Summary:
    """A mail without its body."""

    id: str  # The name by which the model and stored requests refer to it.
    folder: str
    arrived: float  # In seconds since 1970.
    size: int  # In bytes.
    flags: frozenset[MailFlag]
    headers: Mail


class Page(NamedTuple):
    """Some of the results of a search."""

    mails: list[Summary]
    has_more: bool
    unreadable: int = 0  # How many mails were left out because the server cannot read them.
    total: int = 0  # How many mails match on all pages, if they were counted.
    is_total_exact: bool = True  # If it is false, at least `total` mails match.


class MailRef(NamedTuple):
    """What a plan stores to find a mail again, even if moving it has changed its id."""

    id: str
    digest: str  # A hash of what a move leaves unchanged. If it is empty, only the id is used.
    message_id: str

    @classmethod
    def of(cls, mail: Summary) -> "MailRef":
        headers = [mail.headers.header(name) for name in HEADERS]
        digest = hashlib.sha256(ascii([mail.arrived, mail.size, headers]).encode()).hexdigest()
        return cls(mail.id, digest[:32], mail.headers.message_id)


class Changes(NamedTuple):
    """One page of the mail that is new in the inbox."""

    mails: list[Summary]  # These have all of their headers.
    cursor: str  # Where to go on from. Only the last page is sure to have moved it forward.


class Mailbox(Protocol):
    """One mailbox. Its methods raise `ToolError`, and reading never marks a mail as read.

    An id keeps working after this object has moved its mail, although the mail may then have a
    newer id too. An id never comes to name another mail.
    """

    @property
    def identity(self) -> str:
        """The server and the user, without a secret. A yes is given for this mailbox only."""

    @property
    def user(self) -> str:
        """The name that it logs in with, which is usually its address."""

    async def folders(self) -> Folders:
        """List the folders that can hold mail."""

    async def create_folder(self, name: str) -> str:
        """Make the folder that `Folders.find_or_name` named, with its parents, unless it exists.

        Returns its name among `Folders.names`, which may have a prefix that the server requires.
        """

    async def search(self, query: Query, limit: int, skip: int = 0, count: bool = False) -> Page:
        """Find up to `limit` mails, newest first, after passing over the `skip` newest matches.

        Raises `SearchUnsupported` if the server cannot search for the query's words. Only with
        `count` is the page sure to have a total, which takes longer.
        """

    async def sent(self, limit: int, to: str = "") -> list[Summary]:
        """List the latest mails in Sent with their To, Cc and Bcc, newest first.

        With `to`, list those for that address. Mails for similar addresses may be among them.
        """

    async def containing(self, mails: Sequence[Summary], text: str) -> list[Summary]:
        """Pick those of the mails that `Query.text` would find. May raise `SearchUnsupported`."""

    async def summaries(self, ids: Sequence[str]) -> list[Summary]:
        """Look mails up, in the order given. Raises `NoSuchMail` unless all are there."""

    async def contents(
        self, mails: Sequence[Summary], limit: int | None = None
    ) -> dict[str, bytes]:
        """Fetch each mail's MIME, or its first `limit` bytes, by id. Deleted mail is left out."""

    async def thread(self, mail: Summary) -> list[Summary]:
        """List a mail and the rest of its thread, oldest first, up to `LONGEST_THREAD` in all.

        Raises `ThreadIncomplete` if only a part of the mailbox could be searched.
        """

    async def locate(self, refs: Sequence[MailRef]) -> list[Summary]:
        """Find where mails are now, whoever moved them. Raises `ToolError` if one is in doubt."""

    async def move(
        self, mails: Sequence[Summary], folder: str, *, may_be_repeat: bool = False
    ) -> None:
        """Move mails to one of `Folders.names`. Raises `OutcomeUnknown` if it fails halfway.

        With `may_be_repeat`, an earlier try may have been cut off. A back end that moves by copying
        then makes no second copy of a mail.
        """

    async def mark(self, mails: Sequence[Summary], flag: MailFlag, is_set: bool) -> None:
        """Set or clear a flag. Raises `OutcomeUnknown` if it fails halfway."""

    async def save_draft(self, content: bytes, point_of_no_return: PointOfNoReturn) -> str:
        """Store MIME as a draft, and return the name of its folder.

        `point_of_no_return` is awaited first. A failure after it raises `OutcomeUnknown`.
        """

    async def cursor(self) -> str:
        """Make a cursor for `changes`, to which all the mail that is in the inbox now is old."""

    def changes(self, cursor: str) -> AsyncIterator[Changes]:
        """Yield the mail that has come to the inbox since the cursor, oldest first.

        There is always at least one page. A cursor is text that only its back end can read, and
        it stays valid across restarts. Old mail that is moved back to the inbox is not new.
        """

    async def inbox_state(self) -> str:
        """Return a token that is cheap to get, and that changes whenever a mail comes."""

    async def wait_for_mail(self, state: str, seconds: float, stop: asyncio.Event) -> str:
        """Wait until the inbox's state differs, `seconds` have passed, or `stop` is set.

        It may also return earlier. Returns the state that the inbox has then.
        """

    def close(self) -> None:
        """End every connection without waiting for the server. A later call connects again."""


class MailSender(Protocol):
    """A way to send mail. It needs no mailbox."""

    @property
    def identity(self) -> str:
        """The server and the user, without a secret. A yes is given for this server only."""

    @property
    def largest_text(self) -> int | None:
        """The most bytes of MIME that a mail may have without its attachments, if that is known."""

    async def send(
        self,
        sender: str,
        recipients: Sequence[str],
        content: bytes,
        point_of_no_return: PointOfNoReturn,
        on_sent: Callable[[Refusals], Awaitable[None]] | None = None,
        *,
        keep_copy: bool = False,
    ) -> Refusals:
        """Send MIME at most once, and return the recipients that the server refused.

        The addresses are bare. A recipient whom the To and Cc headers do not name gets a blind
        copy. `point_of_no_return` is awaited just before the step that lets the mail leave, so
        a back end may retry, or make a draft, until then. `on_sent` is awaited as soon as the mail
        has left. With `keep_copy`, one copy is kept in Sent if there is a mailbox; some services
        keep one in any case.

        A back end that can find the mail again gives `point_of_no_return` a trace, such as the id
        of its draft, for `was_sent`.

        Raises `ToolError` if nothing was sent, and `OutcomeUnknown` if that cannot be told.
        """

    async def was_sent(self, trace: str) -> bool | None:
        """Whether the mail with this trace has left, or None if that cannot be told.

        False means that it has not left and never will, even if the request to send it is still
        on its way. This never sends anything, and it may be cut off and asked again.
        """


def with_bcc(content: bytes, recipients: Sequence[str]) -> bytes:
    """Add a Bcc header for the recipients whom a mail does not name, for its sender's own copy."""
    mail = Mail(content)
    named = {address for header in ("To", "Cc") for _name, address in mail.addresses(header)}
    if blind := [recipient for recipient in recipients if recipient not in named]:
        return ("Bcc: " + ",\r\n ".join(blind) + "\r\n").encode() + content
    return content
