"""The pages that say why a request failed, and what to do about it."""

from aiohttp import web

from bot.console import rendering
from tools.i18n import _


def foreign_host() -> web.Response:
    words = _(
        "Sayso does not know this address. To use it, an admin must set SAYSO_CONSOLE_URL to it "
        "and restart Sayso."
    )
    return _page(421, _("Unknown address"), words, leads_home=False)


def foreign_form() -> web.Response:
    words = _(
        "Nothing was done, because the form is outdated or came from another site. Load the page "
        "again. Behind a proxy, SAYSO_CONSOLE_URL must be the exact address that you see."
    )
    return _page(403, _("The form was not accepted"), words)


def refusal(words: str) -> web.Response:
    return _page(422, _("That did not work"), words)


def too_large(largest: int) -> web.Response:
    words = _("That is too large. The most that fits here is {count} MB.", count=largest >> 20)
    return _page(413, _("That did not work"), words)


def for_status(status: int) -> web.Response:
    if status == 403:
        return _page(status, _("This is for admins"), _("Ask an admin if you need something here."))
    if status in (404, 405):
        words = _("It may have been removed, or the address may be mistyped.")
        return _page(status, _("There is nothing here"), words)
    if status < 500:
        words = _("Sayso could not read that request. Load the page again.")
    else:
        words = _("The fault is Sayso's, and its log has the details. Try again in a moment.")
    return _page(status, _("That did not work"), words)


def _page(status: int, title: str, words: str, leads_home: bool = True) -> web.Response:
    values = {"title": title, "words": words, "leads_home": leads_home}
    return rendering.respond("error.html", status, values)
