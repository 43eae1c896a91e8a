"""JSON Schema validation that understands JavaScript's patterns and limits their time."""

import functools
import json
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jsonschema
import referencing
import regex

from tools.interface import Arguments, InvalidArguments

Schema = dict[str, Any]
Faults = Iterator[jsonschema.ValidationError]

MATCH_SECONDS = 0.25  # The total for all the patterns in one call.
LARGEST_PATTERN = 200_000  # Characters, with repeats such as {100} expanded.
JAVASCRIPT = regex.compile(
    r"\\u\{(?P<point>[0-9a-fA-F]+)}|\\k<(?P<group>\w+)>|\\c(?P<control>[A-Za-z])|\[\^]|\\."
)

_seconds_left: ContextVar[float] = ContextVar("seconds_left")


class Validator:
    """Finds what is wrong with arguments. `dialect` holds the schema's `$schema`, if it has one."""

    def __init__(self, schema: Schema, dialect: Schema) -> None:
        stock = jsonschema.validators.validator_for(dialect, jsonschema.Draft202012Validator)
        text = json.dumps(schema)
        keywords: dict[str, Any] = {
            "pattern": _pattern,
            "required": _required,
            "patternProperties": _pattern_properties,
            "additionalProperties": functools.partial(
                _additional_properties, stock.VALIDATORS["additionalProperties"]
            ),
        }
        if '"patternProperties"' in text:  # The keyword below would match with no time limit.
            keywords["unevaluatedProperties"] = lambda *_arguments: ()
        kind = jsonschema.validators.extend(stock, keywords)  # type: ignore[no-untyped-call]
        # The registry is empty so that a schema's $ref cannot make us fetch anything.
        self._validator = kind(
            json.loads(text, object_hook=_without_dialect), registry=referencing.Registry()
        )

    def faults(self, arguments: Arguments) -> Faults:
        """Yield each validation error. Raise `InvalidArguments` if the patterns take too long."""
        _seconds_left.set(MATCH_SECONDS)
        yield from self._validator.iter_errors(arguments)


def _without_dialect(node: Schema) -> Schema:
    """Drop `$schema`, at which the library would switch back from our keywords to its own."""
    return {k: v for k, v in node.items() if k != "$schema" or not isinstance(v, str)}


def _required(validator: Any, names: Any, value: Any, schema: Schema) -> Faults:
    """Check `required`, ignoring the invalid `"required": true` that servers put on a field."""
    for name in names if isinstance(names, list) and isinstance(value, dict) else ():
        if name not in value:
            yield jsonschema.ValidationError(f"{name!r} is a required property")


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Faults:
    if isinstance(value, str) and _matches(pattern, value) is False:
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Faults:
    for key in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value[key], inner, path=key)


def _additional_properties(
    stock: Any, validator: Any, allowed: Any, value: Any, schema: Schema
) -> Faults:
    if isinstance(value, dict):
        patterns = schema.get("patternProperties", ())
        rest = {k: v for k, v in value.items() if all(_matches(p, k) is False for p in patterns)}
        yield from stock(validator, allowed, rest, {"properties": schema.get("properties", {})})


def _matches(pattern: str, text: str) -> bool | None:
    """Return whether the text matches, or None for an unusable pattern, which is not enforced."""
    if not (compiled := _compiled(pattern)):
        return None
    began = time.thread_time()
    left = _seconds_left.get()
    try:
        return bool(compiled.search(text, timeout=max(left, 0)))
    except TimeoutError:
        raise InvalidArguments(
            f"{text[:50]!r} takes too long to check against {pattern[:200]!r}"
        ) from None
    finally:
        _seconds_left.set(left - (time.thread_time() - began))


@functools.lru_cache(256)
def _compiled(pattern: str) -> Any:
    """Compile a pattern, or return None if it is invalid or too large."""
    try:
        pattern = JAVASCRIPT.sub(_in_python, pattern)
        # Compiling expands counted repeats with no time limit, and nested groups multiply.
        of_groups = math.prod(int(n) or 1 for n in regex.findall(r"\)\{(\d+)", pattern))
        size = len(pattern) + sum(map(int, regex.findall(r"[^)]\{(\d+)", pattern)))
        return regex.compile(pattern) if size * of_groups <= LARGEST_PATTERN else None
    except (regex.error, ValueError, RecursionError):
        return None


def _in_python(found: Any) -> str:
    """Translate one piece of JavaScript's pattern syntax to Python's."""
    if found["point"]:
        return f"\\U{int(found['point'], 16):08x}"
    if found["group"]:
        return f"(?P={found['group']})"
    if found["control"]:
        return f"\\x{ord(found['control']) % 32:02x}"
    return r"[\s\S]" if found[0] == "[^]" else str(found[0])
