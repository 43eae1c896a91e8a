import json
import os

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from examples.shop.server import make_app
from tests.doubles.model import call
from tools import InvalidArguments
from tools.plugins.openapi import _Operation

DOCUMENT = """
openapi: 3.0.3
components:
  securitySchemes:
    key: {type: apiKey, in: query, name: key}
paths:
  /trees/{id}:
    parameters:
      - $ref: "parts.json#/id"
    put:
      parameters:
        - {name: tags, in: query, schema: {type: array, items: {type: string}}}
        - {name: country, in: query, schema: {enum: [NO, 2026-01-01]}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
        - {name: key, in: query, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema: {$ref: "parts.json#/tree"}
    delete:
      operationId: fell
    post:
      operationId: upload
      requestBody: {content: {multipart/form-data: {}}}
"""
PARTS = {
    "id": {"name": "id", "in": "path", "schema": {"type": "string"}},
    "tree": {
        "type": "object",
        "required": ["made", "height"],
        "properties": {
            "made": {"type": "string", "readOnly": True},
            "height": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "nullable": True},
            "branches": {"type": "array", "items": {"$ref": "#/tree"}},
        },
    },
}


async def test_the_example_shop(world, model, member):
    stock, os.environ["SHOP_TOKEN"] = {"tea": 40}, "shop-0123456789"
    url = await world.serve(make_app("shop-0123456789", stock))
    entry = {"spec": f"{url}/openapi.yaml", "operations": ["*"], "token": "${SHOP_TOKEN}"}
    await world.with_plugins("apis.json", "apis", shop=entry)
    assert '"count": 40' in await member.gets(call("shop__getStock", item="tea"))
    assert "We sell: tea" in await member.gets(call("shop__getStock", item="gin"))
    assert "count: 0 is less" in await member.gets(call("shop__placeOrder", item="tea", count=0))

    model.script(call("shop__placeOrder", item="tea", count=3, email=None))
    card = await member.says("Order tea")
    assert "item: tea\ncount: 3\n\n" in card.text and stock["tea"] == 40
    await member.taps(card, "Approve")
    assert stock["tea"] == 37


@pytest.fixture
async def trees(world):
    (world.home / "trees.yaml").write_text(DOCUMENT)
    (world.home / "parts.json").write_text(json.dumps(PARTS))
    (world.home / "sayso.toml").write_text('[[rules]]\ntool = "trees__*"\ndecide = "none"')
    entry = {"spec": "trees.yaml", "baseUrl": f"{world.web_url}/v2/", "token": "k3y"}
    await world.with_plugins("apis.json", "apis", trees=entry | {"operations": ["PUT *", "upload"]})


async def test_parameters_references_and_keys(world, trees, model, member, admin):
    async def echo(request):
        return web.json_response([request.headers["X-Trace"], await request.json()])

    world.web.pages["/v2/trees/a b?#"] = echo
    body = {"height": None, "branches": [{"height": 2}]}
    arguments = body | {"id": "a b?#", "tags": ["x&y", "z"], "country": "NO", "X-Trace": "7"}
    result = await member.gets(call("trees__put_trees_id", **arguments))
    assert result == f"HTTP 200\n{json.dumps(['7', body])}"
    assert world.web.hits == ["/v2/trees/a%20b%3F%23?tags=x%26y&tags=z&country=NO&key=k3y"]
    assert "trees__fell" not in model.last.tools
    assert "upload is left out: its body is not JSON" in (await admin.says("/plugins")).text

    for bad in (
        {"id": ".."},
        {"id": "1/../../admin"},
        {"id": "%2e%2e"},
        {"Host": "x"},
        {"key": "x"},
        {"X-Trace": "1\r\nA: b"},
        {"branches": [{"height": 0}]},
    ):
        assert "nothing was run" in await member.gets(
            call("trees__put_trees_id", **arguments | bad)
        )
    assert len(world.web.hits) == 1


@pytest.mark.parametrize(
    ("status", "outcome"), [(409, "Error"), (502, "Outcome unknown"), (307, "Outcome unknown")]
)
async def test_only_a_refusal_is_a_failure(world, trees, member, status, outcome):
    world.web.pages["/v2/trees/1"] = web.Response(status=status, headers={"Location": "/elsewhere"})
    assert (await member.gets(call("trees__put_trees_id", id="1", height=1))).startswith(outcome)
    assert len(world.web.hits) == 1


@given(st.text("a./\\%2eEf?#@:;", max_size=12))
def test_no_argument_changes_the_host_or_climbs_the_path(value):
    places = {"id": {"in": "path", "name": "id"}}
    operation = _Operation(
        "get", "http://api.test/v2", "/a/{id}/b", places, {"query": {}, "header": {}}, "", False
    )
    try:
        url = operation.request({"id": value})[0]
    except InvalidArguments:
        return
    assert (url.host, url.parts, url.query_string) == ("api.test", ("/", "v2", "a", value, "b"), "")
    assert value not in ("", ".", "..") and "/" not in value
