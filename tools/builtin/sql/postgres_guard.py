"""Finds what a statement would do on PostgreSQL besides reading business data.

The server parses the statement without running it, and reports the tree. That names every function,
operator and relation by its id, however the text spelled it. Views are stored as such trees too.
"""

import re
from collections.abc import Iterator
from typing import Any

import psycopg

from tools import ToolError
from tools.builtin.sql.names import UnknownName

Connection = psycopg.Connection[Any]

SELECT = "1"  # This is a SELECT's commandType in a parse tree.
# These functions are marked volatile only because their answer varies.
HARMLESS = re.compile(
    r"random(_normal)?|clock_timestamp|timeofday|gen_random_uuid|uuidv\d|uuid_generate_v\w+"
    r"|pg_(database|table|indexes|relation|total_relation)_size"
)
# These are not volatile, but they read any table by name, the settings, or other sessions' queries.
REVEALING = re.compile(
    r"(table|schema|database)_to_xml\w*|pg_show_all_settings|pg_stat_get_(backend_)?activity"
    r"|pg_stat_get_wal_receiver"
)
# Everybody may read these catalogues, but their options can hold passwords.
WITH_OPTIONS = {
    "pg_foreign_server",
    "pg_foreign_data_wrapper",
    "pg_foreign_table",
    "pg_db_role_setting",
}
# These may be read only through the server's public views, such as pg_roles, which hide passwords.
ROLES = {"pg_authid", "pg_shadow", "pg_db_role_setting"}

# The server also logs the tree that it reports, which only a superuser can prevent.
OUT_OF_THE_LOG = """
    SELECT set_config('log_min_messages', 'fatal', true)
    WHERE current_setting('is_superuser') = 'on'
"""
DOMAIN_CHECKS = "SELECT oid, conbin::text FROM pg_constraint WHERE contypid = ANY(%s::oid[])"
FUNCTIONS = """
    WITH used AS (SELECT unnest(%(functions)s::oid[]) AS id
        UNION SELECT oprcode FROM pg_operator WHERE oid = ANY(%(operators)s::oid[])
        UNION SELECT oid FROM pg_proc WHERE proname = ANY(%(calls)s::name[]))
    SELECT p.oid, proname, provolatile = 'v', lanname IN ('internal', 'c') OR p.oid < 16384,
        lanname = 'c' AND proretset AND provolatile = 's', prosrc, to_jsonb(p) ->> 'prosqlbody'
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid IN (SELECT id FROM used UNION
        SELECT unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn,
            aggmfinalfn]::oid[]) FROM pg_aggregate JOIN used ON aggfnoid = id)
"""
UNDEFINED_TABLE, UNDEFINED_COLUMN = b"42P01", b"42703"
RELATIONS = """
    SELECT c.oid, relname, c.oid < 16384 OR relkind = 't',
        has_table_privilege('public', c.oid, 'select'), relkind = 'm', ev_action::text
    FROM pg_class c LEFT JOIN pg_rewrite ON ev_class = c.oid AND ev_type = '1'
    WHERE c.oid = ANY(%s::oid[]) OR relname = ANY(%s::name[])
"""


def prepare(db: Connection, sql: str) -> None:
    """Have the server parse the SQL as the connection's unnamed statement."""
    result = db.pgconn.prepare(b"", sql.encode(db.info.encoding))
    if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
        state = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
        kind = UnknownName if state in (UNDEFINED_TABLE, UNDEFINED_COLUMN) else ToolError
        raise kind(result.get_error_message(db.info.encoding)[:1000])


def parse(db: Connection, sql: str) -> str:
    """Return the statement's parse tree, as text."""
    trees: list[str] = []

    def collect(notice: psycopg.errors.Diagnostic) -> None:
        trees.append(notice.message_detail or "")

    with db.transaction(force_rollback=True):
        db.execute(OUT_OF_THE_LOG)
        db.execute(
            "SET LOCAL client_min_messages = log; SET LOCAL debug_pretty_print = off;"
            "SET LOCAL debug_print_parse = on"
        )
        db.add_notice_handler(collect)
        try:
            prepare(db, sql)
        finally:
            db.remove_notice_handler(collect)
    return " ".join(trees)


def check_query(db: Connection, sql: str) -> None:
    """Refuse a query that would do more than read business data."""
    tree = parse(db, sql)
    if set(re.findall(r":commandType\s+(\d+)", tree)) != {SELECT}:
        raise ToolError("Only a SELECT that changes nothing may run here.")
    if reason := next(objections(db, tree), None):
        raise ToolError(f"A query may not use {reason}.")


def objections(db: Connection, tree: str) -> Iterator[str]:
    """Yield each forbidden thing that the tree uses, even through views and stored functions."""
    return _Search(db).through(tree, direct=True)


class _Search:
    """Walks a parse tree and all that it refers to, visiting each object once."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self.seen: set[object] = set()

    def through(self, tree: str, source: str = "", direct: bool = False) -> Iterator[str]:
        """Yield the objections to a tree.

        `source` is a function's body, for which the server keeps no tree. `direct` says that the
        tree is the query's own, and not a view's or a function's.
        """
        yield from self._functions(tree, source, direct)
        yield from self._relations(tree, source)

    def _functions(self, tree: str, source: str, direct: bool) -> Iterator[str]:
        for oid, check in self.db.execute(DOMAIN_CHECKS, [_ids("resulttype", tree)]).fetchall():
            if check and self._is_new("check", oid):
                yield from self.through(check)
        used = {
            "functions": _ids("funcid|aggfnoid|winfnoid", tree),
            "operators": _ids("opnos?", tree),
            "calls": re.findall(r'(\w+)"?\s*\(', source.lower()),
        }
        for row in self.db.execute(FUNCTIONS, used).fetchall():
            oid, name, volatile, compiled, runs_sql, body, body_tree = row
            if volatile and not (compiled and HARMLESS.fullmatch(name)):
                yield f"{name}(), which is not declared STABLE or IMMUTABLE and may have effects"
            # A view may read a setting, since the query cannot choose which.
            elif REVEALING.fullmatch(name) or (direct and name == "current_setting"):
                yield f"{name}(), which can reveal credentials"
            # Some extensions' functions, such as crosstab and connectby, take SQL as a string.
            elif runs_sql or (not compiled and re.search(r"(?i)\bexecute\b", body)):
                yield f"{name}(), which runs SQL that cannot be checked"
            elif not compiled and self._is_new("function", oid):
                yield from self.through(body_tree or "", body)

    def _relations(self, tree: str, source: str = "", masked: bool = False) -> Iterator[str]:
        """Check tables and views. `masked` says that the tree is a public system view's."""
        used = _ids("relid", tree), re.findall(r"\w+", source.lower())
        for oid, name, system, public, stored, view in self.db.execute(RELATIONS, used).fetchall():
            if system and masked and name in ROLES:
                continue
            if system and (name in WITH_OPTIONS or not (public or view)):
                yield f"{name}, which can hold credentials"
            elif view and self._is_new("view", oid):
                if not stored:
                    yield from self._functions(view, "", direct=False)
                yield from self._relations(view, masked=system and public)

    def _is_new(self, *key: object) -> bool:
        new = key not in self.seen
        self.seen.add(key)
        return new


def _ids(fields: str, tree: str) -> list[str]:
    """Find the ids in fields such as `:funcid 12` and `:opnos (o 12 34)`."""
    return " ".join(re.findall(rf":(?:{fields})\s+(?:\(o)?([\d\s]+)", tree)).split()
