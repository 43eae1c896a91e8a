"""The tool that searches the library and queries its spreadsheets."""

import re
from dataclasses import replace

from storage import Store, library, library_search
from storage.library_search import Hit
from storage.values import DocumentState
from tools import Context, Internal, Result, Source, ToolError, resources, tool
from tools.builtin.files import queries
from tools.builtin.files.tools import SECONDS, SECONDS_TO_LOAD
from tools.builtin.sql.names import UnknownName
from tools.i18n import N_, _, speaking
from tools.workers import worker

MOST_HITS = 5
LONGEST_QUERY = 500  # Characters. The rest is ignored.
LONGEST_DESCRIPTION = 2000  # The model is shown this much about a spreadsheet's tables.


@tool(
    read_only=True,
    inside=True,
    internal=Internal(with_library=True, resource=resources.LIBRARY),
    status=N_("Searching the library…"),
)
async def search_library(context: Context, query: str = "", sql: str = "") -> Result:
    """Search the documents that all members share. Use it for questions about this team's own
    rules, products and prices. The sources are shown under your answer for you.

    Args:
        query: Give words that the passage would hold, in the documents' language.
        sql: To count or add up a spreadsheet that a search found, give one SQLite SELECT instead.
    """
    if sql.strip():
        return await _query_tables(context.store, sql)
    if not query.strip():
        raise ToolError("Give the words to search for as `query`.")
    hits = await find(context.store, query)
    parts = [f"From {_place(hit, 'page {number}')}:\n{hit.text}" for hit in hits]
    for name, description in {hit.name: hit.description for hit in hits if hit.description}.items():
        parts.append(f"{name} can be queried with `sql`:\n{description[:LONGEST_DESCRIPTION]}")
    if not hits:
        parts.append("Nothing was found. Try other words, or another language.")
    if waiting := await context.store.read(library_search.count_waiting):
        parts.append(f"Documents that are still being indexed, and were not searched: {waiting}.")
    with speaking(context.requester.language):
        places = dict.fromkeys(_place(hit, _("page {number}")) for hit in hits)
    return Result("\n\n".join(parts), sources=[_citation(place) for place in places])


async def find(store: Store, query: str, most: int = MOST_HITS) -> list[Hit]:
    """Return the passages that best match a query, the best first."""
    from tools.builtin.library.terms import terms_of

    terms = sorted(set(terms_of(query[:LONGEST_QUERY])))
    return await store.read_long(library_search.search, terms, most)


def _place(hit: Hit, page_words: str) -> str:
    """Name a passage's document, with its page or heading."""
    within = page_words.format(number=hit.page) if hit.page else hit.heading
    return f"{hit.name}, {within}" if within else hit.name


def _citation(place: str) -> Source:
    return Source(f"📄 {place}", "")


async def _query_tables(store: Store, sql: str) -> Result:
    ready = [one for one in await store.read(library.documents) if one.state == DocumentState.READY]
    words = set(re.findall(r"\w+", sql.lower()))
    named = [document for document in ready if words.intersection(document.tables)]
    if not named:
        tables = ", ".join(table for document in ready for table in document.tables)
        raise UnknownName("The query names none of the library's tables.").with_tables(tables)
    databases = []
    for document in named:
        if (database := await library.database(store, document)) is None:
            raise ToolError(f"{document.name} was changed just now. Search again.")
        databases.append(database)
    seconds = SECONDS + SECONDS_TO_LOAD
    rows = await worker.run(queries.query, databases, sql, SECONDS, "", seconds=seconds)
    return replace(rows, sources=[_citation(document.name) for document in named])
