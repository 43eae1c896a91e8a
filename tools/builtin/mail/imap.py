"""Connections to the operator's mailbox. The IMAP client blocks, so its work is done in threads."""

import asyncio
import contextlib
import imaplib
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from tools.builtin.mail.bodies import in_reading_thread
from tools.builtin.mail.folders import INBOX, Folders
from tools.connections.login import Login
from tools.declare import in_thread
from tools.interface import ToolError

MOST_CONNECTIONS = 2  # A watch keeps a third.
REPLY_SECONDS = 60.0
REUSE_SECONDS = 240.0  # A router may forget a connection that was quiet for longer, and not say so.
REMEMBERED_MOVES = 2000
FAILURES = (imaplib.IMAP4.error, OSError)  # What the client raises about a server.

_T = TypeVar("_T")


class LoginRefused(ToolError):
    """The server answers, but does not take the password or the token."""


class Mailbox:
    """One account, shared by all the tools that open it."""

    def __init__(self, login: Login) -> None:
        self.login = login
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self._spare: list[tuple[IMAPClient, float]] = []  # Each with when it was last used.
        self._working: set[asyncio.Task[Any]] = set()
        self._new_ids: dict[str, str] = {}  # By the old id of each mail that was moved lately.
        weakref.finalize(self, _hang_up_all, self._spare)

    async def run(self, work: Callable[[IMAPClient], _T]) -> _T:
        """Call `work` once, in a thread, with a logged-in client. Failures become `ToolError`."""
        await self._slots.acquire()
        # A thread cannot be stopped, so it keeps its slot even if the caller gives up.
        task = asyncio.create_task(self._run(work))
        self._working.add(task)
        task.add_done_callback(self._finished)
        return await asyncio.shield(task)

    async def connect(self) -> IMAPClient:
        """A logged-in client outside the shared ones. The caller ends it with `hang_up`."""
        tokens = self.login.tokens
        token = await tokens.get() if tokens else ""
        try:
            return await in_thread(lambda: _connect(self.login, token))
        except LoginRefused:
            if not tokens:
                raise
        another = await tokens.get(refused=token)
        return await in_thread(lambda: _connect(self.login, another))

    def present_id(self, id: str) -> str:
        """The id that a mail has now, if the tools have moved it since it had this one."""
        while (newer := self._new_ids.get(id, id)) != id:
            id = newer
        return id

    def note_new_id(self, old: str, new: str) -> None:
        self._new_ids.pop(new, None)  # Gmail gives a mail its earlier id again in "All Mail".
        self._new_ids[old] = new
        for forgotten in list(self._new_ids)[:-REMEMBERED_MOVES]:
            self._new_ids.pop(forgotten, None)

    def close(self) -> None:
        """End the connections that are not in use."""
        _hang_up_all(self._spare)

    async def _run(self, work: Callable[[IMAPClient], _T]) -> _T:
        client = await self._reused() or await self.connect()
        try:
            with _worded():
                result: _T = await in_reading_thread(lambda: work(client))
        except BaseException as error:
            if isinstance(error, ToolError) and not error.__cause__:
                self._spare.append((client, time.monotonic()))
            else:  # It may be in the middle of an answer.
                hang_up(client)
            raise
        self._spare.append((client, time.monotonic()))
        return result

    async def _reused(self) -> IMAPClient | None:
        while self._spare:
            client, used_at = self._spare.pop()
            if time.monotonic() - used_at < REUSE_SECONDS:
                with contextlib.suppress(*FAILURES):
                    await in_thread(client.noop)
                    return client
            hang_up(client)
        return None

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._working.discard(task)
        self._slots.release()
        if not task.cancelled():
            task.exception()  # Read here too, since the caller may be gone.


def hang_up(client: IMAPClient) -> None:
    """Close a connection without waiting for the server."""
    with contextlib.suppress(*FAILURES):
        client.shutdown()


def _hang_up_all(spare: list[tuple[IMAPClient, float]]) -> None:
    while spare:
        hang_up(spare.pop()[0])


@contextlib.contextmanager
def _worded() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise ToolError(f"The mailbox cannot be used: {error}") from error


def _connect(login: Login, token: str) -> IMAPClient:
    url = login.url
    implicit_tls = url.scheme == "imaps"
    with _worded(), contextlib.ExitStack() as on_failure:
        client = IMAPClient(url.host, url.explicit_port, ssl=implicit_tls, timeout=REPLY_SECONDS)
        on_failure.callback(hang_up, client)
        client.normalise_times = False  # Times keep their zone.
        if not implicit_tls and not login.is_local:
            if not client.has_capability("STARTTLS"):
                raise ToolError(f"The server in {login.setting} offers no TLS. Try imaps://.")
            client.starttls()
        _log_in(client, login, token)
        if client.has_capability("ID"):  # 163 and 126 open no folder without it.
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


async def check(login: Login) -> str:
    """For the doctor: log in and open the inbox. Raises `ToolError` with the cause."""

    def look(client: IMAPClient) -> str:
        total = Folders(client).open(INBOX).total
        return f"{total} in the inbox at {login.url.host}"

    with contextlib.closing(Mailbox(login)) as mailbox:
        return await mailbox.run(look)
