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
    assert "your id is 11" in (await member.says("/WhoAmI@Sayso_Bot")).text
    assert "/help" in (await member.says("/nonsense")).text
    assert "Sayso" in (await member.says("/start")).text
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
    assert "send_email" in (await member.says("/use nothing at all")).text


async def test_ask_offers_no_tools_and_runs_none(bot, model, member):
    model.script(call("get_current_weather", location="Boston"))
    await member.says("/ask What is rain?")
    assert not any(request.tools for request in model.requests) and not bot.web.hits


async def test_a_stranger_is_told_their_id_once_in_a_while(bot, model, outsider):
    for _ in range(5):
        await outsider.says("Let me in, xyzzy")
    assert len(outsider.sees) == 1 and "99" in outsider.reads
    bot.later = 86400
    assert await outsider.says("/help")
    assert not model.requests and b"xyzzy" not in bot.stored()


async def test_the_admin_link_works_once(world, member, outsider, capsys):
    await world.start(SAYSO_ADMINS="", SAYSO_MEMBERS="")
    await world.settled()
    code = re.search(r"https://t\.me/sayso_bot\?start=([\w-]+)", capsys.readouterr().out)[1]
    await outsider.says("/start guess")
    await member.says(f"/start {code}")
    await outsider.says(f"/start {code}")
    await world.start()
    assert "admin" in (await member.says("/whoami")).text
    assert await outsider.says("/whoami") is None
    assert "t.me" not in capsys.readouterr().out and code.encode() not in world.stored()
