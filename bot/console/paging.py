"""Splits a long list over several pages, by the `skip` in a view's query."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from yarl import URL

from bot.console.visit import Visit

T = TypeVar("T")


class Part(NamedTuple, Generic[T]):
    """The items on one page, and the addresses of the pages beside it."""

    items: Sequence[T]
    previous: URL | None
    next: URL | None


def skipped(visit: Visit) -> int:
    """Return how many items come before this page."""
    return max(visit.number("skip"), 0) if "skip" in visit.query else 0


def part(visit: Visit, found: Sequence[T], size: int) -> Part[T]:
    """Make a page of the items from `skipped` on. More than `size` mean that another follows."""
    skip = skipped(visit)
    return Part(
        found[:size],
        visit.url.update_query(skip=max(skip - size, 0)) if skip else None,
        visit.url.update_query(skip=skip + size) if len(found) > size else None,
    )
