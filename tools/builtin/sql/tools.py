"""The tools for the business database."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence

import sqlalchemy

from storage import conversations
from storage.values import Role
from tools import Context, Field, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.sql import rows
from tools.i18n import N_
from tools.interface import Arguments, OutcomeUnknown
from tools.workers import worker

SECONDS = 20  # For a statement. The process that runs it gets a little more.
COUNT_SECONDS, CARD_SECONDS = 3, 10  # For counting rows, and for all that a card waits for it.
LOOKING = N_("Asking the database…")
DIALECTS = {"sqlite": "SQLite", "postgres": "PostgreSQL", "postgresql": "PostgreSQL"}
DIALECTS |= {"mysql": "MySQL", "mariadb": "MariaDB"}

# Where libpq looks for what the URL leaves out.
PG_ADDRESS = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")


def dialect_of(url: str) -> str | None:
    """Which kind of database the URL names."""
    return DIALECTS.get(url.partition("://")[0].partition("+")[0].lower())


def server_of(url: str) -> str:
    """Which database the URL leads to, and as whom, without any password."""
    try:
        parts = sqlalchemy.make_url(url)
    except (ValueError, sqlalchemy.exc.ArgumentError):
        return ""  # It leads nowhere, as `sayso doctor` and each call will say.
    query = {name: value for name, value in parts.query.items() if "passw" not in name.lower()}
    if dialect_of(url) == "PostgreSQL":
        query |= {name: os.environ[name] for name in PG_ADDRESS if name in os.environ}
    return str(
        sqlalchemy.URL.create(
            parts.drivername, parts.username, None, parts.host, parts.port, parts.database, query
        )
    )


def database_tools(url: str, writable: bool) -> list[Tool]:
    """Make the tools for the operator's database."""
    depends_on = {"server": server_of(url)}

    async def run(
        function: str, *arguments: object, mark: Callable[[], Awaitable[None]] | None = None
    ) -> Result:
        name = f"tools.builtin.sql.business:{function}"
        result: Result = await worker.run(
            name, url, SECONDS, *arguments, seconds=SECONDS + 15, point_of_no_return=mark
        )
        return result

    @tool(
        read_only=True,
        inside=True,
        status=LOOKING,
        depends_on=depends_on,
        internal=Internal(
            resource=resources.DATABASE_SCHEMA, example=N_("What is in our database?")
        ),
    )
    async def describe_database(table: str = "") -> Result:
        """List the business database's tables, or show one table's columns. Do this before SQL."""
        return await run("describe", table)

    async def look_up(_context: Context, addresses: Sequence[str]) -> dict[str, str]:
        name = "tools.builtin.sql.business:listed_addresses"
        found: dict[str, str] = await worker.run(name, url, list(addresses), seconds=SECONDS)
        return found

    @tool(
        read_only=True,
        inside=True,
        lookup=look_up,
        internal=Internal(resource=resources.DATABASE),
        status=LOOKING,
        depends_on=depends_on,
        description=f"Run one {dialect_of(url)} SELECT on the business database.",
    )
    async def query_database(sql: str, as_file: bool = False, file_name: str = "") -> Result:
        """
        Args:
            as_file: Send the rows to the chat.
            file_name: *.csv or *.xlsx
        """
        return await run("query", sql, rows.name_for(sql, as_file, file_name))

    async def count_rows(context: Context, arguments: Arguments) -> Plan:
        """A count reveals data, so it is only for a card whose readers may query freely."""
        if resources.DATABASE not in context.free_resources:
            return Plan()
        conversation = await context.store.read(conversations.get, context.conversation)
        if context.requester.role == Role.GUEST or conversation.chat.is_group:
            return Plan()
        name = "tools.builtin.sql.business:count"
        try:
            async with asyncio.timeout(CARD_SECONDS):
                count = await worker.run(
                    name, url, COUNT_SECONDS, arguments["sql"], seconds=CARD_SECONDS
                )
        except (ToolError, OutcomeUnknown, TimeoutError):
            return Plan()
        return Plan(fields=[] if count is None else [Field(N_("Rows it would touch"), str(count))])

    @tool(
        needs_admin=True,
        internal=Internal(resource=resources.DATABASE_CHANGES),
        plan=count_rows,
        marks_point_of_no_return=True,
        depends_on=depends_on,
        title=N_("Change the database?"),
        card=lambda arguments: [Field("", arguments["sql"], block=True)],
    )
    async def change_database(context: Context, sql: str) -> Result:
        """Run one SQL statement that changes the business database."""
        return await run("change", sql, mark=context.point_of_no_return)

    return [describe_database, query_database, *([change_database] if writable else [])]
