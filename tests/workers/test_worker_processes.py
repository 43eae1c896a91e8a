import asyncio
import importlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tools import OutcomeUnknown, i18n
from tools.workers import forks, start, worker
from tools.workers import job as worker_job

pytestmark = pytest.mark.skipif(not start.CAN_FORK, reason="Workers are not forked here.")
ROOT = str(Path(__file__).parents[2])
seen = []


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ROOT)


def warm_up():
    seen.append("warm")


def remember(word) -> list[str]:
    seen.append(word)
    return [*seen, i18n.language.get()]


def family() -> list[int]:
    return [os.getpid(), os.getppid()]


def holdings() -> list[int]:
    import resource

    descriptors = [number for number in range(256) if Path(f"/proc/self/fd/{number}").exists()]
    return [resource.getrlimit(resource.RLIMIT_DATA)[0], *descriptors]


def hang() -> str:
    threading.Event().wait()


def announce(path, point_of_no_return) -> str:
    Path(path).write_text(f"{os.getpid()} {os.getppid()}")
    point_of_no_return()
    hang()


def run(function, *arguments, seconds=120, **options):
    return worker.run(function, *arguments, seconds=seconds, **options)


async def hanging(path):
    """A job that has begun and will not end, with its process's id and the warm one's."""
    begun = asyncio.Event()

    async def mark():
        begun.set()

    job = asyncio.create_task(run(announce, str(path), point_of_no_return=mark))
    await asyncio.wait_for(begun.wait(), 120)
    return job, *map(int, path.read_text().split())


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


async def ended(*pids):
    async with asyncio.timeout(60):
        while any(map(is_alive, pids)):
            await asyncio.sleep(0.01)


async def cancel(*jobs):
    for job in jobs:
        job.cancel()
    await asyncio.wait(jobs)


async def test_jobs_share_the_warm_up_and_nothing_else():
    with i18n.speaking("es"):
        assert await run(remember, "first") == ["warm", "first", "es"]
    assert await run(remember, "second") == ["warm", "second", "en"]
    assert (await run(family))[1] == (await run(family))[1] != os.getpid()


def modules_that_warm_up():
    for path in sorted(Path(ROOT, "tools").rglob("*.py")):
        if "\ndef warm_up(" in path.read_text(encoding="utf-8"):
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("module", list(modules_that_warm_up()))
def test_each_warm_up_works(module):
    code = f"from {module} import warm_up; warm_up()"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_worker_starts_afresh_if_an_import_left_a_thread(tmp_path, monkeypatch):
    (tmp_path / "threaded.py").write_text("""
import threading
warmed = []
def warm_up():
    warmed.append(threading.Thread(target=threading.Event().wait, daemon=True).start())
def count() -> int:
    return len(warmed)
""")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{tmp_path}")
    assert await worker.run(importlib.import_module("threaded").count, seconds=120) == 0


async def test_a_worker_has_its_limit_and_no_way_to_another_job(tmp_path):
    job, _pid, _warm = await hanging(tmp_path / "ids")
    assert await run(holdings) == [worker_job.MEMORY, 0, 1, 2]
    await cancel(job)


async def test_a_cancelled_job_is_gone_when_the_call_ends(tmp_path):
    job, pid, _warm = await hanging(tmp_path / "ids")
    await cancel(job)
    assert not is_alive(pid)


async def test_a_job_is_stopped_when_its_time_is_up():
    with pytest.raises(OutcomeUnknown, match="stopped after"):
        await run(hang, seconds=0)


async def test_the_warm_process_ends_when_idle_and_comes_back(monkeypatch):
    monkeypatch.setattr(start, "IDLE_SECONDS", 0)
    _pid, warm = await run(family)
    await ended(warm)
    assert (await run(family))[1] != warm


async def test_a_killed_warm_process_is_replaced_and_leaves_no_worker(tmp_path):
    job, pid, warm = await hanging(tmp_path / "ids")
    os.kill(warm, signal.SIGKILL)
    await ended(warm)
    assert (await run(family))[1] != warm
    await cancel(job)
    await ended(pid)


async def test_nothing_outlives_a_killed_sayso(tmp_path):
    code = f"""
import asyncio, os, pathlib, {__name__} as tests
async def main():
    held = await tests.hanging(pathlib.Path({str(tmp_path / "ids")!r}))
    os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    await ended(*map(int, (tmp_path / "ids").read_text().split()))


async def test_one_chats_jobs_leave_room_for_another():
    worker.chat.set(1)
    jobs = [asyncio.create_task(run(hang, seconds=600)) for _ in range(8)]
    worker.chat.set(2)
    for _ in range(2):  # By the second, the others are all in line.
        await asyncio.wait_for(run(family), 120)
    assert not any(job.done() for job in jobs)
    await cancel(*jobs)


async def test_a_job_that_still_runs_gives_way_to_a_new_one(tmp_path):
    job, pid, _warm = await hanging(tmp_path / "ids")
    await run(family)
    assert os.getpriority(os.PRIO_PROCESS, pid) == min(19, os.nice(0) + forks.NICER)
    await cancel(job)


async def test_without_fork_a_job_starts_afresh(monkeypatch):
    monkeypatch.setattr(start, "CAN_FORK", False)
    assert await run(remember, "word") == ["word", "en"]


async def test_a_frozen_warm_process_frees_a_cancelled_job_and_spares_the_others(tmp_path):
    job, pid, warm = await hanging(tmp_path / "ids")
    other, other_pid, _warm = await hanging(tmp_path / "other")
    os.kill(warm, signal.SIGSTOP)
    await cancel(job)
    await ended(pid)
    assert (await run(family))[1] != warm
    assert is_alive(other_pid)
    await cancel(other)
    await ended(warm, other_pid)


async def test_a_job_runs_although_the_warm_process_hangs(tmp_path, monkeypatch):
    (tmp_path / "stuck.py").write_text("""
import threading
def warm_up():
    threading.Event().wait()
def one() -> int:
    return 1
""")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{tmp_path}")
    _pid, warm = await run(family)
    monkeypatch.setattr(start, "START_SECONDS", 0.1)
    assert await run(importlib.import_module("stuck").one) == 1
    await ended(warm)
