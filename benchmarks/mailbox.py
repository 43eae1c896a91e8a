"""What a search costs in a mailbox of 500 mails, and in one of 50,000. It needs Dovecot."""

import asyncio
import json
import statistics
import time
import tracemalloc

from benchmarks import data
from tests.servers import dovecot
from tools import Context, Requester
from tools.builtin.mail.search import search_tool
from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.pool import Backends, Pool

RUNS = 5
SEARCHES = {
    "the newest 20": ({}, 20),
    "a word in every mail": ({"text": "delivery"}, 20),
    "the oldest mail's sender": ({"sender": "sender0@"}, 1),
    "a word in the oldest mail": ({"text": "parcel0x"}, 1),
}


async def measure(server, count):
    main = Backends(None, "", ImapMailbox(server.login()), None, None, None)
    search = search_tool(Pool(main, None, None))
    context = Context(Requester(1, "Ada", "admin"), 1, None)

    async def milliseconds(arguments, expected):
        began = time.perf_counter()
        result = await search.run(context, search.validate(arguments))
        assert len(json.loads(result.text)["mails"]) == expected
        return 1000 * (time.perf_counter() - began)

    print(f"{count} mails; the first search takes {await milliseconds({}, 20):.0f} ms")
    for name, case in SEARCHES.items():
        before = time.process_time()
        median = statistics.median([await milliseconds(*case) for _ in range(RUNS)])
        cpu = 1000 * (time.process_time() - before) / RUNS
        tracemalloc.start()
        await milliseconds(*case)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"  {name}: {median:.0f} ms; our share is {cpu:.0f} ms of CPU and {peak / 1000:.0f} kB"
        )


def main():
    for count in (500, 50_000):
        with dovecot.running() as server:
            data.fill(server, data.orders(count))
            asyncio.run(measure(server, count))


if __name__ == "__main__":
    main()
