"""An outline of a JSON Schema that is too large to put into every prompt."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

from tools.schema_references import target

Schema = dict[str, Any]

LARGEST = 16_000  # Characters of JSON.
FOR_DESCRIPTIONS = 4_000  # The part of that which names and types leave free.
LONGEST_NOTE, LONGEST_VALUE = 160, 400
MOST_PARTS = 50


def outline(schema: Schema) -> Schema:
    """The schema itself if it is small. Otherwise a looser one, with its upper levels only.

    Fields are taken level by level while there is room, and then their descriptions.
    """
    if _size(schema) <= LARGEST:
        return schema
    top: Schema = {"type": "object", "properties": {}}
    room, notes = LARGEST - FOR_DESCRIPTIONS, []
    waiting = deque([(_merged(schema, schema), top)])
    while waiting:
        whole, short = waiting.popleft()
        required = whole.get("required")
        required = required if isinstance(required, list) else []
        for key, name, inner in _children(whole, required):
            inner = _merged(inner, schema)
            child: Schema = {
                word: inner[word]
                for word in ("type", "format", "enum", "const")
                if word in inner and _size(inner[word]) <= LONGEST_VALUE
            }
            is_required = key == "properties" and name in required
            cost = _size({name: child}) + (0 if key in short else _size({key: []}))
            cost += _size({"required": [name]}) if is_required else 0
            if cost > room:
                short.pop("anyOf", None)  # With a choice missing, it would forbid too much.
                break
            room -= cost
            if key == "properties":
                short.setdefault(key, {})[name] = child
            elif key == "anyOf":
                short.setdefault(key, []).append(child)
            else:
                short[key] = child
            if is_required:
                short.setdefault("required", []).append(name)
            if note := inner.get("description"):
                notes.append((child, {"description": str(note)[:LONGEST_NOTE]}))
            # A list's items are on the list's own level.
            (waiting.appendleft if "items" in inner else waiting.append)((inner, child))
    room = LARGEST - _size(top)
    for child, note in notes:
        if (room := room - _size(note)) >= 0:
            child.update(note)
    return top


def _children(schema: Schema, required: list[str]) -> Iterator[tuple[str, str, Any]]:
    """The keyword, name and schema of each part. Required fields come first."""
    fields = schema["properties"]
    for name in sorted(fields, key=lambda name: name not in required):
        yield "properties", name, fields[name]
    if isinstance(schema.get("items"), dict):
        yield "items", "", schema["items"]
    for choice in schema.get("anyOf") or schema.get("oneOf") or ():
        yield "anyOf", "", choice


def _merged(schema: Any, root: Schema) -> Schema:
    """One schema, with the keywords of its `$ref` and its `allOf`."""
    parts = [schema]
    merged: Schema = {"properties": {}, "required": []}
    for part in parts:
        if not isinstance(part, dict):
            continue
        if len(parts) < MOST_PARTS:  # References may go round in a circle.
            parts += part.get("allOf", ())
            parts += [target(part["$ref"], root)] if "$ref" in part else []
        merged = part | merged
        merged["properties"] = (part.get("properties") or {}) | merged["properties"]
        if isinstance(part.get("required"), list):
            merged["required"] += part["required"]
    return merged


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))
