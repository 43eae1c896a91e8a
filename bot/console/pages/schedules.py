"""The Schedules page: reminders, tasks, watches, filters, standing yeses and lists."""

import datetime
from functools import partial
from typing import Any

from aiohttp import web

from bot.console import rendering
from bot.console.page import Page
from bot.console.paging import Paging
from bot.console.visit import Visit
from bot.services import shared_lists
from bot.services.schedule_overview import Overview, ShownList
from storage import Db, lists
from storage.chats import Chat
from storage.ids import WEB, ItemId, ListId
from storage.keys import FOR_SCRIPTS
from storage.lists import Item
from tools.builtin.reminder_words import how_often, when
from tools.i18n import N_, _

page = Page("/schedules", N_("Schedules"), "schedules")

ENTRIES, LISTS, ITEMS = 15, 10, 8  # How many are shown at once. A list's own view has all items.
_SHOWN = web.RequestKey[dict[str, Any]]("schedules")


def _overview(db: Db, visit: Visit) -> Overview:
    return Overview(db, visit.bot.policy, visit.person, visit.chat)


def _everything(db: Db, visit: Visit) -> dict[str, Any]:
    """Read what the page shows. The time in it keeps words such as "in 5 minutes" up to date."""
    overview = _overview(db, visit)
    own, others = Paging(visit.url, "own", ENTRIES), Paging(visit.url, "groups", ENTRIES)
    yeses, some_lists = Paging(visit.url, "yeses", ENTRIES), Paging(visit.url, "lists", LISTS)
    private = Paging(visit.url, "private", ENTRIES)
    in_reach = overview.lists_in_reach()
    chosen = [*in_reach.items()][some_lists.skip :][: some_lists.most]
    shown = overview.shown(chosen, ITEMS)
    given = overview.given_items(named for named, is_at_hand in in_reach.items() if is_at_hand)
    return {
        "now": db.now // 60 * 60,
        "own": own.part(overview.own(own.skip, own.most)),
        "others": others.part(overview.of_groups(others.skip, others.most)),
        "private": private.part(overview.private_counts(private.skip, private.most)),
        "yeses": yeses.part(overview.standing_yeses(yeses.skip, yeses.most)),
        "lists": some_lists.part(shown),
        "given": given,
        "has_lists": overview.has_lists(),
        **_about_items(overview, [*given, *(item for one in shown for item in one.items)]),
    }


def _version(db: Db, visit: Visit) -> object:
    """The page's version is all that it shows. The view, which runs next, reuses this reading."""
    visit.request[_SHOWN] = _everything(db, visit)
    return visit.request[_SHOWN]


def _one_list(db: Db, visit: Visit) -> dict[str, Any]:
    overview, number = _overview(db, visit), visit.number("list")
    chosen = [one for one in overview.lists_in_reach().items() if one[0].id == number]
    if not chosen:
        raise web.HTTPNotFound
    shown: ShownList = overview.shown(chosen, shared_lists.MOST_ITEMS)[0]
    done = [item for item in lists.items(db, shown.named.id) if item.done_at is not None]
    now = db.now // 60 * 60
    return {"now": now, "shown": shown, "done": done, **_about_items(overview, shown.items)}


def _about_items(overview: Overview, items: list[Item]) -> dict[str, Any]:
    named = (one for item in items for one in (item.author, item.recipient) if one is not None)
    return {
        "names": {one: overview.name(one) for one in named},
        "may_add": overview.may_add_items(),
        "longest_item": shared_lists.LONGEST_ITEM,
    }


@page.view(version=_version)
async def show(visit: Visit) -> web.Response:
    found = visit.request[_SHOWN]
    wording = {"when": when, "how_often": how_often, "place_of": _place}
    return visit.render("schedules.html", **found, **wording, soon=partial(_soon, found["now"]))


@page.view("/lists/{list}", version=_one_list)
async def show_list(visit: Visit) -> web.Response:
    return visit.render("schedules_list.html", **await visit.read(_one_list, visit))


@page.action("/cancel")
async def cancel(visit: Visit) -> web.Response:
    number = visit.number("id")
    await visit.write(lambda db: _overview(db, visit).cancel(number))
    return visit.redirect(notice=_("Number {number} is cancelled.", number=number))


@page.action("/revoke")
async def revoke(visit: Visit) -> web.Response:
    number = visit.number("id")
    await visit.write(lambda db: _overview(db, visit).revoke(number))
    return visit.redirect(notice=_("Standing yes {number} is revoked.", number=number))


@page.action("/tick")
async def tick(visit: Visit) -> web.Response:
    item = ItemId(visit.number("item"))
    await visit.write(shared_lists.tick_by_number, visit.bot.policy, item, visit.person, visit.chat)
    return visit.redirect(notice=_("Ticked off."))


@page.action("/add")
async def add(visit: Visit) -> web.Response:
    named, policy = ListId(visit.number("list")), visit.bot.policy
    visit.require("text")
    text = await visit.words("text")
    await visit.write(shared_lists.add_by_hand, policy, named, text, visit.person, visit.chat)
    return visit.redirect(notice=_("Added."))


def _place(chat: Chat) -> str:
    """Name the chat in which something was set."""
    if chat.is_group:
        return chat.label
    if chat.platform in FOR_SCRIPTS:
        return _("Script: {name}", name=chat.label)
    return _("Web chat") if chat.platform == WEB else chat.platform.capitalize()


def _soon(now: float, due: float) -> str:
    """Say how long it is until a time, such as "in 3 hours"."""
    from babel.dates import format_timedelta

    left = datetime.timedelta(seconds=max(due - now, 60))
    locale = rendering.locale()
    return format_timedelta(left, granularity="minute", add_direction=True, locale=locale)
