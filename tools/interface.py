"""The one shape that every tool has, wherever it came from."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from storage import Db, Store

Arguments = dict[str, Any]


class ToolError(Exception):
    """The call failed and had no effect. The message is for the model: say what to do instead."""


class InvalidArguments(ToolError):
    """The arguments do not fit the tool's schema."""


class OutcomeUnknown(Exception):
    """The effect may or may not have happened. Nothing will try it again by itself."""


class Field(NamedTuple):
    """One line of a card, or with `block` a quoted passage."""

    label: str
    value: str
    block: bool = False


class Source(NamedTuple):
    """A link that is shown under the answer."""

    title: str
    url: str

    @classmethod
    def page(cls, title: str, url: str) -> "Source":
        """A page chooses its own title, so its host is shown beside it."""
        host = urlsplit(url).hostname
        return cls(f"{title[:80]} ({host})" if title else str(host), url)


@dataclass(frozen=True)
class File:
    """A file for the chat."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Result:
    """What a tool returns when it has more than text or data for the model."""

    text: str = ""
    files: Sequence[File] = ()
    sources: Sequence[Source] = ()
    receipt: str = ""  # Words for the person, shown as they are.
    display: str = ""  # The same, in a fixed-width font.
    links: Sequence[str] = ()  # URLs that it came across, which may then be fetched freely.
    # A `local` tool's effect. It commits together with the outcome, and returns the real result.
    commit: "Callable[[Db], Result] | None" = None


@dataclass(frozen=True)
class Requester:
    id: int
    name: str
    role: str
    language: str = ""


@dataclass
class Context:
    """Who is asking, and where. A tool gets it by taking a parameter of this type."""

    requester: Requester
    conversation: int
    store: "Store" = field(repr=False)
    asked_at: float = 0  # After an outage or a late yes, that is long before now.
    on_point_of_no_return: Callable[[], Awaitable[None]] | None = field(default=None, repr=False)

    async def point_of_no_return(self) -> None:
        """Await this just before the effect, in a tool with `marks_point_of_no_return`.

        Until then, a call that is cut off simply runs again. This raises `ToolError` if the call
        may no longer act, and it starts the tool's `timeout` afresh.
        """
        if self.on_point_of_no_return:
            await self.on_point_of_no_return()


@dataclass(frozen=True)
class Tool:
    """`tools.declare.Options` explains the fields that have defaults."""

    name: str
    description: str
    parameters: dict[str, Any]  # A JSON Schema.
    # Returns the arguments exactly as they will be shown, stored and run.
    validate: Callable[[Arguments], Arguments]
    run: Callable[[Context, Arguments], Awaitable[Result]]
    read_only: bool = False
    guests: bool = False
    destinations: Sequence[str] = ()
    title: str = ""
    card: Callable[[Arguments], Sequence[Field]] | None = None
    timeout: float = 60
    untrusted: bool = True
    needs_admin: bool = False
    fetches: bool = False
    plants: bool = False
    attaches: str = ""
    with_files: bool = False
    local: bool = False
    schedules: bool = False
    status: str = ""
    marks_point_of_no_return: bool = False
    depends_on: Mapping[str, str] = field(default_factory=dict, repr=False)
    plugin: str = ""  # Empty for a built-in tool.
    origin: str = ""  # What the plugin itself calls it.

    @property
    def acts(self) -> bool:
        """Whether it has an effect outside Sayso's own rows."""
        return not (self.read_only or self.local)

    def destinations_of(self, arguments: Arguments) -> list[str]:
        """Each address or URL by itself, however the arguments list them."""
        found: list[str] = []
        for item in _leaves([arguments.get(name) for name in self.destinations]):
            text = "" if item is None else str(item).strip()
            if self.fetches and text:
                found.append(text if "://" in text else f"https://{text}")
            elif "@" in text and "://" not in text:
                for piece in re.split(r"[,;]", text):
                    found += re.sub(r"^[^<>@]*<(.*)>\s*$", r"\1", piece).split()
            elif text:
                found.append(text)
        return list(dict.fromkeys(found))


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, list | dict):
        return [
            leaf
            for item in (value if isinstance(value, list) else value.values())
            for leaf in _leaves(item)
        ]
    return [value]
