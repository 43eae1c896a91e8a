"""Logs in to an IMAP server, and reuses the connections. The client blocks, so threads run it."""

import asyncio
import contextlib
import functools
import imaplib
import re
import socket
import ssl
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from imapclient.exceptions import LoginError

from tools.connections.imap.client import Client
from tools.connections.imap.server import FAILURES, hang_up, interrupt, server_at
from tools.connections.imap.session import Session
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.declare import in_thread
from tools.interface import ToolError
from tools.support.pauses import pause

MOST_CONNECTIONS = 2  # Waiting for new mail may take a third.
REPLY_SECONDS = 60.0
NOOP_SECONDS = 4.0  # A spare connection that takes longer to answer is taken for dead.
LIMIT_PAUSES = (0.5, 1.0)  # In seconds. A server may still count a connection that has just ended.
CROWDED_SECONDS = 600.0  # How long a server's limit on connections is kept in mind.
# With these codes a server turns a request away for now, whatever the password (RFC 5530).
_BUSY = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT)\]", re.IGNORECASE)
# Few servers use the code for a limit. The others say it in words of their own.
_LIMIT = re.compile(
    r"\[(LIMIT|INUSE)\]|(too many|maximum|max\b).{0,40}(connections|sessions|simultaneous)"
    r"|(connection|session)s? (limit|exceeded)",
    re.IGNORECASE,
)

_T = TypeVar("_T")


class TooManyConnections(MailboxUnavailable):
    """The server takes no further connection for now. That says nothing about the password."""

    def __init__(self, words: Exception) -> None:
        super().__init__(f"The mailbox takes no more connections just now: {words}")


class Pool:
    """The connections of one login."""

    def __init__(self, login: Login) -> None:
        self._login = login
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self.server = server_at(login.url)
        self._owner = object()  # It marks our spare connections, without keeping this pool alive.
        self._lent: set[Session] = set()
        self._returned = asyncio.Event()  # A connection has come back, or has ended.
        self._token = ""  # The one that was last accepted.
        self._crowded_until = 0.0
        self.wanted = asyncio.Event()  # It is set when a job needs a connection that is lent out.
        self._jobs: set[asyncio.Task[Any]] = set()
        weakref.finalize(self, self.server.drop_all, self._owner)

    @property
    def is_crowded(self) -> bool:
        """Whether the server has lately refused a connection, so that none should sit idle."""
        return time.monotonic() < self._crowded_until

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
        session = Session(await self._borrowed(), self._reconnect)
        self._lent.add(session)
        is_reusable = False  # After most failures it may be in the middle of an answer.
        try:
            with _as_tool_errors(self._login):
                yield session
            is_reusable = True
        except ToolError as error:
            is_reusable = error.__cause__ is None  # Our own code raised it, between commands.
            raise
        finally:
            is_reusable = is_reusable and session in self._lent
            self._lent.discard(session)
            if is_reusable:
                self.server.keep(session.client, self._owner)
            else:
                hang_up(session.client)
            self._returned.set()

    def close(self) -> None:
        """End every connection. A job that is using one fails."""
        self.server.drop_all(self._owner)
        while self._lent:
            interrupt(self._lent.pop().client)  # Whoever borrowed it closes it.

    async def _run(self, work: Callable[[Session], _T]) -> _T:
        async with self.server.for_tools.entered(), self.session() as session:
            result: _T = await in_thread(lambda: work(session))
            return result

    def _finished(self, job: asyncio.Task[Any]) -> None:
        self._jobs.discard(job)
        self._slots.release()
        if not job.cancelled():
            job.exception()  # If the caller has gone, asyncio would log it as never retrieved.

    async def _borrowed(self) -> Client:
        """Reuse or make a connection. At the server's limit, wait for one of our own."""
        pauses = list(LIMIT_PAUSES)
        deadline = time.monotonic() + REPLY_SECONDS
        while True:
            self._returned.clear()
            try:
                return await self._reused() or await self._connected()
            except TooManyConnections:
                self._crowded_until = time.monotonic() + CROWDED_SECONDS
                self.server.drop_others(self._owner)
                self.wanted.set()
                has_own = bool(self._lent) or self._returned.is_set()
                if time.monotonic() > deadline or not (has_own or pauses):
                    raise
            seconds = deadline - time.monotonic() if has_own else pauses.pop(0)
            await pause(seconds, self._returned)

    async def _reused(self) -> Client | None:
        if client := self.server.take(self._owner):
            with contextlib.ExitStack() as on_failure, contextlib.suppress(*FAILURES):
                on_failure.callback(hang_up, client)
                await in_thread(lambda: _ping(client))
                on_failure.pop_all()
                return client
            self.server.drop_all(self._owner)  # The others are older, so they are dead too.
        return None

    def _reconnect(self, session: Session) -> None:
        """Give a session a new connection. This runs in the thread of its job."""
        hang_up(session.client)
        try:
            if session in self._lent:
                session.client = _connect(self._login, self._token)
        except LoginRefused as error:  # The token may have expired. The next job gets a new one.
            raise MailboxUnavailable("The mailbox hung up. Please try again.") from error
        if session not in self._lent:
            hang_up(session.client)
            raise MailboxUnavailable("The connection to the mailbox was closed.")

    async def _connected(self) -> Client:
        """The attempt waits for the store after the login, so it may still be cancelled or fail."""
        with contextlib.ExitStack() as on_failure:
            async with self._login.attempt():
                client = await self._logged_in()
                on_failure.callback(hang_up, client)
            on_failure.pop_all()
        return client

    async def _logged_in(self) -> Client:
        """A token may be revoked before it expires, so a refused one is replaced once."""
        tokens = self._login.tokens
        token = await tokens.get() if tokens else ""
        try:
            client = await _connect_in_thread(self._login, token)
        except LoginRefused:
            if not tokens:
                raise
            token = await tokens.get(refused=token)
            client = await _connect_in_thread(self._login, token)
        self._token = token
        return client


