"""The warm process, a fork server: it imports what jobs need once, and forks a worker for each job.

It is told only a job's module and language, so no job's data can reach a later worker. Two sockets
come with each order. The worker talks to Sayso through the first, the channel. The second is called
the leash: it tells Sayso the worker's process id, and when Sayso closes it, or dies, the worker is
killed.
"""

import contextlib
import functools
import gc
import importlib
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from tools import i18n
from tools.workers import job

NICER = 10  # Added to a worker's niceness, this cuts its processor share to a ninth.


def serve(orders: socket.socket) -> None:
    """Fork and kill workers until Sayso closes `orders`."""
    workers: dict[int, int] = {}  # The process id for each leash.
    try:
        while True:
            ready, _writable, _broken = select.select([orders.fileno(), *workers], [], [])
            for leash in workers.keys() & ready:
                _kill(workers.pop(leash), leash)
            if orders.fileno() in ready:
                order, sockets, _flags, _address = socket.recv_fds(orders, 1024, 2)
                if not order:
                    return
                channel, leash = sockets
                _warm_up(*order.decode().split())
                _hold_back(workers.values())
                has_threads = len(list(Path("/proc/self/task").iterdir())) > 1
                if not (pid := os.fork()):
                    _become_worker(channel, [leash, *workers], has_threads)
                workers[leash] = pid
                os.close(channel)
                with contextlib.suppress(ConnectionError):
                    os.write(leash, pid.to_bytes(4))
    finally:
        for leash, pid in workers.items():
            _kill(pid, leash)


def _hold_back(pids: Iterable[int]) -> None:
    """Lower the priority of running workers, in favour of a new job, which is probably short."""
    for pid in pids:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.nice(0) + NICER)


@functools.cache
def _warm_up(module: str, language: str) -> None:
    """Load a job's module and language here, so that workers start with them loaded."""
    with contextlib.suppress(Exception):  # A job that meets the same fault reports it.
        with i18n.speaking(language):
            i18n._("Its result could not be read.")  # Any message loads the catalogue.
        _warm_up_module(module)
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(1)
    gc.freeze()  # Otherwise garbage collection in a worker would copy all the shared memory.


@functools.cache
def _warm_up_module(name: str) -> None:
    if warm_up := getattr(importlib.import_module(name), "warm_up", None):
        warm_up()


def _become_worker(channel: int, leashes: list[int], had_threads: bool) -> NoReturn:
    """Run the job in the forked child, and exit."""
    try:
        os.dup2(channel, 0)  # This also closes the worker's copy of the orders.
        os.dup2(channel, 1)
        for descriptor in (channel, *leashes):
            os.close(descriptor)
        if had_threads:  # A lock held by a thread at the fork would stay locked, so start afresh.
            os.execv(sys.executable, [sys.executable, "-P", "-m", job.__name__])
        job.serve()
    finally:
        os._exit(0)


def _kill(pid: int, leash: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    with contextlib.suppress(ConnectionError):
        os.write(leash, b".")  # Tells Sayso that the worker is gone.
    os.close(leash)


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
