"""The console's aiohttp application. The pages and Jinja2 are loaded at the first visit."""

import functools
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web

from bot.console.visit import Running

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a browser would send `Origin: null` along with our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}


def application(
    running: Running, open_routes: Sequence[web.RouteDef], largest_body: int
) -> web.Application:
    """Build it. The open routes check their own callers, so `Host` and `Origin` may be any."""

    @functools.cache
    def pages() -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        from bot.console.site import Site

        return Site(running).answer

    async def answer(request: web.Request) -> web.StreamResponse:
        return await pages()(request)

    built = web.Application(client_max_size=largest_body)
    built.add_routes([*open_routes, web.route("*", "/{path:.*}", answer)])
    built.on_response_prepare.append(_add_headers)
    return built


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    # Browsers ignore this header on plain HTTP, and complain of it there.
    if not request.headers.get("Sec-Fetch-Site"):
        del response.headers["Cross-Origin-Opener-Policy"]