def _ping(client: Client) -> None:
    """A router may forget a connection without telling either end, so the wait is short."""
    client.socket().settimeout(NOOP_SECONDS)
    client.noop()
    client.socket().settimeout(REPLY_SECONDS)


async def _connect_in_thread(login: Login, token: str) -> Client:
    """The thread cannot be stopped, so a connection that comes too late is closed."""

    def discard(finished: asyncio.Task[Client]) -> None:
        if not finished.cancelled() and not finished.exception():
            hang_up(finished.result())

    opened = None
    if login.guard:
        with _as_tool_errors(login):
            opened = await login.guard.connect(login.url)
        opened.settimeout(REPLY_SECONDS)
    connecting: asyncio.Task[Client]
    connecting = asyncio.create_task(in_thread(lambda: _connect(login, token, opened)))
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
def _as_tool_errors(login: Login) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        if _LIMIT.search(str(error)):
            raise TooManyConnections(error) from error
        is_broken = isinstance(error, imaplib.IMAP4.abort | OSError)
        kind = MailboxUnavailable if is_broken or _BUSY.search(str(error)) else ToolError
        raise kind(f"The mailbox cannot be used: {login.cause(error)}") from error


def _connect(login: Login, token: str, opened: socket.socket | None = None) -> Client:
    url = login.url
    implicit_tls = url.scheme == "imaps"
    with _as_tool_errors(login), contextlib.ExitStack() as on_failure:
        tls = _tls_context(ssl.get_default_verify_paths())
        client = Client(
            url.host,
            url.explicit_port,
            ssl=implicit_tls,
            ssl_context=tls,
            timeout=REPLY_SECONDS,
            opened=opened,
        )
        on_failure.callback(hang_up, client)
        if not implicit_tls and not login.is_local:
            if not client.has_capability("STARTTLS"):
                raise ToolError(f"The server in {login.setting} offers no TLS. Try imaps://.")
            client.starttls(tls)
        _log_in(client, login, token)
        if client.has_capability("ID"):  # The providers 163 and 126 open no folder without it.
            client.id_({"name": "Sayso"})
        on_failure.pop_all()
    return client


def _log_in(client: Client, login: Login, token: str) -> None:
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
        if _LIMIT.search(str(error)):
            raise TooManyConnections(error) from error
        # Dovecot also says UNAVAILABLE of a token that has been revoked.
        if not token and _BUSY.search(str(error)):
            raise MailboxUnavailable(f"The mailbox takes no login just now: {error}") from error
        raise LoginRefused(f"The mailbox refused the login in {login.setting}: {error}") from error
