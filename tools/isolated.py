"""Runs a function in a process of its own, under limits of time and memory.

Parsers of strangers' files, and the model's SQL, go through here: whatever they do, the event loop
goes on, and the memory that they took is given back.
"""

import asyncio
import contextlib
import os
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any

from tools import words
from tools.interface import OutcomeUnknown, ToolError
from tools.words import _

AT_ONCE = 4
MEMORY = 3 << 30
INHERITED = ("PATH", "HOME", "LANG", "TZ", "TMPDIR", "SYSTEMROOT", "PYTHON", "PG", "XDG_", "MPL")

_turnstiles: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]
_turnstiles = weakref.WeakKeyDictionary()


async def run(function: str, *arguments: Any, seconds: float) -> Any:
    """`function` is "module:name", so that its heavy imports stay out of this process.

    Raises what it raises as `ToolError`, and `OutcomeUnknown` if it had to be stopped.
    """
    environment = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)}
    async with _turnstiles.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
        process = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-P",
                "-m",
                __name__,
                function,
                str(int(seconds) + 5),
                words.language.get(),
            ),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        )
        try:
            async with asyncio.timeout(seconds):
                output, _errors = await process.communicate(pickle.dumps(arguments))
        except TimeoutError:
            raise OutcomeUnknown(
                _("It was stopped after {count} seconds.", count=seconds)
            ) from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if not output:
        raise OutcomeUnknown(_("It needed more memory than it may have."))
    outcome = pickle.loads(output)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(name: str, cpu_seconds: int) -> None:
    import pkgutil

    with contextlib.suppress(ImportError, ValueError):  # Not every system has these limits.
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))  # Should Sayso die.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    channel, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
        outcome = function(*pickle.load(sys.stdin.buffer))
    except (ToolError, OutcomeUnknown) as error:
        outcome = error
    except MemoryError:
        return
    except Exception as error:
        outcome = ToolError(f"{type(error).__name__}: {error}"[:1000])
    pickle.dump(outcome, channel)
    channel.flush()


if __name__ == "__main__":
    words.language.set(sys.argv[3])
    _serve(sys.argv[1], int(sys.argv[2]))
