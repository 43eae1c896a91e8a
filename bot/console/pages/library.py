"""The Library page."""

from aiohttp import web

from bot.console.page import Page
from bot.console.visit import Visit
from tools.i18n import N_

page = Page("/library", N_("Library"), "library")


@page.view()
async def show(visit: Visit) -> web.Response:
    return visit.render("library.html")
