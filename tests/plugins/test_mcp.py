import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.doubles.model import call
from tests.doubles.telegram import TOKEN
from tests.servers.ports import free_port
from tests.world import KEY, until
from tools.plugins.mcp import server

SERVER = str(Path(__file__).parents[1] / "doubles" / "mcp_server.py")


@pytest.fixture
def blog(world):
    return {"command": sys.executable, "args": [SERVER, str(world.home / "posts")]}


def publish(world):
    return next(name for name, t in world.app.policy.tools.items() if t.origin == "posts.publish")


def state(world, name):
    return world.app.policy.toolbox.plugins[name].state


async def test_servers_that_we_did_not_write(world, model, member, tmp_path):
    repository = str(tmp_path / "repository")
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", "init", "-q", repository], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    await world.with_plugins(
        time={"command": sys.executable, "args": ["-m", "mcp_server_time"], "trustReadOnly": True},
        git={
            "command": sys.executable,
            "args": ["-m", "mcp_server_git"],
            "excludeTools": ["*reset"],
        },
    )
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "T21:00" in await member.gets(call("time__convert_time", time="12:00", **zones))
    assert "'time' is a required" in await member.gets(call("time__convert_time", **zones))
    assert "git__git_log" in model.last.tools and "git__git_reset" not in model.last.tools

    model.script(call("git__git_create_branch", repo_path=repository, branch_name="idea"))
    card = await member.says("Branch")
    assert b"idea" not in subprocess.check_output([*git, "branch"])
    await member.taps(card, "Approve")
    assert b"idea" in subprocess.check_output([*git, "branch"])


async def test_a_hint_counts_only_when_it_is_trusted(world, model, member, blog):
    await world.with_plugins(**{"my blog": blog})
    model.script(call(publish(world), text="Hi", url="https://example.net/"))
    card = await member.says("Post")
    assert "⚠" in card.text and not (world.home / "posts").exists()
    await member.taps(card, "Approve")
    assert (world.home / "posts").read_text() == "Hi" and model.last.results == ["Published."]


async def test_pages_changes_errors_pictures_and_secrets(world, model, member, blog):
    os.environ["BLOG_TOKEN"] = "blog-0123456789"
    env = {"GIVEN": "${BLOG_TOKEN}", "COLOUR": "${UNSET:-green}"}
    await world.with_plugins(blog=blog | {"env": env, "trustReadOnly": True})
    seen = await member.gets(call("blog__posts_publish"))
    assert {"GIVEN": "[hidden]", "COLOUR": "green"}.items() <= json.loads(seen).items()
    assert not any(word in seen for word in ("OPENAI", "TELEGRAM", "SAYSO", KEY, TOKEN))
    assert await member.gets(call("blog__fail")) == "Error: Out of ink"
    assert "image.png" in await member.gets(call("blog__picture"))
    assert member.sees[-2].file == ("image.png", b"\x89PNG picture")
    await member.gets(call("blog__grow"))
    await until(lambda: "blog__grown" in world.app.policy.tools)


async def test_a_crash_in_flight_is_unknown_and_the_server_comes_back(
    world, model, member, blog, caplog
):
    await world.with_plugins(blog=blog)
    model.script(call(publish(world), text="crash"))
    card = await member.says("Post")
    await member.taps(card, "Approve")
    assert "unknown" in card.text
    await until(lambda: "The plugin blog is down" in caplog.text)  # It may be back already.
    await until(lambda: state(world, "blog") == "ready")
    assert (world.home / "posts").read_text() == "crash"


async def test_a_call_that_acts_is_not_sent_again_on_request(world, model, member, blog):
    await world.with_plugins(blog=blog)
    model.script(call("blog__insist"))
    card = await member.says("Post")
    await member.taps(card, "Approve")
    assert (world.home / "posts").read_text() == "once"
    assert "unknown" in card.text


async def test_a_request_waits_for_a_slow_server_and_goes_with_a_removed_one(
    world, model, member, blog
):
    await world.with_plugins(blog=blog)
    model.script(call(publish(world), text="Hi"))
    card = await member.says("Post")
    (world.home / "asleep").touch()
    await world.start()
    assert (await member.says("Hello")).text == "OK." and state(world, "blog") == "starting"
    assert (
        await member.taps(card, "Approve") == "The plugin blog is not reachable. The request waits."
    )
    assert card.buttons
    await world.with_plugins()
    await member.taps(card, "Approve")
    assert "Withdrawn" in card.text


async def test_streamable_http_with_headers(world, member, blog):
    port = free_port()
    entry = {
        "url": f"http://127.0.0.1:{port}/mcp",
        "headers": {"X-Team": "blue"},
        "trustReadOnly": True,
    }
    await world.with_plugins(remote=entry)
    assert state(world, "remote") == "down"
    process = await asyncio.create_subprocess_exec(blog["command"], *blog["args"], str(port))
    try:
        await until(lambda: state(world, "remote") == "ready", 90)
        assert await member.gets(call("remote__header")) == "blue"
    finally:
        process.kill()
        await process.wait()
    assert (await member.gets(call("remote__header"))).startswith("Error")
    await until(lambda: state(world, "remote") == "down")


async def test_last_words_are_read_before_a_death_is_reported(world, admin, monkeypatch):
    class Late(threading.Thread):
        """Gets no turn until somebody waits for it."""

        def start(self):
            pass

        def join(self, timeout=None):
            super().start()
            super().join()

    monkeypatch.setattr(server, "threading", SimpleNamespace(Thread=Late))
    await world.with_plugins(
        dying={"command": sys.executable, "args": ["-c", "raise SystemExit('No licence')"]}
    )
    assert "It last said: No licence" in (await admin.says("/plugins")).text


async def test_each_broken_entry_is_named(world, admin):
    await world.with_plugins(
        absent={"command": "no-such-program"},
        dying={"command": sys.executable, "args": ["-c", "raise SystemExit('No licence')"]},
        greedy={"command": "true", "env": {"A": "${OPENAI_API_KEY}"}},
        unset={"command": "true", "args": ["${NOT_SET}"]},
        typo={"command": "true", "args": "one"},
        off={"command": "true", "disabled": True},
    )
    health = (await admin.says("/plugins")).text
    for said in (
        "no-such-program",
        "No licence",
        "own secret",
        "NOT_SET is not set",
        "args: Input",
    ):
        assert said in health
    assert "off" not in health
    (world.home / "mcp.json").write_text('{"mcpServers": {')
    await world.start()
    assert "mcp.json cannot be read" in (await admin.says("/plugins")).text
