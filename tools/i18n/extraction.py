"""Finds the messages to translate, for Babel.

Beside Babel's usual ones, these are the first sentence of each built-in tool's docstring. That
sentence serves both the model and /tools.
"""

import ast
from collections.abc import Iterator
from typing import IO, Any

from babel.messages.extract import extract_python

from tools.interface import first_sentence


def extract(file: IO[bytes], *settings: Any, **options: Any) -> Iterator[tuple[Any, ...]]:
    """Yield one file's messages. This is a Babel extraction method."""
    yield from extract_python(file, *settings, **options)
    file.seek(0)
    for node in ast.walk(ast.parse(file.read())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _is_a_tool(node):
            yield node.lineno, None, first_sentence(ast.get_docstring(node) or ""), []


def _is_a_tool(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    called = (d.func if isinstance(d, ast.Call) else d for d in function.decorator_list)
    return any(isinstance(name, ast.Name) and name.id == "tool" for name in called)
