import pytest

from storage import people
from tests.doubles.model import mail
from tests.world import GROUP, Person


async def test_a_stranger_s_first_message_brings_one_card(bot, admin, admin2, member, outsider):
    await outsider.says("Hello")
    bot.later = 7200
    await outsider.says("Hello again")
    (card,), (copy,) = admin.sees, admin2.sees
    assert "Oz (id 99)" in card.text
    allow, block = card.button("Allow"), copy.button("Block")
    assert await member.taps(card, data=allow) == "An admin must decide."

    await admin.taps(card, data=allow)
    await admin2.taps(copy, data=block)
    assert not card.buttons and not copy.buttons and "member, decided by Ada" in copy.text
    assert outsider.sees[-1].text == "You have been let in. Ask me anything."
    assert (await outsider.says("Hi")).text == "OK."


async def test_a_blocked_person_gets_nothing_anywhere(bot, model, admin, member, group, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    await admin.at(GROUP).says("/block", reply_to_message=group.message("Hm"))
    await bot.start()
    assert await member.says("Hello") is None and await group.asks("Hello") is None
    assert "Withdrawn" in card.text and not admin.sees


async def test_the_later_word_holds_between_settings_and_commands(bot, admin, member, member2):
    await admin.says("/promote 11")
    await admin.says("/block 12")
    await bot.start()
    assert (await member.says("/whoami")).text == "Mia: your id is 11, and your role is admin."
    assert await member2.says("Hi") is None
    await bot.start(SAYSO_MEMBERS="", SAYSO_ADMINS="1,12")
    assert (await member.says("/whoami")).text.startswith("This assistant is private")
    assert (await member2.says("/whoami")).text == "Max: your id is 12, and your role is admin."


async def test_the_last_admin_stays(bot, admin, admin2):
    await admin.says("/demote 2")
    assert (await admin2.says("/promote 2")).text == "You may not use that command here."
    for command in ("/demote 1", "/block 1"):
        assert "last admin" in (await admin.says(command)).text
    assert (await admin.says("/allow 1")).text == "Ada is now: admin."


async def test_only_a_person_can_be_an_admin(bot, admin):
    for target in ("", "@oz", "-1001", "1087968824", "0", "9" * 30):
        assert "numeric id" in (await admin.says(f"/promote {target}")).text
    assert len(await bot.app.store.read(people.admins)) == 2


async def test_people_answers_privately(bot, admin, member):
    await member.says("Hello")
    assert await admin.at(GROUP).says("/people") is None
    assert "11 Mia" in admin.reads and str(GROUP) in admin.reads


@pytest.mark.own_store
async def test_a_flood_of_strangers_floods_neither_admins_nor_disk(bot, admin, member):
    await member.says("Hello")
    for number in range(1000, 1500):
        Person(bot, number, "Spam").sends("Buy this")
    await bot.settled()
    assert len(admin.sees) == 6 and "More strangers" in admin.sees[-1].text
    before = (bot.home / "sayso.db-wal").read_bytes()
    for number in range(2000, 2500):
        Person(bot, number, "Spam").sends("Buy this")
    await bot.settled()
    assert (bot.home / "sayso.db-wal").read_bytes() == before

    bot.later = 40 * 86400
    await bot.app.store.write(people.prune_strangers)
    assert (await bot.app.store.read(people.get, 1000)).name == ""


async def test_writing_too_fast_gets_one_notice(world, model, member, member2):
    await world.start(SAYSO_MESSAGES_PER_MINUTE="5")
    for _ in range(20):
        member.sends("Hello", date=1000)
    await world.settled()
    assert len(model.requests) == 5 and member.reads.count("too many") == 1
    assert (await member.says("A minute later", date=1061)).text == "OK."
    for number in range(20):
        member2.sends("Sent during an outage", date=1000 + 20 * number)
    await world.settled()
    assert "too many" not in member2.reads


async def test_stop_has_a_limit_of_its_own(world, member):
    await world.start(SAYSO_MESSAGES_PER_MINUTE="5")
    for _ in range(6):
        await member.says("Hello", date=1000)
    for _ in range(20):
        member.sends("/stop", date=1000)
    await world.settled()
    assert member.reads.count("nothing to stop") == 5
