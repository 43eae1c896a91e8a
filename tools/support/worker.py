"""Runs a function in a process of its own, under limits of time and memory.

Parsers of strangers' files, and the model's SQL, go through here: whatever they do, the event loop
goes on, and the memory that they took is given back. The process is not trusted. It inherits no
secret, and what it answers must be plain data that fits the function's return annotation.
"""

import asyncio
import contextlib
import os
import pkgutil
import sys
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from tools.interface import OutcomeUnknown, ToolError
from tools.support import i18n, worker_messages
from tools.support.i18n import _, ngettext

AT_ONCE = 4
MEMORY = 3 << 30
INHERITED = {
    *("PATH", "HOME", "LANG", "TZ", "TMPDIR", "SYSTEMROOT", "MPLCONFIGDIR"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONTZPATH"),
}

_free_slots: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]
_free_slots = weakref.WeakKeyDictionary()


async def run(
    function: str,
    *arguments: Any,
    seconds: float,
    point_of_no_return: Callable[[], Awaitable[None]] | None = None,
) -> Any:
    """Call `function`, given as "module:name", in a new process and return its result.

    The module is imported in this process too, so it should import heavy libraries lazily.

    A module that needs variables of the environment gives their prefixes in `ENVIRONMENT`.
    Raises what the function raises as `ToolError`, and `OutcomeUnknown` if it had to be stopped.

    With `point_of_no_return`, the function gets a keyword of that name to call before its effect.
    Until then every failure is a `ToolError`; afterwards only one that it raises itself.
    """
    target = await asyncio.to_thread(pkgutil.resolve_name, function)
    prefixes = getattr(sys.modules[target.__module__], "ENVIRONMENT", ())
    variables = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    request = [function, arguments, variables, point_of_no_return is not None]
    cut_off: type[Exception] = ToolError if point_of_no_return else OutcomeUnknown
    crashed: type[Exception] = ToolError
    async with _process(seconds) as (sending, receiving):
        try:
            sending.write(worker_messages.pack(request))
            kind, value = await _receive(receiving, seconds)
            if kind == "ready" and point_of_no_return:
                await point_of_no_return()
                cut_off = crashed = OutcomeUnknown
                sending.write(b"!")
                kind, value = await _receive(receiving, seconds)
            if kind == "returned":
                return worker_messages.typed(value, target.__annotations__["return"])
            errors: dict[str, type[Exception]]
            errors = {"failed": ToolError, "unknown": cut_off, "crashed": crashed}
            raise errors[worker_messages.typed(kind, str)](worker_messages.typed(value, str))
        except TimeoutError:
            words = ngettext(
                "It was stopped after {count} second.",
                "It was stopped after {count} seconds.",
                round(seconds),
            )
            raise cut_off(words) from None
        except asyncio.IncompleteReadError:
            raise cut_off(_("It needed more memory than it may have.")) from None
        except (ValueError, TypeError, KeyError):
            raise crashed(_("Its result could not be read.")) from None


@contextlib.asynccontextmanager
async def _process(
    seconds: float,
) -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
    environment = {name: value for name, value in os.environ.items() if name in INHERITED}
    async with _free_slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, str(int(seconds) + 5), i18n.language.get()),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert process.stdin and process.stdout
        try:
            yield process.stdin, process.stdout
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            process.stdin.close()
            await process.communicate()  # Unread output would keep `wait` from returning.


async def _receive(stream: asyncio.StreamReader, seconds: float) -> Any:
    async with asyncio.timeout(seconds):
        size = worker_messages.length(await stream.readexactly(worker_messages.HEADER))
        return worker_messages.unpack(await stream.readexactly(size))


def _serve(cpu_seconds: int) -> None:
    with contextlib.suppress(ImportError, ValueError):  # Not every system has these limits.
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))  # Should Sayso die.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    receiving, sending, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr

    def send(kind: str, value: Any = None) -> None:
        sending.write(worker_messages.pack([kind, value]))
        sending.flush()

    def point_of_no_return() -> None:
        send("ready")
        if not receiving.read(1):
            sys.exit()  # Sayso ended without recording the point, so the effect must not follow.

    size = worker_messages.length(receiving.read(worker_messages.HEADER))
    name, arguments, variables, marks = worker_messages.unpack(receiving.read(size))
    os.environ.update(variables)
    keywords = {"point_of_no_return": point_of_no_return} if marks else {}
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
    i18n.language.set(sys.argv[2])
    _serve(int(sys.argv[1]))
