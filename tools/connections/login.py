"""A server's address, and the password or tokens that log in there."""

import contextlib
import ipaddress
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

from yarl import URL

from tools.connections.mailbox import LoginRefused
from tools.support.private_hosts import HostGuard

_SOCKET_ADDRESS = re.compile(r"\('[^']+'(, \d+)+\)")  # As asyncio writes one in its errors.


class Tokens(Protocol):
    """A source of OAuth access tokens."""

    async def get(self, refused: str = "") -> str:
        """Return an access token other than `refused`. Raises `ToolError` if there is none."""


class Observer(Protocol):
    """Hears how each attempt to log in ended. A server that does not answer is not reported."""

    async def accepted(self, setting: str) -> None: ...

    async def refused(self, setting: str, error: LoginRefused) -> LoginRefused:
        """Return the error that the caller gets in place of the server's own."""


@dataclass(frozen=True)
class Login:
    """What is needed to log in to one service."""

    setting: str  # The name of the setting, for messages.
    url: URL = field(repr=False)  # It has the user, and the password unless there are tokens.
    tokens: Tokens | None = None
    observer: Observer | None = None
    guard: HostGuard | None = None  # It is set if a member named the server.

    @contextlib.asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """A back end logs in within this block, and raises `LoginRefused` if it is refused."""
        try:
            yield
        except LoginRefused as error:
            if self.observer:
                raise await self.observer.refused(self.setting, error) from None
            raise
        if self.observer:
            await self.observer.accepted(self.setting)

    def cause(self, error: BaseException) -> str:
        """Word a failure. A person's server is not named, since a colleague may be the reader."""
        if not (self.observer and self.url.host):
            return str(error)
        return _SOCKET_ADDRESS.sub("", str(error)).replace(self.url.host, "(its server)").strip()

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
