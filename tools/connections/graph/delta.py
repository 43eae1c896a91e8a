"""Follows the inbox by delta queries, and tells new mail from old mail."""

import email.utils
import hashlib
import json
import time
from typing import NamedTuple

from yarl import URL

from tools.connections.graph.client import Graph, Json, Refusal
from tools.connections.graph.messages import arrival, received_since

INBOX_MESSAGES = "/mailFolders/inbox/messages"
LATE_SECONDS = 600  # A mail may show up this long after the time at which it was received.
MOST_KNOWN = 100  # How many mails a cursor recognises, besides those of the last `LATE_SECONDS`.
MOST_FILTERED = 5000  # A delta query with a filter gives no more mails than this.


class Cursor(NamedTuple):
    """How far somebody has read the inbox. Watches store it as a JSON object.

    The link alone does not do: Graph lets it expire, may repeat a change, and reports an old mail
    that is moved to the inbox as created. So the cursor also remembers the latest mails.
    """

    mailbox: str  # A digest of the login to which the link belongs.
    link: str  # Graph's delta link. It is empty until the first query.
    since: float  # Mail that arrived before this time is old.
    # The digest of the id, and the arrival, of each later mail that is old.
    known: dict[str, float]

    def stored(self) -> str:
        return json.dumps(self._asdict())

    def is_new(self, message: Json) -> bool:
        return arrival(message) >= self.since and _digest(message["id"]) not in self.known

    def knowing(self, messages: list[Json]) -> "Cursor":
        """Remember more mails. The oldest make room, and are then told by their time alone."""
        known = self.known | {_digest(one["id"]): arrival(one) for one in messages}
        since = self.since
        if len(known) > MOST_KNOWN:
            times = sorted(known.values())
            settled = min(times[-1], time.time()) - LATE_SECONDS
            since = max(since, min(times[-MOST_KNOWN], settled))
        return self._replace(since=since, known={k: at for k, at in known.items() if at >= since})


async def cursor_at_end(graph: Graph) -> Cursor:
    """Make a cursor to which the mail of every folder is old. Microsoft's clock decides."""
    answer = await graph.request("GET", graph.url("/mailFolders/inbox", {"$select": "id"}))
    date = answer.headers.get("Date")
    now = email.utils.parsedate_to_datetime(date).timestamp() if date else time.time()
    cursor = Cursor(_digest(graph.login.identity), "", now - LATE_SECONDS, {})
    return cursor.knowing(await _listed(graph, "/messages", cursor.since))


async def read(graph: Graph, stored: str) -> tuple[list[Json], Cursor]:
    """List the ids and arrivals of the new mails, oldest first, with the cursor after them."""
    fields = json.loads(stored)
    if not isinstance(fields, dict):  # The watch was made while the connection used IMAP.
        return [], await cursor_at_end(graph)
    cursor = Cursor(**fields)
    if cursor.mailbox != (mailbox := _digest(graph.login.identity)):
        cursor = cursor._replace(mailbox=mailbox, link="")
    entries, link = await _continue(graph, cursor) or await _begin(graph, cursor.since)
    # An entry for a removal, or for a change of a flag, has no arrival.
    arrived = {one["id"]: one for one in entries if one.get("receivedDateTime")}
    new = sorted(filter(cursor.is_new, arrived.values()), key=arrival)
    return new, cursor.knowing(new)._replace(link=link)


async def _continue(graph: Graph, cursor: Cursor) -> tuple[list[Json], str] | None:
    """Return None if there is no link that Graph still knows."""
    if not cursor.link:
        return None
    try:
        entries, link = await _round(graph, graph.link(cursor.link))
    except Refusal as refusal:
        if refusal.status == 410 or "syncstate" in refusal.code.lower():
            return None
        raise
    return entries, link if entries else cursor.link  # An unchanged cursor need not be stored.


async def _begin(graph: Graph, since: float) -> tuple[list[Json], str]:
    options = {
        "changeType": "created",
        "$select": "receivedDateTime",
        "$filter": received_since(since),
    }
    entries, link = await _round(graph, graph.url(f"{INBOX_MESSAGES}/delta", options))
    if len(entries) >= MOST_FILTERED:
        entries += await _listed(graph, INBOX_MESSAGES, since)
    return entries, link


async def _round(graph: Graph, url: URL) -> tuple[list[Json], str]:
    pages = [page async for page in graph.pages(url, prefer="odata.maxpagesize=200")]
    return [one for page in pages for one in page["value"]], pages[-1]["@odata.deltaLink"]


async def _listed(graph: Graph, path: str, since: float) -> list[Json]:
    options = {"$select": "receivedDateTime", "$filter": received_since(since), "$top": "500"}
    return [one async for page in graph.pages(graph.url(path, options)) for one in page["value"]]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
