"""The HTTP server for /healthz, /metrics, the platforms' webhooks and the open routes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from aiohttp import web
from yarl import URL

from bot import metrics
from bot.runtime.intake import Intake
from bot.settings import SettingsError
from storage import Store
from tools.support.credentials import matches

LARGEST_BODY = 1 << 20
STORE_SECONDS = 3  # The health check fails if the store takes longer to answer.


@contextlib.asynccontextmanager
async def listening(
    address: str,
    store: Store,
    intakes: Sequence[Intake],
    metrics_token: str,
    more: Sequence[web.RouteDef],
) -> AsyncIterator[None]:
    """Serve HTTP at `address` while the `with` block lasts. `more` holds the other routes."""

    async def health(request: web.Request) -> web.Response:
        out = [
            i.channel.platform.title for i in intakes if i.is_stuck() or i.channel.refused.is_set()
        ]
        faults = []
        if not await store.is_well(STORE_SECONDS):
            faults.append("The store is stuck.")
        if out and len(out) == len(intakes):
            faults.append("Intake is stuck.")
        if faults:
            return web.Response(status=503, text=" ".join(faults))
        # One platform's outage is no failure: a restart would not fix it, and would interrupt the
        # others.
        return web.Response(text=f"ok, but out of service: {', '.join(out)}" if out else "ok")

    async def figures(request: web.Request) -> web.Response:
        if not matches(request.headers.get("Authorization", ""), f"Bearer {metrics_token}"):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        body = await asyncio.wait_for(store.read(metrics.exposition), 10)
        return web.Response(body=body, content_type="text/plain", charset="utf-8")

    application = web.Application(client_max_size=LARGEST_BODY)
    application.add_routes([web.get("/healthz", health), *more])
    if metrics_token:
        metrics.enable()
        application.router.add_get("/metrics", figures)
    async with running(application) as runner:
        if fault := await listen(runner, address):
            raise SettingsError(f"SAYSO_LISTEN cannot be used: {fault}")
        yield


@contextlib.asynccontextmanager
async def running(application: web.Application) -> AsyncIterator[web.AppRunner]:
    """Run an application, as yet on no port. No request is logged, as its URL may be secret."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()


async def listen(runner: web.AppRunner, address: str) -> str:
    """Begin to serve at `address`. Return why that failed, or an empty string."""
    place = URL(f"//{address}")
    site = web.TCPSite(runner, place.host, place.port)
    try:
        await site.start()
    except OSError as error:
        await site.stop()
        return str(error.strerror or error)
    return ""
