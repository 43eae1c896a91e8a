"""Finds the work that the rows call for."""

from sqlalchemy import literal, select, union

from storage.calls import UNDER_WAY
from storage.db import Db, Lane
from storage.tables import calls, conversations, outbox, turns


def unfinished(db: Db, platform: str) -> list[tuple[Lane, int]]:
    ours = conversations.c.platform == platform
    found = union(
        select(literal(Lane.TURNS.value), turns.c.conversation_id)
        .join(conversations)
        .where(ours, turns.c.state == "open"),
        select(literal(Lane.CALL.value), calls.c.id)
        .join(conversations)
        .where(ours, calls.c.state.in_(UNDER_WAY)),
        select(literal(Lane.OUTBOX.value), outbox.c.chat).where(outbox.c.platform == platform),
    )
    return [(Lane(lane), key) for lane, key in db.run(found)]
