"""Connects a member's own mailbox: finds its servers, tries its login, and stores it.

Whoever uses it counts as a member, even an admin, so every host is under the guard against private
addresses. No server is waited for inside a transaction or a turn.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec, TypeVar

from yarl import URL

from bot.chat import signs
from bot.chat.events import Said
from bot.chat.outgoing import tell
from bot.services import connecting, connection_drafts, login_trials, sharing
from bot.services.connection_drafts import Answer, Draft
from bot.services.errors import Refusal
from bot.services.login_trials import OAuthPlan, Outcome
from bot.settings import Settings
from storage import Db, Store, people, quotas
from storage import connection_drafts as draft_rows
from storage.chats import Chat
from storage.connections import Connection
from storage.ids import External, Place
from storage.people import Person
from tools import ToolError
from tools.connections import consent
from tools.connections.login import is_loopback
from tools.connections.mailbox import LoginRefused
from tools.connections.oauth import Client
from tools.connections.pool import Pool
from tools.connections.providers import Servers, Service
from tools.connections.vault import KeyFault, Secret
from tools.i18n import N_, _, language, speaking
from tools.support import redaction
from tools.support.http import Http
from tools.support.private_hosts import Endpoint, PrivateHost

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

MOST_TRIES, TRIES_MINUTES = 12, 10  # Each person's logins, and as many searches for servers.
FIND_SECONDS = 45
RETURN_PATH = "/connections/return"
# A login that cannot return to the console ends at this port of the person's own device. Nothing
# is meant to listen there, and browsers do not block it, so the address stays to be copied.
DEAD_END_PORT = 47863
TITLES = {
    Service.IMAP: N_("Reading mail"),
    Service.SMTP: N_("Sending mail"),
    Service.CALDAV: N_("Calendar"),
    Service.CARDDAV: N_("Contacts"),
    Service.GRAPH: N_("Mail, calendar and contacts"),
}


class NameTaken(Refusal):
    """Another account of the person's has the name, and they have not agreed that it ends."""


