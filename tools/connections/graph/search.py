"""Searches Microsoft's index of a folder, so that no term can become an operator of KQL."""

import re
import unicodedata

from tools.connections.graph.client import Graph, Json, Refusal, segment
from tools.connections.graph.messages import arrival
from tools.connections.mailbox import Query, SearchUnsupported

MOST_HITS = 1000  # Graph ends a search here, and does not say so.
WORD = re.compile(r"[^\W_]+(?:[-_.@'+/][^\W_]+)*")  # The index drops any other punctuation.


def kql(query: Query) -> str:
    """Make the value of `$search`. Raises `SearchUnsupported` if it would mean something else."""
    words, names = query.text.split(), WORD.findall(query.sender)
    if not all(map(WORD.fullmatch, words)) or (query.sender.strip() and not names):
        raise SearchUnsupported("Microsoft cannot search for such characters.")
    places = ("", "participants:", "attachment:")
    clauses = [f"({' OR '.join(place + _prefix(word) for place in places)})" for word in words]
    clauses += [f"from:{_prefix(name)}" for name in names]
    return f'"{" AND ".join(clauses)}"'


def with_participant(address: str) -> str:
    """Make the value of `$search` for the mails that name an address."""
    return f'"participants:\\"{" ".join(WORD.findall(address))}\\""'


def _prefix(word: str) -> str:
    return f'\\"{word}*\\"'


async def matching_ids(graph: Graph, folder_id: str, query: Query, most: int) -> list[str]:
    """Find the ordinary ids of up to `most` mails, newest first.

    `$search` takes neither a filter nor an order, so the other conditions are applied here.
    """
    options = {"$search": kql(query), "$select": "receivedDateTime,isRead,from", "$top": "250"}
    url = graph.url(f"/mailFolders/{segment(folder_id)}/messages", options)
    try:
        hits = {hit["id"]: hit async for page in graph.pages(url) for hit in page["value"]}
    except Refusal as refusal:
        if refusal.status == 400:
            raise SearchUnsupported("Microsoft refused the search.") from refusal
        raise
    newest_first = sorted(hits.values(), key=arrival, reverse=True)
    ids = [hit["id"] for hit in newest_first if _meets(hit, query)]
    if len(hits) >= MOST_HITS and len(ids) < most and arrival(newest_first[-1]) >= query.since:
        raise SearchUnsupported(f"Microsoft ends a search after {MOST_HITS} mails.")
    # A part of an address, or of a text without spaces, need not begin one of the index's words.
    is_unspaced = any(unicodedata.east_asian_width(letter) == "W" for letter in query.text)
    if not hits and (is_unspaced or query.sender.strip()):
        raise SearchUnsupported("Microsoft found nothing, but knows only the beginnings of words.")
    return ids[:most]


def _meets(hit: Json, query: Query) -> bool:
    person = (hit.get("from") or {}).get("emailAddress") or {}
    sender = f"{person.get('name') or ''} <{person.get('address') or ''}>".casefold()
    return (
        arrival(hit) >= query.since
        and not (query.unread and hit["isRead"])
        and " ".join(query.sender.casefold().split()) in sender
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
