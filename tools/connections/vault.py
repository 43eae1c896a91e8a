"""Encrypts the secrets of people's connections, under a key that is not in the database."""

import contextlib
import hashlib
import json
import os
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yarl import URL

from tools.interface import ToolError
from tools.support import redaction

KEY_FILE = "secret.key"  # In the home.
_KEY_ID_BYTES, _NONCE_BYTES = 8, 12


class KeyFault(ToolError):
    """The key is missing, or is not the one that a connection was stored with."""


class Secret(NamedTuple):
    settings: dict[str, str]  # Such as SAYSO_IMAP_URL, spelt as in `.env`.
    tokens: dict[str, Any] | None = None  # Its OAuth grants, by the provider's name.
    refused: Sequence[str] = ()  # The settings whose logins were refused when last tried.
    by_member: bool = False  # A member named its servers, so they may not be private ones.
    is_typed: bool = False  # A member gave its login in the console, and not the operator.

    @property
    def passwords(self) -> list[str]:
        """Each password as it is, and as a URL spells it."""
        urls = [URL(value) for name, value in self.settings.items() if name.endswith("_URL")]
        return [one for url in urls for one in (url.password, url.raw_password) if one]

    def hide(self) -> None:
        """Have the passwords redacted everywhere, if it was the operator who gave them."""
        if not self.is_typed and not all(map(redaction.is_own_secret, self.passwords)):
            redaction.guard(*self.passwords)

    def hide_for(self, connection_id: int, owner_id: int) -> None:
        """Have the passwords of a stored connection redacted, whoever gave them."""
        self.hide()
        if self.is_typed:
            redaction.guard_typed(self.passwords, connection_id, owner_id)


class Vault:
    """The key is SAYSO_SECRET_KEY, or else a private file that is made on first use."""

    def __init__(self, home: Path, key: str, is_shared: bool) -> None:
        self._file, self._given, self._is_shared = home / KEY_FILE, key, is_shared

    def seal(self, secret: Secret, account: str) -> bytes:
        """Encrypt a secret. It opens only for the same account, so rows cannot be swapped."""
        return self.encrypt(json.dumps(secret._asdict()), account)

    def open(self, sealed: bytes, account: str) -> Secret:
        secret = Secret(**json.loads(self.decrypt(sealed, account)))
        secret.hide()
        return secret

    def encrypt(self, text: str, account: str) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key_id, key = self._key(may_create=True)
        nonce, plain = secrets.token_bytes(_NONCE_BYTES), text.encode()
        return key_id + nonce + AESGCM(key).encrypt(nonce, plain, account.encode())

    def check_can_seal(self) -> None:
        """Raise `KeyFault` if there is no key and none may be made. This makes none."""
        if self._given or self._is_shared or os.path.lexists(self._file):
            self._key(may_create=False)

    def fault_with(self, sealed: bytes) -> str:
        """Say why the key does not fit a secret, or return "" if it does."""
        try:
            self._key_for(sealed)
        except KeyFault as fault:
            return str(fault)
        return ""

    def decrypt(self, sealed: bytes, account: str) -> str:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key = self._key_for(sealed)
        nonce, rest = sealed[_KEY_ID_BYTES:][:_NONCE_BYTES], sealed[_KEY_ID_BYTES + _NONCE_BYTES :]
        try:
            return AESGCM(key).decrypt(nonce, rest, account.encode()).decode()
        except InvalidTag:
            raise KeyFault("This connection's stored login is damaged. Connect it again.") from None

    def _key_for(self, sealed: bytes) -> bytes:
        key_id, key = self._key(may_create=False)
        if not sealed.startswith(key_id):
            raise KeyFault(
                f"The key in {'SAYSO_SECRET_KEY' if self._given else KEY_FILE} is not the one that "
                "the connection was stored with. An admin must put the earlier key back."
            )
        return key

    def _key(self, may_create: bool) -> tuple[bytes, bytes]:
        """An id that tells keys apart, and the key itself."""
        text = self._given or self._read_file(may_create)
        derived = hashlib.sha512(f"sayso connections {text}".encode()).digest()
        return derived[32:][:_KEY_ID_BYTES], derived[:32]

    def _read_file(self, may_create: bool) -> str:
        try:
            if may_create and not self._is_shared and not os.path.lexists(self._file):
                self._create_file()
            text = self._file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except FileNotFoundError:
            remedy = (
                "On PostgreSQL, an admin must set the same SAYSO_SECRET_KEY on every machine."
                if self._is_shared
                else f"An admin must put {KEY_FILE} back in Sayso's home, or set SAYSO_SECRET_KEY."
            )
            raise KeyFault(f"The key to the connections is missing. {remedy}") from None
        except OSError as error:
            raise KeyFault(f"The key in {KEY_FILE} cannot be used: {error.strerror}.") from None
        if not text:
            raise KeyFault(f"{KEY_FILE} is empty. An admin must put the key back in it.")
        if len(text) >= redaction.UNMISTAKABLE and not redaction.is_own_secret(text):
            redaction.guard(text)
        return text

    def _create_file(self) -> None:
        """The file appears whole or not at all. Of two processes, the first one's key stands."""
        with tempfile.NamedTemporaryFile("w", dir=self._file.parent, prefix=".key-") as draft:
            draft.write(secrets.token_urlsafe(32) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, self._file)
