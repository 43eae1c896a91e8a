"""Reads and compares the secrets that callers of Sayso's HTTP routes present."""

import hmac
from collections.abc import Mapping


def bearer_token(headers: Mapping[str, str]) -> str:
    """Return the token of an `Authorization: Bearer` header, or an empty string."""
    scheme, _space, token = headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def matches(given: str, secret: str) -> bool:
    """Compare a secret in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
