"""The interface between Sayso and a chat service.

A platform only translates. The runtime handles ordering, retries, rate limits, previews, resuming a
long message and giving up. A platform's methods raise only subclasses of `PlatformError`.
"""

import contextlib
from collections.abc import Coroutine, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from bot.chat.events import Address, Event, External, MessageId, MessageRef, Past
from bot.chat.markup import Styled, join
from bot.chat.messages import Button, Message, Span
from bot.chat.rates import Windows
from tools.i18n import _

if TYPE_CHECKING:
    from aiohttp.web import RouteDef


class PlatformError(Exception):
    """The base of all errors that a platform raises. Its message must hold no secret."""


class RetryAfter(PlatformError):
    """The request was rate-limited and had no effect. It may be retried after `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"Retry after {seconds} s")
        self.seconds = seconds


class Unavailable(PlatformError):
    """A temporary failure. With `in_doubt`, the request may have taken effect all the same."""

    def __init__(self, cause: str, in_doubt: bool = False) -> None:
        super().__init__(cause)
        self.in_doubt = in_doubt


class WrongToken(Unavailable):
    """The platform refuses Sayso's login. The operator can fix that, so messages stay queued."""


class ChatGone(PlatformError):
    """Sayso may not write to that chat."""


class ChatExposed(ChatGone):
    """Others can now get into what was a private chat. Nothing was sent."""

    def __init__(self, past: Past) -> None:
        super().__init__("The chat is no longer private.")
        self.past = past


class ChatMoved(PlatformError):
    """A group has a new id, or a person has another private chat in place of this one."""

    def __init__(self, new: External) -> None:
        super().__init__(f"The chat is now {new.handle}")
        self.new = new


class MessageGone(PlatformError):
    """The message to be edited was deleted, or can no longer be changed."""


class Refused(PlatformError):
    """A permanent failure. If `connect` or `listen` raises it, the operator sees its message."""


@contextlib.contextmanager
def needing_token() -> Iterator[None]:
    """Make a wrong token a permanent failure, for work that should not wait for a new one."""
    try:
        yield
    except WrongToken as error:
        raise Refused(str(error)) from None


@contextlib.contextmanager
def checking(title: str, url_setting: str) -> Iterator[None]:
    """Turn any failure in `Platform.check` into a `Refused` that tells the operator what to do."""
    try:
        yield
    except WrongToken as error:
        raise Refused(str(error)) from None
    except PlatformError as error:
        words = f"{title} cannot be reached ({error}). Check {url_setting} and HTTPS_PROXY."
        raise Refused(words) from None


def file_withheld(title: str) -> Refused:
    """Make the error that `Platform.download` raises when the platform refuses a file."""
    return Refused(_("{platform} did not give it to me. Please send it again.", platform=title))


@dataclass(frozen=True)
class Limits:
    """What a platform can do, and its rate limits.

    An empty rate means no limit. For `drafts` and `preview_edits`, it means that there are none.
    """

    has_buttons: bool = True
    command_sign: str = "/"  # "!" where the platform's apps keep "/" for themselves.
    resends_safely: bool = False  # `send` is idempotent: a repeated key posts nothing new.
    largest_download: int = 20 << 20  # Bytes.
    largest_upload: int = 50_000_000
    # A long paste, an album or a forward may come in pieces, with nothing to mark the last. After a
    # `bulk` message, or one of `paste_length` characters, a turn waits `paste_seconds` for more.
    paste_length: int = 2**31
    paste_seconds: float = 0
    all_messages: Windows = ()  # This rate is for the whole bot.
    private_messages: Windows = ()  # This rate and the next four apply to each chat separately.
    group_messages: Windows = ()
    drafts: Windows = ()  # A draft is the platform's own way to show an unfinished answer.
    preview_edits: Windows = ()  # Where there are no drafts, a real message is edited instead.
    indicators: Windows = ()  # This is the rate of typing indicators.
    all_previews: Windows = ()  # This rate is for the whole bot.
    indicator_seconds: float = 4  # How soon the typing indicator must be renewed.
    draft_seconds: float = 20  # How soon a draft must be renewed.
    # The languages that the default menus cover. None means all.
    menu_languages: Sequence[str] | None = None


@dataclass(frozen=True)
class Part:
    """A piece of a message that is small enough for the platform to send in one request."""

    body: Styled
    footer: Styled = Styled()  # noqa: RUF009 (It is a tuple.)
    buttons: Sequence[Sequence[Button]] = ()
    reply_to: MessageId | None = None
    asks_reply: bool = False
    file_name: str = ""
    file: bytes | None = None  # With a file, `body` is its caption.
    # When it was queued, and so the earliest that it can have been sent. It is 0 if unknown.
    queued_at: float = 0

    @property
    def whole(self) -> Styled:
        return join([self.body, self.footer])


