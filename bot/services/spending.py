"""Adds up the tokens that were used and, where the price is known, what they cost."""

import contextlib
from collections.abc import Sequence
from decimal import Decimal

from storage import Db, usage
from storage.ids import PersonId
from storage.traces import Exchange
from storage.usage import Spent
from tools.i18n import _

DAYS = 30


def recent(db: Db, person_id: PersonId | None) -> list[Spent]:
    """Return a person's usage in the last 30 days, or each person's if none is named.

    Rows without requests are left out. They carry a budget over at /link off, and cost nothing.
    """
    return [row for row in usage.since(db, usage.today(db) - DAYS + 1, person_id) if row.requests]


def of_request(request: Exchange, url: str) -> Decimal | None:
    """Return one request's list price, if it is known."""
    counts = request.input, request.cached, request.output, request.cache_written
    return _price(Spent(0, usage.EVERYONE, request.model, 1, *counts), url)


def tokens(rows: Sequence[Spent]) -> int:
    """Count the input and output tokens of these rows."""
    return sum(row.input + row.output for row in rows)


def total(rows: Sequence[Spent], url: str) -> str:
    """Put the tokens and their cost into words. A plus sign means that some prices are unknown."""
    count = f"{tokens(rows):,}"
    known = [price for row in rows if (price := _price(row, url)) is not None]
    if not known:
        return _("{count} tokens", count=count)
    money = _dollars(sum(known, Decimal()))
    if len(known) < len(rows):
        money += "+"
    return _("{count} tokens, about {money} at list prices", count=count, money=money)


def caching(rows: Sequence[Spent], url: str) -> str:
    """Put into words what the server's cache did, or return nothing if it was not used.

    The saving is net of the surcharge for writing to the cache, so it can be negative.
    """
    if not any(row.cached or row.cache_written for row in rows):
        return ""
    share = f"{sum(row.cached for row in rows) / max(sum(row.input for row in rows), 1):.0%}"
    saved = Decimal()
    for row in rows:
        price, uncached = _price(row, url), _price(row._replace(cached=0, cache_written=0), url)
        if price is not None and uncached is not None:
            saved += uncached - price
    if saved > 0:
        words = _("Read from the cache: {share} of the input. Caching saved about {money}.")
    elif saved < 0:
        words = _("Read from the cache: {share} of the input. Caching cost about {money} extra.")
    else:
        words = _("Read from the cache: {share} of the input.")
    return words.format(share=share, money=_dollars(abs(saved)))


def _dollars(amount: Decimal) -> str:
    return f"${amount:.{2 if amount >= 1 else 4}f}"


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
