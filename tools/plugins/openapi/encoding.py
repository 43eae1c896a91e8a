"""Writes arguments as an OpenAPI operation wants them: in a query, a form, or JSON."""

import json
from typing import Any
from urllib.parse import urlencode

import aiohttp

from tools.plugins.openapi.document import Json

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

Body = bytes | aiohttp.FormData | None


def media_type_of(content: Json) -> str:
    """Choose the best media type that we can write, or return "" if there is none."""
    usable = (kind for sign in ("json", FORM, MULTIPART) for kind in content if sign in kind)
    return next(usable, "")


def form_schema(schema: Json) -> Json:
    """Remove the file fields from a form's schema, since a model cannot supply them."""
    fields = schema.get("properties", {})
    files = {name for name, field in fields.items() if _is_file(field)}
    if needed := files & set(schema.get("required", ())) or (files == set(fields) and files):
        raise ValueError(f"it needs a file for {', '.join(sorted(needed))}")
    kept = {name: field for name, field in fields.items() if name not in files}
    return schema | {"type": "object", "properties": kept}


def _is_file(field: Any) -> bool:
    return isinstance(field, dict) and (
        field.get("format") == "binary"
        or field.get("contentMediaType") == "application/octet-stream"
        or _is_file(field.get("items"))
    )


def body(media_type: str, encoding: Json, value: Any) -> tuple[dict[str, str], Body]:
    """Encode a body, and return its headers and content.

    `encoding` is the document's per-field setting.
    """
    if "json" in media_type:
        return {"Content-Type": media_type}, json.dumps(value).encode()
    fields = [
        (*pair, encoding.get(name, {}).get("contentType", _part_type(inner)))
        for name, inner in value.items()
        if inner is not None
        for pair in _form_field(name, encoding.get(name, {}), inner)
    ]
    if FORM in media_type:
        return {"Content-Type": media_type}, urlencode([field[:2] for field in fields]).encode()
    form = aiohttp.FormData(default_to_multipart=True)
    for name, content, kind in fields:
        form.add_field(name, content, content_type=kind)
    return {}, form  # aiohttp writes the header, which names the boundary.


def _form_field(name: str, how: Json, value: Any) -> list[tuple[str, str]]:
    if "style" in how or "explode" in how:
        return query(how | {"name": name, "schema": {}}, value)
    if "json" in how.get("contentType", ""):
        return [(name, json.dumps(value))]
    return query({"name": name}, value)


def _part_type(value: Any) -> str | None:
    first = value[0] if isinstance(value, list) and value else value
    return "application/json" if isinstance(first, dict) else None


def text(value: Any) -> str:
    """Format a value as one string, with commas between a list's items."""
    if isinstance(value, list):
        return ",".join(map(text, value))
    return value if isinstance(value, str) else json.dumps(value)


def query(parameter: Json, value: Any) -> list[tuple[str, str]]:
    """Encode a query parameter as pairs of name and value, in its OpenAPI style."""
    name = parameter["name"]
    style = parameter.get("style", "form")
    if style == "deepObject":
        return _bracketed(name, value)
    if isinstance(value, dict) and "schema" in parameter:
        return [(key, text(inner)) for key, inner in value.items()]
    if isinstance(value, list) and parameter.get("explode", style == "form"):
        return [(name, text(item)) for item in value]
    if isinstance(value, list):
        separator = {"spaceDelimited": " ", "pipeDelimited": "|"}.get(style, ",")
        return [(name, separator.join(map(text, value)))]
    return [(name, text(value))]


def _bracketed(name: str, value: Any) -> list[tuple[str, str]]:
    """Encode nested data as in `items[0][price]=5`.

    An empty list or object is sent as an empty value, which clears the field.
    """
    if not isinstance(value, dict | list):
        return [] if value is None else [(name, text(value))]
    if not value:
        return [(name, "")]
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return [pair for key, inner in parts for pair in _bracketed(f"{name}[{key}]", inner)]
