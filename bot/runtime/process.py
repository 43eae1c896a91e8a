"""Runs a long-lived command: its lock, its signals, and a clean stop within ten seconds."""

import asyncio
import contextlib
import gc
import os
import signal
import sqlite3
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path

import filelock

from bot.runtime.app import App, MakePlatforms
from bot.runtime.event_loop import EventLoop
from bot.runtime.restarts import Restarts
from bot.settings import Settings
from storage import StoreError
from storage.engine import sqlite
from storage.engine.store import is_shared
from tools.support import descriptors

# This many seconds after a stop signal, the process exits by force. The store makes that safe.
LAST_MOMENT = 9
ASK_PATIENCE = 10  # Seconds for which `sayso ask` waits for a restore or a move to end.


def serve(
    settings: Settings,
    name: str,
    platforms: MakePlatforms,
    service: Callable[[App], Awaitable[None]],
) -> None:
    """Open the app and run `service` until a signal stops it. `name` is the command's name."""

    async def until_stopped() -> None:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        app: App | None = None

        def stop() -> None:
            assert task
            task.cancel()
            if app:
                app.calls.close()  # A tool's call that began now might be cut off halfway.
            deadline = threading.Timer(LAST_MOMENT, os._exit, [0])
            deadline.daemon = True
            deadline.start()

        def reload() -> None:
            if app:
                app.reloader.signalled = True
            else:
                loop.call_later(1, reload)  # It is still starting.

        @contextlib.asynccontextmanager
        async def opened(present: Settings) -> AsyncIterator[App]:
            nonlocal app
            present.listen = settings.listen  # A worker has this from its command line.
            async with App.open(present, platforms) as app:
                gc.freeze()  # The platforms' libraries and the tools have been loaded since.
                yield app
            app = None
            gc.unfreeze()  # After a restart, the old app is garbage.

        # For `sayso chat`, SIGHUP means that the terminal has closed.
        if name != "chat" and hasattr(signal, "SIGHUP"):
            loop.add_signal_handler(signal.SIGHUP, reload)
        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # Windows has no such handlers.
                loop.add_signal_handler(number, stop)
        with contextlib.suppress(asyncio.CancelledError):
            if name == "chat":  # A restart would cut into what is being typed.
                async with opened(settings) as only:
                    await service(only)
            else:
                await Restarts().serve(settings, opened, service)

    descriptors.raise_limit()
    gc.freeze()  # Imported objects live for ever, so the collector can skip them.
    gc.set_threshold(5000)  # A full collection stops every chat, so let them be rare.
    gc.enable()
    # The event loop waits this long for a busy thread, each time that it wakes.
    sys.setswitchinterval(0.0002)
    shared, place = is_shared(settings.store_url), place_of_store(settings)
    with (
        contextlib.nullcontext() if shared and name != "chat" else alone(place, name),
        asyncio.Runner(loop_factory=EventLoop) as runner,
    ):
        runner.run(until_stopped())


def place_of_store(settings: Settings) -> Path:
    """Return the path after which the store's lock files are named."""
    url = settings.store_url
    return settings.home / "sayso" if is_shared(url) else sqlite.path(url)


@contextlib.contextmanager
def all_stopped(store: Path) -> Iterator[None]:
    """Make sure that no command is using the store, and that none begins to."""
    with alone(store, "run"), alone(store, "chat"), _ask_lock(store, is_exclusive=True):
        yield


def asking(store: Path) -> contextlib.AbstractContextManager[None]:
    """Hold the lock that any number of `sayso ask` share, and that `all_stopped` needs."""
    return _ask_lock(store, is_exclusive=False)


@contextlib.contextmanager
def _ask_lock(store: Path, is_exclusive: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            lock = filelock.ReadWriteLock(f"{store.resolve()}.ask.lock", is_singleton=False)
            stack.callback(lock.close)
            stack.enter_context(
                lock.write_lock(blocking=False) if is_exclusive else lock.read_lock(ASK_PATIENCE)
            )
        except filelock.Timeout:
            other = "A `sayso ask`" if is_exclusive else "`sayso restore` or `sayso move`"
            raise StoreError(f"{other} is using {store}.") from None
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"The database's folder cannot be used: {error}") from None
        yield


@contextlib.contextmanager
def alone(store: Path, name: str) -> Iterator[None]:
    """Hold a lock file, so that only one such command uses the store.

    A second process would mistake the first one's running calls for interrupted ones.
    """
    lock = filelock.FileLock(f"{store.resolve()}.{name}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StoreError(f"Another `sayso {name}` is already using {store}.") from None
    except OSError as error:
        raise StoreError(f"The database's folder cannot be used: {error}") from None
    with contextlib.ExitStack() as stack:
        stack.callback(lock.release)
        yield
