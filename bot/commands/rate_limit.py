"""Limits how fast one person may write. The counts are in memory, so a restart resets them."""

from collections import deque

from bot.chat.events import External, Said

MINUTE = 60
BULK_WEIGHT = 0.25  # One tap can forward a hundred messages.
# These commands are counted separately, so that they work for somebody who is over the limit.
BRAKES = ("pause", "stop")


class RateLimit:
    def __init__(self, per_minute: int) -> None:
        self._most = per_minute
        # Each account's recent messages, as their times and weights.
        self._recent: dict[tuple[External, bool], deque[tuple[float, float]]] = {}
        self._tidied = 0.0

    def allows(self, said: Said) -> bool:
        """Count a message, and return whether it is within the limit.

        The time at which it was sent counts, so a backlog after an outage is not a flood.
        """
        if not said.at:
            return True
        if said.at > self._tidied + MINUTE:
            self._recent = {p: r for p, r in self._recent.items() if r and r[-1][0] > self._tidied}
            self._tidied = said.at
        recent = self._recent.setdefault((said.sender.account, said.command in BRAKES), deque())
        while recent and abs(said.at - recent[0][0]) >= MINUTE:  # A clock may be set back.
            recent.popleft()
        if sum(weight for _at, weight in recent) >= self._most:
            return False
        recent.append((said.at, BULK_WEIGHT if said.bulk else 1))
        return True
