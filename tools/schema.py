"""A `Tool` from a JSON Schema, for tools that were not written as Python functions."""

import functools
import hashlib
import itertools
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from tools.interface import Arguments, Context, InvalidArguments, Result, Tool

DESTINATIONS = re.compile(r"to|b?cc|recipients?|(\w+_)?(e_?mails?|urls?|uri)", re.IGNORECASE)
LONGEST_DESCRIPTION = 1024


def from_schema(
    name: str,
    description: str,
    schema: dict[str, Any],
    run: Callable[[Context, Arguments], Awaitable[Result]],
    check: Callable[[Arguments], object] = bool,
    **options: Any,
) -> Tool:
    """Arguments reach `run` as the model wrote them, less the nulls that stand for nothing.

    `check` may raise `InvalidArguments` for what the schema cannot say.
    """
    dialect = {key: value for key, value in schema.items() if key == "$schema"}
    schema = {key: value for key, value in schema.items() if key not in ("$schema", "title")} | {
        "type": "object",
        "properties": schema.get("properties") or {},
    }

    @functools.cache
    def validator() -> Any:
        import jsonschema
        import referencing

        # An empty registry: a schema's $ref must not make us fetch anything.
        newest = jsonschema.Draft202012Validator
        kind = jsonschema.validators.validator_for(dialect, newest)
        return kind(schema, registry=referencing.Registry())

    def validate(arguments: Arguments) -> Arguments:
        faulty = {fault.path[0] for fault in validator().iter_errors(arguments) if fault.path}
        given = {k: v for k, v in arguments.items() if v is not None or k not in faulty}
        faults = itertools.islice(validator().iter_errors(given), 10)
        if said := [
            f"{'.'.join(map(str, f.path)) or 'arguments'}: {f.message[:300]}" for f in faults
        ]:
            raise InvalidArguments("; ".join(said))
        check(given)
        return given

    options.setdefault(
        "destinations", [key for key in schema["properties"] if DESTINATIONS.fullmatch(key)]
    )
    return Tool(
        name, " ".join(description.split())[:LONGEST_DESCRIPTION], schema, validate, run, **options
    )


def safe_names(prefix: str, names: Sequence[str]) -> list[str]:
    """Names that every model server takes. One that had to change keeps clear of the others."""
    plain = [f"{prefix}{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in names]
    return [
        safe
        if len(safe) <= 64 and (safe == prefix + name or plain.count(safe) == 1)
        else f"{safe[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, safe in zip(names, plain, strict=True)
    ]
