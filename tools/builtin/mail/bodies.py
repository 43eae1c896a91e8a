"""Reads mails' bodies in a worker, since a crafted one can keep the parsers busy for hours."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from tools.declare import in_thread
from tools.documents.mail import Mail
from tools.interface import File, OutcomeUnknown, ToolError
from tools.workers import time_budget, worker

log = logging.getLogger(__name__)

MAIL_SECONDS = 6.0  # Of processor time.
WORKER_SECONDS = 60
MOST_ATTACHMENTS = 1000

_loop: ContextVar[asyncio.AbstractEventLoop] = ContextVar("loop")


class Body(NamedTuple):
    text: str
    attachments: list[File]


UNREADABLE = Body("(This mail is too intricate to be read.)", [])


async def in_reading_thread(work: Callable[[], Any]) -> Any:
    """Do blocking work in a thread from which `read` can be called."""
    _loop.set(asyncio.get_running_loop())
    return await in_thread(work)


def read(mails: Sequence[Mail]) -> list[Body]:
    """The body of each mail, or `UNREADABLE`. It blocks."""
    raws = [mail.raw for mail in mails]
    job = worker.run(f"{__name__}:parse", raws, MAIL_SECONDS, seconds=WORKER_SECONDS)
    try:
        found = asyncio.run_coroutine_threadsafe(job, _loop.get()).result()
    except (ToolError, OutcomeUnknown) as error:
        log.warning("A mail could not be read: %s", error)
        found = [None] * len(mails)
    return [body or UNREADABLE for body in found]


def warm_up() -> None:
    """Load the HTML parser, and the table of media types."""
    _body(b"Content-Type: text/html\n\n<p style='color: #fff'>A")
    _body(b"Content-Type: image/png\n\nA")


def parse(raws: list[bytes], seconds: float) -> list[Body | None]:
    """Runs in the worker."""
    return list(time_budget.each(_body, raws, seconds))


def _body(raw: bytes) -> Body | None:
    mail = Mail(raw)
    return Body(mail.text, mail.attachments) if len(mail.attachments) <= MOST_ATTACHMENTS else None
