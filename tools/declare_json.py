"""Makes a `Tool` from a JSON Schema, for tools that are not Python functions."""

import functools
import itertools
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, ParamSpec

from tools.interface import Arguments, Context, InvalidArguments, Options, Result, Tool
from tools.json_strings import unpacked

DESTINATIONS = re.compile(r"to|b?cc|recipients?|(\w+_)?(e_?mails?|urls?|uri)", re.IGNORECASE)
LONGEST_DESCRIPTION = 1024

_Parameters = ParamSpec("_Parameters")


@dataclass(frozen=True)
class _Signature(Options):
    """The parameters of `from_schema`: these fields, and each of the `Options` as a keyword."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Context, Arguments], Awaitable[Result]]
    check: Callable[[Arguments], object] = bool
    origin: str = field(default="", kw_only=True)  # The tool's name on its own server.


def _parameters_of(
    _kind: Callable[_Parameters, Options],
) -> Callable[[Callable[..., Tool]], Callable[_Parameters, Tool]]:
    """Tell type checkers that the decorated function takes a dataclass's fields."""
    return lambda function: function


@_parameters_of(_Signature)
def from_schema(
    name: str,
    description: str,
    schema: dict[str, Any],
    run: Callable[[Context, Arguments], Awaitable[Result]],
    check: Callable[[Arguments], object] = bool,
    **options: Any,
) -> Tool:
    """Declare a tool whose arguments are described by a JSON Schema.

    Arguments reach `run` as the model wrote them, except for nulls that the schema refuses, and
    lists or objects written as JSON text.
    `check` may raise `InvalidArguments` for what the schema cannot say.
    """
    dialect = {key: value for key, value in schema.items() if key == "$schema"}
    schema = {key: value for key, value in schema.items() if key not in ("$schema", "title")} | {
        "type": "object",
        "properties": schema.get("properties") or {},
    }

    @functools.cache
    def validator() -> Any:
        from tools.schema_patterns import Validator  # Its libraries are slow to import.

        return Validator(schema, dialect)

    def validate(arguments: Arguments) -> Arguments:
        arguments = unpacked(arguments, schema)
        faulty = {fault.path[0] for fault in validator().faults(arguments) if fault.path}
        given = {k: v for k, v in arguments.items() if v is not None or k not in faulty}
        faults = itertools.islice(validator().faults(given), 10)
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
