"""For tests in which a short wait of the bot's must not run out by itself."""

import time
from types import SimpleNamespace


def hold_clock(monkeypatch):
    """From now on the bot's clock moves only by `World.later`."""
    now = time.time()
    held = SimpleNamespace(time=lambda: now, monotonic=time.monotonic)
    monkeypatch.setattr("tests.world.time", held)
