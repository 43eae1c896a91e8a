"""What a model's provider would bill for a day's work, with the same tool and the same results.

Each bot gets one MCP tool that returns documents, and a model that makes the same calls. Every
request counts, summaries and titles included. A character costs 1, or a tenth if an earlier
request began in the same way and is still cached.
"""

import asyncio
import json
import random
import re
import sys
from typing import NamedTuple

from benchmarks import common, peers
from benchmarks.turn import PATIENCE, TITLES, set_up
from tests.doubles.model import call, together
from tests.world import ADMIN, Person, until

CACHED_PRICE = 0.1
WORDS = [
    "the",
    "patient",
    "booking",
    "clinic",
    "Monday",
    "form",
    "results",
    "call",
    "letter",
    "dose",
    "review",
    "fee",
    "nurse",
]


class Job(NamedTuple):
    words: str
    rounds: tuple[tuple[int, ...], ...] = ()  # For each round of calls, the lengths of its results.
    follows_up: bool = False  # It comes at once, and needs the results of the job before it.


DAY = [
    Job("Good morning"),
    Job("What came in overnight?", ((7000,), (2000, 2000, 1200, 3500))),
    Job("Which of those is urgent?", follows_up=True),
    Job("What is on today?", ((1400,),)),
    Job("Find the supplier's terms", ((3000,), (15000,))),
    Job("What do they say about returns?", follows_up=True),
    Job("How do I say 'overdue' in French?"),
    Job("Who has not paid?", ((900,), (5000,))),
    Job("Look up the two largest debtors", ((700, 700),)),
    Job("Compare these three insurers", ((2500,), (9000, 8000, 11000))),
    Job("Which is the cheapest?", follows_up=True),
    Job("Is there a free hour on Friday?", ((500,),)),
    Job("Anything new since lunch?", ((4500,), (1800, 2600))),
    Job("Put the second one more briefly", follows_up=True),
    Job("What does the handbook say about leave?", ((6000,),)),
    Job("Will it rain tonight?", ((800,),)),
    Job("What is on tomorrow?", ((1600,),)),
    Job("Thanks, that is all"),
]
SERVER = f'''
import random
from mcp.server import MCPServer

server = MCPServer("archive")

@server.tool(annotations={{"readOnlyHint": True}}, structured_output=False)
def fetch_document(name: str, length: int) -> str:
    """Fetch a document from the archive."""
    text = " ".join(random.Random(name).choices({WORDS}, k=length))
    return f"{{text[:length]}} end-of-{{name}}."

server.run()
'''
# Where each bot's settings list its MCP servers: the file, and the keys that lead there.
MCP_SETTINGS = {
    "sayso": ("mcp.json", "mcpServers"),
    "nanobot": (".nanobot/config.json", "tools", "mcpServers"),
    "astrbot": ("data/mcp_server.json", "mcpServers"),
    "hermes": (".hermes/config.yaml", "mcp_servers"),
}


def add_server(name, home):
    (home / "archive.py").write_text(SERVER)
    entry = {"command": sys.executable, "args": [str(home / "archive.py")]}
    if name == "sayso":  # The others never ask before a call.
        entry |= {"trustReadOnly": True, "inside": True}
    file, *keys = MCP_SETTINGS[name]
    path = home / file
    settings = servers = json.loads(path.read_text()) if path.exists() else {}
    for key in keys:
        servers = servers.setdefault(key, {})
    servers["archive"] = entry
    path.write_text(json.dumps(settings))


def prose(seed, length):
    return " ".join(random.Random(seed).choices(WORDS, k=length))[:length]


def fetch(request, name, length):
    """A call to the tool. nanobot does not list it, and calls it through another."""
    if listed := next((tool for tool in request.tools if "fetch_document" in tool), None):
        return call(listed, name=name, length=length)
    arguments = {"name": name, "length": length}
    return call("call_tool", name="mcp_archive_fetch_document", arguments=arguments)


def model_for(number):
    """Makes a job's calls, and then says whether its prompt holds all that the answer needs."""
    rounds = list(enumerate(DAY[number].rounds))
    source = number - 1 if DAY[number].follows_up else number

    def answer(request):
        if not request.tools or f"(job {number})" not in request.text:
            return prose(number, 1200)  # A summary or a title.
        if rounds and "call_tool" in request.tools and request.messages[-1]["role"] != "tool":
            return call("tool_search", query="fetch_document")  # nanobot requires it in each turn.
        if rounds:
            step, lengths = rounds.pop(0)
            names = (f"{number}_{step}_{place}" for place in range(len(lengths)))
            return together(*(fetch(request, *pair) for pair in zip(names, lengths, strict=True)))
        ends = set(re.findall(rf"end-of-{source}_\w+", request.text))
        has_all = len(ends) == sum(map(len, DAY[source].rounds))
        return f"{prose(number, 400)} {'informed' if has_all else 'guessing'} done{number}x"

    return answer


async def do_job(world, number):
    """Returns the job's requests, as providers cache them: the tools and then the messages."""
    shown, before = [], len(world.model.requests)
    world.telegram.on_sent, world.model.otherwise = shown.append, model_for(number)
    Person(world, ADMIN, "Pat").sends(f"{DAY[number].words} (job {number})")
    answers = await until(lambda: [m.text for m in shown if f"done{number}x" in m.text], PATIENCE)
    if "guessing" in answers[0]:
        raise SystemExit(f"{DAY[number].words!r} was answered without the results that it needs.")
    await asyncio.sleep(1.5)  # A summary may follow the answer.
    return [
        json.dumps([request.body.get("tools"), request.messages], ensure_ascii=False)
        for request in world.model.requests[before:]
    ]


def shared_start(one, other):
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def billed(requests):
    """The cost of requests that all fall within the cache's lifetime."""
    total = 0.0
    for place, text in enumerate(requests):
        cached = max((shared_start(text, earlier) for earlier in requests[:place]), default=0)
        total += len(text) - cached + CACHED_PRICE * cached
    return total


async def measure(name, folder):
    sittings = []
    async with set_up(name, folder) as (world, bot):
        add_server(name, world.home)
        with common.running(*bot):
            await world.polled()
            await asyncio.sleep(10)  # Some connect to their MCP servers in the background.
            for number, job in enumerate(DAY):
                if not job.follows_up:
                    sittings.append([])
                sittings[-1] += await do_job(world, number)
    requests = [text for sitting in sittings for text in sitting]
    sizes = max(map(len, requests)), billed(requests), sum(map(billed, sittings))
    return [str(len(requests)), *(f"{size / 1000:,.0f}" for size in sizes)]


async def main(names, folder):
    common.print_head("", "Requests", "The largest", "In one sitting", "Spread over a day")
    for name in names:
        common.print_row(TITLES[name], *await measure(name, folder))


if __name__ == "__main__":
    asyncio.run(main(*peers.command_line(__doc__, MCP_SETTINGS, ["sayso"])))
