"""Refreshes a login's OAuth tokens, and keeps those of `main` in a private file."""

import abc
import asyncio
import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import filelock
import pydantic
from yarl import URL

from tools.connections.graph import refusals
from tools.connections.mailbox import LoginRefused
from tools.interface import ToolError
from tools.support import redaction, revocations
from tools.support.http import Http, read_at_most

log = logging.getLogger(__name__)

M = TypeVar("M", bound=pydantic.BaseModel)

FOLDER = "tokens"
REQUEST_SECONDS = 30
LOCK_SECONDS = 2 * REQUEST_SECONDS
EARLY_SECONDS = 60  # A token this close to its end may expire on the way.
# After these errors only a new login helps. Any other error may be temporary.
FINAL_ERRORS = (
    "invalid_grant",
    "invalid_client",
    "unauthorized_client",
    "deleted_client",
    "interaction_required",
)

_refreshes: set[asyncio.Task[str]] = set()


class Refusal(ToolError):
    """The provider answered with one of OAuth's errors."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(f"The provider said {code}. {description}".strip()[:400])
        self.code = code


class Client(pydantic.BaseModel):
    """The application that the operator registered with a provider."""

    token_url: str
    id: str
    secret: str = pydantic.Field("", repr=False)

    async def ask(self, http: Http, form: Mapping[str, str]) -> "Issued":
        """Request tokens from the provider."""
        secret = {"client_secret": self.secret} if self.secret else {}
        issued = await post(http, self.token_url, {"client_id": self.id, **secret, **form}, Issued)
        issued.hide()
        return issued


class Issued(pydantic.BaseModel):
    """What a token endpoint answers."""

    access_token: str = pydantic.Field(repr=False, pattern=r"^[!-~]+$")
    refresh_token: str | None = pydantic.Field(None, repr=False)
    expires_in: float = 3600
    scope: str = ""  # What was granted, if the provider says.
    received: float = pydantic.Field(default_factory=lambda: time.time())

    def serves(self, refused: str) -> bool:
        """Whether the access token is still fresh, and is not the one that was refused."""
        is_fresh = time.time() < self.received + self.expires_in - EARLY_SECONDS
        return is_fresh and self.access_token != refused

    def hide(self) -> None:
        """Have the tokens redacted from logs and results."""
        if not redaction.is_own_secret(self.access_token):
            redaction.guard_tokens(self.access_token, self.refresh_token)


class Grant(pydantic.BaseModel):
    """The tokens of one login, which its mail, calendar and contacts share."""

    user: str
    hosts: list[str]  # The tokens are sent to no other host.
    client: Client
    issued: Issued

    def is_for(self, url: URL) -> bool:
        """Whether the tokens were made for this user and host."""
        return self.user.lower() == (url.user or "").lower() and url.host in self.hosts

    def hide(self) -> None:
        """Have the tokens and the client's secret redacted from logs and results."""
        self.issued.hide()
        if self.client.secret and not redaction.is_own_secret(self.client.secret):
            redaction.guard(self.client.secret)


class TokenStore(abc.ABC):
    """Hands out access tokens, and refreshes them. A subclass says where they are kept."""

    def __init__(self, http: Http) -> None:
        self._http = http

    @abc.abstractmethod
    async def load(self) -> Grant:
        """Read the grant afresh, since another process may have changed it."""

    @abc.abstractmethod
    def _lock(self) -> contextlib.AbstractAsyncContextManager[object]:
        """Let one refresh run at a time, among all the processes that have these tokens."""

    @abc.abstractmethod
    async def _keep(self, grant: Grant, issued: Issued) -> None:
        """Store the tokens that a refresh of this grant brought."""

    async def _revoked(self, grant: Grant, code: str) -> ToolError:
        """Return the error to raise when only a new login helps."""
        return LoginRefused(f"The login for {grant.user} has expired or was revoked ({code}).")

    async def get(self, refused: str = "") -> str:
        """Return an access token, after refreshing it if it is stale or was refused."""
        issued = (await self.load()).issued
        if issued.serves(refused):
            return issued.access_token
        # Finish the refresh even if the caller is cancelled: the old token may be used up already.
        refresh = asyncio.create_task(self._refresh(refused))
        _refreshes.add(refresh)
        refresh.add_done_callback(_refreshes.discard)
        return await asyncio.shield(refresh)

    async def _refresh(self, refused: str) -> str:
        try:
            async with self._lock():
                grant = await self.load()
                if grant.issued.serves(refused):
                    return grant.issued.access_token
                issued = await self._renewed(grant)
                await self._keep(grant, issued)
                return issued.access_token
        except OSError as error:  # This includes the lock's timeout.
            raise ToolError(f"The login cannot be renewed just now: {error}") from None

    async def _renewed(self, grant: Grant) -> Issued:
        old = grant.issued.refresh_token or ""
        try:
            issued = await grant.client.ask(
                self._http, {"grant_type": "refresh_token", "refresh_token": old}
            )
        except Refusal as refusal:
            if refusal.code not in FINAL_ERRORS:
                raise
            reason = refusals.of_login(str(refusal)) or refusal.code
            raise await self._revoked(grant, reason) from None
        issued.refresh_token = issued.refresh_token or old
        return issued


