"""Carries word of a revoked login from the code that notices it to whoever tells the admins."""

import contextlib
import hashlib
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple


class Revocation(NamedTuple):
    key: str  # The same for as long as nobody logs in again.
    account: str
    command: str  # What the operator runs to log in again.


Listener = Callable[[Revocation], Awaitable[None]]

_listeners: list[Listener] = []


@contextlib.contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


async def report(token: str, account: str, command: str) -> None:
    revocation = Revocation(hashlib.sha256(token.encode()).hexdigest()[:16], account, command)
    for listener in list(_listeners):
        await listener(revocation)
