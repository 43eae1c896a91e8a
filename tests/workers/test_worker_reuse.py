"""How workers are reused on systems without fork."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

import psutil
import pytest

from tests.workers.reusable_jobs import effect, process_id
from tools import ToolError
from tools.builtin.sql import business
from tools.workers import interpreters, start, worker


@pytest.fixture(autouse=True)
def without_fork(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(start, "CAN_FORK", False)


async def in_chat(chat, function=process_id, *arguments, **options):
    worker.chat.set(chat)
    return await worker.run(function, *arguments, seconds=120, **options)


async def gone(pid):
    async with asyncio.timeout(60):
        while psutil.pid_exists(pid):
            await asyncio.sleep(0.01)


async def test_a_process_serves_one_chat_only():
    first, second = await in_chat(1), await in_chat(2)
    assert first != second
    assert [await in_chat(1), await in_chat(2)] == [first, second]


async def test_a_job_without_a_chat_or_with_an_effect_has_a_process_of_its_own():
    kept = await in_chat(1)
    assert not psutil.pid_exists(await in_chat(None))
    acted = await in_chat(1, effect, point_of_no_return=lambda: asyncio.sleep(0))
    assert acted != kept
    assert not psutil.pid_exists(acted)


async def test_a_process_ends_with_its_first_failure():
    kept = await in_chat(1)
    with pytest.raises(ToolError):
        await in_chat(1, process_id, True)
    assert not psutil.pid_exists(kept)


async def test_a_process_that_died_while_idle_is_replaced():
    kept = await in_chat(1)
    (idle,) = interpreters._idle.values()
    idle.child.kill()
    await idle.child.wait()
    assert await in_chat(1) != kept


@pytest.mark.parametrize(("limit", "value"), [("IDLE_SECONDS", 0), ("MOST_IDLE", 1)])
async def test_idle_processes_are_limited(monkeypatch, limit, value):
    monkeypatch.setattr(interpreters, limit, value)
    first = await in_chat(1)
    await in_chat(2)
    await gone(first)


async def test_a_kept_process_holds_no_lock_on_the_database(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", timeout=0)) as db:
        db.execute("CREATE TABLE sales (total)")
        db.executemany("INSERT INTO sales VALUES (?)", [(n,) for n in range(5000)])
        db.commit()
        await in_chat(1, business.query, f"sqlite:///{tmp_path}/shop.db", 20, "SELECT * FROM sales", "")  # fmt: skip
        assert len(interpreters._idle) == 1
        db.execute("BEGIN EXCLUSIVE")
