"""A server's address, and the password or tokens that log in there."""

import ipaddress
from dataclasses import dataclass, field
from typing import Protocol

from yarl import URL


class Tokens(Protocol):
    """A source of OAuth access tokens."""

    async def get(self, refused: str = "") -> str:
        """Return an access token other than `refused`. Raises `ToolError` if there is none."""


@dataclass(frozen=True)
class Login:
    """What is needed to log in to one service."""

    setting: str  # The name of the setting, for messages.
    url: URL = field(repr=False)  # It has the user, and the password unless there are tokens.
    tokens: Tokens | None = None

    @property
    def identity(self) -> str:
        """The server and user that a yes is given for. A new password does not change it."""
        return str(self.url.with_password(None))

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine, where a password may travel without TLS."""
        return is_loopback(self.url.host or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
