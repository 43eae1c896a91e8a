"""A pause ends with its time, with an event, or with a cancellation."""

import asyncio

import pytest

from tools.support.pauses import pause


async def test_either_the_time_or_any_event_ends_it_and_no_task_is_left():
    never, soon = asyncio.Event(), asyncio.Event()
    before = asyncio.all_tasks()
    await pause(0.001, never)
    asyncio.get_running_loop().call_soon(soon.set)
    await pause(3600, never, soon)
    await asyncio.sleep(0)
    assert soon.is_set()
    assert asyncio.all_tasks() <= before


@pytest.mark.parametrize("steps", range(3))
async def test_a_cancellation_just_after_the_event_is_not_lost(steps):
    event = asyncio.Event()
    task = asyncio.create_task(pause(3600, event))
    await asyncio.sleep(0.001)
    event.set()
    for _ in range(steps):
        await asyncio.sleep(0)
    was_running = task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() == was_running
