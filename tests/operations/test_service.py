"""Sayso as a system service: its unit file, its logs, SIGTERM and a full disk."""

import asyncio
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doubles.model import Fail, call, mail, never
from tests.doubles.telegram import TOKEN
from tests.world import KEY, until


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="it needs systemd-analyze")
def test_the_systemd_unit_is_valid(tmp_path):
    unit = (Path(__file__).parents[2] / "deploy" / "sayso.service").read_text()
    (tmp_path / "sayso.service").write_text(unit.replace("/opt/sayso", sys.prefix))
    checked = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "sayso.service"], capture_output=True, text=True
    )
    assert checked.returncode == 0 and "sayso" not in checked.stderr, checked.stderr


async def test_json_logs_hold_no_secrets_and_no_messages(world, model, member):
    (world.home / "plugins").mkdir()
    code = "from tools import tool\n@tool(read_only=True)\ndef echo(text): raise ValueError(text)"
    (world.home / "plugins" / "echo.py").write_text(code)
    process = await world.spawn(SAYSO_LOG_FORMAT="JSON")
    model.script(call("echo", text="xyzzy"))
    model.otherwise = lambda request: Fail(400, f"Bad input 'xyzzy' under {KEY}, {TOKEN}")
    member.sends("xyzzy")
    await until(lambda: member.sees)
    process.terminate()
    output = (await process.communicate())[0].decode()
    lines = [json.loads(line) for line in output.splitlines()]
    assert any("ValueError" in line.get("error", "") for line in lines) and "Bad input" in output
    assert not any(secret in output for secret in ("xyzzy", KEY, TOKEN))


async def test_sigterm_finishes_a_mail_and_parks_a_turn(world, model, member, member2, mails):
    process = await world.spawn()
    model.script(mail(), never)
    member.sends("Mail Kim")
    (card,) = await until(lambda: member.cards)
    member2.sends("Think")
    await until(lambda: len(model.requests) == 2)
    world.mailbox.answering.clear()
    member.presses(card, "Approve")
    await until(lambda: mails)
    process.terminate()
    await until(lambda: not world.telegram.polls)
    world.mailbox.answering.set()
    output, _ = await process.communicate()
    assert process.returncode == 0 and b"Traceback" not in output
    await world.start()
    await world.settled()
    assert "Done" in card.text and member2.reads == "OK." and len(mails) == 1


@pytest.mark.own_store
@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
async def test_a_full_disk_confirms_nothing_and_is_recovered_from(world, member):
    process = await world.spawn()
    member.sends("One")
    await until(lambda: member.sees)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, -1))
    update = member.sends("Two")
    await until(lambda: not world.telegram.polls)
    for _attempt in range(3):
        await asyncio.wait_for(process.stdout.readuntil(b"database is unavailable"), 60)
    assert update in world.telegram.unconfirmed and len(member.sees) == 1
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    await until(lambda: len(member.sees) == 2 and not world.telegram.unconfirmed)
