"""Shares a worker's time among untrusted items, so that a broken or endless one blocks no other."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

_Given = TypeVar("_Given")
_Made = TypeVar("_Made")

# An allowance is the time that one item may take. Once `SCARCE_AFTER` allowances are spent, each
# further item gets only `SMALL_SHARE` of one.
SCARCE_AFTER = 3
SMALL_SHARE = 0.05
ALLOWANCES = 8  # The total for all items. Those that come after it are skipped.


class _TooSlow(BaseException):
    """Interrupts an item. It is not an `Exception`, so that no library catches it."""


def each(
    function: Callable[[_Given], _Made], items: Iterable[_Given], seconds: float
) -> Iterator[_Made | None]:
    """Yield each item's result, or None if it fails or takes over `seconds` of processor time.

    This uses a signal, so call it only in a worker's main thread.
    """
    began = time.process_time()
    for item in items:
        spent = (time.process_time() - began) / seconds
        made = None
        if spent < ALLOWANCES:
            share = 1 if spent < SCARCE_AFTER else SMALL_SHARE
            with contextlib.suppress(Exception, _TooSlow), _time_limit(share * seconds):
                made = function(item)
        yield made


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    if not hasattr(signal, "setitimer"):  # Windows.
        yield
        return

    def stop(*_arguments: Any) -> None:
        raise _TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
