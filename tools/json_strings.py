"""Parses lists and objects that a model wrote as strings of JSON, as small models often do."""

import contextlib
import json
from typing import Any

from tools.interface import Arguments
from tools.support.redaction import scrub_all

Schema = dict[str, Any]


def unpacked(arguments: Arguments, schema: Schema) -> Arguments:
    """Return the arguments with JSON text parsed wherever the schema wants a list or an object.

    Text stays text wherever the schema allows text. The result still has to be validated.
    """
    result: Arguments = _unpacked(arguments, [schema], schema)
    return result


def _unpacked(value: Any, schemas: list[Any], root: Schema) -> Any:
    if not isinstance(value, str | list | dict):
        return value
    choices = _choices(schemas, root)
    kinds = {kind for choice in choices for kind in _kinds(choice)}
    if isinstance(value, str) and "string" not in kinds:
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            kind = "array" if isinstance(parsed, list) else "object"
            if isinstance(parsed, list | dict) and kind in kinds:
                value = scrub_all(parsed)  # Escapes hid its characters from the earlier scrub.
    if isinstance(value, list):
        arrays = [choice for choice in choices if "array" in _kinds(choice)]
        return [
            _unpacked(item, [_item(array, place) for array in arrays], root)
            for place, item in enumerate(value)
        ]
    if isinstance(value, dict):
        objects = [choice for choice in choices if "object" in _kinds(choice)]
        return {
            key: _unpacked(item, [_property(one, key) for one in objects], root)
            for key, item in value.items()
        }
    return value


def _choices(schemas: list[Any], root: Schema) -> list[Schema]:
    """Follow references and unions, and return each plain schema that they lead to once."""
    waiting = list(schemas)
    seen = set()
    choices = []
    while waiting:
        schema = waiting.pop()
        if schema is False or id(schema) in seen:
            continue
        seen.add(id(schema))
        schema = schema if isinstance(schema, dict) else {}
        parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
        if "$ref" in schema:
            parts.append(_target(schema["$ref"], root))
        if "type" in schema or not parts:
            choices.append(schema)
        else:
            waiting += parts
    return choices


def _target(reference: str, root: Schema) -> Any:
    """Return what a reference points to within the schema, or None."""
    import referencing
    from referencing.exceptions import Unresolvable

    registry: referencing.Registry[Any] = referencing.Registry()
    try:
        resolver = registry.resolver_with_root(referencing.Resource.opaque(root))
        return resolver.lookup(reference).contents
    except (Unresolvable, ValueError, TypeError):  # The last two come from malformed pointers.
        return None


def _kinds(schema: Schema) -> list[str]:
    """Return the types that a schema allows. If it names none, text is allowed too."""
    kinds = schema.get("type", ["string", "array", "object"])
    return kinds if isinstance(kinds, list) else [kinds]


def _item(array: Schema, place: int) -> Any:
    first = array.get("prefixItems", ())
    return first[place] if place < len(first) else array.get("items")


def _property(schema: Schema, key: str) -> Any:
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    return schema.get("properties", {}).get(key, others)
