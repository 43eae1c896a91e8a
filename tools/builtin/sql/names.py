"""The error that the model gets when it has wrongly guessed a table's or a column's name."""

from tools import ToolError

# Without this, a small model passes the error on to the person.
INSIST = (
    "This is your mistake, not the user's. Do not reply yet: call again now with corrected SQL."
)


class UnknownName(ToolError):
    """The statement names a table or a column that is not there."""

    def with_tables(self, tables: str, advice: str = INSIST) -> ToolError:
        """Make an error that also lists the real tables, so that the model can try again."""
        return ToolError(f"{str(self).strip()}\nThe tables are:\n{tables}\n{advice}")
