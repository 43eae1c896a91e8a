"""A real Synapse on loopback, people on it, and a relay to it that can fail.

One server lasts for the whole session, so each test registers people of its own.
"""

import asyncio
import atexit
import base64
import functools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path
from urllib.parse import quote, urlencode

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from tests.servers.ports import free_port

PASSWORD = "test-password-0123456789"
UNLIMITED = {"per_second": 1000, "burst_count": 1000}
CONFIG = {
    "server_name": "localhost",
    "report_stats": False,
    "trusted_key_servers": [],
    "federation_domain_whitelist": [],
    "enable_registration": True,
    "enable_registration_without_verification": True,
    "macaroon_secret_key": "test",
    "bcrypt_rounds": 4,
    "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
    "rc_message": UNLIMITED,
    "rc_registration": UNLIMITED,
    "rc_room_creation": UNLIMITED,
    "rc_login": {"address": UNLIMITED},
    "rc_joins": {"local": UNLIMITED},
    "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), UNLIMITED),
}


@functools.cache
def url():
    """The server's address. The first call starts it."""
    if not (python := os.environ.get("TEST_SYNAPSE_PYTHON")):
        pytest.skip("TEST_SYNAPSE_PYTHON names no Python that has matrix-synapse. See .ci/servers.")
    home = Path(tempfile.mkdtemp(prefix="synapse-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    port = free_port()
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    own = {
        "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        "signing_key": "ed25519 test " + base64.b64encode(os.urandom(32)).decode().rstrip("="),
        "media_store_path": str(home / "media"),
    }
    (home / "config.yaml").write_text(json.dumps(CONFIG | own))
    with (home / "log").open("wb") as log:
        command = [python, "-I", "-m", "synapse.app.homeserver", "-c", "config.yaml"]
        process = subprocess.Popen(command, cwd=home, env={}, stdout=log, stderr=log)
    atexit.register(lambda: (process.kill(), process.wait()))
    deadline = time.monotonic() + 120
    while True:
        assert process.poll() is None, (home / "log").read_text()[-2000:]
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return f"http://127.0.0.1:{port}"
        except OSError:
            assert time.monotonic() < deadline, "Synapse did not start."
            time.sleep(0.1)


class Account:
    """Does what a chat app does, without encryption. Each call waits for its answer."""

    def __init__(self, name):
        self.token, name = "", f"{name}-{uuid.uuid4().hex[:8]}"
        body = {"username": name, "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
        made = self.call("POST", "register", body=body)
        self.id, self.token, self.device = made["user_id"], made["access_token"], made["device_id"]

    def call(self, method, *path, body=None, **query):
        steps = "/".join(quote(step, safe="") for step in path)
        request = urllib.request.Request(
            f"{url()}/_matrix/client/v3/{steps}?{urlencode(query)}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self.token}"} if self.token else {},
            method=method,
        )
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)

    def make_room(self, *invited, **options):
        body = {"preset": "private_chat", "invite": [one.id for one in invited]} | options
        return self.call("POST", "createRoom", body=body)["room_id"]

    def invite(self, room, other):
        self.call("POST", "rooms", room, "invite", body={"user_id": other.id})

    def join(self, room):
        self.call("POST", "rooms", room, "join", body={})

    def members(self, room):
        return self.call("GET", "rooms", room, "joined_members")["joined"]

    def send(self, room, content, kind="m.room.message"):
        path = "rooms", room, "send", kind, uuid.uuid4().hex
        return self.call("PUT", *path, body=content)["event_id"]

    def say(self, room, text, **more):
        return self.send(room, {"msgtype": "m.text", "body": text} | more)

    def react(self, room, event_id, key):
        relation = {"rel_type": "m.annotation", "event_id": event_id, "key": key}
        return self.send(room, {"m.relates_to": relation}, "m.reaction")

    def events(self, room, **query):
        return self.call("GET", "rooms", room, "messages", dir="f", limit=1000, **query)["chunk"]

    def read(self, room, author):
        """The content of each of the author's messages as it now stands, by event id."""
        return as_edited(event for event in self.events(room) if event["sender"] == author.id)


def as_edited(events):
    messages = {}
    for event in events:
        content = event["content"]
        if "m.new_content" in content:
            messages[content["m.relates_to"]["event_id"]] = content["m.new_content"]
        elif event["type"] == "m.room.message" and content:
            messages[event["event_id"]] = content
    return messages


class Relay:
    """Stands between Sayso and Synapse."""

    def __init__(self):
        self.paths = []
        self.since = None  # Of the latest sync.
        self.refusal = None  # The status and the body with which the next send is answered.
        self.withheld = None  # If an event: set when Synapse has a send, whose answer never comes.
        self.bars_new_rooms = False
        self.app = web.Application(client_max_size=64 << 20)
        self.app.router.add_route("*", "/{path:.*}", self._pass_on)
        self._url = url()

    async def _pass_on(self, request):
        self.paths.append(request.path)
        self.since = request.query.get("since", self.since)
        if self.bars_new_rooms and request.path.endswith("/createRoom"):
            return web.json_response({"errcode": "M_FORBIDDEN"}, status=403)
        is_send = "/send/" in request.path
        if is_send and self.refusal:
            (status, body), self.refusal = self.refusal, None
            return web.json_response(body, status=status)
        headers = {
            k: v for k, v in request.headers.items() if k in ("Authorization", "Content-Type")
        }
        target, body = URL(self._url + request.raw_path, encoded=True), await request.read()
        async with aiohttp.request(request.method, target, data=body, headers=headers) as real:
            answer = await real.read()
        if is_send and self.withheld and not self.withheld.is_set():
            self.withheld.set()
            await asyncio.Event().wait()
        return web.Response(status=real.status, body=answer, content_type=real.content_type)
