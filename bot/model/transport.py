"""Carries the `openai` client's requests over our aiohttp sessions, which know SOCKS proxies."""

from collections.abc import AsyncIterator

import aiohttp
import httpx2

from bot.model.stream import SILENCE_SECONDS
from tools.support.http import Http

TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=SILENCE_SECONDS)
LONGEST_BODY, LONGEST_REFUSAL = 128 << 20, 1 << 20  # Bytes. The rest is not read.


class Transport(httpx2.AsyncBaseTransport):
    def __init__(self, http: Http) -> None:
        self._http = http

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = str(request.url)
        try:
            response = await self._http.to(url).request(
                request.method,
                url,
                headers=request.headers.multi_items(),
                data=await request.aread() or None,
                allow_redirects=False,
                auto_decompress=False,
                timeout=TIMEOUT,
            )
        except Exception as error:
            raise httpx2.ConnectError(str(error) or type(error).__name__) from error
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response)
        )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        left = LONGEST_BODY if self._response.ok else LONGEST_REFUSAL
        try:
            async for chunk in self._response.content.iter_any():
                yield chunk
                if (left := left - len(chunk)) < 0:
                    break
        except (aiohttp.ClientError, OSError) as error:
            raise httpx2.ReadError(str(error) or type(error).__name__) from error

    async def aclose(self) -> None:
        self._response.release()
