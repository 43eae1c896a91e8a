"""Records how far each chat has been read, on platforms that do not queue missed messages."""

import json
from dataclasses import asdict, dataclass, field


@dataclass
class Cursor:
    """The positions of the last messages read. Positions must grow with time across all chats."""

    began: int  # The position at Sayso's first start. Nothing older is ever answered.
    floor: int  # Every chat has been read this far.
    ahead: dict[str, int] = field(default_factory=dict)  # The chats that have been read further.

    @classmethod
    def of(cls, stored: str | None, now: int) -> "Cursor":
        """Load a stored cursor, or start a new one at the position `now`."""
        return cls(**json.loads(stored)) if stored else cls(now, now)

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    def last_in(self, chat: str) -> int:
        return self.ahead.get(chat, self.floor)

    def advance(self, chat: str, position: int) -> None:
        self.ahead[chat] = max(position, self.last_in(chat))

    def raise_floor(self, position: int) -> None:
        """Record that every chat has been read up to `position`, which keeps the cursor small."""
        self.floor = max(self.floor, position)
        self.ahead = {chat: last for chat, last in self.ahead.items() if last > self.floor}
