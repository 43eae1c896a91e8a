import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tools import Context
from tools.plugins.openapi import OpenApiPlugin
from tools.plugins.openapi_encoding import FORM, MULTIPART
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
