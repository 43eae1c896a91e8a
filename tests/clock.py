"""For tests that the passing of time, or the time of day, must not disturb."""

import time
from types import SimpleNamespace


def hold_clock(monkeypatch):
    """From now on the bot's clock moves only by `World.later`."""
    now = time.time()
    held = SimpleNamespace(time=lambda: now, monotonic=time.monotonic)
    monkeypatch.setattr("tests.world.time", held)


def at_noon(world):
    """Move the bot's clock to the next noon in UTC, far from a new day and a morning's task."""
    world.later = (12 * 3600 - time.time()) % 86400
