"""The code inside a worker. It reads jobs from standard input and answers on standard output."""

import contextlib
import os
import pkgutil
import sys
import time
from typing import Any, BinaryIO

from tools import i18n
from tools.interface import OutcomeUnknown, ToolError
from tools.workers import messages

MEMORY = 3 << 30


def serve() -> None:
    """Run jobs until Sayso ends this process, which it usually does after the first."""
    receiving, sending = os.fdopen(0, "rb"), os.fdopen(1, "wb")
    sys.stdout = sys.stderr  # A stray `print` must not end up in the answer.
    with contextlib.suppress(MemoryError):  # Sayso takes the silence for a lack of memory.
        while header := receiving.read(messages.HEADER):
            _run(messages.unpack(receiving.read(messages.length(header))), receiving, sending)


def _run(request: list[Any], receiving: BinaryIO, sending: BinaryIO) -> None:
    """Run one job, and send back its outcome."""

    def send(kind: str, value: Any = None) -> None:
        sending.write(messages.pack([kind, value]))
        sending.flush()

    def point_of_no_return() -> None:
        send("ready")
        if not receiving.read(1):
            sys.exit()  # Sayso ended without recording the point, so the effect must not follow.

    name, arguments, variables, marks_point, language, cpu_seconds, is_only_job = request
    _set_limits(cpu_seconds, is_only_job)
    i18n.language.set(language)
    os.environ.update(variables)
    keywords = {"point_of_no_return": point_of_no_return} if marks_point else {}
    try:
        send("returned", pkgutil.resolve_name(name)(*arguments, **keywords))
    except ToolError as error:
        send("failed", str(error))
    except OutcomeUnknown as error:
        send("unknown", str(error))
    except MemoryError:
        raise
    except Exception as error:
        send("crashed", f"{type(error).__name__}: {error}"[:1000])


def _set_limits(cpu_seconds: int, is_only_job: bool) -> None:
    """Limit processor time and memory, which holds even if Sayso dies."""
    with contextlib.suppress(ImportError, ValueError):  # Not every system has these limits.
        import resource

        # The system counts the time of all jobs together, and a hard limit can never be raised.
        soft = int(time.process_time()) + cpu_seconds
        hard = soft if is_only_job else resource.getrlimit(resource.RLIMIT_CPU)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the job's data.
        resource.setrlimit(resource.RLIMIT_CPU, (soft, hard))
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))


if __name__ == "__main__":
    serve()
