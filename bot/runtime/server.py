"""The HTTP side: /healthz, /metrics, and whatever route a platform adds."""

import asyncio
import contextlib
import hmac
from collections.abc import AsyncIterator, Sequence

from aiohttp import web
from yarl import URL

from bot import metrics
from bot.runtime.intake import Intake
from bot.settings import SettingsError
from storage import Store

LARGEST_BODY = 1 << 20
STORE_SECONDS = 3  # Seconds for the store to answer.


def matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


@contextlib.asynccontextmanager
async def listening(
    address: str,
    store: Store,
    intakes: Sequence[Intake],
    metrics_token: str,
    more: Sequence[web.RouteDef],
) -> AsyncIterator[None]:
    async def health(request: web.Request) -> web.Response:
        out = [i.link.platform.title for i in intakes if i.is_stuck() or i.link.refused.is_set()]
        faults = {
            "The store is stuck.": not await store.is_well(STORE_SECONDS),
            "Intake is stuck.": 0 < len(out) == len(intakes),
        }
        found = " ".join(fault for fault, is_there in faults.items() if is_there)
        # A restart would not mend one platform's outage, and would interrupt the others.
        well = f"ok, but out of service: {', '.join(out)}" if out else "ok"
        return web.Response(status=503 if found else 200, text=found or well)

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
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        place = URL(f"//{address}")
        try:
            await web.TCPSite(runner, place.host, place.port).start()
        except OSError as error:
            raise SettingsError(f"SAYSO_LISTEN cannot be used: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
