"""Simplifies a tool's schema to a small one, in the subset of JSON Schema that all servers accept.

This portable schema only guides the model. Arguments are still validated against the original.
"""

import dataclasses
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from bot.model import Assistant, NewCall, PastCall, Prompt
from tools import Tool

Json = dict[str, Any]
# Maps a key to its other name, and to the renames inside its value.
Renames = dict[str, tuple[str, "Renames"]]

LARGEST = 12_000  # Characters. A larger schema loses detail until it fits.
# Pairs of nesting depth and description length. Descriptions are cut before inner fields are.
DETAIL = ((10, 1000), (5, 200), (4, 60), (4, 20), (4, 0), (3, 60), (3, 0), (2, 60), (1, 60), (1, 0))
MOST_STEPS = 20_000  # References can multiply without end.
MOST_CACHED = 4096
BOUNDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
    "object": (),
}
DETAILS = (*BOUNDS["string"], *BOUNDS["array"], "default")  # Left out of a brief schema.
IN_WORDS = ("format", "pattern", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
ANYTHING = {"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "object", "properties": {}}]}


@dataclass(frozen=True)
class Portable:
    """A simplified schema, and the property names that had to be changed for it."""

    original: Json  # Kept alive so that its `id`, the cache key, is not reused.
    schema: Json
    to_shown: Renames
    to_original: Renames

    @cached_property
    def brief(self) -> Json:
        """The schema without size limits and defaults, which would cost tokens in every prompt."""
        return _brief(self.schema)


_cache: dict[int, Portable] = {}


def portable(original: Json) -> Portable:
    """Return the simplified form of a schema. The result is cached."""
    if not (known := _cache.get(id(original))):
        if len(_cache) >= MOST_CACHED:
            _cache.clear()
        schema = _small(original)
        to_shown = _rename_keys(schema)
        known = _cache[id(original)] = Portable(original, schema, to_shown, _inverse(to_shown))
    return known


def with_shown_keys(prompt: Prompt) -> Prompt:
    """Rename the arguments of the prompt's past calls to the names that the model is shown."""
    renames = {t.name: keys for t in prompt.tools if (keys := portable(t.parameters).to_shown)}
    if not renames:
        return prompt

    def shown(call: PastCall) -> PastCall:
        arguments = _renamed(call.arguments, renames.get(call.name, {}))
        return dataclasses.replace(call, arguments=arguments)

    messages = [
        dataclasses.replace(m, calls=[*map(shown, m.calls)]) if isinstance(m, Assistant) else m
        for m in prompt.messages
    ]
    return dataclasses.replace(prompt, messages=messages)


def with_original_keys(call: NewCall, tool: Tool | None) -> NewCall:
    """Rename a new call's arguments back to the names in the tool's own schema."""
    if tool and (renames := portable(tool.parameters).to_original):
        return dataclasses.replace(call, arguments=_renamed(call.arguments, renames))
    return call


def _brief(schema: Json) -> Json:
    brief = {k: v for k, v in schema.items() if k not in DETAILS}
    if "properties" in brief:
        brief["properties"] = {key: _brief(inner) for key, inner in brief["properties"].items()}
    if "items" in brief:
        brief["items"] = _brief(brief["items"])
    if "anyOf" in brief:
        brief["anyOf"] = [*map(_brief, brief["anyOf"])]
    return brief


def _renamed(value: Any, renames: Renames) -> Any:
    if renames and isinstance(value, list):
        return [_renamed(item, renames) for item in value]
    if renames and isinstance(value, dict):
        pairs = ((renames.get(key, (key, {})), inner) for key, inner in value.items())
        return {name: _renamed(inner, deeper) for (name, deeper), inner in pairs}
    return value


def _inverse(renames: Renames) -> Renames:
    return {new: (old, _inverse(deeper)) for old, (new, deeper) in renames.items()}


def _rename_keys(schema: Json) -> Renames:
    """Give every property a name that servers accept, in place, and return the changes."""
    renames: Renames = {}
    for inner in [*schema.get("anyOf", ()), schema.get("items", {})]:
        renames |= _rename_keys(inner) if inner else {}
    properties = schema.get("properties", {})
    taken = set(properties)
    names = {}
    for key, inner in properties.items():
        name = key
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key):
            name = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", key).strip("_")[:56] or "field"
            number = len(taken)
            while name in taken:
                name, number = f"{stem}_{number}", number + 1
            taken.add(name)
            inner["description"] = f"{key[:100]}: {inner.get('description', '')}".strip(": ")
        names[key] = name
        if (deeper := _rename_keys(inner)) or name != key:
            renames[key] = (name, deeper)
    if properties:
        schema["properties"] = {names[key]: inner for key, inner in properties.items()}
    if "required" in schema:
        schema["required"] = [names[key] for key in schema["required"]]
    return renames


class _TooLarge(Exception):
    pass


def _small(original: Json) -> Json:
    """Simplify a schema, with less and less detail until it is small enough."""
    schema: Json = {"type": "object", "properties": {}}
    for depth, words in DETAIL:
        try:
            schema = _Simplifier(original, words).root(depth)
        except (_TooLarge, RecursionError):
            continue
        if len(json.dumps(schema, ensure_ascii=False)) <= LARGEST:
            break
    return schema


class _Simplifier:
    """Resolves references and combinations, keeping descriptions to `words` characters."""

    def __init__(self, original: Json, words: int) -> None:
        self._original = original
        self._words = words
        self._steps = 0

    def root(self, depth: int) -> Json:
        """Simplify the whole schema to one object, whatever alternatives the original offers."""
        choices = self._choices(self._original, ())
        objects = [c for c in choices if _kind(c) in ("object", None)]
        return self._plain(_either(objects) | {"type": "object"}, depth)

    def _choices(self, node: Any, inside: tuple[str, ...]) -> list[Json]:
        """List the shapes that a node allows, each with at most one type and no combination."""
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise _TooLarge
        if not isinstance(node, dict):
            return [{}]
        own = {k: v for k, v in node.items() if k not in ("$ref", "allOf", "anyOf", "oneOf")}
        types = _listed(own.get("type"))
        choices = [own | {"type": kind} for kind in types] or [own]
        parts = [self._choices(part, inside) for part in _listed(node.get("allOf"))]
        if isinstance(ref := node.get("$ref"), str) and ref not in inside:
            parts.append(self._choices(self._target(ref), (*inside, ref)))
        for word in ("anyOf", "oneOf"):
            if branches := _listed(node.get(word)):
                parts.append([c for branch in branches for c in self._choices(branch, inside)])
        for part in parts:
            self._steps += len(choices) * len(part)
            if self._steps > MOST_STEPS:
                raise _TooLarge
            choices = [_both(other, one) for one in choices for other in part]
        return choices

    def _target(self, ref: str) -> Any:
        node: Any = self._original if ref.startswith("#") else {}
        for step in ref.split("/")[1:]:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            named = {str(n): v for n, v in enumerate(node)} if isinstance(node, list) else node
            node = named.get(step) if isinstance(named, dict) else None
        return node

    def _schema(self, node: Any, depth: int, required: bool = False) -> Json:
        by_kind: dict[str | None, list[Json]] = {}
        for choice in self._choices(node, ()):
            by_kind.setdefault(_kind(choice), []).append(choice)
        nullable = by_kind.pop("null", None)
        shapes = [self._plain(_either(same), depth) for same in by_kind.values()]
        if {"type": "number"} in shapes and {"type": "integer"} in shapes:
            shapes.remove({"type": "integer"})  # Every integer is a number.
        schema = shapes[0] if shapes else {}
        if len(shapes) > 1:
            words = dict.fromkeys(shape.pop("description", "") for shape in shapes)
            schema = {"anyOf": shapes}
            _describe(schema, *words)
        if nullable and required:
            _describe(schema, "May be null.")
        return schema

    def _plain(self, node: Json, depth: int) -> Json:
        kind = _kind(node)
        schema: Json = {"type": kind} if kind else {}
        notes = [f"({w}: {node[w]})" for w in IN_WORDS if not isinstance(node.get(w, True), bool)]
        if values := [value for value in _values(node) if value is not None]:
            if all(isinstance(v, str) and v for v in values) and len(values) <= self._words:
                schema["enum"] = list(dict.fromkeys(values))
            else:  # Some servers accept only strings in an enum.
                notes.insert(0, f"One of {json.dumps(values, ensure_ascii=False, default=str)}.")
        said = str(node.get("description") or "")
        _describe(schema, said[: self._words], " ".join(notes)[: self._words])
        for bound in BOUNDS.get(kind or "", ()):
            if type(node.get(bound)) in (int, float) and abs(node[bound]) < 2**31:
                schema[bound] = node[bound]
        if isinstance(node.get("default"), str | int | float):
            schema["default"] = node["default"]
        if kind == "array":
            places = [*_listed(node.get("prefixItems")), *_listed(node.get("items"))]
            items = {"anyOf": places} if places else node.get("items")
            schema["items"] = self._schema(items, depth - 1) if depth > -2 else {}
            if not schema["items"].keys() & {"type", "anyOf"}:
                schema["items"] |= json.loads(json.dumps(ANYTHING))
        elif kind == "object":
            schema |= self._members(node, depth)
        return schema

    def _members(self, node: Json, depth: int) -> Json:
        properties = _properties(node) if depth > 0 else {}
        required = dict.fromkeys(key for key in _required(node) if key in properties)
        members: Json = {
            "properties": {
                key: self._schema(inner, depth - 1, key in required)
                for key, inner in properties.items()
                if inner is not False
            }
        }
        if listed := [key for key in required if key in members["properties"]]:
            members["required"] = listed
        others = node.get("additionalProperties")
        if others or (depth <= 0 and _properties(node)):
            inner = self._schema(others, 0) if depth > 0 else {}
            members["additionalProperties"] = inner or True
        return members


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _properties(node: Json) -> Json:
    found = node.get("properties")
    return {str(key): inner for key, inner in found.items()} if isinstance(found, dict) else {}


def _required(node: Json) -> list[str]:
    return [str(key) for key in _listed(node.get("required"))]


def _values(node: Json) -> list[Any]:
    return [node["const"]] if "const" in node else _listed(node.get("enum"))


def _kind(node: Json) -> str | None:
    if (kind := node.get("type")) in (*BOUNDS, "null"):
        return str(kind)
    if "properties" in node:
        return "object"
    if "items" in node or "prefixItems" in node:
        return "array"
    values = _values(node)
    return "string" if values and all(isinstance(value, str) for value in values) else None


def _describe(schema: Json, *more: str) -> None:
    if words := " ".join(filter(None, [schema.get("description"), *more])):
        schema["description"] = words


def _joined(nodes: list[Json], word: str) -> Json:
    """Merge the nodes' properties. One that several have is combined with the keyword `word`."""
    found: dict[str, list[Any]] = {}
    for node in nodes:
        for key, inner in _properties(node).items():
            found.setdefault(key, []).append(inner)
    joined = {key: same[0] if len(same) == 1 else {word: same} for key, same in found.items()}
    return {"properties": joined} if joined else {}


def _both(one: Json, other: Json) -> Json:
    """Merge two shapes that must both hold."""
    required = {"required": _required(one) + _required(other)}
    return one | other | _joined([one, other], "allOf") | required


def _either(nodes: list[Json]) -> Json:
    """Merge shapes of one type into a shape that allows whatever any of them allows."""
    if len(nodes) < 2:
        return nodes[0] if nodes else {}
    shape = {k: v for k, v in nodes[0].items() if all(node.get(k) == v for node in nodes)}
    shape |= _joined(nodes, "anyOf") | {"type": _kind(nodes[0])}
    shape["required"] = [k for k in _required(nodes[0]) if all(k in _required(n) for n in nodes)]
    shape["description"] = " ".join(dict.fromkeys(str(n.get("description", "")) for n in nodes))
    shape["description"] = shape["description"].strip()
    if all(map(_values, nodes)):
        shape["enum"] = [value for node in nodes for value in _values(node)]
    if items := [node["items"] for node in nodes if "items" in node]:
        shape["items"] = {"anyOf": items}
    return shape
