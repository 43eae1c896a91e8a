"""The Waiting page."""

from aiohttp import web

from bot.console.page import Page
from bot.console.visit import Visit
from storage import Db
from storage.people import Person
from tools.i18n import N_


def count_waiting(db: Db, person: Person) -> int:
    """Count the requests that this person may decide, for the navigation."""
    return 0


page = Page("/waiting", N_("Waiting"), "waiting", count=count_waiting)


@page.view()
async def show(visit: Visit) -> web.Response:
    return visit.render("waiting.html")
