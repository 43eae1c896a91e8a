"""Reads an OpenAPI document and those that it refers to, and turns its schemas into JSON Schema."""

import asyncio
import functools
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

import aiohttp
from yarl import URL

from tools.plugins.plugin import Broken
from tools.support.http import new_session, proxy_for, read_at_most

Json = dict[str, Any]

LARGEST = 50 << 20
MOST_DOCUMENTS = 200
MOST_NODES = 20_000
ANNOTATIONS = {"example", "examples", "xml", "discriminator", "externalDocs", "nullable", "title"}
SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas"}
DATA = {"enum", "const", "default", "required"}


class Document:
    """An OpenAPI document, with the files beside it that it is split into."""

    def __init__(self, url: str, parts: dict[str, Any]) -> None:
        import referencing

        self.url = url
        self.root: Json = parts[url]
        # The registry has no way to retrieve anything, so following a reference never fetches.
        registry: referencing.Registry[Any] = referencing.Registry().with_resources(
            (address, referencing.Resource.opaque(part)) for address, part in parts.items()
        )
        self._look_up = functools.cache(registry.resolver().lookup)

    @classmethod
    async def load(cls, url: str) -> "Document":
        """Read the document, and the parts of it that are on the same host or the same disk."""
        parts: dict[str, Any] = {}
        wanted = {url}
        while wanted and len(parts) < MOST_DOCUMENTS:
            address = wanted.pop()
            parts[address], others = await asyncio.to_thread(
                _parsed, address, await _content(address)
            )
            # Follow only references to the same origin, so that a web document cannot read a local
            # file.
            wanted |= {o for o in others if urlsplit(o)[:2] == urlsplit(url)[:2]} - set(parts)
        version = parts[url].get("openapi", "") if isinstance(parts[url], dict) else ""
        if not str(version).startswith("3."):
            raise Broken("It is not an OpenAPI 3 document.")
        return await asyncio.to_thread(cls, url, parts)

    def resolve(self, node: Any) -> Any:
        """Follow a `$ref`, and merge in the keys beside it. Any other node is returned as it is."""
        from referencing.exceptions import Unresolvable

        for _hop in range(20):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            try:
                target = self._look_up(node["$ref"]).contents
            except (Unresolvable, ValueError, TypeError):
                break
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            node = target | siblings if isinstance(target, dict) else target
        raise ValueError(f"its reference to #{urldefrag(node['$ref']).fragment} leads nowhere")


class SchemaConverter:
    """Converts one operation's schemas. References are inlined, except recursive ones."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._nodes = 0
        self._names: dict[str, str] = {}
        self.definitions: Json = {}

    def convert(self, node: Any, within: tuple[str, ...] = ()) -> Any:
        """Return the JSON Schema for `node`. `within` holds the references that led to it."""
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
    """Rewrite OpenAPI 3.0's own keywords as standard JSON Schema."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    # A boolean `required` is valid only on a parameter, not in a schema.
    if isinstance(schema.get("required"), bool):
        del schema["required"]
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
        # This is probably an MCP server, and its stream would never end.
        if response.content_type == "text/event-stream":
            raise Broken("It is not an OpenAPI 3 document.")
        return await read_at_most(response, LARGEST)


def _parsed(url: str, content: bytes) -> tuple[Any, set[str]]:
    """Parse a document and make its references absolute. Also return the URLs that they name."""
    try:
        root = (
            json.loads(content)
            if content.lstrip(b"\xef\xbb\xbf \r\n\t")[:1] == b"{"
            else _yaml(content)
        )
    except Exception as error:
        raise Broken(f"Its document cannot be read: {' '.join(str(error).split())}") from None
    others = set()
    seen = set()
    waiting = [root]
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
    import yamlcore

    # The loader written in C is avoided, since deep nesting makes it crash the process.
    class Loader(yamlcore.CoreLoader):  # type: ignore[misc]
        """YAML 1.2, as OpenAPI asks. Published documents also use `<<` and repeat keys."""

        flatten_mapping = yaml.SafeLoader.flatten_mapping

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            self.flatten_mapping(node)
            return yaml.BaseLoader.construct_mapping(self, node, deep)

    Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), "<")
    # This lets `<<` appear as an ordinary value too.
    Loader.add_constructor("tag:yaml.org,2002:merge", Loader.construct_scalar)
    return yaml.load(content, Loader)
