"""The part of the Settings page where people manage their own sign-ins and API keys."""

import json
import shlex

from aiohttp import web
from yarl import URL

from bot.console.pages.settings import page
from bot.console.visit import FieldRefusal, Visit
from bot.services import invites, keys, sign_ins
from bot.services.errors import Refusal
from storage import Db
from storage import keys as key_rows
from storage import sign_ins as sign_in_rows
from tools.connections.login import is_loopback
from tools.i18n import _


@page.view("/access")
async def show(visit: Visit) -> web.Response:
    return await _render(visit)


async def _render(visit: Visit, key: str = "", link: str = "") -> web.Response:
    person = visit.person
    return visit.render(
        "settings_access.html",
        sign_ins=[(None, one) for one in await visit.read(sign_in_rows.of, person.id)],
        keys=[(None, one) for one in await visit.read(key_rows.of, person.id)],
        is_browser_only=await visit.read(invites.is_browser_only, person),
        longest_name=invites.LONGEST_NAME,
        minutes=sign_in_rows.LINK_MINUTES,
        days=sign_in_rows.SIGN_IN_DAYS,
        new_key=key,
        curl=_curl(visit.running.settings.console_origin, key),
        new_link=link,
        is_local=is_loopback(URL(link).host or ""),
    )


def _curl(origin: str, key: str) -> str:
    """Write a command that tries a key."""
    body = json.dumps({"model": "sayso", "messages": [{"role": "user", "content": "Hello"}]})
    words = [
        ["curl", f"{origin}/v1/chat/completions"],
        ["-H", f"Authorization: Bearer {key}"],
        ["-H", "Content-Type: application/json"],
        ["-d", body],
    ]
    return " \\\n  ".join(map(shlex.join, words))


@page.action("/access/name")
async def choose_name(visit: Visit) -> web.Response:
    await visit.write(invites.choose_name, visit.person, await visit.words("name"))
    return visit.redirect("" if visit.person.name else sign_ins.FIRST_PAGE, _("Saved."))


@page.action("/access/link")
async def make_link(visit: Visit) -> web.Response:
    """Give a sign-in link to somebody who has no chat in which to write /console."""

    def make(db: Db) -> str:
        if not invites.is_browser_only(db, visit.person):
            raise web.HTTPForbidden
        origin = visit.running.settings.console_origin
        return sign_ins.new_link(db, origin, visit.person, platform=visit.sign_in.platform)

    return await _render(visit, link=await visit.write(make))


@page.action("/access/end-sign-in")
async def end_sign_in(visit: Visit) -> web.Response:
    sign_in_id = visit.number("sign_in")

    def end(db: Db) -> None:
        found = sign_in_rows.get(db, sign_in_id)
        if not found or not (visit.is_admin or found.person_id == visit.person.id):
            raise Refusal(_("That has changed meanwhile. Look again."))
        sign_ins.revoke(db, found.id, visit.person)

    await visit.write(end)
    return visit.redirect(notice=_("That browser is signed out."))


@page.action("/access/add-key")
async def add_key(visit: Visit) -> web.Response:
    try:
        key = await visit.write(keys.add, visit.person, visit.text("name"), visit.person)
    except Refusal as refusal:
        raise FieldRefusal("name", str(refusal)) from None
    return await _render(visit, key=key)


@page.action("/access/revoke-key")
async def revoke_key(visit: Visit) -> web.Response:
    key_id = visit.number("key")

    def revoke(db: Db) -> str:
        if not (
            key := next((k for k in keys.visible_to(db, visit.person) if k.id == key_id), None)
        ):
            raise Refusal(_("That has changed meanwhile. Look again."))
        keys.revoke(db, key, visit.person)
        return _("The key {name} is revoked.", name=key.name)

    return visit.redirect(notice=await visit.write(revoke))
