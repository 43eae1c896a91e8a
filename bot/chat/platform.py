"""The seam between Sayso and a chat service.

A platform only translates. Order, retries, rates, resuming a long message, previews and giving up
are the runtime's. Its methods raise only the subclasses of `PlatformError`.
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
    """Its message holds no secret."""


class RetryAfter(PlatformError):
    """Nothing happened, and the platform says how long to wait."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"Retry after {seconds} s")
        self.seconds = seconds


class Unavailable(PlatformError):
    """It may work later. With `in_doubt`, it may also have worked this time."""

    def __init__(self, cause: str, in_doubt: bool = False) -> None:
        super().__init__(cause)
        self.in_doubt = in_doubt


class WrongToken(Unavailable):
    """The platform refuses Sayso's login. The operator can mend that, so messages wait."""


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
    """Trying again cannot help. From `connect` or `listen`, the message is for the operator."""


@contextlib.contextmanager
def needing_token() -> Iterator[None]:
    """For work that ends if the token is wrong, instead of waiting for a better one."""
    try:
        yield
    except WrongToken as error:
        raise Refused(str(error)) from None


@contextlib.contextmanager
def checking(title: str, url_setting: str) -> Iterator[None]:
    """For `check`: any failure becomes a refusal that tells the operator what to look at."""
    try:
        yield
    except WrongToken as error:
        raise Refused(str(error)) from None
    except PlatformError as error:
        words = f"{title} cannot be reached ({error}). Check {url_setting} and HTTPS_PROXY."
        raise Refused(words) from None


def file_withheld(title: str) -> Refused:
    """For `download`, when the platform does not hand a file over."""
    return Refused(_("{platform} did not give it to me. Please send it again.", platform=title))


@dataclass(frozen=True)
class Limits:
    """A rate of () means no limit, except for previews, where it means that there are none."""

    has_buttons: bool = True
    command_sign: str = "/"  # "!" where the platform's apps keep "/" for themselves.
    resends_safely: bool = False  # `send` makes one message of any number with the same key.
    largest_download: int = 20 << 20  # Bytes.
    largest_upload: int = 50_000_000
    # A long paste, an album or a forward may come in pieces, with nothing to mark the last. After a
    # message of this many characters, or a `bulk` one, a turn waits so many seconds for the next.
    paste_length: int = 2**31
    paste_seconds: float = 0
    all_messages: Windows = ()
    private_messages: Windows = ()  # In each chat, as are the next four.
    group_messages: Windows = ()
    drafts: Windows = ()
    preview_edits: Windows = ()  # Where there are no drafts: a real message that is edited.
    indicators: Windows = ()
    all_previews: Windows = ()
    indicator_seconds: float = 4  # How soon the typing indicator must be renewed.
    draft_seconds: float = 20  # How soon a draft must be.
    menu_languages: Sequence[str] | None = None  # Those that its usual menus cover, if not all.


@dataclass(frozen=True)
class Part:
    """As much of a message as the platform takes at once."""

    body: Styled
    footer: Styled = Styled()  # noqa: RUF009 (It is a tuple.)
    buttons: Sequence[Sequence[Button]] = ()
    reply_to: MessageId | None = None
    asks_reply: bool = False
    file_name: str = ""
    file: bytes | None = None  # With a file, `body` is its caption.
    queued_at: float = 0  # No try at sending it came before this time. 0 if it is not known.

    @property
    def whole(self) -> Styled:
        return join([self.body, self.footer])


class MenuItem(NamedTuple):
    command: str
    summary: str  # In English, to be translated.


@dataclass(frozen=True)
class Menu:
    private: Sequence[MenuItem]
    group: Sequence[MenuItem] = ()
    language: str = ""  # Of the one account that it is for.


class Named(NamedTuple):
    """What an id that an admin typed stands for."""

    id: External
    is_group: bool


class Finding(NamedTuple):
    """One row of the doctor's table."""

    check: str
    verdict: Literal["ok", "warning", "FAILED"]
    found: str
    remedy: str = ""


class Known(NamedTuple):
    """Where a platform that keeps no queue looks for what came while Sayso was down."""

    places: Sequence[Address]  # The allowed groups, and each chat and topic that has talk.
    accounts: Sequence[str]  # Members and admins, who may have written for the first time.


class Inbox(Protocol):
    async def take(
        self, event_id: str | None, event: Event | None, cursor: str | None = None
    ) -> str:
        """Commits an event, its effect and the cursor together. An id counts once.

        Events are taken in the order of the calls. Returns words for the presser alone, if any.
        """

    async def cursor(self) -> str | None:
        """The last one that was committed."""

    async def known(self) -> Known: ...

    async def is_group(self, chat: External) -> bool:
        """Whether it is on record as a group. It then stays one, however few are in it."""

    async def welcomes(self, account: External) -> bool:
        """Whether to accept their invitation to a chat."""

    def pulse(self) -> None:
        """A sign that events can reach Sayso, for /healthz."""

    async def alert(self, subject: str, words: str) -> None:
        """Tell the admins, at most once a day for a subject. The words get translated."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something that nobody waits for. A `PlatformError` from it is ignored."""

    async def idle(self) -> None:
        """Returns once all that was taken in has been answered."""


@runtime_checkable
class HasStartLink(Protocol):
    """A platform on which a link can send a command."""

    def start_link(self, code: str) -> str | None:
        """A link that sends "/start <code>". None until the platform is connected."""


class Platform(Protocol):
    """A class that inherits from this may leave out the webhooks, previews and menus."""

    name: str  # As it stands in ids.
    title: str  # As people write it.
    limits: Limits
    group_notice: str = ""  # What admins must know of groups here, to be translated.

    async def connect(self) -> str:
        """Log in. Returns Sayso's own name there."""

    async def listen(self, inbox: Inbox) -> None:
        """Confirms an event only after `inbox.take`. After a passing error it is called again."""

    def routes(self, inbox: Inbox) -> Sequence["RouteDef"]:
        """For webhooks."""
        return ()

    def split(self, message: Message) -> Sequence[Part]:
        """Always the same for a message, since a half-sent one resumes by its parts' numbers.

        It defuses mentions and commands. The last part has the footer and the buttons.
        """

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        """`key` is the same each time that this part is tried."""

    async def edit(self, at: Address, message: MessageId, part: Part) -> None: ...

    async def delete(self, at: Address, message: MessageId) -> None: ...

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        """Show a draft, or with None the typing indicator. False if that chat has no such thing."""
        return False

    async def download(self, handle: str) -> bytes:
        """A refusal's message is for the sender, in their language."""

    async def private_chat(self, account: str) -> Address | None: ...

    async def set_commands(self, menu: Menu, account: str | None) -> None:
        """For one account, or with None for everybody else."""
        return

    async def check(self) -> Sequence[Finding]:
        """For the doctor and the first run. It disturbs no running bot."""

    def identify(self, text: str) -> Named | None:
        """What a typed id means, if it is one of this platform's."""

    def invitation(self, code: str) -> str:
        """Words that tell the operator how to send "/start <code>" and so become the admin."""
