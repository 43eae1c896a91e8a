import re

from tests.doubles.model import call
from tests.world import until


async def test_help_lists_the_menu(bot, member, telegram, model):
    listed = (await member.says("/help")).tappable
    menus = await until(lambda: telegram.called("setMyCommands"))
    menu = [f"/{entry['command']}" for entry in menus[0]["commands"]]
    assert {"/new", "/tools", "/whoami", "/pending", "/approve", "/deny", "/use", "/ask"} <= set(
        listed
    )
    assert set(listed) | {"/start"} >= set(menu) and not model.requests


async def test_commands_as_people_type_them(bot, member):
    assert (
        await member.says("/WhoAmI@Sayso_Bot")
    ).text == "Mia: your id is 11, and your role is member."
    assert (await member.says("/nonsense")).text.startswith("I do not know that command. /help")
    assert (await member.says("/start")).text.startswith("Hello, I am Sayso.")
    assert (await member.says("/etc/hosts is what?")).text == "OK."


async def test_new_waits_its_turn_and_clears_the_history(bot, model, member):
    member.sends("Old secret")
    member.sends("/new")
    await member.says("Fresh")
    assert [m.text for m in member.sees] == ["OK.", "This is a fresh conversation.", "OK."]
    assert "secret" not in model.last.text and "/new" not in model.last.text


async def test_tools_says_what_each_needs(bot, member):
    text = (await member.says("/tools")).text
    assert "get_current_weather (runs at once)" in text and "send_email (needs your yes)" in text


async def test_use_forces_the_first_call_only(bot, model, member):
    model.script(call("get_current_weather", location="Boston"))
    await member.says("/use Get_Current_Weather Boston")
    first, second = model.requests
    assert first.body["tool_choice"]["function"]["name"] == "get_current_weather"
    assert "tool_choice" not in second.body
    usage, names = (await member.says("/use nothing at all")).text.split("\nThe tools are: ")
    assert usage == "Write it like this: /use <tool> <request>"
    assert "send_email" in names


async def test_ask_offers_no_tools_and_runs_none(bot, model, member):
    model.script(call("get_current_weather", location="Boston"))
    await member.says("/ask What is rain?")
    assert not any(request.tools for request in model.requests) and not bot.web.hits


async def test_a_stranger_is_told_their_id_once_in_a_while(bot, model, outsider):
    for _ in range(5):
        await outsider.says("Let me in, xyzzy")
    told = "This assistant is private, and an admin must let you in. Your id is 99."
    assert outsider.reads == told
    bot.later = 86400
    assert (await outsider.says("/help")).text == told
    assert not model.requests and b"xyzzy" not in bot.stored()


async def test_the_admin_link_works_once(world, member, outsider, capsys):
    await world.start(SAYSO_ADMINS="", SAYSO_MEMBERS="")
    await world.settled()
    code = re.search(r"https://t\.me/sayso_bot\?start=([\w-]+)", capsys.readouterr().out)[1]
    await outsider.says("/start guess")
    await member.says(f"/start {code}")
    await outsider.says(f"/start {code}")
    await world.start()
    assert (await member.says("/whoami")).text == "Mia: your id is 11, and your role is admin."
    assert await outsider.says("/whoami") is None
    assert "t.me" not in capsys.readouterr().out and code.encode() not in world.stored()
