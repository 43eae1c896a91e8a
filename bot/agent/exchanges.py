"""Notes the size and time of each exchange with the model, for the step that comes of them."""

import time
from contextvars import ContextVar

from bot.model import Answer, Model, ModelError, Progress, Prompt
from storage.traces import Exchange, StepTrace

_current: ContextVar["Log"] = ContextVar("exchanges")


class Log:
    """The exchanges that one step took."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.tools = ""
        self.is_guarding = False  # The step has its answer, so further requests are the guard's.

    def trace(self, now: float) -> StepTrace:
        return StepTrace(now, self.tools, self.exchanges)


def begin() -> Log:
    """Start a new log, which gets the requests that the present task makes from now on."""
    _current.set(log := Log())
    return log


def guard_takes_over() -> None:
    """Count the present task's further exchanges as the guard's, until a new log begins."""
    if log := _current.get(None):
        log.is_guarding = True


async def answer(model: Model, prompt: Prompt, progress: Progress) -> Answer:
    """Ask the model, and note the request in the present task's log."""
    log, started = _current.get(None) or Log(), time.monotonic()
    try:
        answer = await model.answer(prompt, progress)
    except ModelError:
        log.exchanges.append(Exchange(_since(started), is_guards=log.is_guarding))
        raise
    used = answer.usage
    counts = used.input, used.cached, used.cache_written, used.output
    log.exchanges.append(Exchange(_since(started), answer.model, *counts, True, log.is_guarding))
    if not log.is_guarding:
        log.tools = " ".join([tool.name for tool in prompt.tools])
    return answer


def _since(started: float) -> int:
    return round(1000 * (time.monotonic() - started))
