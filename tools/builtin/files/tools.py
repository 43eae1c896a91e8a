"""The tools for this conversation's files."""

from storage import files, pictures
from tools import Context, Internal, Result, ToolError, resources, tool
from tools.builtin.sql import rows
from tools.builtin.sql.names import UnknownName
from tools.i18n import N_
from tools.support.text import part_of
from tools.workers import worker

SECONDS = 20


def is_picture(name: str) -> bool:
    return name.lower().endswith((".png", ".jpg", ".jpeg", ".webp", ".gif"))


def needs_converting(picture: bytes) -> bool:
    """Whether it is too large for a model, or a BMP, a TIFF or a HEIC, whatever its name says."""
    is_foreign = picture.startswith((b"BM", b"II*\0", b"MM\0*")) or picture.startswith(b"ftyp", 4)
    return is_foreign or len(picture) > pictures.LARGEST


@tool(
    read_only=True,
    inside=True,
    guests=True,
    internal=Internal(with_files=True, resource=resources.FILES),
)
async def read_file(context: Context, name: str, part: int = 1, page: int = 0) -> Result:
    """Read a document, or look again at a picture, that was sent to this chat.

    Args:
        page: Look at this page of a PDF or a scan, as a picture.
    """
    kept = await context.store.read(files.listing, context.conversation)
    if name not in kept:
        raise ToolError(f"There is no such file. The files are: {', '.join(kept) or 'none'}.")
    text = await files.text(context.store, context.conversation, name)
    # An attachment counts as a part of the mail that it came with.
    origins = await context.store.read(files.provenances, context.conversation)
    item = (origins[name][1].item if name in origins else "") or name
    if text and not page:
        return Result(part_of(text, part), item=item)
    shown = list((await files.contents(context.store, context.conversation, [name])).values())
    if shown and (not is_picture(name) or needs_converting(shown[0])):
        shown = await worker.run("tools.documents.pictures:one", *shown, page, seconds=SECONDS)
    words = "It is a picture. If none follows, it cannot be shown to you."
    return Result(words, pictures=shown, item=item)


@tool(
    read_only=True,
    inside=True,
    guests=True,
    internal=Internal(with_files=True),
    timeout=90,
    status=N_("Reading the file…"),
)
async def query_files(
    context: Context, sql: str, as_file: bool = False, file_name: str = ""
) -> Result:
    """Run one SQLite SELECT on the tables from this chat's spreadsheets. Never add up by hand.

    Args:
        as_file: Send the rows to the chat.
        file_name: *.csv or *.xlsx
    """
    file_name = rows.name_for(sql, as_file, file_name)
    kept = await context.store.read(files.listing, context.conversation)
    named = [name for name, tables in kept.items() if any(t in sql.lower() for t in tables)]
    if not named:
        tables = ", ".join(table for tables in kept.values() for table in tables)
        if not tables:
            raise ToolError("The query names none of this chat's tables: there are none.")
        raise UnknownName("The query names none of this chat's tables.").with_tables(tables)
    function = "tools.builtin.files.queries:query"
    databases = await files.contents(context.store, context.conversation, named, "database")
    result: Result = await worker.run(
        function, list(databases.values()), sql, SECONDS, file_name, seconds=SECONDS + 15
    )
    return result
