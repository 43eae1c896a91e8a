"""The People page: who is in, invitations, groups, sign-ins and keys, and the rules."""

from typing import NamedTuple

from aiohttp import web
from yarl import URL

from bot.approval.roles import NAMES, accounts_of
from bot.console.page import Page
from bot.console.paging import Paging
from bot.console.visit import FieldRefusal, Visit
from bot.services import access, invites, keys, rule_words, sign_ins
from bot.services.errors import Refusal
from storage import Db, chats, invitations, people, roster
from storage import keys as key_rows
from storage import sign_ins as sign_in_rows
from storage.chats import Chat
from storage.ids import External
from storage.people import Person
from storage.values import Role
from tools.connections.login import is_loopback
from tools.i18n import N_, _

PAGE_SIZE = 50
MOST_STRANGERS = 20
ROLES = {
    Role.ADMIN: N_("Also lets people in, changes the settings and reads the audit."),
    Role.MEMBER: N_("Talks with Sayso in private and in allowed groups."),
    Role.STRANGER: N_("Is a guest in allowed groups, and may ask to be let in."),
    Role.BLOCKED: N_("Is ignored everywhere, and loses all requests, sign-ins and keys."),
}

page = Page("/people", N_("People"), "people", for_admins=True)


class Listed(NamedTuple):
    person: Person
    accounts: list[External]


def _render(visit: Visit, template: str, **values: object) -> web.Response:
    titles = {name: platform.title for name, platform in visit.bot.platforms.items()}
    return visit.render(template, role_names=NAMES, platform_titles=titles, **values)


@page.view()
async def show(visit: Visit) -> web.Response:
    sought = "".join(filter(str.isprintable, visit.query.get("q", ""))).strip()
    paging = Paging(visit.url, "part", PAGE_SIZE)

    def find(db: Db) -> list[Listed]:
        found = roster.page(db, sought, paging.skip, paging.most)
        return [Listed(person, accounts_of(db, person)) for person in found]

    return _render(
        visit,
        "people.html",
        sought=sought,
        part=paging.part(await visit.read(find)),
        strangers=await visit.read(roster.waiting, MOST_STRANGERS),
        has_chats=bool(invites.platforms_for(visit.bot.platforms.values())),
    )


@page.view("/person/{id}")
async def show_person(visit: Visit) -> web.Response:
    if not (person := await visit.read(roster.get, visit.number("id"))):
        raise web.HTTPNotFound
    return _render(
        visit,
        "people_person.html",
        person=person,
        roles=ROLES,
        accounts=await visit.read(accounts_of, person),
        sign_ins=[(None, one) for one in await visit.read(sign_in_rows.of, person.id)],
        keys=[(None, one) for one in await visit.read(key_rows.of, person.id)],
    )


@page.action("/role")
async def set_role(visit: Visit) -> web.Response:
    person_id, role = visit.number("person"), _chosen_role(visit)
    steps_down = person_id == visit.person.id and role != Role.ADMIN

    def change(db: Db) -> str:
        if not (person := roster.get(db, person_id)):
            raise Refusal(_("That has changed meanwhile. Look again."))
        if steps_down and not access.has_successor(db, person):
            raise Refusal(_("You stay an admin until another admin has written to Sayso."))
        return _change(db, visit, person, role)

    notice = await visit.write(change)
    return visit.redirect(sign_ins.FIRST_PAGE if steps_down else "", notice)


def _chosen_role(visit: Visit) -> Role:
    if visit.text("role") not in ROLES:
        raise web.HTTPBadRequest
    return Role(visit.text("role"))


def _change(db: Db, visit: Visit, target: Person | Chat, role: Role) -> str:
    """Change a role, unless another admin has done so since the form was shown."""
    present = target.role or Role.STRANGER
    if present != visit.text("was"):
        raise Refusal(_("That has changed meanwhile. Look again."))
    if role != present:
        access.set_role(db, target, role, visit.person)
    return access.is_now(target, role)


@page.action("/allow")
async def allow(visit: Visit) -> web.Response:
    typed = visit.require("ids")

    def let_in(db: Db) -> str:
        targets = access.meet_all(db, typed, visit.bot.identify, visit.bot.platforms)
        if not targets:
            raise Refusal(_("Fill this in."))
        for target in targets:
            access.set_role(db, target, access.when_allowed(target.role), visit.person)
        return _("Let in: {count}.", count=len(targets))

    try:
        return visit.redirect(notice=await visit.write(let_in))
    except Refusal as refusal:
        raise FieldRefusal("ids", str(refusal)) from None


