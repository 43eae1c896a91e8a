"""The logins in a person's connection: their OAuth tokens, and whether servers accept them."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from yarl import URL

from storage import Db, Store, connections, refresh_leases
from storage.connections import Connection
from tools.connections.login import Login, Observer
from tools.connections.mailbox import LoginRefused
from tools.connections.oauth import LOCK_SECONDS, Grant, Issued, TokenStore
from tools.connections.vault import Secret, Vault
from tools.interface import ToolError
from tools.support import redaction
from tools.support.http import Http
from tools.support.private_hosts import HostGuard

log = logging.getLogger(__name__)

LEASE_POLL_SECONDS = 0.2
DISCONNECTED = "That connection has been disconnected."

TellOwner = Callable[[Db, Connection], None]  # Tells an owner that their login is refused.


class StoredLogins:
    """Makes the logins of one row. Raises `KeyFault` if its secrets cannot be read."""

    def __init__(
        self, store: Store, vault: Vault, http: Http, row: Connection, guard: HostGuard
    ) -> None:
        """`guard` applies if a member named the row's servers."""
        self._secret = vault.open(row.secret, row.brought_by)
        self._secret.hide_for(row.id, row.owner)
        self._guard = guard if self._secret.by_member else None
        self._store, self._vault, self._row = store, vault, row
        self._http = http.guarded(self._guard)
        self.settings = self._secret.settings

    def login_for(self, setting: str, url: str, observer: Observer | None = None) -> Login:
        """A URL with no password gets the row's own tokens, and never those of `main`."""
        address = URL(url)
        for provider, stored in (self._secret.tokens or {}).items():
            if not address.password and Grant.model_validate(stored).is_for(address):
                tokens = RowTokens(self._store, self._vault, self._http, self._row, provider)
                return Login(setting, address, tokens, observer, self._guard)
        return Login(setting, address, None, observer, self._guard)


class RowTokens(TokenStore):
    """One provider's tokens, in a connection's row."""

    def __init__(
        self, store: Store, vault: Vault, http: Http, row: Connection, provider: str
    ) -> None:
        super().__init__(http)
        self._store, self._vault, self._id, self._provider = store, vault, row.id, provider

    async def load(self) -> Grant:
        if not (row := await self._store.read(connections.get, self._id)):
            raise ToolError(DISCONNECTED)
        if not (grant := self._grant_in(self._vault.open(row.secret, row.brought_by))):
            raise ToolError("That connection has just been given a new login. Try again.")
        issued = grant.issued
        redaction.guard_tokens(issued.access_token, issued.refresh_token, holder=str(self._id))
        grant.hide()
        return grant

    @contextlib.asynccontextmanager
    async def _lock(self) -> AsyncIterator[None]:
        # The wait outlasts the lease of a process that has crashed.
        deadline = asyncio.get_running_loop().time() + 2 * LOCK_SECONDS
        while not (until := await self._store.write(refresh_leases.take, self._id, LOCK_SECONDS)):
            if not await self._store.read(connections.get, self._id):
                raise ToolError(DISCONNECTED)
            if asyncio.get_running_loop().time() > deadline:
                raise TimeoutError("another process is still renewing it.")
            await asyncio.sleep(LEASE_POLL_SECONDS)
        try:
            yield
        except Exception:
            await self._store.write(refresh_leases.release, self._id, until)
            raise
        # A refresh is cancelled only when the process ends, and the store is closed by then.
        await self._store.write(refresh_leases.release, self._id, until)

    async def _keep(self, grant: Grant, issued: Issued) -> None:
        await self._store.write(self._replace, grant, issued)

    def _replace(self, db: Db, grant: Grant, issued: Issued) -> None:
        """Store the tokens even if the lease has run out, but never over a newer login."""
        if not (row := connections.get(db, self._id)):
            return
        secret = self._vault.open(row.secret, row.brought_by)
        stored = self._grant_in(secret)
        if stored and stored.issued.refresh_token == grant.issued.refresh_token:
            stored.issued = issued
            tokens = (secret.tokens or {}) | {self._provider: stored.model_dump()}
            sealed = self._vault.seal(secret._replace(tokens=tokens), row.brought_by)
            connections.change(db, row.id, secret=sealed)

    def _grant_in(self, secret: Secret) -> Grant | None:
        stored = (secret.tokens or {}).get(self._provider)
        return Grant.model_validate(stored) if stored else None


class RefusalRecord:
    """The `Observer` of a row's logins. It keeps `is_refused` true, and tells the owner once.

    Each service is tracked by itself. Otherwise a calendar that works would clear the refusal of a
    mailbox that does not, and the owner would be told again and again.
    """

    def __init__(self, store: Store, vault: Vault, row: Connection, tell_owner: TellOwner) -> None:
        self._store, self._vault, self._row, self._tell_owner = store, vault, row, tell_owner

    async def accepted(self, setting: str) -> None:
        row = await self._store.read(connections.get, self._row.id)
        if row and row.is_refused:
            await self._store.write(self._record, setting, False)

    async def refused(self, setting: str, error: LoginRefused) -> LoginRefused:
        """The caller may be somebody else than the owner, so the server's words are only logged."""
        log.warning("Connection %d: %s", self._row.id, redaction.redact(str(error)))
        await self._store.write(self._record, setting, True)
        return LoginRefused(
            f"The login of the connection {self._row.name} was refused. Its owner has been told, "
            "and must connect it again, with /connect."
        )

    def _record(self, db: Db, setting: str, is_refused: bool) -> None:
        row = connections.get(db, self._row.id)
        if not row or row.version != self._row.version:
            return  # The attempt was made with a login that has since been replaced.
        if self._vault.fault_with(row.secret):
            return  # The key has gone since the login was read, and the row must stay as it is.
        secret = self._vault.open(row.secret, row.brought_by)
        before = set(secret.refused)
        after = before | {setting} if is_refused else before - {setting}
        if after == before and bool(after) == row.is_refused:
            return
        sealed = self._vault.seal(secret._replace(refused=sorted(after)), row.brought_by)
        connections.change(db, row.id, secret=sealed, is_refused=bool(after))
        if after and not row.is_refused:
            self._tell_owner(db, row)
