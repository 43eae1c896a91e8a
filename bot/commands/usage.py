"""/usage, which shows the tokens that were used, what they cost and what caching saved."""

import datetime
import logging
from collections.abc import Sequence

from bot.commands.context import CommandContext, Heading, RunningBot, command
from bot.services import spending
from storage import usage
from storage.turns import NextTurn
from storage.usage import Spent
from storage.values import Role
from tools import File, OutcomeUnknown, ToolError
from tools.builtin import chart
from tools.i18n import N_, _, speaking
from tools.i18n.punctuation import labelled
from tools.workers import worker

log = logging.getLogger(__name__)

MOST_PEOPLE = 50


async def _chart(bot: RunningBot, due: NextTurn, _text: str) -> File | None:
    """Draw everyone's tokens by day. Return None if the chart cannot be drawn."""
    days = await bot.store.read(usage.by_day, spending.DAYS)
    labels = [
        f"{datetime.datetime.fromtimestamp(day * usage.DAY, datetime.UTC):%m-%d}" for day in days
    ]
    with speaking(due.requester.language):
        title = _("Tokens by day (UTC)")
        series: list[tuple[str, list[float | None]]] = [(_("Everyone"), list(days.values()))]
    try:
        png = await worker.run(chart.draw, "bar", title, labels, series, seconds=60)
    except (ToolError, OutcomeUnknown) as error:
        log.warning("The chart for /usage could not be drawn: %s", error)
        return None
    return File("usage.png", png)


@command(N_("Tokens and cost"), Heading.SETTINGS, look_up=_chart)
def usage_(context: CommandContext) -> None:
    """Answer with the figures at once. For an admin, it runs again from the queue for the chart."""
    if not context.turn_id:
        _tell_figures(context)
    elif context.role == Role.ADMIN:
        context.reply_privately(context.found or _("I could not draw the chart."))


def _tell_figures(context: CommandContext) -> None:
    db = context.db
    url = context.bot.model_url
    today = usage.today(db)

    def periods(rows: Sequence[Spent]) -> str:
        words = _("Today: {today}\nLast 30 days: {month}")
        totals = words.format(
            today=spending.total([r for r in rows if r.day == today], url),
            month=spending.total(rows, url),
        )
        return f"{totals}\n{spending.caching(rows, url)}".rstrip()

    own = periods(spending.recent(db, context.person.id))
    if context.role != Role.ADMIN:
        budget = _("Your daily budget: {count} tokens", count=f"{context.bot.daily_tokens:,}")
        context.reply(f"{own}\n{budget}")
        return
    by_person = spending.by_person(db, MOST_PEOPLE)
    lines = [own, "", _("Everyone"), periods(spending.recent(db, usage.EVERYONE)), ""]
    for person, rows in by_person:
        lines.append(labelled(f"{person.name} ({person.handle})", spending.total(rows, url)))
    context.reply_privately("\n".join(lines))
    if by_person:
        context.run_in_turn()
