"""The code inside a worker. It reads one job from standard input and answers on standard output."""

import contextlib
import os
import pkgutil
import sys
from typing import Any

from tools import i18n
from tools.interface import OutcomeUnknown, ToolError
from tools.workers import messages

MEMORY = 3 << 30


def serve() -> None:
    """Run the job under limits on processor time and memory, and send back its outcome."""
    receiving, sending = os.fdopen(0, "rb"), os.fdopen(1, "wb")
    sys.stdout = sys.stderr  # A stray `print` must not end up in the answer.

    def send(kind: str, value: Any = None) -> None:
        sending.write(messages.pack([kind, value]))
        sending.flush()

    def point_of_no_return() -> None:
        send("ready")
        if not receiving.read(1):
            sys.exit()  # Sayso ended without recording the point, so the effect must not follow.

    size = messages.length(receiving.read(messages.HEADER))
    request = messages.unpack(receiving.read(size))
    name, arguments, variables, marks_point, language, cpu_seconds = request
    with contextlib.suppress(ImportError, ValueError):  # Not every system has these limits.
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))  # Even if Sayso dies.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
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
        return
    except Exception as error:
        send("crashed", f"{type(error).__name__}: {error}"[:1000])


if __name__ == "__main__":
    serve()
