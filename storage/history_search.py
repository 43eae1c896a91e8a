"""Searches what was said and done in a conversation."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol
from weakref import WeakValueDictionary

from sqlalchemy import or_, select

from storage.calls import COLUMNS, Call
from storage.engine.db import Db
from storage.engine.store import Store
from storage.ids import ConversationId
from storage.tables import calls, passages, requests, steps, turns
from storage.values import CallState, TurnKind, TurnState

AT_ONCE = 500  # Turns per read. Other chats wait while it runs.

_searching: WeakValueDictionary[ConversationId, asyncio.Lock] = WeakValueDictionary()


class Hit(NamedTuple):
    at: float
    speaker: str
    text: str
    resources: Collection[str] = ()  # What a reader needs for the text.
    is_whole: bool = False  # The text is short already, and no excerpt may replace it.


class Reader(Protocol):
    """Decides what the person who searches may be shown."""

    @property
    def lookups(self) -> Collection[str]:
        """The names of the tools that only read. Their calls are not searched."""

    def of_words(self, at: float, speaker: str, text: str, behind: Sequence[str]) -> Hit | None:
        """A hit for words that drew on these resources, if the reader may see them."""

    def of_action(self, at: float, call: Call, behind: Sequence[str]) -> Hit | None:
        """A hit for a call whose prompt drew on these, if it matches and the reader may see it."""


async def search(
    store: Store, conversation_id: ConversationId, words: Sequence[str], most: int, reader: Reader
) -> list[Hit]:
    """Find messages and actions that contain all the words, newest first.

    Words match as substrings, since Chinese has no spaces. What lookups found is not searched. A
    conversation runs one search at a time, so that many delay other chats no more than one does.
    """
    hits: list[Hit] = []
    before = 2**62
    async with _searching.setdefault(conversation_id, asyncio.Lock()):
        while before and len(hits) < most:
            found, before = await store.read(
                _page, conversation_id, words, most - len(hits), before, reader
            )
            hits += found
    return hits


def _page(
    db: Db,
    conversation_id: ConversationId,
    words: Sequence[str],
    most: int,
    before: int,
    reader: Reader,
) -> tuple[list[Hit], int]:
    """Search a batch of the turns before `before`. Return the hits and the next `before`, or 0."""
    earlier = turns.c.conversation_id == conversation_id, turns.c.id < before
    latest = select(turns.c.id).where(*earlier).order_by(turns.c.id.desc())
    first = db.value(latest.offset(AT_ONCE - 1).limit(1)) or 0

    def holding(text: Any) -> list[Any]:
        # SQLite ignores the case of ASCII letters only.
        spellings = ({w} if w.isascii() else {w, w.lower(), w.title(), w.upper()} for w in words)
        return [or_(*(text.icontains(one, autoescape=True) for one in each)) for each in spellings]

    past = (
        *earlier,
        turns.c.id >= first,
        turns.c.state.not_in([TurnState.OPEN, TurnState.REFUSED]),
    )
    said = select(turns.c.at, turns.c.speaker).where(*past, turns.c.kind == TurnKind.MESSAGE)
    brought = passages.c.source + " " + passages.c.text
    typed = said.add_columns(turns.c.text).where(*holding(turns.c.text))
    latest_typed = db.run(typed.order_by(turns.c.at.desc()).limit(most))
    found: list[Hit | None] = [Hit(*row) for row in latest_typed]
    attached = said.add_columns(brought, turns.c.quotes).join(passages).where(*holding(brought))
    for at, speaker, text, quotes in db.run(attached):
        found.append(reader.of_words(at, speaker, text, quotes or ()))
    answers = select(turns.c.at, steps.c.text, steps.c.resources).join(steps)
    for at, text, resources in db.run(answers.where(*past, *holding(steps.c.text))):
        found.append(reader.of_words(at, "assistant", text, resources or ()))
    # The reader matches these, since a JSON column stores other scripts than Latin as escapes.
    actions = (
        select(turns.c.at, steps.c.resources, *COLUMNS)
        .select_from(turns.join(steps).join(calls, calls.c.step_id == steps.c.id))
        .outerjoin(requests, requests.c.id == calls.c.request_id)
        .where(*earlier, turns.c.id >= first, turns.c.state != TurnState.OPEN)
        .where(calls.c.state != CallState.INVALID, calls.c.tool.not_in(reader.lookups))
        # A call that joined another's request is no second action.
        .where(or_(requests.c.id.is_(None), requests.c.call_id == calls.c.id))
    )
    for at, resources, *row in db.run(actions.order_by(calls.c.id.desc())):
        found.append(reader.of_action(at, Call(*row), resources or ()))
    return sorted(filter(None, found), key=lambda hit: hit.at, reverse=True)[:most], first
