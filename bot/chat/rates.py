"""Telegram's limits on sending."""

import asyncio
import time
from collections import deque

Windows = list[tuple[int, float]]  # So many calls in so many seconds.

OVERALL: Windows = [(30, 1)]
PRIVATE: Windows = [(3, 3)]
GROUP: Windows = [(3, 3), (20, 60)]
# Drafts and the indicator share 20 in 5 s and 40 in 30 s. A group's previews are real messages,
# and leave room for its replies.
DRAFTS: Windows = [(1, 0.9)]
EDITS: Windows = [(1, 2.5), (12, 60)]
INDICATOR: Windows = [(2, 1), (6, 30)]
ALL_PREVIEWS: Windows = [(20, 1)]
MEMORY = 60.0


class Budget:
    """Sliding windows over the times of the last calls."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._times: deque[float] = deque(maxlen=max((n for n, _ in windows), default=1))
        self.barred_until = 0.0

    def wait(self) -> float:
        """Seconds until the next call is allowed."""
        ends = [self._times[-n] + span for n, span in self._windows if len(self._times) >= n]
        return max([self.barred_until, *ends]) - time.monotonic()

    def book(self) -> float:
        wait = max(0.0, self.wait())
        self._times.append(time.monotonic() + wait)
        return wait

    def is_idle(self) -> bool:
        return max([self.barred_until, *self._times]) < time.monotonic() - MEMORY


class Rates:
    def __init__(self, enforced: bool = True) -> None:
        self._enforced = enforced
        self._budgets: dict[tuple[str, int], Budget] = {}
        self._tidied = time.monotonic()

    def of(self, chat: int) -> Budget:
        return self._budget("messages", chat, GROUP if chat < 0 else PRIVATE)

    async def take(self, chat: int) -> None:
        if wait := self.of(chat).book():
            await asyncio.sleep(wait)
        if wait := self._budget("messages", 0, OVERALL).book():
            await asyncio.sleep(wait)

    def take_preview(self, chat: int) -> bool:
        budgets = [
            self._budget("previews", chat, EDITS if chat < 0 else DRAFTS),
            self._budget("previews", 0, ALL_PREVIEWS),
        ]
        if chat < 0:
            budgets += [self.of(chat), self._budget("messages", 0, OVERALL)]
        return self._take_if_free(chat, budgets)

    def take_indicator(self, chat: int) -> bool:
        return self._take_if_free(chat, [self._budget("indicator", chat, INDICATOR)])

    def bar(self, chat: int, seconds: float) -> None:
        self.of(chat).barred_until = time.monotonic() + seconds

    def _take_if_free(self, chat: int, budgets: list[Budget]) -> bool:
        if self.of(chat).barred_until > time.monotonic() or any(b.wait() > 0 for b in budgets):
            return False
        for budget in budgets:
            budget.book()
        return True

    def _budget(self, kind: str, chat: int, windows: Windows) -> Budget:
        if (kind, chat) not in self._budgets:
            if self._tidied < time.monotonic() - MEMORY:
                self._budgets = {key: b for key, b in self._budgets.items() if not b.is_idle()}
                self._tidied = time.monotonic()
            self._budgets[kind, chat] = Budget(
                windows if self._enforced or kind != "messages" else []
            )
        return self._budgets[kind, chat]
