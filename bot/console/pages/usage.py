"""The Usage page: a person's own tokens and cost, and for admins everybody's."""

import asyncio
import datetime
import math
from collections.abc import Sequence
from typing import NamedTuple

from aiohttp import web

from bot.console import rendering
from bot.console.page import Page
from bot.console.paging import Paging, Part
from bot.console.visit import Visit
from bot.services import spending
from storage import usage
from storage.ids import PersonId
from storage.usage import Spent
from tools.i18n import N_

PAGE_SIZE = 10  # People. Each of them has a row to price for every day and model.

page = Page("/usage", N_("Usage"), "usage")


class Line(NamedTuple):
    """A row of a table: what a model, a day or a person has used."""

    label: str
    requests: int
    tokens: int
    cached_share: str
    cost: str


class Report(NamedTuple):
    today: Line
    whole: Line
    saving: str  # It is empty if caching made no difference that is known.
    by_model: list[Line]
    by_day: list[Line]  # Every day, the oldest first.
    top: int  # The top of the chart's axis.


def _line(label: str, rows: Sequence[Spent], url: str) -> Line:
    requests = sum(row.requests for row in rows)
    share = spending.cached_share(rows)
    return Line(label, requests, spending.tokens(rows), share, spending.cost(rows, url))


def _report(rows: Sequence[Spent], today: int, url: str) -> Report:
    by_day = []
    for day in range(today - spending.DAYS + 1, today + 1):
        date = datetime.datetime.fromtimestamp(day * usage.DAY, datetime.UTC).date()
        by_day.append(
            _line(rendering.date_as(date, "MMMd"), [r for r in rows if r.day == day], url)
        )
    models = sorted({row.model for row in rows})
    by_model = [_line(model, [r for r in rows if r.model == model], url) for model in models]
    by_model.sort(key=lambda line: -line.tokens)
    saved = spending.saving(rows, url)
    saving = ("−" if saved < 0 else "") + spending.dollars(abs(saved)) if saved else ""
    top = _round_up(max(line.tokens for line in by_day))
    return Report(by_day[-1], _line("", rows, url), saving, by_model, by_day, top)


def _round_up(count: int) -> int:
    """Return a round number that is no less than `count`, and whose half is round too."""
    unit: int = 10 ** (math.floor(math.log10(max(count, 10))) - 1)
    steps = (10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100)
    return next(step * unit for step in steps if step * unit >= count)


async def _read_report(visit: Visit, whose: PersonId) -> Report:
    rows, today = await visit.read(lambda db: (spending.recent(db, whose), usage.today(db)))
    # The first look at prices loads their library, which would hold up every chat.
    return await asyncio.to_thread(_report, rows, today, visit.bot.model_url)


@page.view()
async def show(visit: Visit) -> web.Response:
    report = await _read_report(visit, visit.person.id)
    budget = 0 if visit.is_admin else visit.bot.daily_tokens
    return visit.render("usage.html", report=report, budget=budget, by_person=None)


@page.view("/everyone", for_admins=True)
async def show_everyone(visit: Visit) -> web.Response:
    report = await _read_report(visit, usage.EVERYONE)
    paging = Paging(visit.url, "part", PAGE_SIZE)
    found = await visit.read(spending.by_person, paging.most, paging.skip)
    part, url = paging.part(found), visit.bot.model_url
    lines = await asyncio.to_thread(
        lambda: [_line(rendering.name_with_id(one), rows, url) for one, rows in part.rows]
    )
    by_person = Part(lines, part.previous, part.next)
    return visit.render("usage.html", report=report, budget=0, by_person=by_person)
