"""Looks through what was said in a conversation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import literal, or_, select, union_all

from storage.db import Db
from storage.ids import ConversationId
from storage.tables import passages, steps, turns
from storage.values import TurnKind, TurnState


class Hit(NamedTuple):
    at: float
    speaker: str
    text: str


def search(db: Db, conversation_id: ConversationId, words: Sequence[str], most: int) -> list[Hit]:
    """Newest first. By substring, since Chinese has no spaces to go by.

    Tool results are not searched, so nothing that is withheld from a guest can be found.
    """

    def holding(text: Any) -> list[Any]:
        # SQLite ignores the case of ASCII letters only.
        spellings = ({w} if w.isascii() else {w, w.lower(), w.title(), w.upper()} for w in words)
        return [or_(*(text.icontains(one, autoescape=True) for one in each)) for each in spellings]

    past = (
        turns.c.conversation_id == conversation_id,
        turns.c.state.not_in([TurnState.OPEN, TurnState.REFUSED]),
    )
    said = select(turns.c.at, turns.c.speaker).where(*past, turns.c.kind == TurnKind.MESSAGE)
    brought = passages.c.source + " " + passages.c.text
    found = union_all(
        said.add_columns(turns.c.text).where(*holding(turns.c.text)),
        said.add_columns(brought).join(passages).where(*holding(brought)),
        select(turns.c.at, literal("assistant"), steps.c.text)
        .join(steps)
        .where(*past, *holding(steps.c.text)),
    )
    return db.all(Hit, found.order_by(found.selected_columns[0].desc()).limit(most))