@page.view("/invitations")
async def show_invitations(visit: Visit) -> web.Response:
    return await _invitations(visit, [])


async def _invitations(
    visit: Visit, ways_in: list[invites.WayIn], is_local: bool = False
) -> web.Response:
    def with_makers(db: Db) -> list[tuple[invitations.Invitation, Person | None]]:
        return [(one, people.find(db, one.maker)) for one in invitations.still_open(db)]

    return _render(
        visit,
        "people_invitations.html",
        invitations=await visit.read(with_makers),
        ways_in=ways_in,
        is_local=is_local,
        has_chats=bool(invites.platforms_for(visit.bot.platforms.values())),
        days=invites.DAYS,
        most=invites.MOST_PEOPLE,
    )


@page.action("/invite")
async def invite(visit: Visit) -> web.Response:
    typed = visit.text("places")
    places = int(typed) if typed.isdecimal() and len(typed) < 10 else 0
    if not (platforms := invites.platforms_for(visit.bot.platforms.values())):
        raise web.HTTPNotFound
    made = await visit.write(lambda db: invites.create(db, visit.person, visit.account(db), places))
    return await _invitations(visit, [invites.way_in(one, made.code) for one in platforms])


@page.action("/invite-to-console")
async def invite_to_console(visit: Visit) -> web.Response:
    made = await visit.write(
        lambda db: invites.create_for_browser(db, visit.person, visit.account(db))
    )
    link = f"{visit.running.settings.console_origin}{sign_ins.SIGN_IN_PATH}#{made.code}"
    way = invites.WayIn(_("In a browser"), _("They open this link:"), link, is_link=True)
    return await _invitations(visit, [way], is_loopback(URL(link).host or ""))


@page.action("/uninvite")
async def uninvite(visit: Visit) -> web.Response:
    (number,) = await visit.write(invites.revoke, visit.person, visit.number("number"))
    return visit.redirect(notice=_("Invitation {number} lets nobody else in.", number=number))


@page.view("/groups")
async def show_groups(visit: Visit) -> web.Response:
    groups = [group for group in await visit.read(chats.groups) if group.moved_to is None]
    groups.sort(key=lambda group: (group.role != Role.MEMBER, group.label.casefold()))
    paging = Paging(visit.url, "part", PAGE_SIZE)
    allowed_on = {group.platform for group in groups if group.role == Role.MEMBER}
    platforms = invites.platforms_for(visit.bot.platforms.values())
    return _render(
        visit,
        "people_groups.html",
        part=paging.part(groups[paging.skip :]),
        warnings=[_(p.group_notice) for p in platforms if p.group_notice and p.name in allowed_on],
        has_chats=bool(platforms),
    )


@page.action("/group-role")
async def set_group_role(visit: Visit) -> web.Response:
    group_id, role = visit.number("group"), _chosen_role(visit)

    def change(db: Db) -> None:
        if not (group := next((one for one in chats.groups(db) if one.id == group_id), None)):
            raise Refusal(_("That has changed meanwhile. Look again."))
        _change(db, visit, group, role)

    await visit.write(change)
    return visit.redirect(notice=_("Saved."))


@page.view("/access")
async def show_access(visit: Visit) -> web.Response:
    """The forms that revoke these post to `settings_access`, which lets admins revoke anybody's."""
    paging = Paging(visit.url, "part", PAGE_SIZE)
    window = slice(paging.skip, paging.skip + paging.most)

    def find(db: Db) -> list[list[tuple[Person, object]]]:
        return [
            [(people.get(db, one.person_id), one) for one in sign_in_rows.of(db, None)[window]],
            [(people.get(db, k.person_id), k) for k in keys.visible_to(db, visit.person)[window]],
        ]

    signed_in, their_keys = await visit.read(find)
    return _render(
        visit,
        "people_access.html",
        sign_ins=signed_in[:PAGE_SIZE],
        keys=their_keys[:PAGE_SIZE],
        part=paging.part(max(signed_in, their_keys, key=len)),
    )


@page.view("/rules")
async def show_rules(visit: Visit) -> web.Response:
    rules = visit.bot.policy.rules
    described = await visit.read(lambda db: [rule_words.describe(db, rule) for rule in rules])
    return _render(visit, "people_rules.html", rules=list(zip(rules, described, strict=True)))
