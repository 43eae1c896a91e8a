"""The page that a one-time link leads to, and signing out."""

from aiohttp import web

from bot.console import cookies, rendering
from bot.console.page import Page
from bot.console.visit import Visit
from bot.services import invites, sign_ins
from storage import Db, Store
from storage.sign_ins import LINK_MINUTES
from tools.i18n import _

# A User-Agent also names the browsers and systems that it imitates, so the order matters.
BROWSERS = {
    "Edg": "Edge",
    "OPR/": "Opera",
    "Firefox/": "Firefox",
    "FxiOS/": "Firefox",
    "Chrome/": "Chrome",
    "CriOS/": "Chrome",
    "Safari/": "Safari",
}
SYSTEMS = {name: name for name in ("Android", "iPhone", "iPad", "Windows", "Mac", "Linux")}

# It is in no navigation, and holds the routes that belong to no page.
page = Page("", "", "")


def invitation(status: int = 200, problem: str = "") -> web.Response:
    """Show how to get a link. If the address holds one, the script shows the button instead."""
    values = {"problem": problem, "minutes": LINK_MINUTES, "is_at_link": status == 200}
    return rendering.respond("sign_in.html", status, values)


async def sign_in(request: web.Request, store: Store, typed: str) -> web.Response:
    """Spend a link. Its token stands in for the form's token, which only a sign-in has."""

    def spend(db: Db) -> tuple[str, str] | None:
        use = invites.accept_in_browser if invited else sign_ins.spend_link
        spent = use(db, typed, _browser(request))
        # The browser is about to lose its earlier cookie, so that sign-in ends.
        if spent and (earlier := sign_ins.identify(db, cookies.token_in(request))):
            sign_ins.revoke(db, earlier.sign_in.id, earlier.person)
        return spent

    # Read first, so that a stranger's guesses never hold up the store's one writer.
    invited = await store.read(invites.find_for_browser, typed) is not None
    signed_in = await store.read(sign_ins.identify, cookies.token_in(request))
    if invited and signed_in:
        return invitation(403, _("You are signed in already. That invitation is for a newcomer."))
    link = await store.read(sign_ins.link_in, typed)
    spent = await store.write(spend) if link or invited else None
    if not spent:
        return invitation(403, _("That link has been used, or is too old. Ask for a new one."))
    token, first_page = spent
    response = web.Response(status=303, headers={"Location": first_page})
    cookies.set_token(response, token, request.headers["Origin"].startswith("https:"))
    return response


@page.action("/sign-out")
async def sign_out(visit: Visit) -> web.Response:
    await visit.write(sign_ins.revoke, visit.sign_in.id, visit.person)
    response = visit.redirect(sign_ins.SIGN_IN_PATH)
    cookies.clear_token(response)
    return response


@page.view("/")
async def home(visit: Visit) -> web.Response:
    return visit.redirect(sign_ins.FIRST_PAGE)


def _browser(request: web.Request) -> str:
    agent = request.headers.get("User-Agent", "")
    found = (
        next((name for mark, name in known.items() if mark in agent), "")
        for known in (BROWSERS, SYSTEMS)
    )
    return ", ".join(filter(None, found))
