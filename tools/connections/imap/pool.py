"""Logs in to an IMAP server, and reuses the connections. The client blocks, so threads run it."""

import asyncio
import contextlib
import functools
import imaplib
import re
import ssl
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from tools.connections.imap.server import FAILURES, hang_up, interrupt, server_at
from tools.connections.imap.session import Session
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.declare import in_thread
from tools.interface import ToolError

MOST_CONNECTIONS = 2  # Waiting for new mail may take a third.
REPLY_SECONDS = 60.0
# With these codes a server turns a login away for now, whatever the password (RFC 5530).
_BUSY = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT)\]|too many simultaneous", re.IGNORECASE)

_T = TypeVar("_T")


class Pool:
    """The connections of one login."""

    def __init__(self, login: Login) -> None:
        self._login = login
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self.server = server_at(login.url)
        self._owner = object()  # It marks our spare connections, without keeping this pool alive.
        self._lent: set[IMAPClient] = set()
        self._jobs: set[asyncio.Task[Any]] = set()
        weakref.finalize(self, self.server.drop_all, self._owner)

    async def run(self, work: Callable[[Session], _T]) -> _T:
        """Call `work` once, in a thread, when a connection is free. Failures become `ToolError`."""
        await self._slots.acquire()
        # A thread cannot be stopped, so it keeps its slot even if the caller gives up.
        job = asyncio.create_task(self._run(work))
        self._jobs.add(job)
        job.add_done_callback(self._finished)
        return await asyncio.shield(job)

    async def look(self, work: Callable[[Session], _T]) -> _T:
        """Like `run`, for a watch. `work` changes nothing, so cancelling ends its connection."""
        async with self._slots, self.server.for_watches.entered(), self.session() as session:
            result: _T = await in_thread(lambda: work(session))
            return result

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """Lend a connection that does not count against the limit. Failures become `ToolError`."""
        client = await self._reused() or await self._connected()
        self._lent.add(client)
        is_reusable = False  # After most failures it may be in the middle of an answer.
        try:
            with _as_tool_errors():
                yield Session(client)
            is_reusable = True
        except ToolError as error:
            is_reusable = error.__cause__ is None  # Our own code raised it, between commands.
            raise
        finally:
            if is_reusable and client in self._lent:
                self.server.keep(client, self._owner)
            else:
                hang_up(client)
            self._lent.discard(client)

    def close(self) -> None:
        """End every connection. A job that is using one fails."""
        self.server.drop_all(self._owner)
        while self._lent:
            interrupt(self._lent.pop())  # Whoever borrowed it closes it.

    async def _run(self, work: Callable[[Session], _T]) -> _T:
        async with self.server.for_tools.entered(), self.session() as session:
            result: _T = await in_thread(lambda: work(session))
            return result

    def _finished(self, job: asyncio.Task[Any]) -> None:
        self._jobs.discard(job)
        self._slots.release()
        if not job.cancelled():
            job.exception()  # If the caller has gone, asyncio would log it as never retrieved.

    async def _reused(self) -> IMAPClient | None:
        while client := self.server.take(self._owner):
            with contextlib.ExitStack() as on_failure, contextlib.suppress(*FAILURES):
                on_failure.callback(hang_up, client)
                await in_thread(client.noop)
                on_failure.pop_all()
                return client
        return None

    async def _connected(self) -> IMAPClient:
        async with self._login.attempt():
            return await self._logged_in()

    async def _logged_in(self) -> IMAPClient:
        """A token may be revoked before it expires, so a refused one is replaced once."""
        tokens = self._login.tokens
        token = await tokens.get() if tokens else ""
        try:
            return await _connect_in_thread(self._login, token)
        except LoginRefused:
            if not tokens:
                raise
        another = await tokens.get(refused=token)
        return await _connect_in_thread(self._login, another)


async def _connect_in_thread(login: Login, token: str) -> IMAPClient:
    """The thread cannot be stopped, so a connection that comes too late is closed."""

    def discard(finished: asyncio.Task[IMAPClient]) -> None:
        if not finished.cancelled() and not finished.exception():
            hang_up(finished.result())

    connecting: asyncio.Task[IMAPClient]
    connecting = asyncio.create_task(in_thread(lambda: _connect(login, token)))
    try:
        return await asyncio.shield(connecting)
    except asyncio.CancelledError:
        connecting.add_done_callback(discard)
        raise


@functools.lru_cache(maxsize=1)
def _tls_context(_authorities: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """Connections share a context, since each one holds a copy of all the trusted certificates."""
    return ssl.create_default_context()


@contextlib.contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        is_broken = isinstance(error, imaplib.IMAP4.abort | OSError)
        kind = MailboxUnavailable if is_broken else ToolError
        raise kind(f"The mailbox cannot be used: {error}") from error


def _connect(login: Login, token: str) -> IMAPClient:
    url = login.url
    implicit_tls = url.scheme == "imaps"
    with _as_tool_errors(), contextlib.ExitStack() as on_failure:
        tls = _tls_context(ssl.get_default_verify_paths())
        client = IMAPClient(
            url.host, url.explicit_port, ssl=implicit_tls, ssl_context=tls, timeout=REPLY_SECONDS
        )
        on_failure.callback(hang_up, client)
        client.normalise_times = False  # Times keep their zone.
        if not implicit_tls and not login.is_local:
            if not client.has_capability("STARTTLS"):
                raise ToolError(f"The server in {login.setting} offers no TLS. Try imaps://.")
            client.starttls(tls)
        _log_in(client, login, token)
        if client.has_capability("ID"):  # The providers 163 and 126 open no folder without it.
            client.id_({"name": "Sayso"})
        on_failure.pop_all()
    return client


def _log_in(client: IMAPClient, login: Login, token: str) -> None:
    user, password = login.url.user or "", login.url.password or ""
    try:
        if token:
            client.oauth2_login(user, token)
        elif (user + password).isascii():
            client.login(user, password)
        else:  # The LOGIN command carries only ASCII.
            client.plain_login(user, password)
    except LoginError as error:
        if isinstance(error.__context__, imaplib.IMAP4.abort):  # The connection broke.
            raise
        # Dovecot also says UNAVAILABLE of a token that has been revoked.
        if not token and _BUSY.search(str(error)):
            raise MailboxUnavailable(f"The mailbox takes no login just now: {error}") from error
        raise LoginRefused(f"The mailbox refused the login in {login.setting}: {error}") from error
