"""Makes one call to an OpenAPI service, and decides whether a failed one may have had an effect."""

import mimetypes
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from tools import Context, File, InvalidArguments, OutcomeUnknown, Result, ToolError
from tools.interface import Arguments
from tools.plugins.openapi import encoding as openapi_encoding
from tools.plugins.openapi.document import Json
from tools.plugins.plugin import PICTURE_TYPES
from tools.support.http import new_session, proxy_for, read_at_most

LARGEST_ANSWER = 20 << 20


@dataclass(frozen=True)
class Operation:
    """How an operation's arguments become a request."""

    method: str
    base: str
    path: str
    # These are the document's parameters, keyed by the tool's argument names.
    places: dict[str, Json]
    # The operator's "header" and "query" values go with every request.
    fixed: dict[str, dict[str, str]]
    media_type: str
    spread: bool  # The body's fields are arguments of their own.
    encoding: Json = field(default_factory=dict)
    read_only: bool = False  # It has no effect, so it is safe to repeat.

    def request(self, arguments: Arguments) -> tuple[URL, dict[str, str], openapi_encoding.Body]:
        """Build the URL, headers and body. Raises `InvalidArguments` for an unsafe value."""
        segments = {}
        query = []
        headers = {}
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
        """Send the request, and turn the response into a result or an error."""
        from w3lib.encoding import resolve_encoding

        response, content = await self._exchange(context, *self.request(arguments))
        status = f"HTTP {response.status}"
        kind = response.content_type
        if response.status < 300 and content and not re.search("^text/|json|xml|yaml", kind):
            file = File(f"answer{mimetypes.guess_extension(kind) or '.bin'}", content)
            return Result(status, [file], pictures=[content] if kind in PICTURE_TYPES else [])
        charset = resolve_encoding(response.charset or "") or "utf-8"
        said = f"{status}\n{content.decode(charset, 'replace')}"
        if response.status < 300 or (response.status == 303 and self.method != "get"):
            return Result(said)
        raise (ToolError if 400 <= response.status < 500 else OutcomeUnknown)(said[:2000])

    async def _exchange(
        self, context: Context, url: URL, headers: dict[str, str], body: openapi_encoding.Body
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Send the request once. The point of no return comes when the connection is made."""
        connected = False
        response = None

        async def on_connection(*_details: object) -> None:
            nonlocal connected
            if not self.read_only:
                # aiohttp connects again to repeat a GET, PUT or DELETE that got no answer.
                if connected:
                    raise OutcomeUnknown("The service hung up without an answer.")
                await context.point_of_no_return()
            connected = True

        trace = aiohttp.TraceConfig()
        trace.on_connection_create_end.append(on_connection)
        trace.freeze()
        try:
            # A new session reuses no connection, so `on_connection` sees every attempt.
            async with new_session(proxy_for(url)) as session:
                session.trace_configs.append(trace)
                async with session.request(
                    self.method, url, headers=headers, data=body, allow_redirects=False
                ) as response:
                    return response, await read_at_most(response, LARGEST_ANSWER)
        except Exception as error:
            if isinstance(error, ToolError | OutcomeUnknown) and response is None:
                raise  # `on_connection` raised this.
            cause = type(error).__name__
            if not connected:
                raise ToolError(
                    f"The service cannot be reached ({cause}), and nothing was done."
                ) from None
            if response is not None and 400 <= response.status < 500:
                return response, b""
            raise OutcomeUnknown(f"The service's answer did not arrive whole ({cause}).") from None
