"""One `[[rules]]` entry of sayso.toml."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

import pydantic
from pydantic import BeforeValidator, Field
from yarl import URL

from bot.approval.roles import Seat
from bot.chat.written_ids import OfChat, OfPerson, items
from storage.values import Decide
from tools import Tool
from tools.interface import Arguments


def _patterns(value: Any) -> Any:
    return value.replace(";", ",").split(",") if isinstance(value, str) else value


Patterns = Annotated[
    list[Annotated[str, Field(min_length=1)]], Field(min_length=1), BeforeValidator(_patterns)
]


class Rule(pydantic.BaseModel, extra="forbid", str_strip_whitespace=True, str_to_lower=True):
    tool: Patterns
    destinations: Patterns | None = None
    people: Annotated[list[OfPerson], Field(min_length=1), BeforeValidator(items)] | None = None
    chats: Annotated[list[OfChat], Field(min_length=1), BeforeValidator(items)] | None = None
    # None: the rule only gives its people or chats the tool, which asks as it usually does.
    decide: Annotated[Decide, BeforeValidator(lambda v: str(v).strip().lower())] | None = None
    approvals: pydantic.PositiveInt = 1
    guests: bool = False

    @pydantic.model_validator(mode="after")
    def _sensible(self) -> "Rule":
        if not self.decide and (not self.gives or self.approvals > 1):
            raise ValueError("decide is missing")
        if self.approvals > 1 and self.decide in (Decide.NONE, Decide.NEVER):
            raise ValueError(f'approvals means nothing with decide = "{self.decide}"')
        for pattern in self.destinations or ():
            if "://" in pattern or pattern.startswith("@"):
                raise ValueError(
                    f"destinations takes addresses such as *@example.com and hosts such as "
                    f"example.com, not {pattern}"
                )
        return self

    @property
    def gives(self) -> bool:
        """Whether the rule names people or chats, and so gives them the tool."""
        return bool(self.people or self.chats)

    def holds_for(self, seat: Seat) -> bool:
        is_person = not self.people or any(one.handle in seat.accounts for one in self.people)
        return is_person and (not self.chats or any(one.handle == seat.chat for one in self.chats))

    def names(self, tool: Tool) -> bool:
        return _fits(tool.name, self.tool)

    def covers(self, place: str | None) -> bool:
        """Whether it holds for one of `places`. None stands for a call with no destination."""
        if self.destinations is None:
            return True
        return place is not None and any(_fits(s, self.destinations) for s in _spellings(place))


def places(tool: Tool, arguments: Arguments) -> list[str]:
    """Each address and host that a call can reach."""
    return [hop for place in tool.destinations_of(arguments) for hop in _route(_host(place))]


def _fits(text: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(text.lower(), pattern) for pattern in patterns)


def _host(destination: str) -> str:
    """What rules match a destination by: a URL's host. A broken URL matches only `*`."""
    if "://" not in destination:
        return "" if "/" in destination else destination.rstrip(".")
    try:
        return (URL(destination).host or "").rstrip(".")
    except ValueError:
        return ""


def _route(place: str) -> Iterator[str]:
    """The address, and each one inside it. Mail servers pass a%b@c, b!a@c and "a@b"@c on to a@b."""
    while True:
        yield place
        local = place.rpartition("@")[0].replace('"', "").replace("\\", "")
        if "@" in local:
            place = local
        elif "%" in local:
            place = "@".join(local.rsplit("%", 1))
        elif "!" in local:
            place = "@".join(reversed(local.split("!", 1)))
        else:
            return


def _spellings(place: str) -> set[str]:
    """A domain may be written in its own script, or in ASCII."""
    local, at, domain = place.lower().rpartition("@")
    try:
        url = URL.build(host=domain)
        return {place, f"{local}{at}{url.host}", f"{local}{at}{url.raw_host}"}
    except ValueError:
        return {place}
