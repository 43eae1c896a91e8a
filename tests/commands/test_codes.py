"""The codes of /invite, /link and the first run reach no prompt and no row."""

import re

import pytest

from bot.services import strangers
from tests.world import GROUP


@pytest.mark.parametrize("command", ["/invite 5", "/link"])
async def test_a_code_is_hidden_however_it_comes_back(bot, admin, model, telegram, command):
    message = await admin.says(command)
    code = re.search("[0-9a-f]{20,}", message.text)[0]
    await bot.start()  # A process that did not make the code knows only its hash.
    await admin.replies(message, "How do I use this?")
    await admin.says(message.text, forward_origin={"type": "hidden_user", "sender_user_name": "A"})
    await admin.says(f"Is start%3D{code.upper()}0 right?")
    await admin.uploads("message.txt", message.text, caption="Read this")
    sent = admin.message("Hello")
    telegram.push(message=sent)
    await bot.settled()
    telegram.push(edited_message=sent | {"text": f"Edited {code}"})
    await admin.says("And now?")
    assert "start%3D[hidden]0" in model.last.text
    assert "Edited [hidden]" in model.last.text
    assert code not in model.last.text.lower()

    await admin.at(GROUP).says("/listen on")
    await admin.at(GROUP).says(f"Join with {code}")
    await admin.at(GROUP).asks("What was said?")
    assert "Join with [hidden]" in model.last.text
    assert code.encode() not in bot.stored().lower()


async def test_a_delivered_code_leaves_no_trace(bot, admin):
    code = re.search("[0-9a-f]{20,}", (await admin.says("/invite")).text)[0]
    await admin.says("/whoami")
    assert code.encode() not in bot.stored()


async def test_the_first_admins_code_is_hidden(world, member, model):
    await world.start(SAYSO_ADMINS="")
    await world.settled()
    code = await world.app.store.write(strangers.new_admin_code)
    await member.says(f"What is https://t.me/sayso_bot?start={code} for?")
    assert "start=[hidden] for" in model.last.text
    assert code.encode() not in world.stored()


async def test_what_only_looks_like_a_code_stays(bot, admin, model):
    await admin.says("/invite")
    await admin.says(f"What is commit {'0a' * 20}?")
    assert "0a" * 20 in model.last.text
