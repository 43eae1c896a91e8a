"""Refuses a MySQL query that would do more than read business data."""

import re
import unicodedata
from typing import Any, ClassVar

from sqlglot.dialects.mysql import MySQL
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from tools import ToolError

# These built-in functions have side effects. We list them, as the server does not say which do.
EFFECTS = re.compile(
    r"load_file|sleep|benchmark|get_lock|release_(all_)?locks?|nextval|setval|des_(en|de)crypt"
    r"|(master|source)_(pos|gtid)_wait|wait_(for|until)_\w+|wsrep_\w+"
)
# These keywords make a SELECT write or take locks.
WRITING_KEYWORDS = {"into", "update", "lock", "procedure"}
# Matches a number or \N that runs into a word, as in 1.0INTO. The server would see a keyword there,
# where our tokenizer sees one name.
RUN_TOGETHER = re.compile(
    r"(?i)(\d++\.\d*+|(?<=\.)\d++|\d++(?=e[+-]?\d))(e[+-]?\d++)?+[a-z]+|\\\w*"
)
SERVER_DATABASES = {"mysql", "sys", "performance_schema"}
# A query may read only these tables of information_schema. The rest include other sessions' queries
# and the server's settings.
STRUCTURE = {
    *("schemata", "tables", "columns", "statistics", "partitions", "views", "key_column_usage"),
    *("table_constraints", "referential_constraints", "check_constraints"),
}
ROUTINES = """
    SELECT routine_name, routine_schema, routine_definition,
        sql_data_access IN ('NO SQL', 'READS SQL DATA')
        OR (is_deterministic = 'YES' AND sql_data_access = 'CONTAINS SQL')
    FROM information_schema.routines WHERE routine_type = 'FUNCTION'
"""
VIEWS = """
    SELECT table_name, table_schema, view_definition FROM information_schema.views
    WHERE table_schema NOT IN ('mysql', 'sys')
"""
LOADABLE = "SELECT 1 FROM information_schema.tables WHERE (table_schema, table_name) = (%s, %s)"


class _Tokenizer(MySQL.Tokenizer):
    # By default, all that follows a command such as SHOW is read as one string, unchecked.
    COMMANDS: ClassVar[set[TokenType]] = set()


def words(sql: str) -> list[str]:
    """Split SQL into words and signs, without case, accents or quotes. A string becomes `'`."""
    return [
        "'" if sql[token.end] == "'" else _plain(token.text)
        for token in _tokens(sql)
        if token.token_type != TokenType.HINT
    ]


def checked(cursor: Any, sql: str) -> str:
    """Check the query, and return it without its comments, which the server might read as code."""
    cursor.execute("SELECT @@sql_mode, DATABASE()")
    [(mode, database)] = cursor.fetchall()
    if "\\" in sql and re.search("ANSI_QUOTES|NO_BACKSLASH_ESCAPES", mode):
        raise ToolError("Write the query without backslashes.")
    if database in (*SERVER_DATABASES, "information_schema"):
        raise ToolError("SAYSO_SQL_URL names the server's own database, which holds credentials.")
    bare = ""
    end = 0
    for token in _tokens(sql):
        if token.token_type == TokenType.HINT or re.search(r"/\*M?!", sql[end : token.start]):
            raise ToolError("A query may not have hints or executable comments.")
        # The server drops `1.e`, and so joins what stands on either side of it.
        if re.match(r"(?i)[\d.]+e(?![+-]?\d)", sql[token.start : token.end + 1]):
            raise ToolError(f"{token.text} is not a number.")
        if joined := RUN_TOGETHER.match(sql, token.start):
            raise ToolError(f"{joined[0]} is not a number. Put a space before the word.")
        if token.start > end:
            bare += " "
        bare += sql[max(token.start, end) : token.end + 1]
        end = token.end + 1
    if found := WRITING_KEYWORDS.intersection(
        _plain(sql[token.start : token.end + 1])
        for token in _tokens(sql)
        if sql[token.start - 1 : token.start] != "."
    ):
        raise ToolError(f"A query may not write or lock, so it may not use {min(found).upper()}.")
    _check_names(cursor, bare)
    return bare


def _check_names(cursor: Any, sql: str) -> None:
    """Refuse functions with side effects, and tables that can hold credentials.

    Views and stored functions are checked too, as far as our database user may see their text.
    """
    routines = _rows(cursor, ROUTINES)
    views = _rows(cursor, VIEWS)
    refused = {_plain(name) for name, _database, _body, harmless in routines if not harmless}
    if _rows(cursor, LOADABLE, "mysql", "func"):
        refused |= {_plain(name) for (name,) in _rows(cursor, "SELECT name FROM mysql.func")}
    bodies: dict[str, list[str]] = {}
    for name, database, body, *_rest in [*routines, *views]:
        if body and database not in SERVER_DATABASES:
            bodies.setdefault(_plain(name), []).append(body)
    texts = [sql]
    while texts:
        found = words(texts.pop())
        for word, then, third in zip(found, [*found[1:], ""], [*found[2:], "", ""], strict=False):
            if then == "(" and EFFECTS.fullmatch(word):
                raise ToolError(f"A query may not use {word}(), which has effects or reads files.")
            if then == "(" and word in refused:
                raise ToolError(
                    f"A query may not use {word}(), which is not declared DETERMINISTIC, NO SQL "
                    "or READS SQL DATA and may have effects."
                )
            if then == "." and (
                word in SERVER_DATABASES
                or (word == "information_schema" and third not in STRUCTURE)
            ):
                raise ToolError(f"A query may not use {word}.{third}, which can hold credentials.")
            if word == "@@":
                raise ToolError("A query may not read settings, which can hold credentials.")
            if (word, then) == ("for", "share"):
                raise ToolError("A query may not lock rows.")
            texts += bodies.pop(word, [])


def _rows(cursor: Any, sql: str, *values: str) -> list[Any]:
    cursor.execute(sql, values or None)
    return list(cursor.fetchall())


def _tokens(sql: str) -> list[Token]:
    try:
        return _Tokenizer(dialect="mysql").tokenize(sql)
    except TokenError:
        raise ToolError("A quote or a comment in the SQL is not closed.") from None


def _plain(name: str) -> str:
    """Remove case and accents, which the server ignores when it looks for a function."""
    letters = unicodedata.normalize("NFKD", name.upper())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lower()
