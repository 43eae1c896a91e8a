"""Runs a function in a process of its own, under limits on time and memory.

File parsers and the model's SQL run here. Whatever they do, the event loop keeps running, and their
memory is freed afterwards. The process is not trusted: it inherits no secrets, and its answer must
be plain data that fits the function's return annotation.
"""

import asyncio
import os
import sys
import weakref
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar, TypeVarTuple, overload

from tools import i18n
from tools.i18n import _, ngettext
from tools.interface import OutcomeUnknown, ToolError
from tools.workers import messages, start
from tools.workers.slots import Slots

# The chat that new jobs count against. Jobs without a chat are grouped by module.
chat: ContextVar[int | None] = ContextVar("chat", default=None)

# Each event loop's slots, kept for as long as a job holds one or waits for one.
_slots: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, Slots] = (
    weakref.WeakValueDictionary()
)


_Arguments = TypeVarTuple("_Arguments")
_Returned = TypeVar("_Returned")


@overload
async def run(
    function: Callable[[*_Arguments], _Returned], *arguments: *_Arguments, seconds: float
) -> _Returned: ...


@overload
async def run(
    function: Callable[[*_Arguments, Callable[[], None]], _Returned],
    *arguments: *_Arguments,
    seconds: float,
    point_of_no_return: Callable[[], Awaitable[None]],
) -> _Returned: ...


async def run(  # type: ignore[misc]  # mypy cannot match variadic overloads to this.
    function: Callable[..., Any],
    *arguments: Any,
    seconds: float,
    point_of_no_return: Callable[[], Awaitable[None]] | None = None,
) -> Any:
    """Call a module-level function in another process and return its result.

    The function's module is imported in this process too, so it should import heavy libraries
    lazily. It may load them in a `warm_up()`, which runs once, in the process that workers are
    forked from, and must leave no thread running and no file open. A module that needs environment
    variables lists their prefixes in `ENVIRONMENT`.

    A module whose jobs leave nothing behind, such as an open connection, may set `REUSABLE`. On a
    system without fork, one chat's jobs of that module then share a process until one fails.

    An error in the function is raised here as `ToolError`. If the function had to be stopped,
    `OutcomeUnknown` is raised.

    If `point_of_no_return` is given, the function's last parameter must have that name too, and
    the function calls it just before its effect. Until then every failure is a `ToolError`.
    Afterwards a crash or a timeout is `OutcomeUnknown`.
    """
    module = function.__module__
    prefixes = getattr(sys.modules[module], "ENVIRONMENT", ())
    variables = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    name = f"{module}:{function.__name__}"
    marks_point = point_of_no_return is not None
    is_reusable = getattr(sys.modules[module], "REUSABLE", False) and not marks_point
    reuse_for = chat.get() if is_reusable and not start.CAN_FORK else None
    request = [name, arguments, variables, marks_point, i18n.language.get()]
    request += [int(seconds) + 5, reuse_for is None]
    # What to raise if the worker is stopped, and if the function crashes.
    cut_off: type[Exception] = ToolError if point_of_no_return else OutcomeUnknown
    crashed: type[Exception] = ToolError
    owner = chat.get() or module
    async with (
        _slots.setdefault(asyncio.get_running_loop(), Slots()).one_for(owner),
        start.process(module, reuse_for) as (receiving, sending),
    ):
        try:
            async with asyncio.timeout(seconds):
                await _send(sending, request)
                kind, value = await _receive(receiving)
            if kind == "ready" and point_of_no_return:
                await point_of_no_return()
                cut_off = crashed = OutcomeUnknown
                sending.write(b"!")
                async with asyncio.timeout(seconds):
                    kind, value = await _receive(receiving)
            if kind == "returned":
                return messages.typed(value, function.__annotations__["return"])
            errors: dict[str, type[Exception]]
            errors = {"failed": ToolError, "unknown": cut_off, "crashed": crashed}
            raise errors[messages.typed(kind, str)](messages.typed(value, str))
        except TimeoutError:
            words = ngettext(
                "It was stopped after {count} second.",
                "It was stopped after {count} seconds.",
                round(seconds),
            )
            raise cut_off(words) from None
        except (asyncio.IncompleteReadError, ConnectionError):
            words = _("It was interrupted, or needed more memory than it may have.")
            raise cut_off(words) from None
        except (ValueError, TypeError, KeyError):
            raise crashed(_("Its result could not be read.")) from None


async def _send(stream: asyncio.StreamWriter, value: Any) -> None:
    stream.write(messages.pack(value))
    await stream.drain()


async def _receive(stream: asyncio.StreamReader) -> Any:
    size = messages.length(await stream.readexactly(messages.HEADER))
    return messages.unpack(await stream.readexactly(size))
