"""How the worker processes are shared among chats."""

import asyncio

import pytest

from tools.workers.slots import FOR_ANYBODY, MOST_CHATS, Slots


class Jobs:
    def __init__(self):
        self.slots, self.tasks, self.running = Slots(), [], []

    async def _job(self, owner):
        async with self.slots.one_for(owner):
            self.running.append((owner, asyncio.current_task()))
            await asyncio.Event().wait()

    async def start(self, *owners):
        self.tasks += [asyncio.create_task(self._job(owner)) for owner in owners]
        return await self._owners()

    async def end_oldest(self):
        self.running.pop(0)[1].cancel()
        return await self._owners()

    async def _owners(self):
        for _ in range(20):
            await asyncio.sleep(0)
        return [owner for owner, _task in self.running]


@pytest.fixture
async def jobs():
    yield (made := Jobs())
    for task in made.tasks:
        task.cancel()
    await asyncio.wait(made.tasks)


async def test_busy_chats_leave_room_for_another(jobs):
    assert await jobs.start(*"a" * 9) == ["a"] * FOR_ANYBODY
    others = [*range(MOST_CHATS - 2)]
    assert (await jobs.start(*others * 9))[FOR_ANYBODY:] == others
    assert (await jobs.start("late"))[FOR_ANYBODY:] == [*others, "late"]


async def test_when_all_are_taken_chats_take_turns(jobs):
    assert await jobs.start(*[*range(MOST_CHATS)] * 9, "late") == [*range(MOST_CHATS)]
    for _ in range(MOST_CHATS + 1):
        running = await jobs.end_oldest()
        assert len(running) == MOST_CHATS
    assert "late" in running


async def test_a_job_that_is_cancelled_in_line_holds_up_no_other(jobs):
    await jobs.start(*"a" * (FOR_ANYBODY + 2))
    jobs.tasks[FOR_ANYBODY].cancel()
    assert await jobs.end_oldest() == ["a"] * FOR_ANYBODY
