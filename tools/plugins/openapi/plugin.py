"""Turns the chosen operations of an OpenAPI service into tools."""

import asyncio
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

from tools import Tool
from tools.declare_json import from_schema
from tools.plugins import entries, identity
from tools.plugins.entries import ApiEntry
from tools.plugins.names import safe_names, title_of
from tools.plugins.openapi import encoding as openapi_encoding
from tools.plugins.openapi.call import Operation
from tools.plugins.openapi.document import Document, Json, SchemaConverter
from tools.plugins.plugin import Broken, Plugin

METHODS = ("get", "post", "put", "patch", "delete")
# These decide where a request goes and as whom, so no argument may set them.
NOT_FOR_THE_MODEL = re.compile(
    r"host|authorization|cookie|accept|content-.*|transfer-encoding|proxy-.*|(x-)?forwarded.*|"
    r"x-(http-)?method.*|x-(original|rewrite)-url"
)


class OpenApiPlugin(Plugin):
    """The plugin for one entry of `apis.json`."""

    kind = entries.OPENAPI

    def __init__(self, name: str, written: Any, home: Path) -> None:
        super().__init__(name)
        self._written = written
        self._home = home

    async def connect(self) -> None:
        entry = entries.parse(ApiEntry, self._written)
        if "include_tools" not in entry.model_fields_set:
            raise Broken('Choose its "operations": a list of their ids, or ["*"].')
        local = (self._home / Path(entry.spec).expanduser()).as_uri()
        document = await Document.load(entry.spec if "://" in entry.spec else local)
        service = _Service(self.name, document, entry, identity.of_service(self._written))
        chosen = {o.name: o for o in _operations(document) if entry.wants(o.name, o.route)}
        tools = []
        remarks = entry.remarks()
        names = safe_names(f"{self.name}__", list(chosen))
        for safe, operation in zip(names, chosen.values(), strict=True):
            try:
                tools.append(await asyncio.to_thread(service.tool, safe, operation))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                remarks.append(f"{operation.name} is left out: {error}.")
        if not tools:
            raise Broken(" ".join(remarks) or "None of its operations was chosen.")
        self.offer(tools, " ".join(remarks))


class _Listed(NamedTuple):
    """An operation, as the document lists it."""

    name: str
    method: str
    path: str
    about: Json

    @property
    def route(self) -> str:
        return f"{self.method.upper()} {self.path}"


def _operations(document: Document) -> Iterator[_Listed]:
    """Yield each operation, with the parameters and servers that it inherits from its path."""
    for path, item in document.root.get("paths", {}).items():
        item = document.resolve(item)
        for method in (method for method in METHODS if isinstance(item, dict) and method in item):
            about = {"servers": item.get("servers")} | item[method]
            about["parameters"] = [*item.get("parameters", ()), *about.get("parameters", ())]
            name = about.get("operationId") or "_".join([method, *re.findall(r"\w+", path)])
            yield _Listed(str(name), method, path, about)


def _body_shape(method: str, body: Json, converter: SchemaConverter) -> tuple[str, Json]:
    """Return a request body's media type and schema. The type is "" if no body is to be sent."""
    content = body.get("content", {})
    if not (media_type := openapi_encoding.media_type_of(content)):
        if content and (method != "get" or body.get("required")):
            raise ValueError("its body is neither JSON nor a form")
        return "", {}
    shape = converter.convert(content[media_type].get("schema", {}))
    if "json" in media_type:
        return media_type, shape
    has_fields = any(map(shape.get, ("properties", "allOf", "anyOf", "oneOf", "$ref")))
    if not has_fields and (method == "get" or shape.get("additionalProperties") is False):
        return "", {}
    return media_type, openapi_encoding.form_schema(shape)


def _is_plain_object(shape: Json) -> bool:
    plain = {"type", "properties", "required", "description", "additionalProperties"}
    has_fields = bool(shape.get("properties")) and not shape.get("additionalProperties")
    return has_fields and shape.keys() <= plain


