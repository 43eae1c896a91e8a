"""What it costs to index and search a library of 2,000 passages, and one of 20,000.

With paths of XQuAD's files as arguments, it measures recall at five instead. XQuAD is by Artetxe,
Ruder and Yogatama, under CC BY-SA 4.0: https://github.com/google-deepmind/xquad
"""

import asyncio
import itertools
import json
import random
import statistics
import string
import sys
import time
from pathlib import Path

from sqlalchemy import func, insert, select, union_all, update

from benchmarks import common
from storage import library
from storage.tables import library_documents, library_passages, library_terms
from tools.builtin.library.tools import find

PASSAGES, SEARCHES = 2000, 200
WORDS_PER_PASSAGE, WORDS_PER_QUERY, VOCABULARY = 80, 8, 30_000


async def index(world, sections):
    """Starts the bot with one document, whose headings are the sections' numbers."""
    (world.home / "library").mkdir()
    text = "".join(f"# {number}\n\n{section}\n\n" for number, section in enumerate(sections))
    (world.home / "library" / "book.md").write_text(text, "utf-8")
    await world.start()
    while not (documents := await world.app.store.read(library.documents)) or (
        documents[0].state == "waiting"
    ):
        await asyncio.sleep(0.2)
    assert documents[0].state == "ready", documents[0].fault


def multiply(db, times):
    """Copies the library's passages and their terms, until there are `times` as many."""
    count = db.value(select(func.max(library_passages.c.id)))
    for table, key in ((library_passages, "id"), (library_terms, "passage_id")):
        copies = [
            select(*(c + n * count if c.name == key else c for c in table.c))
            for n in range(1, times)
        ]
        db.run(insert(table).from_select(table.c.keys(), union_all(*copies)))
    sizes = {name: library_documents.c[name] * times for name in ("passages", "indexed", "length")}
    db.run(update(library_documents).values(sizes))


async def search(world, queries, passages):
    costs = []
    for query in queries:
        began = time.process_time()
        assert await find(world.app.store, query)
        costs.append(1000 * (time.process_time() - began))
    median, slow = statistics.median(costs), statistics.quantiles(costs, n=20)[-1]
    common.print_row(f"{passages:,}", f"{median:.1f}", f"{slow:.1f}")


async def speed():
    """The words are made up, and as unevenly frequent as a language's (Zipf's law)."""
    chance = random.Random(1)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 8)))
        for _ in range(VOCABULARY)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    sections = [
        chance.choices(words, cum_weights=weights, k=WORDS_PER_PASSAGE) for _ in range(PASSAGES)
    ]
    queries = [
        " ".join(chance.sample(section, WORDS_PER_QUERY))
        for section in chance.sample(sections, SEARCHES)
    ]
    async with common.world() as world:
        began = time.monotonic()
        await index(world, map(" ".join, sections))
        print(f"Indexing {PASSAGES:,} passages took {time.monotonic() - began:.0f} s.")
        common.print_head("Passages", "A search, ms of CPU", "95th percentile")
        await search(world, queries, PASSAGES)
        await world.app.store.write(multiply, 10)
        await search(world, queries, 10 * PASSAGES)


async def recall(path):
    articles = json.loads(path.read_text("utf-8"))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    async with common.world() as world:
        await index(world, [paragraph["context"] for paragraph in paragraphs])
        found = [
            str(number) in [hit.heading for hit in await find(world.app.store, qa["question"])]
            for number, paragraph in enumerate(paragraphs)
            for qa in paragraph["qas"]
        ]
    print(f"{path.name}: {statistics.mean(found):.1%} of {len(found)} questions")


async def main():
    for path in sys.argv[1:]:
        await recall(Path(path))
    if not sys.argv[1:]:
        await speed()


if __name__ == "__main__":
    asyncio.run(main())
