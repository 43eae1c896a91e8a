"""The part of the Connections page that leads from an address to a connection."""

import re
from typing import NamedTuple

from aiohttp import web
from multidict import MultiDict
from yarl import URL

from bot.console.page import Page
from bot.console.visit import FieldRefusal, Visit
from bot.services import connection_drafts, login_trials
from bot.services.connecting import CannotConnect
from bot.services.connection_drafts import Answer, Draft, Stored
from bot.services.connector import RETURN_PATH, TITLES, NameTaken
from bot.services.errors import Refusal
from bot.services.login_trials import MicrosoftKind
from storage import Db, connections
from storage.connection_drafts import LOGIN_MINUTES
from storage.connections import Connection
from storage.values import Capability
from tools.connections.addresses import bare_address
from tools.connections.login import is_loopback
from tools.connections.oauth import Client
from tools.connections.providers import Servers, Service
from tools.i18n import _

PATH = "/connections/new"
LONGEST = 500  # Characters in any one field.
_PASSWORD_IN_URL = re.compile(r"^((?:\w+://)?[^:/]*):(?!//).*@")


class ServerField(NamedTuple):
    name: str
    label: str
    value: str
    host: str


def add_to(page: Page) -> None:
    page.view(PATH.removeprefix(page.path))(_show_draft)
    page.view(RETURN_PATH.removeprefix(page.path))(_show_return)
    page.action("/find")(_find)
    page.action("/password")(_log_in)
    page.action("/oauth")(_start_oauth)
    page.action("/finish")(_finish_oauth)


async def _find(visit: Visit) -> web.Response:
    account = await visit.read(visit.account)
    await visit.bot.connector.find(visit.person, account, _address(visit, "address"))
    return visit.redirect(PATH)


async def _show_draft(visit: Visit) -> web.Response:
    if not (stored := await visit.read(_load, visit)):
        return _nothing_begun(visit)
    draft, plan = stored.draft, stored.draft.plan
    wants_own_address = login_trials.refuses_alias(draft.servers, draft.address)
    servers = draft.password_servers
    users = [url.user for url in servers.values() if url.user]
    user = max(users, key=users.count, default=draft.address)
    if wants_own_address and not draft.is_again:
        servers, user = {service: url.with_user(None) for service, url in servers.items()}, ""
    own = await visit.read(connections.owned_by, visit.person.id)
    return visit.render(
        "connections_new.html",
        id=stored.id,
        draft=draft,
        plan=plan,
        needs_client=plan and not visit.bot.connector.client_for(draft, plan),
        started=draft.started if stored.is_waiting else None,
        returns=draft.started and draft.started.redirect_uri.endswith(RETURN_PATH),
        consent_link=plan and draft.client and plan.consent_link(draft.client.id),
        advice=_(login_trials.advice_of(draft.provider)),
        fields=[_field(service, servers.get(service), user) for service in login_trials.TYPED],
        user=user,
        may_replace=bool(own),
        login_minutes=LOGIN_MINUTES,
        is_open_to_network=_is_open_to_network(visit),
    )


def _is_open_to_network(visit: Visit) -> bool:
    """Whether the browser sends its forms to another machine without TLS."""
    is_plain = not visit.running.settings.console_origin.startswith("https:")
    return is_plain and not is_loopback(visit.request.url.host or "")


def _field(service: Service, url: URL | None, user: str) -> ServerField:
    """A server's URL shows its user only if that differs from the others'."""
    name, label = service.name.lower(), _(TITLES[service])
    if not url:
        return ServerField(name, label, "", "")
    shown = url.with_user(None) if url.user == user else url
    return ServerField(name, label, str(shown), url.with_user(None).raw_authority)


async def _log_in(visit: Visit) -> web.Response:
    servers = _typed_servers(visit)
    draft = await _posted_draft(visit)
    password = visit.text("password", strip=False)
    if not password or len(password) > LONGEST or not password.isprintable():
        raise FieldRefusal("password", _("Type the password, on one line."))
    try:
        row = await visit.bot.connector.log_in(visit.person, draft, servers, password)
    except (NameTaken, CannotConnect) as refusal:
        raise FieldRefusal("name", str(refusal)) from None
    return _connected(visit, row)


