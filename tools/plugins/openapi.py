"""An OpenAPI service's chosen operations, as tools."""

import asyncio
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin

import aiohttp
from yarl import URL

from tools import Context, File, InvalidArguments, OutcomeUnknown, Result, Tool, ToolError
from tools.declare_json import from_schema
from tools.interface import Arguments
from tools.plugins import entries, identity, openapi_encoding
from tools.plugins.entries import ApiEntry
from tools.plugins.names import safe_names, title_of
from tools.plugins.openapi_document import Document, Json, SchemaConverter
from tools.plugins.plugin import PICTURE_TYPES, Broken, Plugin
from tools.support.http import new_session, proxy_for, read_at_most

METHODS = ("get", "post", "put", "patch", "delete")
LARGEST_ANSWER = 20 << 20
# These decide where a request goes and as whom, so no argument may set them.
NOT_FOR_THE_MODEL = re.compile(
    r"host|authorization|cookie|accept|content-.*|transfer-encoding|proxy-.*|(x-)?forwarded.*|"
    r"x-(http-)?method.*|x-(original|rewrite)-url"
)


class OpenApiPlugin(Plugin):
    kind = entries.OPENAPI

    def __init__(self, name: str, written: Any, home: Path) -> None:
        super().__init__(name)
        self._written, self._home = written, home

    async def connect(self) -> None:
        entry = entries.parse(ApiEntry, self._written)
        if "include_tools" not in entry.model_fields_set:
            raise Broken('Choose its "operations": a list of their ids, or ["*"].')
        local = (self._home / Path(entry.spec).expanduser()).as_uri()
        document = await Document.load(entry.spec if "://" in entry.spec else local)
        service = _Service(self.name, document, entry, identity.of_service(self._written))
        chosen = {
            name: rest
            for name, *rest in _operations(document)
            if entry.wants(name, f"{rest[0].upper()} {rest[1]}")
        }
        tools, remarks = [], entry.remarks()
        for safe, (name, (method, path, about)) in zip(
            safe_names(f"{self.name}__", [*chosen]), chosen.items(), strict=True
        ):
            try:
                tools.append(await asyncio.to_thread(service.tool, safe, name, method, path, about))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                remarks.append(f"{name} is left out: {error}.")
        if not tools:
            raise Broken(" ".join(remarks) or "None of its operations was chosen.")
        self.offer(tools, " ".join(remarks))


def _operations(document: Document) -> Iterator[tuple[str, Any, Any, Any]]:
    for path, item in document.root.get("paths", {}).items():
        item = document.resolve(item)
        for method in (method for method in METHODS if method in item):
            about = item[method] | {
                "parameters": [*item.get("parameters", ()), *item[method].get("parameters", ())]
            }
            name = about.get("operationId") or "_".join([method, *re.findall(r"\w+", path)])
            yield str(name), method, path, about


def _body_shape(method: str, body: Json, converter: SchemaConverter) -> tuple[str, Json]:
    """The media type and schema of a request's body. The type is "" if none is to be sent."""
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


class _Service:
    def __init__(
        self, plugin: str, document: Document, entry: ApiEntry, depends_on: dict[str, str]
    ) -> None:
        self._plugin = plugin
        self._document, self._entry, self._depends_on = document, entry, depends_on
        server = (document.root.get("servers") or [{"url": "/"}])[0]
        defaults = {name: about["default"] for name, about in server.get("variables", {}).items()}
        self.base = (
            entry.base_url or urljoin(document.url, server["url"].format(**defaults))
        ).rstrip("/")
        if not re.match(r"https?://[^/?#]+[^?#]*$", self.base):
            raise Broken('Its document names no server. Give the entry a "baseUrl".')

    def tool(self, safe: str, name: str, method: str, path: str, about: Json) -> Tool:
        if not path.startswith("/"):
            raise ValueError("its path does not begin with /")
        fixed, converter = self._credentials(about), SchemaConverter(self._document)
        places: dict[str, Json] = {}
        properties, required = {}, []
        listed = map(self._document.resolve, about["parameters"])
        for (where, theirs), parameter in {(p["in"], p["name"]): p for p in listed}.items():
            taken = theirs.lower() in map(str.lower, fixed.get(where, ()))
            if (
                taken
                or where == "cookie"
                or (where == "header" and NOT_FOR_THE_MODEL.fullmatch(theirs.lower()))
            ):
                continue
            ours = f"{where}_{theirs}" if theirs in places or theirs == "body" else theirs
            places[ours] = parameter
            note = {"description": parameter["description"]} if "description" in parameter else {}
            properties[ours] = converter.convert(parameter.get("schema", {})) | note
            required += [ours] if parameter.get("required") or where == "path" else []
        if set(re.findall(r"{(.*?)}", path)) - {
            p["name"] for p in places.values() if p["in"] == "path"
        }:
            raise ValueError("its path has a parameter that it does not declare")
        body = self._document.resolve(about.get("requestBody")) or {}
        media_type, shape = _body_shape(method, body, converter)
        spread = False
        if media_type:
            # A plain object's fields become arguments, which makes for a card that reads well.
            fields = shape.get("properties", {})
            plain = not set(shape) - {
                "type",
                "properties",
                "required",
                "description",
                "additionalProperties",
            }
            spread = bool(
                plain
                and fields
                and not shape.get("additionalProperties")
                and not set(fields) & set(places)
            )
            properties |= fields if spread else {"body": shape}
            required += (
                shape.get("required", []) if spread else ["body"] * bool(body.get("required"))
            )
        schema = {"properties": properties, "required": required, "additionalProperties": False}
        encoding = body["content"][media_type].get("encoding", {}) if media_type else {}
        operation = _Operation(method, self.base, path, places, fixed, media_type, spread, encoding)
        return from_schema(
            safe,
            " ".join(filter(None, map(about.get, ("summary", "description")))),
            schema | ({"$defs": converter.definitions} if converter.definitions else {}),
            operation.run,
            check=operation.request,
            title=title_of(self._plugin, name, about.get("summary")),
            read_only=method == "get",
            origin=f"{method} {self.base.rpartition('@')[2]}{path}",
            marks_point_of_no_return=method != "get",
            depends_on=self._depends_on
            | {"base": identity.plain(self.base), "method": method, "path": path},
            **self._entry.options(name, f"{method.upper()} {path}", destructive=method == "delete"),
        )

    def _credentials(self, about: Json) -> dict[str, dict[str, str]]:
        """The token goes where the document says; by default it is a bearer token."""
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


