"""Reports a revoked login to the code that tells the admins."""

import contextlib
import hashlib
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple


class Revocation(NamedTuple):
    key: str  # Identifies the login, and stays the same until somebody logs in again.
    account: str
    command: str  # What the operator runs to log in again.


Listener = Callable[[Revocation], Awaitable[None]]

_listeners: list[Listener] = []


@contextlib.contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    """Call `listener` for each revocation that is reported during the `with` block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


async def report(token: str, account: str, command: str) -> None:
    """Tell the listeners that the login with this token was revoked."""
    revocation = Revocation(hashlib.sha256(token.encode()).hexdigest()[:16], account, command)
    for listener in list(_listeners):
        await listener(revocation)
