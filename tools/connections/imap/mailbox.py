"""`Mailbox` on an IMAP server. The protocol's docstrings say what each method does."""

import asyncio
import contextlib
import hashlib
import logging
import select
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import NamedTuple

from imapclient import DRAFT, SEEN, IMAPClient

from tools.connections.imap import fetch, moves, search, threads
from tools.connections.imap.cursor import MOST_KNOWN, Cursor
from tools.connections.imap.pool import Pool
from tools.connections.imap.session import OpenFolder, Session, uid_in
from tools.connections.login import Login
from tools.connections.mail_folders import INBOX, Folders, FolderUse
from tools.connections.mailbox import (
    Changes,
    MailboxUnavailable,
    MailFlag,
    MailRef,
    NoSuchMail,
    Page,
    PointOfNoReturn,
    Query,
    Summary,
)
from tools.declare import in_thread
from tools.documents.mail import Mail
from tools.interface import OutcomeUnknown, ToolError
from tools.support.pauses import pause

log = logging.getLogger(__name__)

CHANGES_PAGE = 100  # Mails.
LATEST_SENT = 100  # A copy that is in Sent already is among this many at its end.
CLOCK_ERROR = 86400  # The most seconds by which a server's clock is assumed to be off.
TICK_SECONDS = 0.5  # How often a connection in IDLE is checked, if the loop cannot watch it.
POLL_SECONDS = 10.0  # How often a server without IDLE is asked for new mail.
CROWDED_POLL_SECONDS = 30.0  # The same for a mailbox whose server has no place left to wait.


class _InboxEnd(NamedTuple):
    """Where the inbox ends."""

    folder: OpenFolder
    last_uid: int

    @classmethod
    def read(cls, session: Session) -> "_InboxEnd":
        folder = session.open(INBOX)
        # Not every server reports UIDNEXT, so the last UID is searched for.
        last = search.uids(session.client, ["UID", "*"]) if folder.total else []
        return cls(folder, max(last, default=0))

    @property
    def state(self) -> str:
        return f"{self.folder.validity} {self.last_uid}"


