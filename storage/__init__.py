"""Sayso's own rows, and every operation on them.

An operation is a plain function whose first argument is a `Db`. `Store.write` runs one inside a
transaction. Being synchronous, it cannot wait for the network while it holds that transaction.
"""

from storage.engine.db import Db, Lane, NoRoom
from storage.engine.store import Store, StoreError

__all__ = ["Db", "Lane", "NoRoom", "Store", "StoreError"]
