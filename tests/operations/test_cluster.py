"""Many processes, some of which die or hang, on a PostgreSQL server of each test's own."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections import Counter

import psycopg
import pytest
from procrastinate.manager import JobManager

from storage.engine.postgres import WRITER_LOCK
from tests.doubles.model import mail, say
from tests.servers.ports import free_port
from tests.world import Person, until

pytestmark = pytest.mark.own_store
RESUMES = 30  # Seconds, as docs/operations.md promises.


@pytest.fixture
def postgres():
    if not (programs := os.environ.get("TEST_POSTGRES_BIN")):
        pytest.skip("needs PostgreSQL's programs in TEST_POSTGRES_BIN, which .ci/run sets")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            subprocess.run(
                [f"{programs}/{program}", "-D", "data", *arguments],
                user=user,
                cwd=folder,
                check=True,
                capture_output=True,
            )

        def control(verb, *more):
            run("pg_ctl", "-l", "log", "-w", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", *more, verb)

        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        control("start")
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres", control
        control("stop", "-m", "immediate")


class Cluster:
    """Each process has its own API key and time zone, which show who has a job."""

    def __init__(self, world):
        self.world, self.processes = world, {}
        self.people = [Person(world, 100 + n, f"P{n}") for n in range(5)]
        self.said = 0
        self.holding, self.release = None, asyncio.Event()
        world.model.otherwise = self.answer

    async def start(self, command):
        name = f"{command}{len(self.processes)}"
        process = await self.world.spawn(
            command, OPENAI_API_KEY=name, TZ=f"UTC-{len(self.processes)}"
        )
        self.processes[name] = process
        await asyncio.wait_for(process.stdout.readuntil(b"is running"), 120)
        return process

    async def answer(self, request):
        asked, process = request.asked, request.headers["Authorization"].split()[1]
        if "hold" in asked and self.holding is None and process.startswith("worker"):
            self.holding = self.processes[process]
            await self.release.wait()
        if found := re.search(r"mail (\w+)", asked):
            return mail(subject=found[1])
        return say(" ".join(re.findall(r"n\d+", asked)) or "Reported.")

    def talk(self, word=""):
        self.said += 1
        for person in self.people:
            person.sends(f"{word} n{self.said}")

    async def answered(self):
        await until(lambda: all(f"n{self.said}" in person.reads for person in self.people), RESUMES)

    async def a_worker_in_mid_turn(self):
        self.holding, self.release = None, asyncio.Event()
        while not self.holding:
            self.talk("hold")
            await until(
                lambda: self.holding or all(f"n{self.said}" in p.reads for p in self.people)
            )
        return self.holding


async def test_work_goes_on_through_kills_a_pause_and_a_database_restart(world, postgres, mails):
    url, control = postgres
    world.env |= {
        "SAYSO_DATABASE_URL": url,
        "SAYSO_MEMBERS": "100,101,102,103,104",
        "SAYSO_MESSAGES_PER_MINUTE": "999",
    }
    cluster = Cluster(world)
    active = await cluster.start("run")
    await until(lambda: world.telegram.polls)
    for command in ("run", "worker", "worker", "worker"):
        await cluster.start(command)
    cluster.talk()
    await cluster.answered()
    assert await until(lambda: world.telegram.polls) == 1

    cluster.talk()
    active.kill()
    cluster.talk()
    await cluster.answered()

    (await cluster.a_worker_in_mid_turn()).kill()
    cluster.talk()
    await cluster.answered()

    paused = await cluster.a_worker_in_mid_turn()
    paused.send_signal(signal.SIGSTOP)
    cluster.release.set()
    cluster.talk()
    await cluster.answered()
    paused.send_signal(signal.SIGCONT)

    writer, killed = cluster.people[0], False
    while not killed:
        writer.sends(f"mail s{len(mails)}")
        (card,), count = await until(lambda: writer.cards), len(mails)
        world.mailbox.answering.clear()
        writer.presses(card, "Approve")
        await until(lambda count=count: len(mails) > count, RESUMES)
        sender = list(cluster.processes)[mails[-1]["Date"].datetime.utcoffset().seconds // 3600]
        if killed := sender.startswith("worker"):
            cluster.processes[sender].kill()
            await cluster.processes[sender].wait()
        world.mailbox.answering.set()
        await until(
            lambda card=card, killed=killed: ("unknown" if killed else "Done") in card.text, RESUMES
        )

    writer.sends("mail last")
    (card,) = await until(lambda: writer.cards)
    cluster.talk()
    await asyncio.to_thread(control, "restart", "-m", "immediate")
    cluster.talk()
    await cluster.answered()
    writer.presses(card, "Approve")
    await until(lambda: "Done" in card.text, RESUMES)

    assert set(Counter(sent["Subject"] for sent in mails).values()) == {1}
    for person in cluster.people:
        numbers = [int(n) for n in re.findall(r"\bn(\d+)", person.reads)]
        assert numbers == sorted(numbers) and set(numbers) == set(range(1, cluster.said + 1))
        assert len(numbers) <= cluster.said + 2  # The kill and the restart may each repeat one.
    living = [process for process in cluster.processes.values() if process.returncode is None]
    assert len(living) == 2
    for process in living:
        process.terminate()
    assert [await process.wait() for process in living] == [0, 0]


async def test_a_process_paused_just_as_it_takes_a_job_holds_up_nobody(world, postgres, member):
    url, _ = postgres
    world.env["SAYSO_DATABASE_URL"] = url
    cluster = Cluster(world)
    first = await cluster.start("run")
    with psycopg.connect(url, autocommit=True) as gate:
        gate.execute(
            "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NEW; END';"
            "CREATE TRIGGER wait BEFORE UPDATE ON procrastinate_jobs "
            "FOR EACH ROW EXECUTE FUNCTION wait();"
            "SELECT pg_advisory_lock(7)"
        )
        member.sends("n1")
        waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"
        await until(lambda: gate.execute(waiting).fetchone())
        first.send_signal(signal.SIGSTOP)
    await cluster.start("run")
    await until(lambda: "n1" in member.reads, RESUMES)


async def test_a_writer_that_hangs_in_mid_statement_holds_up_nobody(world, postgres, member):
    url, _ = postgres
    world.env["SAYSO_DATABASE_URL"] = url
    await Cluster(world).start("run")
    with contextlib.closing(psycopg.connect(url, application_name="hung")) as hung:
        hung.execute("SET LOCAL idle_in_transaction_session_timeout = '1s'")
        hung.execute(f"SELECT pg_advisory_xact_lock({WRITER_LOCK})")
        # A statement with no end: the server waits for the rest, and none of its timeouts runs.
        hung.pgconn.enter_pipeline_mode()
        hung.pgconn.send_query_params(b"SELECT 1", [])
        hung.pgconn.flush()
        member.sends("n1")
        await until(lambda: "n1" in member.reads, RESUMES)


@pytest.mark.parametrize("step", ["register_worker", "get_stalled_jobs"])
async def test_a_stop_that_the_pool_swallows_is_still_heeded(world, postgres, monkeypatch, step):
    real, inside = getattr(JobManager, step), []

    async def swallowing(*arguments, **options):
        if not inside:
            inside.append(step)
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
        return await real(*arguments, **options)

    monkeypatch.setattr(JobManager, step, swallowing)
    await world.start(SAYSO_DATABASE_URL=postgres[0])
    await until(lambda: inside)
    world.task.cancel()
    await until(world.task.done)
    assert world.task.cancelled()
