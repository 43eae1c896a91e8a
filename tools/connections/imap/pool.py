"""Logs in to an IMAP server, and reuses the connections. The client blocks, so threads run it."""

import asyncio
import contextlib
import imaplib
import socket
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from tools.connections.imap.session import Session
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.declare import in_thread
from tools.interface import ToolError

MOST_CONNECTIONS = 2  # Waiting for new mail may take a third.
REPLY_SECONDS = 60.0
REUSE_SECONDS = 240.0  # A router may silently drop a connection that is idle for longer.
_FAILURES = (imaplib.IMAP4.error, OSError)  # What the client raises about a server.

_T = TypeVar("_T")


class Pool:
    """The connections of one login."""

    def __init__(self, login: Login) -> None:
        self._login = login
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self._spare: list[tuple[IMAPClient, float]] = []  # Each with the time of its last use.
        self._lent: set[IMAPClient] = set()
        self._jobs: set[asyncio.Task[Any]] = set()
        weakref.finalize(self, _hang_up_all, self._spare)

    async def run(self, work: Callable[[Session], _T]) -> _T:
        """Call `work` once, in a thread, when a connection is free. Failures become `ToolError`."""
        await self._slots.acquire()
        # A thread cannot be stopped, so it keeps its slot even if the caller gives up.
        job = asyncio.create_task(self._run(work))
        self._jobs.add(job)
        job.add_done_callback(self._finished)
        return await asyncio.shield(job)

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
                self._spare.append((client, time.monotonic()))
            else:
                _hang_up(client)
            self._lent.discard(client)

    def close(self) -> None:
        """End every connection. A job that is using one fails."""
        _hang_up_all(self._spare)
        while self._lent:
            _hang_up(self._lent.pop())

    async def _run(self, work: Callable[[Session], _T]) -> _T:
        async with self.session() as session:
            result: _T = await in_thread(lambda: work(session))
            return result

    def _finished(self, job: asyncio.Task[Any]) -> None:
        self._jobs.discard(job)
        self._slots.release()
        if not job.cancelled():
            job.exception()  # If the caller has gone, asyncio would log it as never retrieved.

    async def _reused(self) -> IMAPClient | None:
        while self._spare:
            client, used_at = self._spare.pop()
            with contextlib.ExitStack() as on_failure, contextlib.suppress(*_FAILURES):
                on_failure.callback(_hang_up, client)
                if time.monotonic() - used_at < REUSE_SECONDS:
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
            return await in_thread(lambda: _connect(self._login, token))
        except LoginRefused:
            if not tokens:
                raise
        another = await tokens.get(refused=token)
        return await in_thread(lambda: _connect(self._login, another))


def _hang_up(client: IMAPClient) -> None:
    """Close a connection without waiting for the server."""
    # Closing alone would wait for a thread that is still reading from the socket.
    with contextlib.suppress(OSError):
        client.socket().shutdown(socket.SHUT_RDWR)
    with contextlib.suppress(*_FAILURES):
        client.shutdown()


def _hang_up_all(spare: list[tuple[IMAPClient, float]]) -> None:
    while spare:
        client, _used_at = spare.pop()
        _hang_up(client)


@contextlib.contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        is_broken = isinstance(error, imaplib.IMAP4.abort | OSError)
        kind = MailboxUnavailable if is_broken else ToolError
        raise kind(f"The mailbox cannot be used: {error}") from error


def _connect(login: Login, token: str) -> IMAPClient:
    url = login.url
    implicit_tls = url.scheme == "imaps"
    with _as_tool_errors(), contextlib.ExitStack() as on_failure:
        client = IMAPClient(url.host, url.explicit_port, ssl=implicit_tls, timeout=REPLY_SECONDS)
        on_failure.callback(_hang_up, client)
        client.normalise_times = False  # Times keep their zone.
        if not implicit_tls and not login.is_local:
            if not client.has_capability("STARTTLS"):
                raise ToolError(f"The server in {login.setting} offers no TLS. Try imaps://.")
            client.starttls()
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
        raise LoginRefused(f"The mailbox refused the login in {login.setting}: {error}") from error