def _typed_servers(visit: Visit) -> Servers:
    names = {service: service.name.lower() for service in login_trials.TYPED}
    with_password = [name for name in names.values() if _PASSWORD_IN_URL.match(visit.text(name))]
    if with_password:
        # A refused form is shown again with what was typed, which must not include a password.
        visit.form = form = MultiDict(visit.form.items())
        for name in with_password:
            form[name] = _PASSWORD_IN_URL.sub(r"\1@", visit.text(name))
        raise FieldRefusal(with_password[0], _("Type the password only in its own field."))
    servers = {
        service: _typed_server(visit, service, name)
        for service, name in names.items()
        if visit.text(name)
    }
    if not servers:
        raise FieldRefusal(names[Service.IMAP], _("Give at least one server."))
    return servers


def _typed_server(visit: Visit, service: Service, name: str) -> URL:
    typed = _line(visit, name)
    try:
        url = login_trials.parse_server(service, typed)
    except ValueError:
        example = f"{login_trials.TYPED[service][0]}://mail.example.com"
        words = _(
            "Type a host, or an address such as {example}. A login is never sent without TLS.",
            example=example,
        )
        raise FieldRefusal(name, words) from None
    user = url.user or _line(visit, "user")
    if not user.isprintable():
        raise FieldRefusal(name, _("Type this on one line, and keep it short."))
    return url.with_user(user)


async def _start_oauth(visit: Visit) -> web.Response:
    draft, connector = await _posted_draft(visit), visit.bot.connector
    if draft.microsoft and (kind := visit.text("kind")) in tuple(MicrosoftKind):
        draft.microsoft = MicrosoftKind(kind)
        if draft.microsoft == MicrosoftKind.SHARED:
            draft.user = _address(visit, "user")
    if not (plan := draft.plan):
        raise web.HTTPNotFound
    client = connector.client_for(draft, plan) or Client(
        token_url=plan.oauth.token_url,
        id=_line(visit, "client_id"),
        secret=_line(visit, "client_secret") if plan.oauth.has_secret else "",
    )
    origin = visit.request.headers["Origin"]  # The site has checked that it is the console's.
    try:
        await visit.write(connector.start_oauth, visit.person, draft, client, origin)
    except (NameTaken, CannotConnect) as refusal:
        raise FieldRefusal("name", str(refusal)) from None
    return visit.redirect(PATH)


async def _show_return(visit: Visit) -> web.Response:
    """The provider sends the browser here. Only the button's press uses the login up."""
    stored = await visit.read(_load, visit)
    if not stored or not await visit.read(
        connection_drafts.awaits, visit.person, Answer(visit.query)
    ):
        return _nothing_begun(visit)
    return visit.render(
        "connections_return.html", draft=stored.draft, is_given="code" in visit.query
    )


async def _finish_oauth(visit: Visit) -> web.Response:
    if not (answer := Answer.pasted_in(visit.require("answer"))):
        words = _("That is not the address at which this login ended. Copy all of it.")
        raise FieldRefusal("answer", words)
    try:
        row = await visit.bot.connector.finish_oauth(visit.person, answer)
    except Refusal as refusal:  # The login is used up, so the person tries again from the draft.
        return visit.redirect(PATH, str(refusal), "danger")
    return _connected(visit, row)


def _connected(visit: Visit, row: Connection) -> web.Response:
    words = _("{name} is connected.", name=row.name)
    if row.shows_busy and Capability.CALENDAR in row.capabilities:
        words += " " + _("Members see when its calendar is busy, and never with what.")
    return visit.redirect("/connections", words)


def _nothing_begun(visit: Visit) -> web.Response:
    return visit.render("connections_return.html", draft=None)


def _load(db: Db, visit: Visit) -> Stored | None:
    return connection_drafts.load(db, visit.running.pool.vault, visit.person)


async def _posted_draft(visit: Visit) -> Draft:
    """Return the draft that the form was made for, with the name that was typed."""
    stored = await visit.read(_load, visit)
    if not stored or stored.id != visit.number("id"):
        raise Refusal(_("Nothing was done, because this page was outdated."))
    stored.draft.name = visit.text("name")
    stored.draft.may_replace = bool(visit.text("replace"))
    return stored.draft


def _address(visit: Visit, name: str) -> str:
    try:
        return bare_address(_line(visit, name))
    except ValueError:
        raise FieldRefusal(name, _("Type a mail address, such as kim@example.com.")) from None


def _line(visit: Visit, name: str) -> str:
    typed = visit.require(name)
    if len(typed) > LONGEST or not typed.isprintable():
        raise FieldRefusal(name, _("Type this on one line, and keep it short."))
    return typed
