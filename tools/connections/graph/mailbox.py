"""`Mailbox` on Microsoft Graph. The protocol's docstrings say what each method does."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from tools.connections.graph import delta, drafts, search
from tools.connections.graph.client import AT_ONCE, Graph, Json, NoAnswer, Refusal, segment
from tools.connections.graph.folders import FolderIndex
from tools.connections.graph.messages import (
    SUMMARY,
    GraphSummary,
    flag_change,
    literal,
    message_path,
    received_before,
    received_since,
    summary,
)
from tools.connections.graph.setting import mailbox_of
from tools.connections.mail_folders import INBOX, Folders, FolderUse
from tools.connections.mailbox import (
    LONGEST_THREAD,
    Changes,
    MailFlag,
    MailRef,
    NoSuchMail,
    Page,
    PointOfNoReturn,
    Query,
    SearchUnsupported,
    Summary,
)
from tools.interface import OutcomeUnknown, ToolError
from tools.support.pauses import pause

T = TypeVar("T")

CHANGES_PAGE = 100  # Mails.
POLL_SECONDS = 15.0
NEWEST_FIRST = {"$orderby": "receivedDateTime desc"}
ID = re.compile(r"[A-Za-z0-9_=+/-]{16,512}")  # Shorter words, such as "delta", are paths.


class GraphMailbox:
    """One mailbox at Microsoft. Its ids are immutable, so a move does not change them."""

    def __init__(self, graph: Graph) -> None:
        self.identity = graph.login.identity
        self.user = mailbox_of(graph.login.url)
        self._graph = graph
        self._index = FolderIndex(graph)

    async def folders(self) -> Folders:
        return await self._index.refresh()

    async def create_folder(self, name: str) -> str:
        return await self._index.create(name)

    async def search(self, query: Query, limit: int, skip: int = 0, count: bool = False) -> Page:
        folder_id, end = await self._index.id_of(query.folder), skip + limit
        if query.words:
            ids, is_exact = await search.matching_ids(self._graph, folder_id, query, end + 1)
            mails = await self._present(await search.immutable(self._graph, ids[skip:end]))
            # The index may still list a mail that has been moved.
            here = [mail for mail in mails if mail.folder == query.folder]
            total = len(ids) - len(ids[skip:end]) + len(here)
            return Page(here, len(ids) > end, total=total, is_total_exact=is_exact)
        conditions = received_since(math.ceil(query.since))
        if query.before:
            conditions += f" and {received_before(math.ceil(query.before))}"
        if query.unread:
            conditions += " and isRead eq false"
        path = f"/mailFolders/{segment(folder_id)}/messages"
        mails = await self._newest(path, conditions, limit + 1, skip)
        total = len(mails)
        if count and (skip or total > limit):
            options = {"$filter": conditions, "$select": "id", "$top": "1", "$count": "true"}
            total = (await self._graph.get(path, options))["@odata.count"]
        return Page(mails[:limit], len(mails) > limit, total=total)

    async def sent(self, limit: int, to: str = "") -> list[Summary]:
        if not (name := (await self._index.cached()).used_for(FolderUse.SENT)):
            return []
        path = f"/mailFolders/{segment(await self._index.id_of(name))}/messages"
        if not to:
            return await self._newest(path, received_since(0), limit)
        options = {"$search": search.with_participant(to), "$select": "id", "$top": str(limit)}
        hits = (await self._graph.get(path, options))["value"]
        mails = await self._present([hit["id"] for hit in hits])
        return sorted(mails, key=lambda mail: mail.arrived, reverse=True)

    async def containing(self, mails: Sequence[Summary], text: str) -> list[Summary]:
        raise SearchUnsupported("Microsoft's index may not have the newest mails yet.")

    async def summaries(self, ids: Sequence[str]) -> list[Summary]:
        found = {mail.id: mail for mail in await self._present(ids)}
        for id in ids:
            if id not in found:
                raise NoSuchMail(id)
        return [found[id] for id in ids]

    async def contents(
        self, mails: Sequence[Summary], limit: int | None = None
    ) -> dict[str, bytes]:
        async def mime(id: str) -> bytes:
            url = self._graph.url(f"{message_path(id)}/$value")
            return (await self._graph.request("GET", url, first=limit)).content

        return await _fetch_each([mail.id for mail in mails], mime)

    async def thread(self, mail: Summary) -> list[Summary]:
        assert isinstance(mail, GraphSummary)
        if not mail.conversation_id:
            return [mail]
        conditions = f"{received_since(0)} and conversationId eq {literal(mail.conversation_id)}"
        related = await self._newest("/messages", conditions, 4 * LONGEST_THREAD)
        folders = await self._index.cached()
        unwanted = (folders.used_for(FolderUse.DRAFTS), folders.used_for(FolderUse.JUNK))

        def belongs(one: Summary) -> bool:
            is_set_aside = one.folder in unwanted or folders.is_trash(one.folder)
            return one.id != mail.id and (one.folder == mail.folder or not is_set_aside)

        others = list(filter(belongs, related))[: LONGEST_THREAD - 1]
        return sorted([*reversed(others), mail], key=_place_in_thread)

    async def locate(self, refs: Sequence[MailRef]) -> list[Summary]:
        return await self.summaries([ref.id for ref in refs])

    async def move(
        self, mails: Sequence[Summary], folder: str, *, may_be_repeat: bool = False
    ) -> None:
        body = {"DestinationId": await self._index.id_of(folder)}
        await self._change(mails, "POST", "/move", body, expect=201)

    async def mark(self, mails: Sequence[Summary], flag: MailFlag, is_set: bool) -> None:
        await self._change(mails, "PATCH", "", flag_change(flag, is_set), expect=200)

    async def save_draft(self, content: bytes, point_of_no_return: PointOfNoReturn) -> str:
        folder = (await self._index.cached()).find(FolderUse.DRAFTS)
        draft = await drafts.prepare(content)
        await point_of_no_return()
        try:
            await drafts.create(self._graph, draft)
        except ToolError as error:
            raise OutcomeUnknown(str(error)) from error
        return folder

    async def cursor(self) -> str:
        return (await delta.cursor_at_end(self._graph)).stored()

    async def changes(self, cursor: str) -> AsyncIterator[Changes]:
        new, after = await delta.read(self._graph, cursor)
        for start in range(0, len(new), CHANGES_PAGE):
            mails = await self._present([one["id"] for one in new[start : start + CHANGES_PAGE]])
            yield Changes([mail for mail in mails if mail.folder == INBOX], cursor)
        yield Changes([], after.stored())

    async def inbox_state(self) -> str:
        options = {**NEWEST_FIRST, "$select": "id", "$top": "5", "$count": "true"}
        page = await self._graph.get(delta.INBOX_MESSAGES, options)
        return " ".join([str(page.get("@odata.count")), *(one["id"] for one in page["value"])])

    async def wait_for_mail(self, state: str, seconds: float, stop: asyncio.Event) -> str:
        await pause(min(seconds, POLL_SECONDS), stop)
        return await self.inbox_state()

    def close(self) -> None:
        """The HTTP sessions belong to `Http`, so there is nothing to end."""

    async def _newest(self, path: str, conditions: str, most: int, skip: int = 0) -> list[Summary]:
        options = {**SUMMARY, **NEWEST_FIRST, "$filter": conditions}
        # Graph's `$skip` also counts items that are not mails, so only its own links may use it.
        end = skip + most
        options["$top"] = str(min(end, 100))
        messages: dict[str, Json] = {}  # A mail that arrives meanwhile shifts the pages.
        async for page in self._graph.pages(self._graph.url(path, options)):
            messages |= {message["id"]: message for message in page["value"]}
            if len(messages) >= end:
                break
        return await self._summarised(list(messages.values())[skip:end])

    async def _present(self, ids: Sequence[str]) -> list[Summary]:
        """Look up those of the mails that are still there, in the order given."""
        well_formed = [id for id in ids if ID.fullmatch(id)]
        found = await _fetch_each(
            well_formed, lambda id: self._graph.get(message_path(id), SUMMARY)
        )
        return await self._summarised(list(found.values()))

    async def _summarised(self, messages: list[Json]) -> list[Summary]:
        """A purged mail keeps its id, in a hidden folder. It is left out."""
        names = await self._index.names_of({one["parentFolderId"] for one in messages})
        return [
            summary(one, name) for one in messages if (name := names.get(one["parentFolderId"]))
        ]

    async def _change(
        self, mails: Sequence[Summary], method: str, action: str, body: Json, expect: int
    ) -> None:
        for done, mail in enumerate(mails):
            url = self._graph.url(message_path(mail.id) + action)
            try:
                await self._graph.request(method, url, body, expect=expect)
            except ToolError as error:
                if done or isinstance(error, NoAnswer):
                    raise OutcomeUnknown(f"Some of it may have been done. {error}") from error
                raise


async def _fetch_each(ids: Sequence[str], fetch: Callable[[str], Awaitable[T]]) -> dict[str, T]:
    """Fetch a few at a time, so that other calls get their turn. Missing mails are left out."""
    found: dict[str, T] = {}
    for start in range(0, len(ids), AT_ONCE):
        batch = ids[start : start + AT_ONCE]
        results = await asyncio.gather(*map(fetch, batch), return_exceptions=True)
        for id, result in zip(batch, results, strict=True):
            if not isinstance(result, BaseException):
                found[id] = result
            elif not _is_missing(result):
                raise result
    return found


def _is_missing(error: BaseException) -> bool:
    return isinstance(error, Refusal) and (error.status == 404 or "InvalidId" in error.code)


def _place_in_thread(mail: Summary) -> tuple[float, int]:
    """Arrivals are in whole seconds. Within one, a reply has more references than its parent."""
    names = ("In-Reply-To", "References")
    return mail.arrived, sum(len(mail.headers.message_ids(name)) for name in names)
