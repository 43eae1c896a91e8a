"""Keeps to a platform's limits on sending."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from bot.chat.events import Address

if TYPE_CHECKING:
    from bot.chat.platform import Limits

Windows = Sequence[tuple[int, float]]  # So many calls in so many seconds.

MEMORY = 60.0  # Seconds after which an unused budget is forgotten.
CROWD_SHARE = 0.8  # Of a platform's rate, for messages that can wait. The rest is kept for answers.


class Budget:
    """Sliding windows over the times of the last calls."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._times: deque[float] = deque(maxlen=max((n for n, _ in windows), default=1))
        self.barred_until = -math.inf

    def wait(self) -> float:
        """Seconds until the next call is allowed."""
        ends = [self._times[-n] + span for n, span in self._windows if len(self._times) >= n]
        return max([self.barred_until, *ends]) - time.monotonic()

    def book(self) -> float:
        """Take the next free moment. Returns the seconds until then."""
        wait = max(0.0, self.wait())
        self._times.append(time.monotonic() + wait)
        return wait

    def is_idle(self) -> bool:
        return max([self.barred_until, *self._times]) < time.monotonic() - MEMORY


class Rates:
    """One platform's budgets. Messages wait for theirs; previews are dropped instead."""

    def __init__(self, limits: "Limits", enforced: bool = True) -> None:
        self._limits, self._enforced = limits, enforced
        self._budgets: dict[Hashable, Budget] = {}
        self._all_messages = Budget(limits.all_messages if enforced else ())
        share = [(max(1, int(n * CROWD_SHARE)), span) for n, span in limits.all_messages]
        self._crowd = Budget(share if enforced else ())
        self._in_crowd: dict[str, asyncio.Event] = {}  # By chat. Setting one ends its wait.
        self._all_previews = Budget(limits.all_previews)
        self._tidied = time.monotonic()

    def of(self, to: Address) -> Budget:
        windows = self._limits.group_messages if to.is_group else self._limits.private_messages
        return self._budget("messages", to, windows if self._enforced else ())

    async def take(self, to: Address, can_wait: bool = False) -> None:
        if wait := self.of(to).book():
            await asyncio.sleep(wait)
        if can_wait and self._budget("awaited", to, ()).is_idle():
            await self._wait_in_crowd(to)
        if wait := self._all_messages.book():
            await asyncio.sleep(wait)

    def hurry(self, at: Address) -> None:
        """Somebody in this chat awaits an answer, so what stands before it can no longer wait."""
        self._budget("awaited", at, ()).book()
        if waiting := self._in_crowd.get(at.chat.id):
            waiting.set()

    def take_draft(self, at: Address) -> bool:
        drafts = self._budget("drafts", at, self._limits.drafts)
        return self._take_if_free(at, drafts, self._all_previews)

    def take_preview_edit(self, at: Address) -> bool:
        edits = self._budget("edits", at, self._limits.preview_edits)
        return self._take_if_free(at, edits, self._all_previews, self.of(at), self._all_messages)

    def take_indicator(self, at: Address) -> bool:
        return self._take_if_free(at, self._budget("indicators", at, self._limits.indicators))

    def bar(self, to: Address, seconds: float) -> None:
        self.of(to).barred_until = time.monotonic() + seconds

    async def _wait_in_crowd(self, to: Address) -> None:
        if wait := self._crowd.book():
            hurried = self._in_crowd[to.chat.id] = asyncio.Event()
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await hurried.wait()
            finally:
                self._in_crowd.pop(to.chat.id, None)

    def _take_if_free(self, at: Address, *budgets: Budget) -> bool:
        if self.of(at).barred_until > time.monotonic() or any(b.wait() > 0 for b in budgets):
            return False
        for budget in budgets:
            budget.book()
        return True

    def _budget(self, kind: str, at: Address, windows: Windows) -> Budget:
        key = kind, at.chat.id
        if key not in self._budgets:
            if self._tidied < time.monotonic() - MEMORY:
                self._budgets = {key: b for key, b in self._budgets.items() if not b.is_idle()}
                self._tidied = time.monotonic()
            self._budgets[key] = Budget(windows)
        return self._budgets[key]
