"""Starts the process for a job, and ends it afterwards.

On Linux it is forked from the warm process, which starts on first use and ends when idle. Other
systems have no fork, or libraries that do not survive it, so there each job starts a new
interpreter.
"""

import asyncio
import atexit
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from tools import i18n

CAN_FORK = sys.platform == "linux"
IDLE_SECONDS = 300.0
INHERITED = {
    *("PATH", "HOME", "LANG", "TZ", "TMPDIR", "SYSTEMROOT"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONTZPATH"),
}

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def process(module: str) -> contextlib.AbstractAsyncContextManager[Streams]:
    """Provide the streams to a new process for one job. It is killed when the `with` block ends."""
    environment = {name: value for name, value in os.environ.items() if name in INHERITED}
    environment["OPENBLAS_NUM_THREADS"] = "1"
    return _warm_process(environment).forked(module) if CAN_FORK else _spawned(environment)


@contextlib.asynccontextmanager
async def _spawned(environment: dict[str, str]) -> AsyncIterator[Streams]:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "tools.workers.job"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
    )
    assert child.stdin and child.stdout
    try:
        yield child.stdout, child.stdin
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        child.stdin.close()
        await child.communicate()  # Unread output would keep `wait` from returning.


class _WarmProcess:
    """Starts and controls the warm process, whose own code is in `forks`."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.started_with = environment, Path.cwd()
        self.jobs = 0
        self._idle: asyncio.TimerHandle | None = None
        self._orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                (sys.executable, "-P", "-m", "tools.workers.forks"),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
        atexit.register(self.end)

    def is_running(self) -> bool:
        """Check without reaping the process, so that its id cannot be reused before `end`."""
        ended = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return self._process.returncode is None and not os.waitid(
            os.P_PID, self._process.pid, ended
        )

    def end(self) -> None:
        """Kill the warm process and all its workers."""
        atexit.unregister(self.end)
        self._orders.close()
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    @contextlib.asynccontextmanager
    async def forked(self, module: str) -> AsyncIterator[Streams]:
        async with contextlib.AsyncExitStack() as stack:
            channel, their_channel = map(stack.enter_context, socket.socketpair())
            leash, their_leash = map(stack.enter_context, socket.socketpair())
            self.jobs += 1
            if self._idle:
                self._idle.cancel()
            stack.push_async_callback(self._let_go, leash)
            order = f"{module} {i18n.language.get()}".encode()
            # If the warm process has just died, the job finds its channel closed.
            with their_channel, their_leash, contextlib.suppress(ConnectionError):
                socket.send_fds(
                    self._orders, [order], [their_channel.fileno(), their_leash.fileno()]
                )
            receiving, sending = await asyncio.open_connection(
                sock=socket.socket(fileno=channel.detach())
            )
            stack.callback(sending.transport.abort)
            yield receiving, sending

    async def _let_go(self, leash: socket.socket) -> None:
        """Have a worker killed, and wait until it is gone and its locks are released."""
        loop = asyncio.get_running_loop()
        try:
            leash.setblocking(False)
            leash.shutdown(socket.SHUT_WR)
            if not await loop.sock_recv(leash, 1):
                self.end()  # The warm process died, and left its workers behind.
        finally:
            self.jobs -= 1
            if not self.jobs:
                self._idle = loop.call_later(IDLE_SECONDS, self.end)


_warm: _WarmProcess | None = None


def _warm_process(environment: dict[str, str]) -> _WarmProcess:
    global _warm
    if not (_warm and _warm.is_running() and _warm.started_with == (environment, Path.cwd())):
        if _warm and not _warm.jobs:
            _warm.end()
        _warm = _WarmProcess(environment)
    return _warm
