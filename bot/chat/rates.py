"""Rate limiting for what Sayso sends to a platform."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from bot.chat.events import Address
from tools.support.pauses import pause

if TYPE_CHECKING:
    from bot.chat.platform import Limits

Windows = Sequence[tuple[int, float]]  # Each pair allows so many calls in so many seconds.

MEMORY = 60.0  # Seconds after which an unused budget is forgotten.
# The share of a platform's rate that low-priority messages may use. The rest is kept for answers.
LOW_PRIORITY_SHARE = 0.8


class Budget:
    """A rate limiter with sliding windows."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._times: deque[float] = deque(maxlen=max((n for n, _ in windows), default=1))
        self.barred_until = -math.inf

    def wait(self) -> float:
        """Return the seconds until the next call is allowed. It is negative if that is past."""
        ends = [self._times[-n] + span for n, span in self._windows if len(self._times) >= n]
        return max([self.barred_until, *ends]) - time.monotonic()

    def book(self) -> float:
        """Reserve the next free slot, and return the seconds until it."""
        wait = max(0.0, self.wait())
        self._times.append(time.monotonic() + wait)
        return wait

    def is_idle(self) -> bool:
        """Whether it has been unused for `MEMORY` seconds."""
        return max([self.barred_until, *self._times]) < time.monotonic() - MEMORY


class Rates:
    """One platform's rate limiters. Messages wait for a slot, while previews are skipped."""

    def __init__(self, limits: "Limits", enforced: bool = True) -> None:
        self._limits, self._enforced = limits, enforced
        self._budgets: dict[Hashable, Budget] = {}
        self._all_messages = Budget(limits.all_messages if enforced else ())
        share = [(max(1, int(n * LOW_PRIORITY_SHARE)), span) for n, span in limits.all_messages]
        self._low_priority = Budget(share if enforced else ())
        # For each chat whose low-priority message is waiting: the event that ends its wait.
        self._waiting: dict[str, asyncio.Event] = {}
        self._all_previews = Budget(limits.all_previews)
        self._tidied = time.monotonic()

    def of(self, to: Address) -> Budget:
        """Return the limiter for one chat's messages."""
        windows = self._limits.group_messages if to.is_group else self._limits.private_messages
        return self._budget("messages", to, windows if self._enforced else ())

    async def take(self, to: Address, can_wait: bool = False) -> None:
        """Wait until a message may be sent. With `can_wait`, it has low priority."""
        if wait := self.of(to).book():
            await asyncio.sleep(wait)
        if can_wait and self._budget("awaited", to, ()).is_idle():
            await self._wait_at_low_priority(to)
        if wait := self._all_messages.book():
            await asyncio.sleep(wait)

    def hurry(self, at: Address) -> None:
        """Give a chat's queued messages normal priority, since somebody there awaits an answer."""
        self._budget("awaited", at, ()).book()
        if waiting := self._waiting.get(at.chat.id):
            waiting.set()

    def take_draft(self, at: Address) -> bool:
        """Take a slot for a draft if one is free now. The next two methods work the same way."""
        drafts = self._budget("drafts", at, self._limits.drafts)
        return self._take_if_free(at, drafts, self._all_previews)

    def take_preview_edit(self, at: Address) -> bool:
        edits = self._budget("edits", at, self._limits.preview_edits)
        return self._take_if_free(at, edits, self._all_previews, self.of(at), self._all_messages)

    def take_indicator(self, at: Address) -> bool:
        return self._take_if_free(at, self._budget("indicators", at, self._limits.indicators))

    def bar(self, to: Address, seconds: float) -> None:
        """Send nothing to a chat for a while, because the platform said so."""
        self.of(to).barred_until = time.monotonic() + seconds

    async def _wait_at_low_priority(self, to: Address) -> None:
        if wait := self._low_priority.book():
            hurried = self._waiting[to.chat.id] = asyncio.Event()
            try:
                await pause(wait, hurried)
            finally:
                self._waiting.pop(to.chat.id, None)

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
