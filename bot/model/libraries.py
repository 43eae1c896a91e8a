"""Reaches a model server through OpenAI's or Anthropic's official library.

Both libraries are slow to import, so each is imported only when a server needs it.
"""

import contextlib
import functools
import os
import re
import ssl
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import httpx2
from yarl import URL

from bot.model import Failure, ModelError, errors, stream
from tools.support import descriptors
from tools.support.http import Http, proxy_for, socks_address
from tools.support.redaction import redact

if TYPE_CHECKING:
    import anthropic
    import openai

CONNECT_SECONDS = 15
ANTHROPIC_VERSION = "2023-06-01"


class Library:
    """One library's client for one server. The two libraries have the same shape."""

    maker: str  # Whose format the server must speak.
    models_path: str

    def __init__(self, http: Http, base_url: str, key: str) -> None:
        self._http = http
        self._base_url = base_url
        # Given no key, a library would take one from the environment, whatever the server.
        self._key = key or "none"
        self._client: Any = None

    def _module(self) -> Any:
        raise NotImplementedError

    def _new_client(self) -> Any:
        raise NotImplementedError

    def load(self) -> Any:
        """Return the library's client. The first call imports the library."""
        if self._client is None:
            self._client = self._new_client()
            self._http.on_close(self._client.close)
        return self._client

    async def get(self, path: str) -> Any:
        return (await self.load().get(path, cast_to=httpx2.Response)).json()

    async def open_stream(self, path: str, content: bytes) -> httpx2.Response:
        """Post a JSON body, and return the response unread. The caller must close it."""
        opened = await self.load().post(
            path,
            content=content,
            cast_to=object,
            stream=True,
            stream_cls=self._module().AsyncStream[object],
        )
        response: httpx2.Response = opened.response
        return response

    @contextlib.contextmanager
    def as_model_errors(self) -> Iterator[None]:
        """Turn the errors of the library, the HTTP client and parsing into `ModelError`."""
        try:
            yield
        except self._module().APIStatusError as error:
            raise errors.Refusal(error.status_code, error.body, error.response.headers) from None
        except (self._module().APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            detail = f"The connection failed: {str(cause) or type(cause).__name__}"
            raise ModelError(Failure.UNAVAILABLE, redact(detail)) from None
        except TimeoutError:
            detail = "The server did not answer in time."
            raise stream.Endless(Failure.UNAVAILABLE, detail) from None
        except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
            kind = type(error).__name__
            detail = f"The server's answer is not in {self.maker}'s format ({kind})."
            raise ModelError(Failure.UNAVAILABLE, detail) from error

    def _http_client(self) -> httpx2.AsyncClient:
        """Make the library's HTTP client, with the proxy that the environment names."""
        proxy = proxy_for(URL(self._base_url))
        # The library's aiohttp client needs much less CPU than its usual one, but knows no SOCKS.
        client: type[httpx2.AsyncClient] = self._module().DefaultAioHttpClient
        if proxy and "socks" in proxy.scheme:
            client, proxy = self._module().DefaultAsyncHttpxClient, socks_address(proxy)
        return client(
            proxy=str(proxy) if proxy else None,
            trust_env=False,  # `proxy_for` reads the variables, in the same way for all clients.
            verify=_tls_context(),
            follow_redirects=False,
            # A request that holds one of the slots may need a second connection to ask Ollama.
            limits=httpx2.Limits(
                max_connections=2 * descriptors.for_a_model(), max_keepalive_connections=100
            ),
            timeout=httpx2.Timeout(stream.SILENCE_SECONDS, connect=CONNECT_SECONDS),
            event_hooks={"response": [stream.limit_size]},
        )


class OpenAiLibrary(Library):
    maker = "OpenAI"
    models_path = "/models"

    def _module(self) -> Any:
        import openai

        return openai

    def _new_client(self) -> "openai.AsyncOpenAI":
        import openai

        return openai.AsyncOpenAI(
            api_key=self._key,
            base_url=self._base_url,
            max_retries=0,  # The library would not retry a broken stream, but would a spent quota.
            http_client=self._http_client(),
        )

    async def transcribe(self, model: str, name: str, audio: bytes) -> str:
        client: openai.AsyncOpenAI = self.load()
        transcriptions = client.with_options(max_retries=2).audio.transcriptions
        return (await transcriptions.create(model=model, file=(name, audio))).text


class AnthropicLibrary(Library):
    maker = "Anthropic"
    models_path = "/v1/models?limit=1000"  # A page has only 20 models by default.

    def _module(self) -> Any:
        import anthropic

        return anthropic

    def _new_client(self) -> "anthropic.AsyncAnthropic":
        import anthropic

        # The library sends ANTHROPIC_CUSTOM_HEADERS to any server. They were set for another
        # program and often hold a gateway's secret, so omit them, and restate those that we need.
        lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
        headers: dict[str, Any] = {
            line.partition(":")[0].strip(): anthropic.omit for line in lines if ":" in line
        }
        headers["Authorization"] = f"Bearer {self._key}"
        headers["Content-Type"] = "application/json"
        headers["anthropic-version"] = ANTHROPIC_VERSION
        return anthropic.AsyncAnthropic(
            api_key=self._key,
            # This library's paths begin with /v1, where OpenAI's expects it in the base URL.
            base_url=re.sub(r"(/v1(/messages)?)?/*$", "", self._base_url),
            max_retries=0,
            default_headers=headers,
            open_telemetry=False,
            http_client=self._http_client(),
        )


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Trust the same certificates as our other clients, including those in SSL_CERT_FILE."""
    return ssl.create_default_context()
