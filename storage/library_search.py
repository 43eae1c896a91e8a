"""Ranks the library's passages by BM25, in SQL that SQLite and PostgreSQL both run."""

import math
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Double, case, cast, func, select

from storage.engine.db import Db
from storage.tables import library_documents, library_passages, library_terms
from storage.values import DocumentState

K1, B = 1.2, 0.75  # BM25's usual constants.
# A search sums at most this many rows of the index, or half as many as there are passages if that
# is more. The commonest terms are left out to keep to it, since they say the least.
MOST_ROWS = 8000
WEAKEST = 0.25  # A passage must score this share of the best one's score.

_document, _passage, _term = library_documents.c, library_passages.c, library_terms.c
_IS_READY = _document.state == DocumentState.READY
_SIZE = select(func.sum(_document.passages), func.sum(_document.length)).where(_IS_READY)


class Hit(NamedTuple):
    name: str  # The document's.
    description: str  # Of the document's tables, if it is a spreadsheet.
    page: int
    heading: str
    text: str
    score: float
    document_id: int
    passage_id: int


def search(db: Db, terms: Collection[str], most: int) -> list[Hit]:
    """Return the passages that best match any of the terms, the best first."""
    ((passages, length),) = db.run(_SIZE)
    if not length or not (weights := _weights(db, terms, int(passages))):
        return []
    average = int(length) / int(passages)
    frequency = cast(_term.frequency, Double)
    damping = K1 * (1 - B) + K1 * B / average * cast(_term.length, Double)
    total = func.sum(case(weights, value=_term.term) * frequency / (frequency + damping))
    # Rounding makes equal scores equal in whatever order a database adds them up.
    score = func.round(total * 1e6).label("score")
    best = (
        select(_term.passage_id, score)
        .where(_term.term.in_(weights))
        .where(_term.document_id.in_(select(_document.id).where(_IS_READY)))
        .group_by(_term.passage_id)
        .order_by(score.desc(), _term.passage_id)
        .limit(most)
        .subquery()
    )
    shown = _document.name, _document.description, _passage.page, _passage.heading, _passage.text
    hits = db.all(
        Hit,
        select(*shown, best.c.score, _document.id, _passage.id)
        .join_from(best, library_passages, _passage.id == best.c.passage_id)
        .join(library_documents)
        .order_by(best.c.score.desc(), _passage.id),
    )
    return [hit for hit in hits if hit.score >= WEAKEST * hits[0].score]


def count_waiting(db: Db) -> int:
    """Return how many documents are still being indexed."""
    count: int = db.value(select(func.count()).where(_document.state == DocumentState.WAITING))
    return count


def _weights(db: Db, terms: Collection[str], passages: int) -> dict[str, float]:
    """Return the inverse document frequency of each term that is worth summing."""
    counting = select(_term.term, func.count()).where(_term.term.in_(terms)).group_by(_term.term)
    if hidden := db.column(select(_document.id).where(~_IS_READY, _document.indexed > 0)):
        counting = counting.where(_term.document_id.not_in(hidden))
    weights: dict[str, float] = {}
    rows_left = max(MOST_ROWS, passages // 2)
    for count, term in sorted((count, term) for term, count in db.run(counting)):
        rows_left -= count
        if weights and rows_left < 0:
            break
        weights[term] = math.log(1 + (max(passages - count, 0) + 0.5) / (count + 0.5))
    return weights
