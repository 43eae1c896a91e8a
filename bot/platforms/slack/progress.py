"""How far each channel and thread has been read. It is stored as the inbox's cursor."""

import json
from dataclasses import asdict, dataclass, field

from bot.chat.events import Address

# A message may reach us this much later than a newer one elsewhere: Slack retries for six minutes.
LATENESS = 600 * 10**6


@dataclass
class Progress:
    """All times are in microseconds."""

    began: int  # Sayso's first start. Nothing older is ever answered.
    floor: int  # Every place has been read this far,
    ahead: dict[str, int] = field(default_factory=dict)  # and these further.

    @classmethod
    def of(cls, cursor: str | None, started: int) -> "Progress":
        return cls(**json.loads(cursor)) if cursor else cls(started, started)

    @property
    def cursor(self) -> str:
        return json.dumps(asdict(self))

    def at(self, place: Address) -> int:
        return self.ahead.get(_key(place), self.floor)

    def advance(self, place: Address, position: int) -> None:
        self.ahead[_key(place)] = max(position, self.at(place))

    def raise_floor(self) -> None:
        """Keeps the cursor small. Only for when no place is left to catch up with."""
        self.floor = max(self.floor, max(self.ahead.values(), default=0) - LATENESS)
        self.ahead = {key: at for key, at in self.ahead.items() if at > self.floor}


def _key(place: Address) -> str:
    return f"{place.chat.id}/{place.topic}"
