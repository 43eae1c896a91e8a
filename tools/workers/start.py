"""Starts the process for a job, and ends it afterwards.

On Linux it is forked from the warm process, which starts on first use and ends when idle. Other
systems have no fork, or libraries that do not survive it, so there a job runs in one of the
`interpreters`. So does a job that the warm process fails to start.
"""

import asyncio
import atexit
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Hashable
from pathlib import Path

from tools import i18n
from tools.workers import interpreters
from tools.workers.interpreters import Streams

CAN_FORK = sys.platform == "linux"
IDLE_SECONDS = 300.0
# The warm process is replaced if it takes longer than this to start a worker, or to kill one.
START_SECONDS = 15.0
KILL_SECONDS = 2.0
INHERITED = {
    *("PATH", "HOME", "LANG", "TZ", "TMPDIR", "SYSTEMROOT"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONTZPATH"),
}


@contextlib.asynccontextmanager
async def process(module: str, reuse_for: Hashable | None = None) -> AsyncIterator[Streams]:
    """Provide the streams to a process for one job. It is killed when the `with` block ends.

    Only on a system without fork, it may be kept for a job with the same module and `reuse_for`.
    """
    environment = {name: value for name, value in os.environ.items() if name in INHERITED}
    environment["OPENBLAS_NUM_THREADS"] = "1"
    if CAN_FORK:
        async with _warm_process(environment).forked(module) as streams:
            if streams:
                yield streams
                return
    key = None if CAN_FORK or reuse_for is None else (module, reuse_for)
    async with interpreters.one(environment, key) as streams:
        yield streams


class _WarmProcess:
    """Starts and controls the warm process, whose own code is in `forks`."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.started_with = environment, Path.cwd()
        self.jobs = 0
        self._is_retired = False
        self._idle: asyncio.TimerHandle | None = None
        self._orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._orders.setblocking(False)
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

    def takes_jobs(self) -> bool:
        """Check without reaping the process, so that its id cannot be reused before `end`."""
        if self._is_retired or self._process.returncode is not None:
            return False
        halted = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        return not os.waitid(os.P_PID, self._process.pid, halted)

    def retire(self) -> None:
        """Take no more jobs, and end as soon as the running ones have finished."""
        self._is_retired = True
        if not self.jobs:
            self.end()

    def end(self) -> None:
        """Kill the warm process and all its workers."""
        atexit.unregister(self.end)
        self._orders.close()
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    @contextlib.asynccontextmanager
    async def forked(self, module: str) -> AsyncIterator[Streams | None]:
        """Provide the streams to a new worker, or None if the warm process did not start one."""
        async with contextlib.AsyncExitStack() as stack:
            self.jobs += 1
            stack.callback(self._count_finished_job)
            if self._idle:
                self._idle.cancel()
            channel, their_channel = map(stack.enter_context, socket.socketpair())
            leash, their_leash = map(stack.enter_context, socket.socketpair())
            leash.setblocking(False)
            order = f"{module} {i18n.language.get()}".encode()
            # If the order cannot be sent, the leash is found closed below.
            with their_channel, their_leash, contextlib.suppress(OSError):
                socket.send_fds(
                    self._orders, [order], [their_channel.fileno(), their_leash.fileno()]
                )
            if not (pid := int.from_bytes(await _answer(leash, START_SECONDS))):
                self.retire()
                yield None
                return
            stack.push_async_callback(self._let_go, leash, pid)
            receiving, sending = await asyncio.open_connection(
                sock=socket.socket(fileno=channel.detach())
            )
            stack.callback(sending.transport.abort)
            yield receiving, sending

    async def _let_go(self, leash: socket.socket, pid: int) -> None:
        """Have a worker killed, and wait until it is gone and its locks are released."""
        leash.shutdown(socket.SHUT_WR)
        if not await _answer(leash, KILL_SECONDS):
            # The warm process is dead or frozen. Other chats' workers may still finish their jobs.
            self.retire()
            with contextlib.suppress(ProcessLookupError):
                if os.getpgid(pid) == self._process.pid:  # Otherwise the id has been reused.
                    os.kill(pid, signal.SIGKILL)

    def _count_finished_job(self) -> None:
        self.jobs -= 1
        if self.jobs:
            return
        if self._is_retired:
            self.end()
        else:
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.end)


async def _answer(leash: socket.socket, seconds: float) -> bytes:
    """Read what the warm process says next. It is empty if the process is dead or too slow."""
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(seconds):
            return await asyncio.get_running_loop().sock_recv(leash, 4)
    return b""


_warm: _WarmProcess | None = None


def _warm_process(environment: dict[str, str]) -> _WarmProcess:
    global _warm
    if not (_warm and _warm.takes_jobs() and _warm.started_with == (environment, Path.cwd())):
        if _warm:
            _warm.retire()
        _warm = _WarmProcess(environment)
    return _warm