async def finish_refreshes() -> None:
    """Wait for the refreshes under way, so that a stop loses no token that has been replaced."""
    if _refreshes:
        await asyncio.wait(_refreshes, timeout=REQUEST_SECONDS)


class TrialTokens(TokenStore):
    """New tokens, which stay in memory until they have been seen to work."""

    def __init__(self, grant: Grant, http: Http) -> None:
        super().__init__(http)
        self._grant = grant
        self._refreshing = asyncio.Lock()

    async def load(self) -> Grant:
        return self._grant

    def _lock(self) -> asyncio.Lock:
        return self._refreshing

    async def _keep(self, grant: Grant, issued: Issued) -> None:
        self._grant = grant.model_copy(update={"issued": issued})


class TokenFile(TokenStore):
    """A file of tokens. It is read at every use, since another process may have changed it."""

    def __init__(self, path: Path, http: Http) -> None:
        super().__init__(http)
        self.path = path

    @classmethod
    def of(cls, home: Path, user: str, provider: str, http: Http) -> "TokenFile":
        return cls(home / FOLDER / f"{quote(user.lower(), safe='@')}.{provider}.json", http)

    @classmethod
    def find(cls, home: Path, url: URL, http: Http) -> "TokenFile | None":
        """Find the file that was made for this user and host, if there is one."""
        for path in sorted((home / FOLDER).glob("*.json")):
            try:
                grant = (file := cls(path, http)).read()
            except ToolError as error:
                log.warning("%s", error)
                continue
            if grant.is_for(url):
                return file
        return None

    async def load(self) -> Grant:
        return await asyncio.to_thread(self.read)

    def read(self) -> Grant:
        try:
            grant = Grant.model_validate_json(self.path.read_bytes())
        except (OSError, ValueError):
            raise ToolError(f"{self.path} cannot be read. Run: sayso connect") from None
        grant.hide()
        return grant

    async def save(self, grant: Grant) -> None:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        async with self._lock():
            await asyncio.to_thread(self._write, grant)

    async def _keep(self, grant: Grant, issued: Issued) -> None:
        await asyncio.to_thread(self._write, grant.model_copy(update={"issued": issued}))

    async def _revoked(self, grant: Grant, code: str) -> ToolError:
        command = f"sayso connect {grant.user}"
        await revocations.report(grant.issued.refresh_token or "", grant.user, command)
        return ToolError(
            f"The login for {grant.user} has expired or was revoked ({code}). "
            f"An admin must run: {command}"
        )

    def _lock(self) -> filelock.AsyncFileLock:
        return filelock.AsyncFileLock(f"{self.path}.lock", timeout=LOCK_SECONDS, mode=0o600)

    def _write(self, grant: Grant) -> None:
        # Only its owner can read it.
        handle, draft = tempfile.mkstemp(".new", dir=self.path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(grant.model_dump_json().encode())
                file.flush()
                os.fsync(handle)
            Path(draft).replace(self.path)
        finally:
            Path(draft).unlink(missing_ok=True)


async def post(http: Http, url: str, form: Mapping[str, str], answer: type[M]) -> M:
    """Post a form to a provider. Raises `ToolError`, which is a `Refusal` if it said no."""
    host, timeout = URL(url).host, aiohttp.ClientTimeout(REQUEST_SECONDS)
    try:
        request = http.to(url).post(url, data=form, timeout=timeout, allow_redirects=False)
        async with request as response:
            content = await read_at_most(response, 1 << 20)
    except (aiohttp.ClientError, OSError) as error:
        raise ToolError(f"{host} cannot be reached: {str(error) or 'no answer in time'}") from None
    try:
        said = pydantic.TypeAdapter(dict[str, Any]).validate_json(content)
        if "error" in said and response.status < 500:
            raise Refusal(str(said["error"]), str(said.get("error_description", "")))
        return answer.model_validate(said)
    except ValueError:
        raise ToolError(f"{host} gave no usable answer (HTTP {response.status}).") from None
