"""The tools for the business database."""

import asyncio
import os
from collections.abc import Sequence
from typing import Annotated

import pydantic
import sqlalchemy

from storage import conversations
from storage.values import Role
from tools import Context, Field, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.chart.design import Design
from tools.builtin.sql import business
from tools.documents import query_rows
from tools.i18n import N_
from tools.interface import Arguments, OutcomeUnknown
from tools.workers import worker

SECONDS = 20  # A statement may run for this long.
SECONDS_TO_CONNECT = 15  # Its worker gets this much more.
COUNT_SECONDS = 3  # Counting the rows that a change would touch may take this long.
CARD_SECONDS = 10  # A card waits this long for that count, including the wait for a worker.
STATUS = N_("Asking the database…")

# libpq reads these variables for whatever the URL leaves out.
PG_ADDRESS = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")


def server_of(url: str) -> str:
    """Say which database the URL leads to, and as which user, without any password."""
    try:
        parts = sqlalchemy.make_url(url)
    except (ValueError, sqlalchemy.exc.ArgumentError):
        return ""  # It leads nowhere, as `sayso doctor` and each call will say.
    query = {name: value for name, value in parts.query.items() if "passw" not in name.lower()}
    if business.dialect_of(url) == "PostgreSQL":
        query |= {name: os.environ[name] for name in PG_ADDRESS if name in os.environ}
    return str(
        sqlalchemy.URL.create(
            parts.drivername, parts.username, None, parts.host, parts.port, parts.database, query
        )
    )


def database_tools(url: str, writable: bool) -> list[Tool]:
    """Make the tools for the operator's database."""
    depends_on = {"server": server_of(url)}
    one_select = pydantic.Field(
        description=f"Write one SELECT statement in {business.dialect_of(url)}'s dialect."
    )
    worker_seconds = SECONDS + SECONDS_TO_CONNECT

    @tool(
        read_only=True,
        inside=True,
        status=STATUS,
        depends_on=depends_on,
        internal=Internal(
            resource=resources.DATABASE_SCHEMA, example=N_("What is in our database?")
        ),
    )
    async def describe_database(table: str = "") -> Result:
        """Show what the business database holds. It lists the tables, with their columns if there
        are only a few. Call it before you write any SQL.

        Args:
            table: Give a table's name, or a part of one, to see its columns.
        """
        return await worker.run(business.describe, url, table, seconds=worker_seconds)

    async def look_up(_context: Context, addresses: Sequence[str]) -> dict[str, str]:
        return await worker.run(business.listed_addresses, url, list(addresses), seconds=SECONDS)

    @tool(
        read_only=True,
        inside=True,
        lookup=look_up,
        internal=Internal(resource=resources.DATABASE),
        status=STATUS,
        depends_on=depends_on,
        timeout=120,
    )
    async def query_database(
        sql: Annotated[str, one_select],
        as_file: bool = False,
        file_name: str = "",
        chart: Design | None = None,
    ) -> Result:
        """Answer questions from the business database. It runs one query that only reads, and
        returns up to 200 rows.

        Args:
            as_file: Set this to send the rows to the chat as a file.
            file_name: This names the file, and must end in .csv or .xlsx.
            chart: Give this to send the rows to the chat as a chart. Select the labels first and
                then a column of numbers for each series; or select a label, a series' name (as
                text) and a number.
        """
        job = (url, SECONDS, sql, query_rows.name_for(sql, as_file, file_name))
        if chart is None:
            return await worker.run(business.query, *job, seconds=worker_seconds)
        charted = await worker.run(business.query_for_chart, *job, seconds=worker_seconds)
        return await charted.drawn(chart)

    async def count_rows(context: Context, arguments: Arguments) -> Plan:
        """Add to the card how many rows the change would touch.

        A count reveals data, so it is shown only if the card's readers may query without a yes.
        """
        if resources.DATABASE not in context.free_resources:
            return Plan()
        conversation = await context.store.read(conversations.get, context.conversation)
        if context.requester.role == Role.GUEST or conversation.chat.is_group:
            return Plan()
        try:
            async with asyncio.timeout(CARD_SECONDS):
                count = await worker.run(
                    business.count, url, COUNT_SECONDS, arguments["sql"], seconds=CARD_SECONDS
                )
        except (ToolError, OutcomeUnknown, TimeoutError):
            return Plan()
        return Plan(fields=[] if count is None else [Field(N_("Rows it would touch"), str(count))])

    @tool(
        needs_admin=True,
        internal=Internal(resource=resources.DATABASE_CHANGES, rare=True),
        plan=count_rows,
        marks_point_of_no_return=True,
        depends_on=depends_on,
        title=N_("Change the database?"),
        card=lambda arguments: [Field("", arguments["sql"], block=True)],
    )
    async def change_database(context: Context, sql: str) -> Result:
        """Change data in the business database. It runs one statement, after an admin's yes.

        Args:
            sql: Write one SQL statement, such as an INSERT, UPDATE or DELETE.
        """
        return await worker.run(
            business.change,
            url,
            SECONDS,
            sql,
            seconds=worker_seconds,
            point_of_no_return=context.point_of_no_return,
        )

    tools: list[Tool] = [describe_database, query_database]
    return [*tools, change_database] if writable else tools
