"""The tools for this conversation's files."""

import asyncio

from storage import files
from tools import Context, Internal, OutcomeUnknown, Result, ToolError, resources, tool
from tools.builtin.chart.design import Design
from tools.builtin.files import queries
from tools.builtin.sql.names import UnknownName
from tools.documents import pictures, query_rows, reader
from tools.documents.pictures import is_picture, needs_converting
from tools.i18n import N_
from tools.support.redaction import scrub
from tools.support.text import part_of
from tools.workers import worker

SECONDS = 20  # A query, or converting a picture, may take this long.
SECONDS_TO_READ = 120  # A file that could not be read before gets this long.
SECONDS_TO_LOAD = 15  # A query's worker gets this much more, to load the tables.


@tool(
    read_only=True,
    inside=True,
    guests=True,
    internal=Internal(with_files=True, resource=resources.FILES),
    timeout=SECONDS_TO_READ + 30,
)
async def read_file(context: Context, name: str, part: int = 1, page: int = 0) -> Result:
    """Read a document that was sent here. A long text comes in numbered parts. It also shows you a
    picture from this chat again.

    Args:
        page: Give a number to see that page of a PDF as a picture.
    """
    kept = await context.store.read(files.listing, context.conversation)
    if name not in kept:
        raise ToolError(f"There is no such file. The files are: {', '.join(kept) or 'none'}.")
    text = await files.text(context.store, context.conversation, name)
    # An attachment counts as a part of the mail that it came with.
    origins = await context.store.read(files.provenances, context.conversation)
    item = (origins[name][1].item if name in origins else "") or name
    await context.open_files([name])
    if text.startswith(files.NOT_READ) and not page:
        text = await _read_again(context, name)
    if text and not page:
        return Result(part_of(text, part), item=item)
    shown = list((await files.contents(context.store, context.conversation, [name])).values())
    if shown and (not is_picture(name) or needs_converting(shown[0])):
        shown = await worker.run(pictures.one, shown[0], page, seconds=SECONDS)
    words = "It is a picture. If none follows, it cannot be shown to you."
    return Result(words, pictures=shown, item=item)


@tool(
    read_only=True,
    inside=True,
    guests=True,
    internal=Internal(with_files=True),
    timeout=120,
    status=N_("Reading the file…"),
)
async def query_files(
    context: Context,
    sql: str,
    as_file: bool = False,
    file_name: str = "",
    chart: Design | None = None,
) -> Result:
    """Answer questions from spreadsheets that were sent here. It runs one SQLite SELECT, and
    returns up to 200 rows. Use it for every total, and never add up by hand.

    Args:
        as_file: Set this to send the rows to the chat as a file.
        file_name: This must end in .csv or .xlsx.
        chart: This sends the rows as a chart. Select labels and then numbers for each series, or a
            label, a series' name and a number.
    """
    file_name = query_rows.name_for(sql, as_file, file_name)
    kept = await context.store.read(files.listing, context.conversation)
    named = [name for name, tables in kept.items() if any(t in sql.lower() for t in tables)]
    if not named:
        tables = ", ".join(table for tables in kept.values() for table in tables)
        if not tables:
            raise ToolError("The query names none of this chat's tables: there are none.")
        raise UnknownName("The query names none of this chat's tables.").with_tables(tables)
    await context.open_files(named)
    databases = await files.contents(context.store, context.conversation, named, "database")
    job = (list(databases.values()), sql, SECONDS, file_name)
    if chart is None:
        return await worker.run(queries.query, *job, seconds=SECONDS + SECONDS_TO_LOAD)
    charted = await worker.run(queries.query_for_chart, *job, seconds=SECONDS + SECONDS_TO_LOAD)
    return await charted.drawn(chart)


async def _read_again(context: Context, name: str) -> str:
    """Read a file that could not be read when it arrived, since the cause may have passed."""
    content = (await files.contents(context.store, context.conversation, [name])).get(name, b"")
    try:
        reading = await worker.run(reader.read, name, "", content, [], seconds=SECONDS_TO_READ)
    except (ToolError, OutcomeUnknown) as error:
        return f"{files.NOT_READ} {error}"
    note = "(To query its tables, read its mail again, or ask for the file to be sent again.)\n"
    text = "\n".join([reading.text, *reading.doubts[:10]]) if reading.text else ""
    return (note if reading.tables else "") + await asyncio.to_thread(scrub, text)