@dataclass(frozen=True)
class _Operation:
    method: str
    base: str
    path: str
    places: dict[str, Json]
    fixed: dict[str, dict[str, str]]
    media_type: str
    spread: bool
    encoding: Json = field(default_factory=dict)

    def request(self, arguments: Arguments) -> tuple[URL, dict[str, str], openapi_encoding.Body]:
        segments, query, headers = {}, [], {}
        for ours, parameter in self.places.items():
            if (value := arguments.get(ours)) is None:
                continue
            if parameter["in"] == "query":
                query += openapi_encoding.query(parameter, value)
            elif not (text := openapi_encoding.text(value)).isprintable():
                raise InvalidArguments(f"{ours} cannot hold control characters")
            elif parameter["in"] == "header":
                headers[parameter["name"]] = text
            elif not text or re.search(r"[/\\]|^\.\.?(;|$)", unquote(unquote(text))):
                raise InvalidArguments(f"{ours} must be one plain part of a path")
            else:
                segments[parameter["name"]] = quote(text, safe="")
        path = re.sub(
            r"{(.*?)}", lambda found: segments.get(found[1], ""), quote(self.path, safe="/{}:@%=,$")
        )
        url = URL(str(URL(self.base)).rstrip("/") + path, encoded=True)
        url = url.with_query([*query, *self.fixed["query"].items()])
        fields = {name: value for name, value in arguments.items() if name not in self.places}
        if not self.spread and "body" not in fields:
            return url, headers | self.fixed["header"], None
        content = fields if self.spread else fields["body"]
        about_body, body = openapi_encoding.body(self.media_type, self.encoding, content)
        return url, headers | self.fixed["header"] | about_body, body

    async def run(self, context: Context, arguments: Arguments) -> Result:
        response, content = await self._exchange(context, *self.request(arguments))
        status, kind = f"HTTP {response.status}", response.content_type
        if response.status < 300 and content and not re.search("^text/|json|xml|yaml", kind):
            file = File(f"answer{mimetypes.guess_extension(kind) or '.bin'}", content)
            return Result(status, [file], pictures=[content] if kind in PICTURE_TYPES else [])
        said = f"{status}\n{content.decode(response.charset or 'utf-8', 'replace')}"
        if response.status < 300 or (response.status == 303 and self.method != "get"):
            return Result(said)
        raise (ToolError if 400 <= response.status < 500 else OutcomeUnknown)(said[:2000])

    async def _exchange(
        self, context: Context, url: URL, headers: dict[str, str], body: openapi_encoding.Body
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Send the request once. Its point of no return is when the connection stands."""
        connected, response = False, None

        async def on_connection(*_details: object) -> None:
            nonlocal connected
            if self.method != "get":
                # aiohttp connects again to repeat a PUT or a DELETE that got no answer.
                if connected:
                    raise OutcomeUnknown("The service hung up without an answer.")
                await context.point_of_no_return()
            connected = True

        trace = aiohttp.TraceConfig()
        trace.on_connection_create_end.append(on_connection)
        trace.freeze()
        try:
            # A session of its own, so that every attempt makes a new connection.
            async with new_session(proxy_for(url)) as session:
                session.trace_configs.append(trace)
                async with session.request(
                    self.method, url, headers=headers, data=body, allow_redirects=False
                ) as response:
                    return response, await read_at_most(response, LARGEST_ANSWER)
        except Exception as error:
            if isinstance(error, ToolError | OutcomeUnknown) and response is None:
                raise  # From on_connection.
            cause = type(error).__name__
            if not connected:
                raise ToolError(
                    f"The service cannot be reached ({cause}), and nothing was done."
                ) from None
            if response is not None and 400 <= response.status < 500:
                return response, b""
            raise OutcomeUnknown(f"The service's answer did not arrive whole ({cause}).") from None
