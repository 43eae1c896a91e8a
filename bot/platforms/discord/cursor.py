"""How far each channel has been read, in little space however many channels there are."""

import json
import time
from dataclasses import asdict, dataclass, field

from bot.platforms.discord import ids

LATEST_ARRIVAL = 60 * ids.SECOND  # How far one channel's events may lag behind another's.


@dataclass
class Cursor:
    floor: int  # Every channel has been read up to this id,
    ahead: dict[str, int] = field(default_factory=dict)  # and these further.

    @classmethod
    def of(cls, stored: str | None) -> "Cursor":
        """At the first start, all that came before counts as read."""
        return cls(**json.loads(stored)) if stored else cls(ids.first_at(time.time()))

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    def last_in(self, channel: str) -> int:
        return self.ahead.get(channel, self.floor)

    def advance(self, channel: str, message: int, is_live: bool) -> None:
        """A live message shows that nothing much older is still to come, from any channel."""
        self.ahead[channel] = max(message, self.last_in(channel))
        if is_live:
            self.floor = max(self.floor, message - LATEST_ARRIVAL)
            self.ahead = {id: last for id, last in self.ahead.items() if last > self.floor}
