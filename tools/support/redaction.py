"""Keeps secrets out of prompts, chats, logs and rows.

The operator's secrets, and the tokens that providers issue, are hidden in every text. A password
that a member typed could be any phrase at all, so hiding it everywhere would let them change what
others write and read. It is hidden only where it can turn up: in what comes from its connection, in
what its owner writes, and in the log.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

HIDDEN = "[hidden]"
# A shorter secret may be an ordinary word, and hiding that would garble what people wrote.
UNMISTAKABLE = 12

_secrets: list[str] = []
_own: set[str] = set()  # The secrets that are Sayso's own, not a plugin's.
MOST_TOKENS, MOST_TOKENS_EACH = 100, 4
_tokens: dict[str, str] = {}  # Each with its holder, and the oldest first.
# The passwords that members typed, the longest first: by connection, and by its owner.
_of_connection: dict[int | None, list[str]] = {}
_of_person: dict[int, list[str]] = {}
_connection_in_use: ContextVar[int | None] = ContextVar("connection_in_use", default=None)
_SURROGATE = re.compile("[\ud800-\udfff]")


def guard(*secrets: str | None) -> None:
    """Hide these secrets of Sayso's own from now on."""
    _own.update(filter(None, secrets))
    _hide(*secrets)


def guard_tokens(*tokens: str | None, holder: str = "") -> None:
    """Hide short-lived tokens, such as OAuth's. Only the latest are remembered.

    A holder's tokens are counted apart, so that many logins do not push out each other's.
    """
    for token in filter(None, tokens):
        _tokens.pop(token, None)  # A known token moves to the end.
        _tokens[token] = holder
    if not _own.issuperset(filter(None, tokens)):
        guard(*tokens)
    theirs = [token for token, whose in _tokens.items() if whose == holder]
    for old in theirs[: -(MOST_TOKENS_EACH if holder else MOST_TOKENS)]:
        del _tokens[old]
        _own.remove(old)
        _secrets.remove(old)


def guard_typed(passwords: Collection[str], connection_id: int, owner_id: int) -> None:
    """Hide the passwords that a member typed for a connection, where they can turn up."""
    known = _of_connection.get(connection_id, ())
    _of_connection[connection_id] = _longest_first([*known, *passwords])
    _of_person[owner_id] = _longest_first([*_of_person.get(owner_id, ()), *passwords])


@contextlib.contextmanager
def using_connection(connection_id: int | None) -> Iterator[None]:
    """Within this block, `redact` and `scrub` also hide that connection's typed passwords."""
    token = _connection_in_use.set(connection_id)
    try:
        yield
    finally:
        _connection_in_use.reset(token)


def is_own_secret(value: str) -> bool:
    """Whether `guard` was given this value."""
    return value in _own


def _hide(*secrets: str | None) -> None:
    _secrets[:] = _longest_first([*_secrets, *filter(None, secrets)])


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted({*secrets}, key=len, reverse=True)


def guard_named(name: str, value: str) -> None:
    """Hide the value of a plugin's variable from now on, if its name suggests a secret."""
    telling = re.search(r"key|token(?!s)|secret|passw|auth(?!or(?!iz))|credential", name.lower())
    if telling and len(value) >= 8:
        _hide(value)


def redact(text: str, shortest: int = 4) -> str:
    """Hide every known secret in an error message."""
    if typed := _of_connection.get(_connection_in_use.get()):
        # This comes second, or a password that is a part of another secret would lay the rest bare.
        return _without(typed, _without(_secrets, text, shortest), shortest)
    return _without(_secrets, text, shortest)


def redact_for_log(text: str) -> str:
    """Like `redact`, and hide the passwords of every member too."""
    text = redact(text)
    for typed in list(_of_connection.values()):
        text = _without(typed, text, UNMISTAKABLE)
    return text


def without_own_passwords(text: str, person_id: int) -> str:
    """Hide a person's own typed passwords in what they have written."""
    return _without(_of_person.get(person_id, ()), text, UNMISTAKABLE)


def _without(secrets: Iterable[str], text: str, shortest: int) -> str:
    for secret in secrets:
        if len(secret) >= shortest:
            text = text.replace(secret, HIDDEN)
    return text


def scrub(text: str) -> str:
    """Remove secrets from content, and the characters that databases and platforms refuse."""
    if _SURROGATE.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return redact(text, UNMISTAKABLE).replace("\0", "")


def scrub_all(value: Any) -> Any:
    """Apply `scrub` to every string in a JSON value."""
    if isinstance(value, dict):
        return {scrub_all(key): scrub_all(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [scrub_all(inner) for inner in value]
    return scrub(value) if isinstance(value, str) else value
