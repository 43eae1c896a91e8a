"""Searches Microsoft's index of a folder, so that no term can become an operator of KQL."""

import re
import unicodedata

from tools.connections.graph.client import Graph, Json, Refusal, segment
from tools.connections.graph.messages import arrival, headers_of
from tools.connections.mailbox import Query, SearchUnsupported

MOST_HITS = 1000  # Graph ends a search here, and does not say so.
WORD = re.compile(r"[^\W_]+(?:[-_.@'+/][^\W_]+)*")  # The index drops any other punctuation.


def kql(query: Query) -> str:
    """Make the value of `$search`. Raises `SearchUnsupported` if it would mean something else."""
    words = query.text.split()
    headers = {"from": query.sender, "participants": query.to, "subject": query.subject}
    parts = {place: WORD.findall(text) for place, text in headers.items() if text.strip()}
    if not all(map(WORD.fullmatch, words)) or not all(parts.values()):
        raise SearchUnsupported("Microsoft cannot search for such characters.")
    places = ("", "participants:", "attachment:")
    clauses = [f"({' OR '.join(place + _prefix(word) for place in places)})" for word in words]
    clauses += [f"{place}:{_prefix(word)}" for place in parts for word in parts[place]]
    return f'"{" AND ".join(clauses)}"'


def with_participant(address: str) -> str:
    """Make the value of `$search` for the mails that name an address."""
    return f'"participants:\\"{" ".join(WORD.findall(address))}\\""'


def _prefix(word: str) -> str:
    return f'\\"{word}*\\"'


async def matching_ids(
    graph: Graph, folder_id: str, query: Query, needed: int
) -> tuple[list[str], bool]:
    """Find the ordinary ids of the mails, newest first, and tell whether they are all.

    `$search` takes neither a filter nor an order, so the other conditions are applied here.
    """
    properties = "receivedDateTime,isRead,from,toRecipients,ccRecipients,subject"
    options = {"$search": kql(query), "$select": properties, "$top": "250"}
    url = graph.url(f"/mailFolders/{segment(folder_id)}/messages", options)
    try:
        hits = {hit["id"]: hit async for page in graph.pages(url) for hit in page["value"]}
    except Refusal as refusal:
        if refusal.status == 400:
            raise SearchUnsupported("Microsoft refused the search.") from refusal
        raise
    newest_first = sorted(hits.values(), key=arrival, reverse=True)
    ids = [hit["id"] for hit in newest_first if _meets(hit, query)]
    is_cut = len(hits) >= MOST_HITS and arrival(newest_first[-1]) >= query.since
    if is_cut and len(ids) < needed:
        raise SearchUnsupported(f"Microsoft ends a search after {MOST_HITS} mails.")
    # A part of an address, or of a text without spaces, need not begin one of the index's words.
    is_unspaced = any(unicodedata.east_asian_width(letter) == "W" for letter in query.text)
    if not hits and (is_unspaced or (query.sender + query.to + query.subject).strip()):
        raise SearchUnsupported("Microsoft found nothing, but knows only the beginnings of words.")
    return ids, not is_cut


def _meets(hit: Json, query: Query) -> bool:
    return (
        query.covers(arrival(hit))
        and not (query.unread and hit["isRead"])
        and query.matches_headers(headers_of(hit, {}))
    )


async def immutable(graph: Graph, ids: list[str]) -> list[str]:
    """Convert the ids of a search, which would stop working when their mails are moved."""
    if not ids:
        return []
    body = {"InputIds": ids, "SourceIdType": "restId", "TargetIdType": "restImmutableEntryId"}
    try:
        answer = await graph.request("POST", graph.url("/translateExchangeIds"), body)
    except Refusal:
        # They may be immutable already. If they are not, they still name no other mail.
        return ids
    converted = {one["sourceId"]: one.get("targetId") for one in answer.json()["value"]}
    return [converted.get(id) or id for id in ids]