class Connector:
    """Its methods raise `Refusal`, in the current language."""

    def __init__(self, settings: Settings, store: Store, pool: Pool) -> None:
        self._settings, self._store, self._pool = settings, store, pool
        self._vault, self._guard = pool.vault, pool.guard
        self._loop = asyncio.get_running_loop()
        self._finishing: dict[str, asyncio.Task[None]] = {}  # By the hash of each login's state.

    def close(self) -> None:
        for task in self._finishing.values():
            task.cancel()

    async def find(self, person: Person, account: External, address: str) -> None:
        """Look for an address's servers, and keep what was found as the person's draft."""
        await self._write(connection_drafts.require_key, self._vault)
        await self._write(_take_try, person, "searches")
        found = login_trials.Found({}, None)
        with contextlib.suppress(TimeoutError):
            async with _own_http() as http, asyncio.timeout(FIND_SECONDS):
                found = await login_trials.find(address, http.guarded(self._guard))
        urls = {service: str(url) for service, url in found.servers.items()}
        draft = Draft(account=account, sender_line=address, urls=urls, microsoft=found.microsoft)
        await self._write(connection_drafts.keep, self._vault, person, draft)

    def begin_again(self, db: Db, person: Person, account: External, row: Connection) -> None:
        """Make the person's draft one that gives their connection a new login."""
        sharing.require_owner(row, person)
        try:
            draft = connection_drafts.of_connection(self._vault, row, account)
        except KeyFault as fault:
            raise Refusal(str(fault)) from None
        connection_drafts.keep(db, self._vault, person, draft)

    async def log_in(
        self, person: Person, draft: Draft, servers: Servers, password: str
    ) -> Connection:
        """Try a password, and store the connection if every one of the servers accepts it."""
        if len(login_trials.by_provider(servers)) > 1:
            raise Refusal(
                _(
                    "These servers belong to different providers, and a password goes to only "
                    "one. Make a connection for each."
                )
            )
        await self._write(self._check_name, person, draft, servers)
        await self._write(_take_try, person, "logins")
        guard = None if _are_operators(draft, servers) else self._guard
        async with _own_http() as http:
            outcomes = await login_trials.try_password(servers, password, http, guard)
        _require_all(outcomes)
        secret = login_trials.secret_of(draft.sender_line, login_trials.working(outcomes), {})
        return await self._write(self._save, person, draft, secret._replace(by_member=bool(guard)))

    def client_for(self, draft: Draft, plan: OAuthPlan) -> Client | None:
        """Return the OAuth client that the connection had before, or else the operator's."""
        settings, token_url = self._settings, plan.oauth.token_url
        if draft.is_again and draft.client:
            return draft.client.model_copy(update={"token_url": token_url})
        id, secret = {
            "Google": (settings.google_client_id, settings.google_client_secret.get_secret_value()),
            login_trials.GRAPH: (settings.microsoft_client_id, ""),
        }.get(plan.name, ("", ""))
        return Client(token_url=token_url, id=id, secret=secret) if id else None

    def start_oauth(
        self, db: Db, person: Person, draft: Draft, client: Client, origin: str
    ) -> None:
        """Keep the draft with a new link to its provider. `origin` is the console's, as visited."""
        plan, state = draft.plan, connection_drafts.new_state()
        assert plan
        self._check_name(db, person, draft, plan.servers)
        redirect = self._redirect_uri(plan, client, origin)
        started = consent.start(plan.oauth, client, plan.user, redirect, state)
        draft = draft.model_copy(update={"client": client, "started": started})
        connection_drafts.keep(db, self._vault, person, draft, state)

    def _redirect_uri(self, plan: OAuthPlan, client: Client, origin: str) -> str:
        settings, oauth, console = self._settings, plan.oauth, URL(origin)
        is_operators = client.id in (settings.google_client_id, settings.microsoft_client_id)
        if settings.oauth_returns and is_operators:
            if origin == settings.console_origin:
                return origin + RETURN_PATH
        elif oauth.takes_any_path and console.scheme == "http" and is_loopback(console.host or ""):
            return origin + RETURN_PATH
        return f"http://{oauth.redirect_host}:{DEAD_END_PORT}"

    async def finish_oauth(self, person: Person, answer: Answer) -> Connection:
        """Get a login's tokens, and store the connection if every server accepts them."""
        draft = await self._write(self._take_answer, person, answer)
        plan, client = draft.plan, draft.client
        assert plan and client and draft.started
        guard = None if _are_operators(draft, plan.servers) else self._guard
        async with _own_http() as http:
            try:
                with login_trials.explaining_refusals():
                    issued = await consent.finish(
                        draft.started, client, answer.query, http.guarded(guard)
                    )
                grant = plan.grant(client, issued)
            except ToolError as error:
                raise Refusal("\n".join([_("Nothing was saved."), str(error)])) from None
            outcomes, grant = await login_trials.try_grant(grant, plan.servers, http, guard)
        _require_all(outcomes)
        secret = login_trials.secret_of(draft.sender_line, plan.servers, {plan.name: grant})
        return await self._write(self._save, person, draft, secret._replace(by_member=bool(guard)))

    def take_pasted(self, db: Db, person: Person, chat: Chat, said: Said) -> bool:
        """If a private message holds the last address of a login, finish that in the background.

        Return whether it did hold one. The address stays in memory, and is never stored.
        """
        if not (answer := Answer.pasted_in(said.text)):
            return False
        place = Place(chat.id, said.address.topic)
        if connection_drafts.awaits(db, person, answer):
            tell(db, place, _("I am trying that login. You can delete your message."))
            self._loop.call_soon_threadsafe(self._finish_soon, person, chat, place, answer)
        else:
            tell(db, place, _(connection_drafts.ENDED))
        return True

    def _finish_soon(self, person: Person, chat: Chat, place: Place, answer: Answer) -> None:
        async def finish() -> None:
            try:
                with speaking(person.language), signs.on(chat.platform):
                    try:
                        await self.finish_oauth(person, answer)
                    except Refusal as refusal:
                        await self._store.write(tell, place, str(refusal))
            except Exception:
                log.exception("A pasted login could not be finished.")
            finally:
                del self._finishing[answer.state_hash]

        if answer.state_hash not in self._finishing:  # A transaction may be run a second time.
            self._finishing[answer.state_hash] = asyncio.create_task(finish())

    async def test(self, person: Person, row: Connection) -> None:
        """Try each service of the person's own connection, and refuse with what fails."""
        sharing.require_owner(row, person)
        await self._write(_take_try, person, "logins")
        try:
            settings, login_for = self._pool.logins_of(self._store, row)
        except KeyFault as fault:
            raise Refusal(str(fault)) from None
        logins = [login_for(name, settings[name]) for name in Service if name in settings]
        async with _own_http() as http:
            with redaction.using_connection(row.id):
                outcomes = await login_trials.try_logins(logins, http)
        if failures := _failures(outcomes):
            raise Refusal("\n".join(failures))

    def _take_answer(self, db: Db, person: Person, answer: Answer) -> Draft:
        _take_try(db, person, "logins")
        return connection_drafts.take_answer(db, self._vault, person, answer)

    def _check_name(self, db: Db, person: Person, draft: Draft, servers: Servers) -> str:
        """Return the name that the connection will have, unless that would end another."""
        settings = login_trials.secret_of(draft.sender_line, servers, {}).settings
        name = draft.name or connecting.default_name(db, person, settings)
        connecting.check_name(db, person, name)
        earlier = connecting.own_named(db, person, name)
        is_other = earlier and not connecting.is_same_account(self._vault, earlier, settings)
        if is_other and not draft.may_replace:
            words = _(
                "You have a connection named {name}, with other servers or another user. Choose "
                "another name, or tick the box to replace it."
            )
            raise NameTaken(words.format(name=name))
        return name

    def _save(self, db: Db, person: Person, draft: Draft, secret: Secret) -> Connection:
        """All is checked again, since a trial takes a while."""
        owner = people.find(db, draft.account)
        if not owner or owner.id != person.id:
            raise Refusal(_(connection_drafts.ENDED))
        connection_drafts.require_key(db, self._vault)
        urls = {name: URL(secret.settings[name]) for name in Service if name in secret.settings}
        name = self._check_name(db, owner, draft, urls)
        secret = secret._replace(is_typed=True)
        row = connecting.connect(db, self._vault, draft.account, name, secret, owner).connection
        draft_rows.remove(db, owner.id)
        secret.hide_for(row.id, owner.id)
        return row

    async def _write(
        self, operation: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._store.write(speaking(language.get())(operation), *args, **kwargs)


def _own_http() -> contextlib.AbstractAsyncContextManager[Http]:
    """A trial has sessions of its own, or every host that was ever typed would keep one."""
    return contextlib.aclosing(Http())


def _are_operators(draft: Draft, servers: Servers) -> bool:
    """Whether these are the very servers that the operator named for this connection."""
    return all(Endpoint.of(url) in draft.operators for url in servers.values())


def _take_try(db: Db, person: Person, kind: str) -> None:
    if not quotas.take(db, f"{kind} of {person.id}", TRIES_MINUTES * 60, MOST_TRIES):
        words = _("That was too many tries. Try again in {count} minutes.", count=TRIES_MINUTES)
        raise Refusal(words)


def _require_all(outcomes: Sequence[Outcome]) -> None:
    """Refuse unless all work, or half a connection could take the place of a whole one."""
    if failures := _failures(outcomes):
        lines = [_("Nothing was saved."), *failures]
        if len(failures) < len(outcomes) and outcomes[0].url.password:
            lines.append(_("The others work. To go without a service, empty its server's field."))
        raise Refusal("\n".join(lines))


def _failures(outcomes: Sequence[Outcome]) -> list[str]:
    return [f"{_(TITLES[one.service])}: {_cause(one)}" for one in outcomes if one.error]


def _cause(outcome: Outcome) -> str:
    host = outcome.url.raw_host or ""
    if isinstance(outcome.error, PrivateHost):
        words = _("{host} has a private address. An admin can allow it with SAYSO_CONNECT_ALLOW.")
        return words.format(host=host)
    if isinstance(outcome.error, LoginRefused) and outcome.url.password:
        return _("{host} refused the user name or the password.", host=host)
    if isinstance(outcome.error, LoginRefused) and outcome.service is not Service.GRAPH:
        return _("{host} refused the login.", host=host)
    # The back ends name a server by its setting, which means nothing to a member.
    return outcome.words.replace(f"in {outcome.service}", f"at {host}").replace(
        outcome.service, host
    )
