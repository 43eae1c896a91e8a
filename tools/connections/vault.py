"""Encrypts the secrets of people's connections, under a key that is not in the database."""

import hashlib
import json
import os
import secrets
from pathlib import Path
from typing import Any, NamedTuple

from tools.interface import ToolError

KEY_FILE = "secret.key"  # In the home.
_KEY_ID_BYTES, _NONCE_BYTES = 8, 12


class KeyFault(ToolError):
    """The key is missing, or is not the one that a connection was stored with."""


class Secret(NamedTuple):
    settings: dict[str, str]  # Such as SAYSO_IMAP_URL, spelt as in `.env`.
    tokens: dict[str, Any] | None = None  # An OAuth login.


class Vault:
    """The key is SAYSO_SECRET_KEY, or else a private file that is made on first use."""

    def __init__(self, home: Path, key: str, is_shared: bool) -> None:
        self._file, self._given, self._is_shared = home / KEY_FILE, key, is_shared

    def seal(self, secret: Secret, account: str) -> bytes:
        """Encrypt a secret. It opens only for the same account, so rows cannot be swapped."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key_id, key = self._key(may_create=True)
        nonce, plain = secrets.token_bytes(_NONCE_BYTES), json.dumps(secret._asdict()).encode()
        return key_id + nonce + AESGCM(key).encrypt(nonce, plain, account.encode())

    def open(self, sealed: bytes, account: str) -> Secret:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key_id, key = self._key(may_create=False)
        if not sealed.startswith(key_id):
            raise KeyFault(
                f"This connection was stored under another key. An admin must put back the earlier "
                f"SAYSO_SECRET_KEY or {KEY_FILE}, or its owner must connect again."
            )
        nonce, rest = sealed[_KEY_ID_BYTES:][:_NONCE_BYTES], sealed[_KEY_ID_BYTES + _NONCE_BYTES :]
        try:
            return Secret(**json.loads(AESGCM(key).decrypt(nonce, rest, account.encode())))
        except InvalidTag:
            raise KeyFault("This connection's stored login is damaged. Connect it again.") from None

    def _key(self, may_create: bool) -> tuple[bytes, bytes]:
        """An id that tells keys apart, and the key itself."""
        text = self._given or self._read_file(may_create)
        derived = hashlib.sha512(f"sayso connections {text}".encode()).digest()
        return derived[32:][:_KEY_ID_BYTES], derived[:32]

    def _read_file(self, may_create: bool) -> str:
        if self._file.exists():
            return self._file.read_text().strip()
        if self._is_shared:
            raise KeyFault("On PostgreSQL, set the same SAYSO_SECRET_KEY on every machine first.")
        if not may_create:
            raise KeyFault(
                f"The key to the connections is missing. An admin must put {KEY_FILE} back in "
                "Sayso's home, or set SAYSO_SECRET_KEY."
            )
        descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "w") as file:
            file.write(secrets.token_urlsafe(32))
            file.flush()
            os.fsync(descriptor)
        return self._read_file(may_create=False)