class MenuItem(NamedTuple):
    command: str
    summary: str  # In English, to be translated.


@dataclass(frozen=True)
class Menu:
    """The commands that a platform's app offers, in private chats and in groups."""

    private: Sequence[MenuItem]
    group: Sequence[MenuItem] = ()
    language: str = ""  # It is set if the menu is for one account.


class Named(NamedTuple):
    """The person or group that a typed id refers to."""

    id: External
    is_group: bool


class Finding(NamedTuple):
    """One row of the table that `sayso doctor` prints."""

    check: str
    verdict: Literal["ok", "warning", "FAILED"]
    found: str
    remedy: str = ""


class Known(NamedTuple):
    """Where to look for missed messages, on a platform that does not queue them."""

    places: Sequence[Address]  # The allowed groups, and each chat and topic with a conversation.
    accounts: Sequence[str]  # Members and admins, who may have written for the first time.


class Inbox(Protocol):
    """What the runtime offers a platform while it listens."""

    async def take(
        self, event_id: str | None, event: Event | None, cursor: str | None = None
    ) -> str:
        """Commit an event, its effects and the cursor in one transaction.

        Events are handled in the order of the calls, and a repeated id is ignored. For a button
        press, the result is a short text to show only to the person who pressed, or "".
        """

    async def cursor(self) -> str | None:
        """Return the last cursor that was committed."""

    async def known(self) -> Known:
        """Return the chats and accounts that may have missed messages."""

    async def is_group(self, chat: External) -> bool:
        """Whether the chat is stored as a group. If so it stays one, however few are in it."""

    async def welcomes(self, account: External) -> bool:
        """Whether to accept this account's invitation to a chat."""

    def pulse(self) -> None:
        """Report that events can reach Sayso. /healthz fails if this is not called for a while."""

    async def alert(self, subject: str, words: str) -> None:
        """Tell the admins, at most once a day for each subject. The words are translated."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a background task. A `PlatformError` from it is ignored."""

    async def idle(self) -> None:
        """Wait until everything that was received has been answered."""


@runtime_checkable
class HasStartLink(Protocol):
    """A platform on which a link can send a command."""

    def start_link(self, code: str) -> str | None:
        """Return a link that sends "/start <code>", or None until the platform is connected."""


class Platform(Protocol):
    """A chat service. A subclass may leave out the methods for webhooks, previews and menus."""

    name: str  # The name in ids, such as "slack".
    title: str  # The name that people see, such as "Slack".
    limits: Limits
    group_notice: str = ""  # What admins must know about groups here. It is translated later.

    async def connect(self) -> str:
        """Log in. Returns Sayso's own name there."""

    async def listen(self, inbox: Inbox) -> None:
        """Pass events to the inbox, confirming each to the service only after `inbox.take`.

        After a temporary error, the runtime calls this again.
        """

    def routes(self, inbox: Inbox) -> Sequence["RouteDef"]:
        """Return the HTTP routes of the platform's webhooks."""
        return ()

    def split(self, message: Message) -> Sequence[Part]:
        """Cut a message into parts. The last part has the footer and the buttons.

        The result must always be the same, since a half-sent message resumes by its parts' numbers.
        Text that looks like a mention or a command must be made harmless.
        """

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        """Send one part. `key` is the same on each retry, so that duplicates can be detected."""

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        """Replace the text and the buttons of one of Sayso's messages."""

    async def delete(self, at: Address, message: MessageId) -> None:
        """Delete one of Sayso's messages."""

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        """Show a draft, or the typing indicator for None. Returns False if the chat cannot."""
        return False

    async def download(self, handle: str) -> bytes:
        """Fetch an attachment. The message of a `Refused` is shown to the person who sent it."""

    async def private_chat(self, account: str) -> Address | None:
        """Find or open a person's private chat. Returns None if that is not possible."""

    async def set_commands(self, menu: Menu, account: str | None) -> None:
        """Set the menu of commands for one account, or the default menu if `account` is None."""
        return

    async def check(self) -> Sequence[Finding]:
        """Check the set-up for `sayso doctor` and the first run. A running bot is unaffected."""

    def identify(self, text: str) -> Named | None:
        """Parse an id that somebody typed. Returns None if it is not one of this platform's."""

    def invitation(self, code: str) -> str:
        """Return instructions for the operator on how to become the admin with "/start <code>"."""
