"""Shares a worker's time among strangers' files, so that a broken or endless one hides no other."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

_Given = TypeVar("_Given")
_Made = TypeVar("_Made")

# In allowances for one item. Once so many are spent, each further item gets only a small share.
SCARCE_AFTER, SMALL_SHARE = 3, 0.05
ALLOWANCES = 8  # For all the items together.


class _TooSlow(BaseException):
    """Not an `Exception`, so that no library catches it."""


def each(
    function: Callable[[_Given], _Made], items: Iterable[_Given], seconds: float
) -> Iterator[_Made | None]:
    """The result for each item, or None if it fails or takes over `seconds` of processor time.

    It uses a signal, so it is for a worker's main thread.
    """
    began = time.process_time()
    for item in items:
        spent, made = (time.process_time() - began) / seconds, None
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
