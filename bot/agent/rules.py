"""One `[[rules]]` entry of sayso.toml."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field
from yarl import URL

from tools import Tool
from tools.interface import Arguments

Decide = Literal["none", "requester", "admin", "never"]


def _patterns(value: Any) -> Any:
    return value.replace(";", ",").split(",") if isinstance(value, str) else value


Patterns = Annotated[
    list[Annotated[str, Field(min_length=1)]], Field(min_length=1), BeforeValidator(_patterns)
]


class Rule(pydantic.BaseModel, extra="forbid", str_strip_whitespace=True, str_to_lower=True):
    tool: Patterns
    destinations: Patterns | None = None
    decide: Annotated[Decide, BeforeValidator(lambda value: str(value).strip().lower())]
    approvals: pydantic.PositiveInt = 1
    guests: bool = False

    @pydantic.model_validator(mode="after")
    def _sensible(self) -> "Rule":
        if self.approvals > 1 and self.decide in ("none", "never"):
            raise ValueError(f'approvals means nothing with decide = "{self.decide}"')
        for pattern in self.destinations or ():
            if "://" in pattern or pattern.startswith("@"):
                raise ValueError(
                    f"destinations takes addresses such as *@example.com and hosts such as "
                    f"example.com, not {pattern}"
                )
        return self

    def names(self, tool: Tool) -> bool:
        return _fits(tool.name, self.tool)

    def matches(self, tool: Tool, arguments: Arguments) -> bool:
        if not self.names(tool):
            return False
        if self.destinations is None:
            return True
        places = [_host(place) for place in tool.destinations_of(arguments)]
        return bool(places) and all(_fits(place, self.destinations) for place in places)


def _fits(text: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(text.lower(), pattern) for pattern in patterns)


def _host(destination: str) -> str:
    """A URL counts by its host. One that cannot be parsed fits no pattern but `*`."""
    if "://" not in destination:
        return "" if "/" in destination else destination
    try:
        return (URL(destination).host or "").rstrip(".")
    except ValueError:
        return ""
