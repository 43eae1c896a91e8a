"""A small shop API, described by openapi.yaml.

SHOP_TOKEN=some-secret python examples/shop/server.py
sayso plugins add http://127.0.0.1:8400/openapi.yaml --token-env SHOP_TOKEN
"""

import os
from pathlib import Path

from aiohttp import web


def make_app(token: str, stock: dict[str, int]) -> web.Application:
    def item_for(request: web.Request, name: str) -> str:
        if request.headers.get("Authorization") != f"Bearer {token}":
            raise web.HTTPUnauthorized(text="The token is wrong.")
        if name not in stock:
            raise web.HTTPNotFound(text=f"We sell: {', '.join(stock)}.")
        return name

    async def get_stock(request: web.Request) -> web.Response:
        item = item_for(request, request.match_info["item"])
        return web.json_response({"item": item, "count": stock[item]})

    async def place_order(request: web.Request) -> web.Response:
        order = await request.json()
        item = item_for(request, order["item"])
        if not 0 < order["count"] <= stock[item]:
            raise web.HTTPConflict(text=f"There are {stock[item]} left.")
        stock[item] -= order["count"]
        return web.json_response(order, status=201)

    async def document(request: web.Request) -> web.FileResponse:
        return web.FileResponse(Path(__file__).with_name("openapi.yaml"))

    app = web.Application()
    app.router.add_get("/stock/{item}", get_stock)
    app.router.add_post("/orders", place_order)
    app.router.add_get("/openapi.yaml", document)
    return app


if __name__ == "__main__":
    shop = make_app(os.environ["SHOP_TOKEN"], {"tea": 40, "coffee": 12})
    web.run_app(shop, host="127.0.0.1", port=8400)
