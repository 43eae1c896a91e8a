"""Keeps the operator's secrets out of prompts, chats, logs and rows."""

import re
from typing import Any

HIDDEN = "[hidden]"
# A shorter secret may be an ordinary word, and hiding that would garble what people wrote.
UNMISTAKABLE = 12

_secrets: list[str] = []
_own: set[str] = set()  # The secrets that are Sayso's own, not a plugin's.
MOST_TOKENS, MOST_TOKENS_EACH = 100, 4
_tokens: dict[str, str] = {}  # Each with its holder, and the oldest first.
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


def is_own_secret(value: str) -> bool:
    """Whether `guard` was given this value."""
    return value in _own


def _hide(*secrets: str | None) -> None:
    _secrets[:] = sorted({*_secrets, *filter(None, secrets)}, key=len, reverse=True)


def guard_named(name: str, value: str) -> None:
    """Hide the value of a plugin's variable from now on, if its name suggests a secret."""
    telling = re.search(r"key|token(?!s)|secret|passw|auth(?!or(?!iz))|credential", name.lower())
    if telling and len(value) >= 8:
        _hide(value)


def redact(text: str, shortest: int = 4) -> str:
    """Hide every known secret in a log line or an error message."""
    for secret in _secrets:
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
