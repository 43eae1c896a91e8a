"""The tools for the business database."""

from tools import Field, Result, Tool, isolated, tool
from tools.words import N_

SECONDS = 20  # For a statement. The process that runs it gets a little more.
LOOKING = N_("Asking the database…")
DIALECTS = {"sqlite": "SQLite", "postgres": "PostgreSQL", "postgresql": "PostgreSQL"}
DIALECTS |= {"mysql": "MySQL", "mariadb": "MariaDB"}


def dialect_of(url: str) -> str | None:
    return DIALECTS.get(url.partition("://")[0].partition("+")[0].lower())


def database_tools(url: str, writable: bool) -> list[Tool]:
    async def run(function: str, *arguments: object) -> Result:
        name = f"tools.sql.business:{function}"
        result: Result = await isolated.run(name, url, SECONDS, *arguments, seconds=SECONDS + 15)
        return result

    @tool(read_only=True, status=LOOKING)
    async def describe_database(table: str = "") -> Result:
        """List the business database's tables, or show one table's columns. Do this before SQL."""
        return await run("describe", table)

    @tool(
        read_only=True,
        status=LOOKING,
        description=f"Run one {dialect_of(url)} SELECT on the business database.",
    )
    async def query_database(sql: str, as_file: bool = False) -> Result:
        """
        Args:
            as_file: Send the rows to the chat as CSV.
        """
        return await run("query", sql, as_file)

    @tool(
        needs_admin=True,
        title=N_("Change the database?"),
        card=lambda arguments: [Field("", arguments["sql"], block=True)],
    )
    async def change_database(sql: str) -> Result:
        """Run one SQL statement that changes the business database."""
        return await run("change", sql)

    return [describe_database, query_database, *([change_database] if writable else [])]
