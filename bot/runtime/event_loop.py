"""The event loop that Sayso runs on."""

import asyncio
import socket
import sys
from typing import Any

from tools.declare import in_thread

if sys.platform == "win32":
    _UsualLoop = asyncio.ProactorEventLoop
else:
    _UsualLoop = asyncio.SelectorEventLoop


class EventLoop(_UsualLoop):
    """The usual loop, except that each host name is looked up in a thread of its own.

    asyncio uses its one small pool of threads for that. A few calls to a domain whose name server
    is silent would fill the pool, and hold up everybody's messages and the shutdown.
    """

    async def getaddrinfo(self, host: Any, port: Any, **options: int) -> Any:
        return await in_thread(lambda: socket.getaddrinfo(host, port, **options))
