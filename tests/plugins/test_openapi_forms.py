import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tools import Context
from tools.plugins.openapi.encoding import FORM, MULTIPART
from tools.plugins.openapi.plugin import OpenApiPlugin
from tools.plugins.plugin import Broken


async def sent(home, method, kind, fields, arguments, **more):
    """The media type and the fields that a real server reads."""

    async def echo(request):
        form = await request.post()
        pairs = [[k, v if isinstance(v, str) else v.decode()] for k, v in form.items()]
        return web.json_response([request.content_type if request.body_exists else None, pairs])

    body = {"content": {kind: {"schema": {"type": "object", "properties": fields}} | more}}
    paths = {"/": {method: {"requestBody": body}}}
    (home / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    app = web.Application()
    app.router.add_route("*", "/", echo)
    async with TestServer(app) as server:
        entry = {"spec": "api.json", "baseUrl": str(server.make_url("/")), "operations": ["*"]}
        await (plugin := OpenApiPlugin("api", entry, home)).connect()
        (tool,) = plugin.tools
        result = await tool.run(Context(None, 1, None), tool.validate(arguments))
    return json.loads(result.text.partition("\n")[2])


async def test_a_get_sends_no_empty_form(tmp_path):
    assert await sent(tmp_path, "get", FORM, {}, {}) == [None, []]


@pytest.mark.parametrize("kind", [FORM, MULTIPART])
async def test_a_forms_fields(tmp_path, kind):
    arguments = {"a": "é&b=1", "tags": ["x", "y"], "items": [{"on": True}], "data": {"k": 1}}
    fields = {name: {} for name in arguments}
    encoding = {"items": {"style": "deepObject", "explode": True}}
    assert await sent(tmp_path, "post", kind, fields, arguments, encoding=encoding) == [
        kind,
        [
            ["a", "é&b=1"],
            ["tags", "x"],
            ["tags", "y"],
            ["items[0][on]", "true"],
            ["data", '{"k": 1}'],
        ],
    ]


async def test_an_upload_is_left_out(tmp_path):
    with pytest.raises(Broken, match="needs a file for scan"):
        await sent(tmp_path, "post", MULTIPART, {"scan": {"format": "binary"}}, {})


@pytest.mark.parametrize("named_by", ["path", "operation"])
async def test_an_operations_own_server_is_asked_and_any_charset_is_read(tmp_path, named_by):
    async def answer(request):
        headers = {"Content-Type": "text/plain; charset=utf8mb4"}
        return web.Response(body=f"{request.path} é".encode(), headers=headers)

    app = web.Application()
    app.router.add_post("/{rest:.*}", answer)
    async with TestServer(app) as server:
        usual, own = ({"servers": [{"url": str(server.make_url(p))}]} for p in ("/v1", "/v2"))
        paths = {"/a": own | {"post": {}} if named_by == "path" else {"post": own}, "x-made": 1}
        (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths} | usual))
        plugin = OpenApiPlugin("api", {"spec": "api.json", "operations": ["*"]}, tmp_path)
        await plugin.connect()
        result = await plugin.tools[0].run(Context(None, 1, None), {})
    assert result.text == "HTTP 200\n/v2/a é"


async def test_loosely_written_schemas_leave_no_operation_out(tmp_path):
    shape = {"required": True, "properties": {"a": {"type": "string"}}}
    about = {
        "parameters": [{"name": "q", "in": "query", "schema": True}],
        "requestBody": {"content": {"application/json": {"schema": shape}}},
    }
    document = {"openapi": "3.1.0", "paths": {"/": {"post": about}}}
    (tmp_path / "api.json").write_text(json.dumps(document))
    entry = {"spec": "api.json", "baseUrl": "http://api.test", "operations": ["*"]}
    await (plugin := OpenApiPlugin("api", entry, tmp_path)).connect()
    assert plugin.tools[0].validate({"q": 1, "a": "x"}) == {"q": 1, "a": "x"}
