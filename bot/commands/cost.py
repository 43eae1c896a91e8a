"""/usage: tokens and, where the price is known, money."""

import contextlib
import datetime
import logging
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from bot.commands.context import CommandContext, Services, command
from storage import people, usage
from storage.ids import PersonId
from storage.turns import NextTurn
from storage.usage import Spent
from storage.values import Role
from tools import File, OutcomeUnknown, ToolError
from tools.i18n import N_, _, speaking
from tools.i18n.punctuation import labelled
from tools.workers import worker

log = logging.getLogger(__name__)

DAYS, MOST_PEOPLE = 30, 50


async def _chart(services: Services, due: NextTurn, _text: str) -> File | None:
    """Everyone's tokens by day. None if it cannot be drawn."""
    days = await services.store.read(usage.by_day, DAYS)
    labels = [
        f"{datetime.datetime.fromtimestamp(day * usage.DAY, datetime.UTC):%m-%d}" for day in days
    ]
    with speaking(due.requester.language):
        title, series = _("Tokens by day (UTC)"), [(_("Everyone"), list(days.values()))]
    try:
        png = await worker.run("tools.builtin.chart:draw", "bar", title, labels, series, seconds=60)
    except (ToolError, OutcomeUnknown) as error:
        log.warning("The chart for /usage could not be drawn: %s", error)
        return None
    return File("usage.png", png)


@command(N_("Tokens and cost"), look_up=_chart)
def usage_(context: CommandContext) -> None:
    if not context.turn_id:
        _tell_figures(context)
    elif context.role == Role.ADMIN:
        context.reply_privately(context.found or _("I could not draw the chart."))


def _tell_figures(context: CommandContext) -> None:
    db, url, today = context.db, context.services.model_url, usage.today(context.db)

    def periods(rows: Sequence[Spent]) -> str:
        words = _("Today: {today}\nLast 30 days: {month}")
        return words.format(
            today=_total([r for r in rows if r.day == today], url), month=_total(rows, url)
        )

    def spent(person_id: PersonId | None) -> list[Spent]:
        """Without what an account carried off at /link off, which only its budget counts."""
        return [row for row in usage.since(db, today - DAYS + 1, person_id) if row.requests]

    own = periods(spent(context.person.id))
    if context.role != Role.ADMIN:
        budget = _("Your daily budget: {count} tokens", count=f"{context.services.daily_tokens:,}")
        context.reply(f"{own}\n{budget}")
        return
    by_person: dict[PersonId, list[Spent]] = defaultdict(list)
    for row in spent(None):
        by_person[row.person].append(row)
    lines = [own, "", _("Everyone"), periods(spent(usage.EVERYONE)), ""]
    for person_id in sorted(by_person, key=lambda p: -_tokens(by_person[p]))[:MOST_PEOPLE]:
        person = people.get(db, person_id)
        lines.append(
            labelled(f"{person.name} ({person.handle})", _total(by_person[person_id], url))
        )
    context.reply_privately("\n".join(lines))
    if by_person:
        context.run_in_turn()  # For the chart.


def _tokens(rows: Sequence[Spent]) -> int:
    return sum(row.input + row.output for row in rows)


def _total(rows: Sequence[Spent], url: str) -> str:
    tokens, prices = f"{_tokens(rows):,}", [_price(row, url) for row in rows]
    if not (known := [price for price in prices if price is not None]):
        return _("{count} tokens", count=tokens)
    money = f"${sum(known):.{2 if sum(known) >= 1 else 4}f}" + "+" * (len(known) < len(prices))
    return _("{count} tokens, about {money} at list prices", count=tokens, money=money)


def _price(row: Spent, url: str) -> Decimal | None:
    """Of the day's average request, times their number: a very long one costs more a token."""
    import genai_prices

    input, cached, output = (
        round(count / row.requests) for count in (row.input, row.cached, row.output)
    )
    average = genai_prices.Usage(
        input_tokens=input, cache_read_tokens=min(cached, input), output_tokens=output
    )
    for provider in (url, None):
        with contextlib.suppress(LookupError):
            price = genai_prices.calc_price(average, row.model, provider_api_url=provider)
            return row.requests * price.total_price
    return None
