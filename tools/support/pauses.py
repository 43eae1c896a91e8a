"""A pause that an event can cut short."""

import asyncio


async def pause(seconds: float, *events: asyncio.Event) -> None:
    """Wait until the time has passed or one of the events is set.

    `asyncio.wait_for` will not do. On Python 3.11 it ignores a cancellation that comes just as the
    event is set, so a loop around it would run on after it was told to stop.
    """
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
