"""Runs jobs in new interpreters, where workers cannot be forked.

Starting an interpreter costs far more than most jobs do, so one that did its job well is kept for a
short while. It is only ever given jobs with the same key, which names a chat and a module.
"""

import asyncio
import contextlib
import subprocess
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Hashable
from pathlib import Path
from typing import NamedTuple

IDLE_SECONDS = 60.0
MOST_IDLE = 8

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Idle(NamedTuple):
    child: Process
    released: asyncio.Future[bool]  # True means that a job has taken it, and False that it must go.


_idle: dict[Hashable, _Idle] = {}  # The one that has waited longest comes first.
_keepers: set[asyncio.Task[None]] = set()


@contextlib.asynccontextmanager
async def one(environment: dict[str, str], key: Hashable | None) -> AsyncIterator[Streams]:
    """Provide the streams to an interpreter. It is killed if the block raises or `key` is None."""
    if key is not None:
        key = (key, asyncio.get_running_loop(), Path.cwd(), *environment.items())
    child = _take(key) or await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "tools.workers.job"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
    )
    assert child.stdin and child.stdout
    try:
        yield child.stdout, child.stdin
    except BaseException:
        await _end(child)
        raise
    if key is None or key in _idle:
        await _end(child)
    else:
        _keep(key, child)


def _take(key: Hashable) -> Process | None:
    """Take the idle interpreter that has this key, if it is still alive."""
    if not (idle := _idle.pop(key, None)):
        return None
    is_alive = idle.child.returncode is None
    idle.released.set_result(is_alive)
    return idle.child if is_alive else None


def _keep(key: Hashable, child: Process) -> None:
    if len(_idle) >= MOST_IDLE:
        _idle.pop(next(iter(_idle))).released.set_result(False)
    idle = _idle[key] = _Idle(child, asyncio.get_running_loop().create_future())
    keeper = asyncio.create_task(_end_unless_taken(key, idle))
    _keepers.add(keeper)
    keeper.add_done_callback(_keepers.discard)


async def _end_unless_taken(key: Hashable, idle: _Idle) -> None:
    """End an interpreter when it has been idle too long, or when the event loop shuts down."""
    try:
        await asyncio.wait([idle.released], timeout=IDLE_SECONDS)
    finally:
        if not idle.released.done():
            del _idle[key]
            idle.released.set_result(False)
        if not idle.released.result():
            await _end(idle.child)


async def _end(child: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        child.kill()
    assert child.stdin
    child.stdin.close()
    await child.communicate()  # Unread output would keep `wait` from returning.
