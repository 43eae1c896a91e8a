"""Reads an OpenAPI document and those that it refers to, and turns its schemas into JSON Schema."""

import asyncio
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

import aiohttp
from yarl import URL

from tools.plugins.plugin import Broken
from tools.support.http import new_session, proxy_for, read_at_most

Json = dict[str, Any]

LARGEST, MOST_DOCUMENTS, MOST_NODES = 50 << 20, 200, 20_000
ANNOTATIONS = {"example", "examples", "xml", "discriminator", "externalDocs", "nullable", "title"}
SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas"}
DATA = {"enum", "const", "default", "required"}


class Document:
    def __init__(self, url: str, parts: dict[str, Any]) -> None:
        self.url, self._parts = url, parts
        self.root: Json = parts[url]

    @classmethod
    async def load(cls, url: str) -> "Document":
        parts: dict[str, Any] = {}
        wanted = {url}
        while wanted and len(parts) < MOST_DOCUMENTS:
            address = wanted.pop()
            parts[address], others = await asyncio.to_thread(
                _parsed, address, await _content(address)
            )
            # Only its own neighbours: a document from the web must not make us read a local file.
            wanted |= {o for o in others if urlsplit(o)[:2] == urlsplit(url)[:2]} - set(parts)
        version = parts[url].get("openapi", "") if isinstance(parts[url], dict) else ""
        if not str(version).startswith("3."):
            raise Broken("It is not an OpenAPI 3 document.")
        return cls(url, parts)

    def resolve(self, node: Any) -> Any:
        for _hop in range(20):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            address, pointer = urldefrag(node["$ref"])
            try:
                target = self._parts[address]
                for step in pointer.split("/")[1:]:
                    step = unquote(step).replace("~1", "/").replace("~0", "~")
                    target = target[int(step) if isinstance(target, list) else step]
            except (LookupError, ValueError, TypeError):
                break
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            node = target | siblings if isinstance(target, dict) else target
        raise ValueError(f"its reference to #{urldefrag(node['$ref']).fragment} leads nowhere")


class Schemas:
    """Converts one operation's schemas. References are written out, except those that recur."""

    def __init__(self, document: Document) -> None:
        self._document, self._nodes = document, 0
        self._names: dict[str, str] = {}
        self.definitions: Json = {}

    def convert(self, node: Any, within: tuple[str, ...] = ()) -> Any:
        self._nodes += 1
        if self._nodes > MOST_NODES:
            raise ValueError("its schema is too large")
        if isinstance(node, list):
            return [self.convert(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if reference := node.get("$ref"):
            if reference not in within and reference not in self._names:
                return self.convert(self._document.resolve(node), (*within, reference))
            if reference not in self._names:
                name = self._names[reference] = f"d{len(self._names)}"
                self.definitions[name] = self.convert(self._document.resolve({"$ref": reference}))
            return {"$ref": f"#/$defs/{self._names[reference]}"}
        schema: Json = {}
        for key, value in node.items():
            if key in SCHEMA_MAPS:
                schema[key] = {name: self.convert(inner, within) for name, inner in value.items()}
            elif key not in ANNOTATIONS and not key.startswith("x-"):
                schema[key] = value if key in DATA else self.convert(value, within)
        return _modern(schema, bool(node.get("nullable")))


def _modern(schema: Json, nullable: bool) -> Json:
    """OpenAPI 3.0 spells some things its own way."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if nullable and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    for name, inner in list(schema.get("properties", {}).items()):
        if isinstance(inner, dict) and inner.get("readOnly"):  # The server sets it.
            del schema["properties"][name]
            schema["required"] = [other for other in schema.get("required", ()) if other != name]
    return schema


async def _content(url: str) -> bytes:
    if url.startswith("file:"):
        try:
            return await asyncio.to_thread(Path(url2pathname(urlsplit(url).path)).read_bytes)
        except OSError as error:
            raise Broken(str(error)) from None
    async with (
        new_session(proxy_for(URL(url))) as session,
        session.get(url, timeout=aiohttp.ClientTimeout(total=30)) as response,
    ):
        if not response.ok:
            raise OSError(f"Its document's server answered {response.status}.")
        return await read_at_most(response, LARGEST)


def _parsed(url: str, content: bytes) -> tuple[Any, set[str]]:
    """The document with its references made absolute, and the other documents that they name."""
    try:
        root = (
            json.loads(content)
            if content.lstrip(b"\xef\xbb\xbf \r\n\t")[:1] == b"{"
            else _yaml(content)
        )
    except Exception as error:
        raise Broken(f"Its document cannot be read: {' '.join(str(error).split())}") from None
    others, seen, waiting = set(), set(), [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            if isinstance(node, dict) and isinstance(node.get("$ref"), str):
                node["$ref"] = urljoin(url, node["$ref"])
                others.add(urldefrag(node["$ref"]).url)
            waiting += node.values() if isinstance(node, dict) else node
    return root, others


def _yaml(content: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """As in YAML 1.2, which OpenAPI asks for: NO and 2026-01-01 are strings."""

    Loader.yaml_implicit_resolvers = {
        first: [(tag, shape) for tag, shape in shapes if not tag.endswith((":bool", ":timestamp"))]
        for first, shapes in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false)$"), "tTfF")
    return yaml.load(content, Loader)
