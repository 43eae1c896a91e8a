"""JSON Schema validation whose patterns may be JavaScript's, and cannot run for long."""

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

MATCH_SECONDS = 0.25  # For all the patterns that one call's arguments meet.
LARGEST_PATTERN = 200_000  # In characters, were its counted repeats written out.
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
        if '"patternProperties"' in text:  # This keyword would run them with no limit on time.
            keywords["unevaluatedProperties"] = lambda *_arguments: ()
        kind = jsonschema.validators.extend(stock, keywords)  # type: ignore[no-untyped-call]
        # An empty registry: a schema's $ref must not make us fetch anything.
        self._validator = kind(
            json.loads(text, object_hook=_without_dialect), registry=referencing.Registry()
        )

    def faults(self, arguments: Arguments) -> Faults:
        """Raises `InvalidArguments` if the patterns take too long."""
        _seconds_left.set(MATCH_SECONDS)
        yield from self._validator.iter_errors(arguments)


def _without_dialect(node: Schema) -> Schema:
    """At an inner `$schema`, the library would go back to its own keywords."""
    return {k: v for k, v in node.items() if k != "$schema" or not isinstance(v, str)}


def _required(validator: Any, names: Any, value: Any, schema: Schema) -> Faults:
    """Many servers also write `"required": true` on a field, which the library would trip over."""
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
    """None if the pattern is unusable. The tool's own server is then the judge."""
    if not (compiled := _compiled(pattern)):
        return None
    began, left = time.thread_time(), _seconds_left.get()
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
    try:
        pattern = JAVASCRIPT.sub(_in_python, pattern)
        # Compiling writes counted repeats out, and has no limit on time. Groups may be nested.
        of_groups = math.prod(int(n) or 1 for n in regex.findall(r"\)\{(\d+)", pattern))
        size = len(pattern) + sum(map(int, regex.findall(r"[^)]\{(\d+)", pattern)))
        return regex.compile(pattern) if size * of_groups <= LARGEST_PATTERN else None
    except (regex.error, ValueError, RecursionError):
        return None


def _in_python(found: Any) -> str:
    if found["point"]:
        return f"\\U{int(found['point'], 16):08x}"
    if found["group"]:
        return f"(?P={found['group']})"
    if found["control"]:
        return f"\\x{ord(found['control']) % 32:02x}"
    return r"[\s\S]" if found[0] == "[^]" else str(found[0])
