"""One of the operator's accounts: its server, and how to log in there."""

import ipaddress
from dataclasses import dataclass, field
from typing import Protocol

from yarl import URL


class Tokens(Protocol):
    async def get(self, refused: str = "") -> str:
        """An access token, and another one than `refused`. Raises `ToolError` if there is none."""


@dataclass(frozen=True)
class Login:
    setting: str  # The name of the setting, for messages.
    url: URL = field(repr=False)  # With the user's name, and the password unless there are tokens.
    tokens: Tokens | None = None

    @property
    def identity(self) -> str:
        """What a yes is given for. A new password does not change it."""
        return str(self.url.with_password(None))

    @property
    def is_local(self) -> bool:
        """Only to this machine may a password travel without TLS."""
        return is_loopback(self.url.host or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
