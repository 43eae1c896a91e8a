import json
import os

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from examples.shop.server import make_app
from tests.doubles.model import call
from tools import InvalidArguments
from tools.plugins.entries import ApiEntry, parse
from tools.plugins.openapi.call import Operation
from tools.plugins.openapi.document import Document, SchemaConverter
from tools.plugins.plugin import Broken
from tools.support import redaction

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
      requestBody: {content: {image/png: {}}}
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
    assert "We sell: tea" in await member.gets(
        call("shop__getStock", item="gin"), saying="Any gin?"
    )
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
    assert (
        "upload is left out: its body is neither JSON nor a form"
        in (await admin.says("/plugins")).text
    )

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
    operation = Operation(
        "get", "http://api.test/v2", "/a/{id}/b", places, {"query": {}, "header": {}}, "", False
    )
    try:
        url = operation.request({"id": value})[0]
    except InvalidArguments:
        return
    assert (url.host, url.parts, url.query_string) == ("api.test", ("/", "v2", "a", value, "b"), "")
    assert value not in ("", ".", "..") and "/" not in value


async def load(folder, text):
    (folder / "api.yaml").write_text(f"openapi: 3.1.0\n{text}")
    return await Document.load((folder / "api.yaml").as_uri())


async def test_yaml_is_read_as_version_1_2(tmp_path):
    document = await load(
        tmp_path, "a: [NO, on, 12:30, 010, 1e3, 1_000, =, <<, 2026-01-01, true, ~]"
    )
    assert document.root["a"] == ["NO", "on", "12:30", 10, 1000, "1_000", "=", "<<", "2026-01-01", True, None]  # fmt: skip


async def test_yaml_may_merge_and_repeat_keys(tmp_path):
    document = await load(tmp_path, "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3, z: 4, z: 5}")
    assert document.root["b"] == {"x": 1, "y": 3, "z": 5}


async def test_a_reference_may_be_escaped_and_may_recur(tmp_path):
    document = await load(
        tmp_path, "a: {$ref: '#/b~1%7Bc%7D/0'}\nb/{c}: [{items: {$ref: '#/b~1%7Bc%7D/0'}}]"
    )
    converter = SchemaConverter(document)
    assert converter.convert(document.root["a"]) == {"items": {"$ref": "#/$defs/d0"}}
    assert converter.definitions == {"d0": {"items": {"$ref": "#/$defs/d0"}}}


@pytest.mark.parametrize("reference", ["#/missing", "#/a", "#/openapi/x", "#name", "{web}/b.json"])
async def test_a_reference_that_leads_nowhere_fetches_nothing(world, tmp_path, reference):
    document = await load(tmp_path, f"a: {{$ref: '{reference.format(web=world.web_url)}'}}")
    with pytest.raises(ValueError, match="leads nowhere"):
        document.resolve(document.root["a"])
    assert not world.web.hits


def test_an_entry_cannot_use_a_platform_s_token_that_sayso_uses(monkeypatch):
    monkeypatch.setenv("USED_BOT_TOKEN", "used-by-sayso-0123")
    monkeypatch.setenv("SPARE_BOT_TOKEN", "left-to-plugins-0123")
    redaction.guard("used-by-sayso-0123")
    with pytest.raises(Broken, match="USED_BOT_TOKEN is Sayso's own secret"):
        parse(ApiEntry, {"spec": "a", "token": "${USED_BOT_TOKEN}"})
    for _reload in range(2):
        entry = parse(ApiEntry, {"spec": "a", "token": "${SPARE_BOT_TOKEN}"})
        assert entry.token == "left-to-plugins-0123"