class ImapMailbox:
    """One mailbox on an IMAP server. It connects when it is first used."""

    def __init__(self, login: Login) -> None:
        self.identity = login.identity
        self.user = login.url.user or ""
        self._pool = Pool(login)
        self._new_ids = moves.NewIds()
        self._creating = asyncio.Lock()

    async def folders(self) -> Folders:
        return await self._pool.run(lambda session: session.folders)

    async def create_folder(self, name: str) -> str:
        def create(session: Session) -> str:
            found = session.folders.find_or_name(name)
            if found not in session.folders.names:
                found = session.create(found)
                # Many mail programs show only the folders that are subscribed to.
                with contextlib.suppress(IMAPClient.Error):
                    session.client.subscribe_folder(found)
            return found

        async with self._creating:
            return await self._pool.run(create)

    async def search(self, query: Query, limit: int, skip: int = 0, count: bool = False) -> Page:
        return await self._pool.run(lambda session: fetch.page(session, query, limit, skip, count))

    async def sent(self, limit: int, to: str = "") -> list[Summary]:
        def latest(session: Session) -> list[Summary]:
            if not (name := session.folders.used_for(FolderUse.SENT)):
                return []
            folder = session.open(name)
            tests = [(header, search.term(to)) for header in ("TO", "CC", "BCC")]
            keys = ["UNDELETED", *(search.any_of(tests) if to else [])]
            uids = search.newest(session.client, folder.total, keys, limit)
            return [*fetch.summaries(session, folder, uids, fetch.ALL_HEADERS)]

        return await self._pool.run(latest)

    async def containing(self, mails: Sequence[Summary], text: str) -> list[Summary]:
        return await self._pool.run(lambda session: fetch.containing(session, mails, text))

    async def summaries(self, ids: Sequence[str]) -> list[Summary]:
        current = [self._new_ids.current(id) for id in ids]
        return await self._pool.run(lambda session: fetch.by_id(session, current))

    async def contents(
        self, mails: Sequence[Summary], limit: int | None = None
    ) -> dict[str, bytes]:
        return await self._pool.run(lambda session: fetch.contents(session, mails, limit))

    async def thread(self, mail: Summary) -> list[Summary]:
        return await self._pool.run(lambda session: threads.thread(session, mail))

    async def locate(self, refs: Sequence[MailRef]) -> list[Summary]:
        current = [ref._replace(id=self._new_ids.current(ref.id)) for ref in refs]
        return await self._pool.run(lambda session: moves.locate(session, current))

    async def move(
        self, mails: Sequence[Summary], folder: str, *, may_be_repeat: bool = False
    ) -> None:
        copied = (
            await self._pool.run(lambda session: moves.half_moved(session, mails, folder))
            if may_be_repeat
            else []
        )
        if copied:
            await self._change(copied, moves.remove)
        rest = [mail for mail in mails if mail not in copied]
        await self._change(rest, partial(moves.move, target=folder), needed_folder=folder)
        try:
            new_ids = await self._pool.run(lambda s: moves.ids_after_move(s, mails, folder))
        except ToolError as error:  # The move is done, and `locate` can still find the mails.
            log.warning("Mail was moved, but its new ids are not known: %s", error)
            return
        for old, new in new_ids.items():
            self._new_ids.note(old, new)

    async def mark(self, mails: Sequence[Summary], flag: MailFlag, is_set: bool) -> None:
        store = IMAPClient.add_flags if is_set else IMAPClient.remove_flags
        await self._change(mails, partial(store, flags=[fetch.FLAGS[flag]], silent=True))

    async def save_draft(self, content: bytes, point_of_no_return: PointOfNoReturn) -> str:
        folder = await self._pool.run(lambda session: session.find_or_create(FolderUse.DRAFTS))
        await point_of_no_return()
        try:
            await self._pool.run(lambda s: s.client.append(folder, content, [DRAFT, SEEN]))
        except ToolError as error:
            raise OutcomeUnknown(str(error)) from error
        return folder

    async def file_sent(self, content: bytes) -> None:
        """Put a mail in Sent, unless the server that sent it has done so. SMTP needs this."""

        def append_once(session: Session) -> None:
            folder = session.open(session.find_or_create(FolderUse.SENT))
            # Not every server can search by a header, so the headers are compared here.
            filed = {mail.headers.message_id for mail in fetch.latest(session, folder, LATEST_SENT)}
            if Mail(content).message_id not in filed - {""}:
                session.client.append(folder.name, content, [SEEN])

        await self._pool.run(append_once)

    async def cursor(self) -> str:
        def at_end(session: Session) -> str:
            end = _InboxEnd.read(session)
            latest = search.newest(session.client, end.folder.total, [], MOST_KNOWN + 1)
            uids = sorted(uid for uid in latest if uid <= end.last_uid)
            cursor = Cursor(self._numbering(end), end.last_uid, time.time() - CLOCK_ERROR, {})
            for mail in fetch.summaries(session, end.folder, uids):
                cursor = cursor.knowing(mail)
            return cursor.stored()

        return await self._pool.run(at_end)

    async def changes(self, cursor: str) -> AsyncIterator[Changes]:
        if not cursor.startswith("["):  # The watch was made while the connection used Graph.
            cursor = await self.cursor()
        old = Cursor.load(cursor)
        end, uids = await self._pool.look(partial(self._uids_after, old))
        numbering = self._numbering(end)
        last_read = max(old.uid, end.last_uid) if numbering == old.numbering else end.last_uid
        new = old._replace(numbering=numbering, uid=last_read)
        for start in range(0, len(uids), CHANGES_PAGE):
            page = uids[start : start + CHANGES_PAGE]
            fetched = await self._pool.look(partial(_with_all_headers, end.folder, page))
            mails = [mail for mail in fetched if old.is_new(mail, numbering)]
            for mail in mails:
                new = new.knowing(mail)
            yield Changes(mails, cursor)
        yield Changes([], cursor if new == old else new.stored())

    async def inbox_state(self) -> str:
        return (await self._pool.look(_InboxEnd.read)).state

    async def wait_for_mail(self, state: str, seconds: float, stop: asyncio.Event) -> str:
        if self._pool.is_crowded:  # The tools may need the only connection that there is.
            await pause(min(seconds, POLL_SECONDS), stop)
            return await self.inbox_state()
        self._pool.wanted.clear()
        with self._pool.server.place_to_wait() as has_place:
            if has_place:
                return await self._wait_connected(state, seconds, stop)
        await pause(min(seconds, CROWDED_POLL_SECONDS), stop)
        return await self.inbox_state()

    async def _wait_connected(self, state: str, seconds: float, stop: asyncio.Event) -> str:
        async with self._pool.session() as session:
            client = session.client
            end: _InboxEnd = await in_thread(partial(_InboxEnd.read, session))
            if end.state != state:
                return end.state
            if await in_thread(partial(client.has_capability, "IDLE")):
                await in_thread(client.idle)
                if not await in_thread(client.has_heard_of_mail):
                    await _until_it_speaks(client, seconds, stop, self._pool.wanted)
                await in_thread(client.idle_done)
            else:
                await pause(min(seconds, POLL_SECONDS), stop, self._pool.wanted)
            end_after: _InboxEnd = await in_thread(partial(_InboxEnd.read, session))
            return end_after.state

    def close(self) -> None:
        self._pool.close()

    async def _change(
        self,
        mails: Sequence[Summary],
        change: Callable[[IMAPClient, list[int]], object],
        needed_folder: str = INBOX,
    ) -> None:
        """Call `change` in each folder that has some of the mails, with their UIDs."""
        has_begun = False

        def in_each_folder(session: Session) -> None:
            nonlocal has_begun
            session.require(needed_folder)
            for name, here in fetch.by_folder(mails).items():
                uids = [uid_in(mail.id) for mail in here]
                if session.open(name, write=True).id_of(uids[0]) != here[0].id:
                    raise NoSuchMail(here[0].id)
                has_begun = True
                change(session.client, uids)

        try:
            await self._pool.run(in_each_folder)
        except ToolError as error:
            if has_begun:
                raise OutcomeUnknown(f"Some of it may have been done. {error}") from error
            raise

    def _uids_after(self, cursor: Cursor, session: Session) -> tuple[_InboxEnd, list[int]]:
        """Find the UIDs that the cursor has not read. After a renumbering it has read none."""
        end = _InboxEnd.read(session)
        first = cursor.uid + 1 if cursor.numbering == self._numbering(end) else 1
        if first > end.last_uid:
            return end, []
        keys = ["UID", f"{first}:{end.last_uid}", *search.arrived_since(cursor.since)]
        return end, search.uids(session.client, keys)

    def _numbering(self, end: _InboxEnd) -> str:
        login = hashlib.sha256(self.identity.encode()).hexdigest()[:16]
        return f"{login} {end.folder.validity}"


