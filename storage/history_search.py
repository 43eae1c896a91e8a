"""Searches what was said in a conversation."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import or_, select

from storage.engine.db import Db
from storage.engine.store import Store
from storage.ids import ConversationId
from storage.tables import passages, steps, turns
from storage.values import TurnKind, TurnState

AT_ONCE = 500  # Turns per read. Other chats wait while it runs.

_searching: WeakValueDictionary[ConversationId, asyncio.Lock] = WeakValueDictionary()

# Whether the reader may see an answer that drew on these resources.
MaySee = Callable[[Sequence[str]], bool]


class Hit(NamedTuple):
    at: float
    speaker: str
    text: str
    resources: Sequence[str] = ()  # What the message drew on.


async def search(
    store: Store, conversation_id: ConversationId, words: Sequence[str], most: int, may_see: MaySee
) -> list[Hit]:
    """Find messages that contain all the words, newest first.

    Words match as substrings, since Chinese has no spaces. Tool results are not searched, so
    nothing that is withheld from a guest can be found. A conversation runs one search at a time, so
    that many searches delay other chats no more than one does.
    """
    hits: list[Hit] = []
    before = 2**62
    async with _searching.setdefault(conversation_id, asyncio.Lock()):
        while before and len(hits) < most:
            found, before = await store.read(
                _page, conversation_id, words, most - len(hits), before, may_see
            )
            hits += found
    return hits


def _page(
    db: Db,
    conversation_id: ConversationId,
    words: Sequence[str],
    most: int,
    before: int,
    may_see: MaySee,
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
    hits = [Hit(*row) for row in db.run(typed.order_by(turns.c.at.desc()).limit(most))]
    attached = said.add_columns(brought, turns.c.quotes).join(passages).where(*holding(brought))
    for at, speaker, text, quotes in db.run(attached):
        if may_see(quotes or ()):
            hits.append(Hit(at, speaker, text, quotes or ()))
    answers = select(turns.c.at, steps.c.text, steps.c.resources).join(steps)
    for at, text, resources in db.run(answers.where(*past, *holding(steps.c.text))):
        if may_see(resources or ()):
            hits.append(Hit(at, "assistant", text, resources or ()))
    return sorted(hits, key=lambda hit: hit.at, reverse=True)[:most], first
