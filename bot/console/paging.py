"""Cuts a long list into parts, which a parameter of the view's address chooses between."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from yarl import URL

T = TypeVar("T")


@dataclass(frozen=True)
class Part(Generic[T]):
    """The rows to show, and the addresses of the parts beside them, if there are any."""

    rows: Sequence[T]
    previous: str
    next: str


@dataclass(frozen=True)
class Paging:
    url: URL
    parameter: str  # It holds the part's number, from 1.
    size: int

    @property
    def number(self) -> int:
        written = self.url.query.get(self.parameter, "")
        return int(written) if re.fullmatch(r"[1-9][0-9]{0,5}", written) else 1

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size

    @property
    def most(self) -> int:
        """How many rows to read. One more than is shown tells whether a next part exists."""
        return self.size + 1

    def part(self, rows: Sequence[T]) -> Part[T]:
        """Make the part from the rows that were read with `skip` and `most`."""
        previous = self._address(self.number - 1) if self.number > 1 else ""
        following = self._address(self.number + 1) if len(rows) > self.size else ""
        return Part(rows[: self.size], previous, following)

    def _address(self, number: int) -> str:
        return str(self.url.update_query({self.parameter: number}))
