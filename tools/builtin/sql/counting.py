"""Derives, from a statement that changes rows, a query that counts those rows.

The parser is used only to check the statement's shape. The query is cut from the statement's own
text, because SQL that a parser writes out again can mean something else.
"""

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

CLAUSES = {
    *(TokenType.UPDATE, TokenType.DELETE, TokenType.INSERT, TokenType.SET, TokenType.FROM),
    *(TokenType.USING, TokenType.WHERE, TokenType.ORDER_BY, TokenType.LIMIT, TokenType.RETURNING),
}
# Any other part, such as ON CONFLICT or a second target, makes the number uncertain.
PLAIN_PARTS = {"this", "with_", "returning", "expression", "expressions", "from_", "using"}
PLAIN_PARTS |= {"where", "order", "limit"}


def query_for(sql: str, dialect: str) -> str | None:
    """Write a query that counts the rows that the statement would touch, or None if none can.

    `dialect` is sqlite, postgres or mysql.
    """
    try:
        trees = [tree for tree in sqlglot.parse(sql, dialect) if tree]
    except SqlglotError:
        return None
    trees = [tree for tree in trees if not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1 or re.search(r"/\*M?!", sql):  # MySQL runs such a comment.
        return None
    [tree] = trees
    if not {part for part, value in tree.args.items() if value} <= PLAIN_PARTS:
        return None
    if isinstance(tree, exp.Insert):
        return _inserted(tree, sql, dialect)
    if not isinstance(tree, exp.Update | exp.Delete) or tree.this.args.get("joins"):
        return None
    # If a WITH clause has the table's name, our query would count its rows instead.
    if any(cte.alias.lower() == tree.this.name.lower() for cte in tree.find_all(exp.CTE)):
        return None
    if tree.find(exp.Rand) or (dialect == "mysql" and tree.args.get("using")):
        return None
    clauses = _clauses(sql, dialect, CLAUSES)
    target, others = ("UPDATE", "FROM") if isinstance(tree, exp.Update) else ("FROM", "USING")
    if target not in clauses:
        return None
    where = f"WHERE {clauses['WHERE']}" if "WHERE" in clauses else ""
    limit = f"LIMIT {clauses['LIMIT']}" if "LIMIT" in clauses else ""
    if others in clauses:  # A row counts once, however many rows it joins.
        where = f"WHERE EXISTS (SELECT 1 FROM {clauses[others]} {where})"
    return _count(clauses[""], f"SELECT 1 AS one FROM {clauses[target]} {where} {limit}")


def _inserted(tree: exp.Insert, sql: str, dialect: str) -> str | None:
    """Write a query that counts the rows that an INSERT would add."""
    source = tree.expression
    if isinstance(source, exp.Values):
        return None if source.args.get("limit") else f"SELECT {len(source.expressions)}"
    while isinstance(source, exp.SetOperation):
        source = source.this
    if not isinstance(source, exp.Select) or tree.find(exp.Rand):
        return None
    clauses = _clauses(sql, dialect, {TokenType.INSERT, TokenType.RETURNING})
    rest = clauses["INSERT"]
    table = _clauses(rest, dialect, {TokenType.WITH, TokenType.SELECT})[""]
    return _count(clauses[""], rest.removeprefix(table))


def _count(opening: str, query: str) -> str:
    return f"{opening} SELECT COUNT(*) FROM ({query}) AS touched"


def _clauses(sql: str, dialect: str, starts: set[TokenType]) -> dict[str, str]:
    """Split the SQL at these keywords, where they stand outside brackets.

    The result maps each keyword to the text after it, and "" to the text before the first.
    """
    clauses = {"": ""}
    name = ""
    depth = end = 0
    before: TokenType | None = None
    for token in sqlglot.tokenize(sql, dialect):
        kind = token.token_type
        if kind == TokenType.L_PAREN:
            depth += 1
        elif kind == TokenType.R_PAREN:
            depth -= 1
        # IS DISTINCT FROM, JOIN … USING and a column such as t.limit begin no clause.
        is_inner = (
            before == TokenType.DOT
            or (before, kind) == (TokenType.DISTINCT, TokenType.FROM)
            or (kind == TokenType.USING and "UPDATE" in clauses)
        )
        if kind in starts and not depth and not is_inner and kind.name not in clauses:
            name = kind.name
            clauses[name] = ""
        elif kind != TokenType.SEMICOLON:
            clauses[name] += sql[end : token.end + 1]
        before = kind
        end = token.end + 1
    return clauses
