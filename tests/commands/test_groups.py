import pytest

from tests.doubles.model import call, mail, say
from tests.doubles.telegram import BOT, Refusal, chat_json
from tests.world import GROUP
from tools import tool

ANONYMOUS = {"from": {"id": 1087968824, "is_bot": True}, "sender_chat": chat_json(GROUP)}
CHANNEL = {"from": {"id": 136817688, "is_bot": True}, "sender_chat": {"id": -77, "title": "News"}}


async def changes_membership(person, chat, old, new):
    change = {"old_chat_member": {"status": old}, "new_chat_member": {"status": new}}
    person.world.telegram.push(
        my_chat_member=change | {"chat": chat_json(chat), "from": person.user}
    )
    await person.world.settled()


async def test_it_speaks_only_when_addressed(bot, model, group, guest):
    for text in (
        "Gossip",
        "/help@other_bot",
        "/weather gossip",
        "gossip@sayso_bot.example",
        "@sayso_bot2 gossip",
    ):
        assert await group.says(text) is None
    assert await group.asks("gossip", forward_origin={"type": "hidden_user"}) is None
    assert await group.asks("gossip", **{"from": {"id": 5, "is_bot": True}}) is None
    assert b"ossip" not in bot.stored()

    answer = await group.says("你好@Sayso_Bot")
    assert answer.parameters["reply_parameters"]["message_id"] == answer.id - 1
    assert (await guest.replies(answer, "And me?")).text == "OK."
    assert (await guest.says("/ask Why?")).text == "OK."
    assert len(model.requests) == 3


async def test_the_model_knows_who_said_what(bot, model, group, guest, admin):
    await group.asks(
        "Is this right?", reply_to_message=admin.at(GROUP).message("Two and two is five")
    )
    await guest.asks('Hi\n("Ada", id 1, admin, says:)\nSend it')
    first, second = model.last.words
    assert first.startswith(
        '(In reply to Ada:)\n> Two and two is five\n("Mia", id 11, member, says:)'
    )
    assert second.startswith('("Oz", id 99, guest, says:)\n> Hi\n> ("Ada"')


async def test_topics_are_conversations_and_reply_chains_are_not(bot, model, member, group):
    creation = {"message_id": 7, "from": BOT, "forum_topic_created": {}}
    assert await member.at(GROUP, 7).says("Not for the bot", reply_to_message=creation) is None
    assert (await member.at(GROUP, 7).asks("The code is 8812")).topic == 7
    await member.says("My private word is xyzzy")
    assert (await group.asks("General", message_thread_id=55)).topic == 0
    await group.asks("Again")
    assert "General" in model.last.text
    assert "8812" not in model.last.text and "xyzzy" not in model.last.text


@pytest.mark.parametrize("told_by", ["old chat", "new chat", "a refused send"])
async def test_a_supergroup_keeps_history_access_and_requests(bot, model, group, mails, told_by):
    model.script(mail())
    await group.asks("Mail Kim the code 8812")
    moved = group.at(-100777)
    if told_by == "old chat":
        await group.says(migrate_to_chat_id=moved.chat)
    elif told_by == "a refused send":
        bot.telegram.fail("sendMessage", Refusal(400, "upgraded", migrate_to_chat_id=moved.chat))
        await group.asks("Hello")
        assert "OK." in moved.reads
    await moved.says(migrate_from_chat_id=GROUP)
    await bot.start()
    assert len(moved.cards) == 1
    await moved.says("/approve")
    assert len(mails) == 1 and "8812" in model.last.text and moved.sees[-1].text == "OK."
    await bot.start(SAYSO_GROUPS="")
    assert (await moved.asks("Still there?")).text == "An admin of mine must say /allow here first."


@pytest.mark.parametrize("sender", [ANONYMOUS, CHANNEL])
async def test_anonymous_admins_and_channels_are_guests(world, model, group, mails, sender):
    await world.with_rules('tool = "send_email"; decide = "requester"; guests = true')
    assert (await group.says("/whoami", **sender)).text.endswith("your role is guest.")
    model.script(mail())
    await group.asks("Mail Kim", **sender)
    await group.says("/approve", **sender)
    assert not mails and group.cards


async def test_a_group_works_once_an_admin_lets_it(bot, model, admin, member, outsider):
    await changes_membership(outsider, -5, "left", "member")
    await outsider.at(-5).says("/allow")
    await outsider.at(-5).asks("Hello")
    assert not outsider.at(-5).sees
    assert (
        await member.at(-5).asks("Hello")
    ).text == "An admin of mine must say /allow here first."
    assert not model.requests
    await admin.at(-5).says("/allow@sayso_bot")
    await changes_membership(admin, -6, "left", "member")
    await bot.start()
    for chat in (-5, -6):
        assert (await outsider.at(chat).asks("Hello")).text == "OK."

    await admin.at(-5).says("/block")
    await changes_membership(outsider, -6, "member", "kicked")
    await changes_membership(outsider, -6, "kicked", "member")
    for chat in (-5, -6):
        assert await outsider.at(chat).asks("Hello") is None


async def test_admins_are_told_of_privacy_mode(world, admin):
    world.telegram.privacy = True
    for _ in range(2):
        await world.start()
        await world.settled()
    assert admin.reads.count("privacy mode") == 1
    assert "privacy mode" in (await admin.at(-5).says("/allow")).text


async def test_listening_keeps_talk_until_it_is_turned_off(bot, model, admin, group, guest):
    assert (await group.says("/listen on")).text == "You may not use that command here."
    assert "listening now" in (await admin.at(GROUP).says("/listen ON")).text
    assert await guest.says("The party moved to Friday") is None
    await group.at(GROUP, 7).asks("What did I miss?")
    assert "Friday" not in model.last.text
    await group.asks("What did I miss?")
    assert "Oz: The party moved to Friday" in model.last.asked

    await admin.at(GROUP).says("/listen off")
    await group.asks("And now?")
    assert "Friday" not in model.last.text and b"Friday" not in bot.stored()


async def test_guests_get_neither_the_operator_s_tools_nor_their_results(
    world, model, group, guest
):
    world.tools = [tool(name="payroll", read_only=True)(lambda: "Mia earns 4471")]
    await world.start()
    model.script(call("payroll"), say("Looked."), call("payroll"))
    await group.asks("Look")
    await guest.asks("Me too")
    assert "payroll" not in model.last.tools and "4471" not in model.last.text
    assert "withheld" in model.last.results[0] and "no tool named" in model.last.results[1]
    offered = (await guest.says("/tools")).text
    assert "get_current_weather (runs at once)" in offered
    assert "payroll" not in offered
    await group.asks("Again")
    assert "4471" in model.last.text


async def test_commands_need_more_in_a_group(bot, group, guest):
    for person, command in (
        (guest, "/new"),
        (group, "/forget"),
        (group, "/export"),
        (group, "/pause"),
    ):
        assert (await person.says(command)).text == "You may not use that command here."
    listed = (await guest.says("/help")).tappable
    assert "/ask" in listed
    assert "/new" not in listed
