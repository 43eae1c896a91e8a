"""Sayso's question before it erases a conversation. Only the latest one can be answered."""

import secrets
from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from storage.engine.db import Db, columns
from storage.ids import ConversationId, QuestionId
from storage.tables import questions


@dataclass(frozen=True, slots=True)
class Question:
    id: QuestionId
    token: str  # What its buttons carry.
    expires_at: float


_COLUMNS = columns(questions, Question)


def ask(db: Db, conversation_id: ConversationId, expires_at: float) -> Question:
    """Store a new question in place of the conversation's earlier one."""
    close(db, conversation_id)
    return db.one(
        Question,
        insert(questions).returning(*_COLUMNS),
        conversation_id=conversation_id,
        token=secrets.token_urlsafe(16),
        expires_at=expires_at,
    )


def waiting(db: Db, conversation_id: ConversationId) -> Question | None:
    """Return the conversation's question, unless it has expired."""
    here = questions.c.conversation_id == conversation_id
    return db.first(Question, select(*_COLUMNS).where(here, questions.c.expires_at >= db.now))


def close(db: Db, conversation_id: ConversationId) -> None:
    db.run(delete(questions).where(questions.c.conversation_id == conversation_id))
