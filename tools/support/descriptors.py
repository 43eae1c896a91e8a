"""The limit on open files and connections, and how much of it one server may take."""

import contextlib
import errno
import os
import sys

if sys.platform != "win32":  # Windows has no such limit on connections.
    import resource

WANTED = 10_240  # The most that every version of macOS grants.
SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN)


def raise_limit() -> None:
    """Raise the soft limit, which is often only 256 or 1,024, as far as the hard limit allows."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if _capped(soft) < _capped(hard):
            with contextlib.suppress(OSError, ValueError):  # A sandbox may forbid it.
                resource.setrlimit(resource.RLIMIT_NOFILE, (_capped(hard), hard))


def for_a_model() -> int:
    """Return how many requests may be open to one model. Each lasts for a whole answer."""
    return max(1, _limit() // 4)


def for_a_server() -> int:
    """Return how many connections may be open to any other server, such as a platform's."""
    return max(4, _limit() // 8)  # A platform keeps one open in order to receive.


def is_shortage(error: BaseException) -> bool:
    """Whether an error may come from a lack of descriptors or memory, which will pass.

    Some libraries hide the cause, so any error counts while no file can be opened.
    """
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.errno in SHORTAGES:
            return True
        cause = cause.__cause__ or cause.__context__
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as failure:
        return failure.errno in SHORTAGES
    return False


def _limit() -> int:
    if sys.platform == "win32":
        return WANTED
    return _capped(resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _capped(limit: int) -> int:
    return WANTED if limit < 0 else min(limit, WANTED)  # A negative limit means that there is none.
