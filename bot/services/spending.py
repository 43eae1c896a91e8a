"""Adds up the tokens that were used and, where the price is known, what they cost."""

import contextlib
import functools
from collections.abc import Sequence
from decimal import Decimal

from storage import Db, people, usage
from storage.ids import PersonId
from storage.people import Person
from storage.traces import Exchange
from storage.usage import Spent
from tools.i18n import _

DAYS = 30


def recent(db: Db, person_id: PersonId) -> list[Spent]:
    """Return the usage of a person, or of `usage.EVERYONE`, in the last 30 days.

    Rows without requests are left out. They carry a budget over at /link off, and cost nothing.
    """
    return [row for row in usage.since(db, usage.today(db) - DAYS + 1, person_id) if row.requests]


def by_person(db: Db, limit: int, skip: int = 0) -> list[tuple[Person, list[Spent]]]:
    """Return people with their usage in the last 30 days, the heaviest user first."""
    found = usage.heaviest(db, usage.today(db) - DAYS + 1, skip, limit)
    return [(people.get(db, person_id), rows) for person_id, rows in found.items()]


def of_request(request: Exchange, url: str) -> Decimal | None:
    """Return one request's list price, if it is known."""
    counts = request.input, request.cached, request.output, request.cache_written
    return _price(Spent(0, usage.EVERYONE, request.model, 1, *counts), url)


def tokens(rows: Sequence[Spent]) -> int:
    """Count the input and output tokens of these rows."""
    return sum(row.input + row.output for row in rows)


def cost(rows: Sequence[Spent], url: str) -> str:
    """Write the rows' list price. It is empty if no price is known, and has a plus if some are."""
    known = [price for row in rows if (price := _price(row, url)) is not None]
    if not known:
        return ""
    return dollars(sum(known, Decimal())) + ("+" if len(known) < len(rows) else "")


def total(rows: Sequence[Spent], url: str) -> str:
    """Put the tokens and their cost into words."""
    count = f"{tokens(rows):,}"
    if money := cost(rows, url):
        return _("{count} tokens, about {money} at list prices", count=count, money=money)
    return _("{count} tokens", count=count)


def cached_share(rows: Sequence[Spent]) -> str:
    """Write how much of the input was read from the server's cache, as a percentage."""
    return f"{sum(row.cached for row in rows) / max(sum(row.input for row in rows), 1):.0%}"


def saving(rows: Sequence[Spent], url: str) -> Decimal:
    """Return what caching saved. Writing to a cache costs extra, so it can be negative."""
    saved = Decimal()
    for row in rows:
        price, uncached = _price(row, url), _price(row._replace(cached=0, cache_written=0), url)
        if price is not None and uncached is not None:
            saved += uncached - price
    return saved


def caching(rows: Sequence[Spent], url: str) -> str:
    """Put into words what the server's cache did, or return nothing if it was not used."""
    if not any(row.cached or row.cache_written for row in rows):
        return ""
    saved = saving(rows, url)
    if saved > 0:
        words = _("Read from the cache: {share} of the input. Caching saved about {money}.")
    elif saved < 0:
        words = _("Read from the cache: {share} of the input. Caching cost about {money} extra.")
    else:
        words = _("Read from the cache: {share} of the input.")
    return words.format(share=cached_share(rows), money=dollars(abs(saved)))


def dollars(amount: Decimal) -> str:
    return f"${amount:.{2 if amount >= 1 else 4}f}"


@functools.lru_cache(maxsize=4096)  # Pricing is slow, and the rows of past days never change.
def _price(row: Spent, url: str) -> Decimal | None:
    """Estimate a row's cost as the price of its average request times the number of requests.

    Pricing the day's sum as one request would be too dear, since very long ones cost more a token.
    """
    import genai_prices

    counts = row.input, row.cached, row.output, row.cache_written
    input, cached, output, written = (round(count / row.requests) for count in counts)
    cached = min(cached, input)
    average = genai_prices.Usage(
        input_tokens=input,
        cache_read_tokens=cached,
        cache_write_tokens=min(written, input - cached),
        output_tokens=output,
    )
    for provider in (url, None):
        with contextlib.suppress(LookupError):
            price = genai_prices.calc_price(average, row.model, provider_api_url=provider)
            return row.requests * price.total_price
    return None