def _with_all_headers(inbox: OpenFolder, uids: list[int], session: Session) -> list[Summary]:
    if session.open(INBOX).validity != inbox.validity:
        raise MailboxUnavailable("The server renumbered the inbox while it was being read.")
    return [*fetch.summaries(session, inbox, uids, fetch.ALL_HEADERS)]


async def _until_it_speaks(client: IMAPClient, seconds: float, *stops: asyncio.Event) -> None:
    """Wait for word from the server, without a thread."""
    loop = asyncio.get_running_loop()
    descriptor = client.socket().fileno()
    spoken = asyncio.Event()
    try:
        loop.add_reader(descriptor, spoken.set)
    except NotImplementedError:  # The event loop of Windows cannot watch a socket.
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not any(stop.is_set() for stop in stops):
            if select.select([descriptor], [], [], 0)[0]:
                break
            await pause(TICK_SECONDS, *stops)
        return
    try:
        await pause(seconds, spoken, *stops)
    finally:
        loop.remove_reader(descriptor)


async def check(login: Login) -> str:
    """Log in and open the inbox, for the doctor. Raises `ToolError` with the cause."""
    with contextlib.closing(Pool(login)) as pool:
        inbox = await pool.run(lambda session: session.open(INBOX))
    return f"{inbox.total} in the inbox at {login.url.host}"
