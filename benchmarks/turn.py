"""What a bot adds to a plain turn when the model answers at once, and what a kill makes it lose."""

import asyncio
import collections
import contextlib
import itertools
import json
import re
import statistics
import sys
import time
from pathlib import Path

from benchmarks import common, peers
from tests.doubles import lenient
from tests.doubles.model import never
from tests.servers.ports import free_port
from tests.world import Person, World, until

TITLES = {
    "sayso": "Sayso",
    "baseline": "Baseline",
    "nanobot": "nanobot",
    "astrbot": "AstrBot",
    "hermes": "Hermes",
}
CPU, REPLY, BURST, MEMORY, WARM, START, PROMPT, KILLED, DOWN = ROWS = [
    "CPU for a turn, ms",
    "Reply time added, median, ms",
    "25 chats at once, 1 s model, s",
    "Memory, MB",
    "Memory with the warm worker, MB",
    "Start to first reply, s",
    "Characters sent to the model for a greeting",
    "Answered, of 10 killed in mid-turn",
    "Answered, of 10 sent while it was down",
]
CHATS = range(101, 152)
PROSE = "It is mild today, with a little rain before noon. " * 6
MARK = re.compile(r"\bturn\d+\b")
PATIENCE, AFTER_A_KILL = 120, 45  # Seconds.


def answer(request):
    """It ends with the marks of the messages that it answers, so only a whole reply counts."""
    fresh = itertools.takewhile(lambda m: m["role"] != "assistant", reversed(request.messages))
    asked = " ".join(str(m["content"]) for m in fresh if m["role"] == "user")
    return PROSE + " ".join(dict.fromkeys(MARK.findall(asked)))


async def slow_answer(request):
    await asyncio.sleep(1)
    return answer(request)


class AnyBotsWorld(World):
    def __init__(self, home):
        super().__init__(home)
        self.telegram, self.model = lenient.Telegram(), lenient.Model()
        self.telegram.on_sent, self.model.otherwise = self._note, answer
        self._marks = (f"turn{number}" for number in itertools.count())
        self._replies = collections.defaultdict(asyncio.Future)

    def ask(self, chat, file=None):
        """Returns a future of the time at which the chat has the answer."""
        person, mark = Person(self, chat, "Pat"), next(self._marks)
        text = f"Hello, how is the day? {mark}"
        if file:
            person.sends(document=person.file(file, file_name="orders.csv"), caption=text)
        else:
            person.sends(text)
        return self._replies[chat, mark]

    async def seconds(self, chats):
        """Until all these chats, which write at once, have their answers."""
        began = time.monotonic()
        return max(await asyncio.wait_for(asyncio.gather(*map(self.ask, chats)), PATIENCE)) - began

    async def polled(self):
        await until(lambda: self.telegram.polls, PATIENCE)

    def _note(self, message):
        for mark in MARK.findall(message.text) if PROSE.strip(". ")[-20:] in message.text else ():
            if not (reply := self._replies[message.chat, mark]).done():
                reply.set_result(message.at)


@contextlib.asynccontextmanager
async def set_up(name, folder):
    """Yields a world, and the arguments that run the bot there."""
    async with common.world(AnyBotsWorld, SAYSO_MEMBERS=",".join(map(str, CHATS))) as world:
        for lifted in ("SAYSO_SEND_LIMITS", "SAYSO_MESSAGES_PER_MINUTE", "SAYSO_LOG_LEVEL"):
            del world.env[lifted]  # Sayso keeps its defaults, as the others do.
        world.env["SAYSO_CONSOLE"] = f"127.0.0.1:{free_port()}"
        if name == "sayso":
            command, env = common.SAYSO[0], common.SAYSO[1] | world.env
        elif name == "baseline":
            command, env = [sys.executable, "-P", Path(__file__).with_stem(name)], world.env
        else:
            command, env = peers.bot(name, folder, world)
        yield world, (command, env, world.home)


async def warm_up_worker(world):
    """Sayso reads a file, which leaves the warm process running. The file's own worker ends."""
    world.model.otherwise = answer
    await asyncio.wait_for(world.ask(CHATS[-1], file="firm,total\nHarbour,4471\n"), PATIENCE)
    assert "Table orders" in world.model.last.asked, world.model.last.asked
    await asyncio.sleep(1)


async def speed(name, world, bot):
    began = time.monotonic()
    with common.running(*bot) as process:
        await world.polled()
        await world.seconds(CHATS[-1:])
        figures = {START: f"{time.monotonic() - began:.1f}"}
        sizes = (len(json.dumps(one.body, ensure_ascii=False)) for one in world.model.requests)
        figures[PROMPT] = f"{max(sizes):,}"

        waits = []
        for chat in [*CHATS[:20]] * 3:  # The pauses here and below are for Telegram's limits.
            waits.append(await world.seconds([chat]))
            await asyncio.sleep(0.06)
        figures[REPLY] = f"{1000 * statistics.median(waits[20:]):.1f}"  # The first are a warm-up.

        await asyncio.sleep(1)
        before, waves = common.cpu_seconds(process), [CHATS[:50]] * 4
        for wave in waves:
            await world.seconds(wave)
            await asyncio.sleep(1)
        cpu = common.cpu_seconds(process) - before
        figures[CPU] = f"{1000 * cpu / sum(map(len, waves)):.1f}"

        world.model.otherwise = slow_answer
        figures[BURST] = f"{await world.seconds(CHATS[:25]):.2f}"
        figures[MEMORY] = f"{common.megabytes(process):.0f}"
        figures[WARM] = ""
        if name == "sayso":
            await warm_up_worker(world)
            figures[WARM] = f"{common.megabytes(process):.0f}"
        return figures


async def losses(_name, world, bot):
    world.model.otherwise = never
    with common.running(*bot):
        await world.polled()
        killed = [world.ask(chat) for chat in CHATS[:10]]
        await until(lambda: world.model.requests, PATIENCE)
        await asyncio.sleep(1.5)
    await until(lambda: not world.telegram.polls)
    down = [world.ask(chat) for chat in CHATS[10:20]]
    world.model.otherwise = answer
    with common.running(*bot):
        await world.polled()
        answered, _lost = await asyncio.wait([*killed, *down], timeout=AFTER_A_KILL)
    return {KILLED: str(len(answered & {*killed})), DOWN: str(len(answered & {*down}))}


async def main(names, folder):
    columns = {name: {} for name in names}
    for name, measure in itertools.product(names, (speed, losses)):
        print(f"{TITLES[name]}: {measure.__name__}", file=sys.stderr)
        async with set_up(name, folder) as (world, bot):
            columns[name] |= await measure(name, world, bot)
    common.print_head("Figure", *(TITLES[name] for name in columns))
    for row in ROWS:
        common.print_row(row, *(figures[row] for figures in columns.values()))


if __name__ == "__main__":
    asyncio.run(main(*peers.command_line(__doc__, TITLES, ["sayso", "baseline"])))
