"""The Audit page, which shows what /audit does: who asked, who decided, and what came of it."""

import datetime

from aiohttp import web

from bot.console import rendering
from bot.console.page import Page
from bot.console.paging import Paging
from bot.console.visit import Visit
from bot.services import audit_filters, audit_report
from bot.services.audit_filters import Filters
from bot.services.audit_report import MOST_ROWS, Summary
from bot.services.errors import Refusal
from storage import Db, audit, people, roster
from storage.ids import PersonId
from tools.i18n import N_, _
from tools.support import times

PAGE_SIZE = 25
MOST_CHOICES = 300  # The people whom the filter offers. A person's own page links here too.
TONES = {
    "done": "good",
    "requested": "info",
    "reopened": "info",
    "unknown": "warning",
    "failed": "danger",
    "denied": "danger",
    "refused": "danger",
}

page = Page("/audit", N_("Audit"), "audit", for_admins=True)


async def _filters(visit: Visit) -> Filters:
    """Read the filters in the query. One that cannot be read is an error, never "everything"."""
    query = visit.query
    month = person = None
    if query.get("month"):
        now = datetime.datetime.fromtimestamp(visit.store.clock(), times.zone(visit.person.zone))
        month = audit_filters.month_in(query["month"], now.date())
        if not month:
            raise web.HTTPNotFound
    if query.get("person"):
        person = await visit.read(people.get, PersonId(visit.number("person")))
    if not query.get("tool", "").isprintable():
        raise web.HTTPNotFound
    return Filters(month, person, query.get("tool") or None)


@page.view()
async def show(visit: Visit) -> web.Response:
    filters, zone = await _filters(visit), visit.person.zone
    paging = Paging(visit.url, "part", PAGE_SIZE)

    def find(db: Db) -> list[Summary]:
        ids = audit.beginnings(db, filters.selection(zone), paging.skip, paging.most)
        return audit_report.summaries(db, ids, zone)

    def choices(db: Db) -> dict[str, list[tuple[object, str]]]:
        """Each list also has what was chosen, so that the form always says what is shown."""
        months = [*audit_filters.months_on_record(db, zone), filters.month]
        everybody = [*roster.page(db, "", 0, MOST_CHOICES), filters.person]
        tools = [*sorted(audit.tools(db)), filters.tool]
        return {
            "month": [
                (f"{month:%Y-%m}", rendering.date_as(month, "yMMMM"))
                for month in dict.fromkeys(months)
                if month
            ],
            "person": [
                (one.id, rendering.name_with_id(one)) for one in dict.fromkeys(everybody) if one
            ],
            "tool": [(tool, tool) for tool in dict.fromkeys(tools) if tool],
        }

    return visit.render(
        "audit.html",
        part=paging.part(await visit.read(find)),
        choices=await visit.read(choices),
        filters=filters,
        export=visit.url.without_query_params("part").with_path("/audit/export", keep_query=True),
        tones=TONES,
    )


@page.view("/entry/{id}")
async def show_entry(visit: Visit) -> web.Response:
    ids, zone = [visit.number("id")], visit.person.zone
    if not (entries := await visit.read(audit_report.summaries, ids, zone, in_full=True)):
        raise web.HTTPNotFound
    return visit.render("audit_entry.html", entry=entries[0], tones=TONES)


@page.view("/export")
async def export(visit: Visit) -> web.Response:
    filters, zone = await _filters(visit), visit.person.zone
    ids = await visit.store.read_long(audit.ids, filters.selection(zone), MOST_ROWS + 1)
    if len(ids) > MOST_ROWS:
        raise Refusal(_("That is too much for one file. Add a filter, or use sayso audit."))
    writer, entries = await audit_report.collect(visit.store, ids, zone)
    sheet = await audit_report.spreadsheet(writer, entries, filters.month)
    return visit.download(sheet.name, sheet.content)
