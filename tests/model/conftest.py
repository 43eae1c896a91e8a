import contextlib

import pytest

from bot.model.client import Client
from bot.model.wire import Options
from tests.doubles.model import Model
from tests.model.prompts import HELLO
from tools.support.http import Http


@pytest.fixture
def server():
    return Model()


@pytest.fixture
async def connect(world, server):
    """Make a client for `server`, and return a function that asks it."""
    async with contextlib.aclosing(Http()) as http:

        async def connect(api="chat", name="m", path="/v1", key="", **options):
            url = await world.serve(server.app) + path
            client = Client(http, key, api, Options(url, name, **options))

            def ask(prompt=HELLO):
                return client.answer(prompt, ask.previews.append)

            ask.previews, ask.client = [], client
            return ask

        yield connect