class _Service:
    """Makes the tools for one entry's operations."""

    def __init__(
        self, plugin: str, document: Document, entry: ApiEntry, depends_on: dict[str, str]
    ) -> None:
        self._plugin = plugin
        self._document = document
        self._entry = entry
        self._depends_on = depends_on

    def tool(self, safe: str, listed: _Listed) -> Tool:
        """Make an operation's tool, named `safe`. Raises `ValueError` if it cannot be supported."""
        name, method, path, about = listed
        if not path.startswith("/"):
            raise ValueError("its path does not begin with /")
        base, fixed = self._base(about), self._credentials(about)
        converter, places = SchemaConverter(self._document), self._places(about, fixed)
        in_path = {p["name"] for p in places.values() if p["in"] == "path"}
        if set(re.findall(r"{(.*?)}", path)) - in_path:
            raise ValueError("its path has a parameter that it does not declare")
        properties = {}
        for ours, parameter in places.items():
            note = {"description": parameter["description"]} if "description" in parameter else {}
            shape = converter.convert(parameter.get("schema"))
            properties[ours] = (shape if isinstance(shape, dict) else {}) | note
        required = [ours for ours, p in places.items() if p.get("required") or p["in"] == "path"]
        body = self._document.resolve(about.get("requestBody")) or {}
        media_type, shape = _body_shape(method, body, converter)
        # A plain object's fields become arguments, which makes for a card that reads well.
        if spread := _is_plain_object(shape) and not shape["properties"].keys() & places:
            properties |= shape["properties"]
            required += shape.get("required", [])
        elif media_type:
            properties["body"] = shape
            required += ["body"] if body.get("required") else []
        schema = {"properties": properties, "required": required, "additionalProperties": False}
        encoding = body["content"][media_type].get("encoding", {}) if media_type else {}
        options = self._entry.options(
            name, listed.route, read_only=method == "get", destructive=method == "delete"
        )
        read_only = options["read_only"]
        operation = Operation(
            method, base, path, places, fixed, media_type, spread, encoding, read_only
        )
        return from_schema(
            safe,
            " ".join(filter(None, map(about.get, ("summary", "description")))),
            schema | ({"$defs": converter.definitions} if converter.definitions else {}),
            operation.run,
            check=operation.request,
            title=title_of(self._plugin, name, about.get("summary")),
            origin=f"{method} {base.rpartition('@')[2]}{path}",
            marks_point_of_no_return=not read_only,
            depends_on=self._depends_on
            | {"base": identity.plain(base), "method": method, "path": path},
            **options,
        )

    def _base(self, about: Json) -> str:
        """Return the entry's base URL, or else the first server of the operation or document."""
        server = (about["servers"] or self._document.root.get("servers") or [{"url": "/"}])[0]
        defaults = {name: one["default"] for name, one in server.get("variables", {}).items()}
        base = self._entry.base_url or urljoin(self._document.url, server["url"].format(**defaults))
        if not re.match(r"https?://[^/?#]+[^?#]*$", base):
            raise Broken('Its document names no server. Give the entry a "baseUrl".')
        return base.rstrip("/")

    def _places(self, about: Json, fixed: dict[str, dict[str, str]]) -> dict[str, Json]:
        """Return the parameters that the model may set, each under a unique argument name."""
        places: dict[str, Json] = {}
        listed = map(self._document.resolve, about["parameters"])
        for (where, theirs), parameter in {(p["in"], p["name"]): p for p in listed}.items():
            is_fixed = theirs.lower() in map(str.lower, fixed.get(where, ()))
            is_barred = where == "header" and NOT_FOR_THE_MODEL.fullmatch(theirs.lower())
            if not (is_fixed or is_barred or where == "cookie"):
                places[f"{where}_{theirs}" if theirs in (*places, "body") else theirs] = parameter
        return places

    def _credentials(self, about: Json) -> dict[str, dict[str, str]]:
        """Return the fixed headers and query values, including the entry's token.

        The token goes where the document says. By default it is a bearer token.
        """
        fixed: dict[str, dict[str, str]] = {"header": dict(self._entry.headers), "query": {}}
        known = self._document.root.get("components", {}).get("securitySchemes", {})
        asked = about.get("security") or self._document.root.get("security") or [known]
        scheme = self._document.resolve(
            next((known[n] for one in asked for n in one if n in known), {})
        )
        if token := self._entry.token:
            if scheme.get("type") == "apiKey" and scheme["in"] in fixed:
                fixed[scheme["in"]][scheme["name"]] = token
            else:
                fixed["header"]["Authorization"] = f"Bearer {token}"
        return fixed
