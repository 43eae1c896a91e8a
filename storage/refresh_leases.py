"""The lease under which one process at a time refreshes a connection's OAuth tokens.

A lease ends by itself, so a process that crashes holds up the others only for a while.
"""

from sqlalchemy import update

from storage.engine.db import Db
from storage.ids import ConnectionId
from storage.tables import connections


def take(db: Db, id: ConnectionId, seconds: float) -> float | None:
    """Return when the new lease ends, or None if another is running or the row is gone."""
    until = db.now + seconds
    free = update(connections).where(
        connections.c.id == id, connections.c.refreshing_until <= db.now
    )
    return until if db.changed(free.values(refreshing_until=until)) else None


def release(db: Db, id: ConnectionId, until: float) -> None:
    """End the lease that `take` gave, unless another has followed it."""
    ours = update(connections).where(
        connections.c.id == id, connections.c.refreshing_until == until
    )
    db.run(ours.values(refreshing_until=0))
