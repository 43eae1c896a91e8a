"""`sayso ask`, `sayso keys`, and piped `sayso chat`."""

import asyncio
import json
import re

from bot.services import script_questions
from storage import requests, turns
from tests.doubles.model import Fail, call, mail, never, say
from tests.world import ADMIN, MEMBER, until


def last_line(output):
    """On a busy machine, a warning on standard error may come before it."""
    return output.splitlines()[-1]


async def test_several_ask_at_once_with_no_bot_and_the_bot_later_runs_their_request(
    world, model, admin, mails
):
    def answer(request):
        return say("A \x1b[2J disk.") if "sda1" in request.text else mail()

    model.otherwise = answer
    told, asked = await asyncio.gather(
        world.command("ask", "What", "broke?", typed="ok\n/approve 1\nsda1 is full\n"),
        world.command("ask", "--json", "Mail Kim"),
    )
    assert (told[0], last_line(told[1])) == (0, "A \ufffd[2J disk.")
    assert asked[0] == 0
    assert json.loads(last_line(asked[1]))["requests"] == [{"number": 1, "tool": "send_email"}]
    assert len(model.requests) == 2
    assert any("> sda1 is full" in request.text for request in model.requests)

    model.otherwise = say("It went.")
    await world.start()
    await world.settled()
    assert not mails
    await admin.taps(await admin.says("/pending"), "Approve")
    assert len(mails) == 1
    assert admin.sees[-1].text.endswith("It went.")


async def test_ask_runs_its_own_turn_beside_a_bot_and_exits_1_on_a_failure(bot, model, member):
    async def after_the_bot_has_worked(request):
        model.script(say("Hello, Mia."), say("It is 4."))
        await member.says("Hello")
        return call("calculate", expression="2+2")

    model.script(after_the_bot_has_worked)
    code, output = await bot.command("ask", "--json", "Two and two?")
    assert (code, json.loads(last_line(output))) == (0, {"answer": "It is 4.", "requests": []})
    assert len(model.requests) == 3
    model.otherwise = Fail(401)
    code, output = await bot.command("ask", "Hello")
    assert code == 1
    assert "refused my API key" in output


async def test_the_bot_takes_over_from_an_ask_that_was_killed(bot, model):
    model.script(never)
    process = await bot.spawn("ask", "Hello")
    await until(lambda: model.requests)
    process.kill()
    await process.wait()
    store = bot.app.store
    await script_questions.take_over_abandoned(store)
    bot.later = 3600
    await script_questions.take_over_abandoned(store)
    assert not await store.read(turns.open_in)
    assert len(model.requests) == 1


async def test_keys_are_added_listed_and_revoked(bot):
    for person in (ADMIN, MEMBER):
        code, output = await bot.command("keys", "add", "laptop", "--for", str(person))
        (key,) = re.findall(r"sayso-\w{48}", output)
        assert key.encode() not in bot.stored()
    code, output = await bot.command("keys", "revoke", "laptop")
    assert (code, output.split(". ")[-1]) == (1, "Say whose, with --for.\n")
    await bot.command("keys", "revoke", "laptop", "--for", str(ADMIN))
    code, output = await bot.command("keys", "list")
    assert [line.split("\t")[:2] for line in output.splitlines()] == [["laptop", str(MEMBER)]]
    events = [row.event for row in await bot.audited()]
    assert events == ["key added", "key added", "key revoked"]


async def test_piped_chat_decides_nothing_and_gives_nobody_a_right(bot, model, mails):
    model.script(mail())
    commands = ["/approve", "/approve all 1", "/deny 1", "/edit 1", "/promote 99", "/link"]
    typed = "\n".join(["Mail kim@example.org", "y", *commands, "/whoami", ""])
    code, output = await bot.command("chat", typed=typed)
    assert code == 0
    assert output.count("Piped input cannot use that command.") == len(commands)
    assert "from a script" in output
    assert "your role is admin" in output
    assert len(await bot.app.store.read(requests.pending)) == 1
    assert not mails
