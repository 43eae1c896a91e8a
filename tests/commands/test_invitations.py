"""/invite, /allow for many, and the first admin's link."""

import re

from bot.chat.written_ids import external_id
from bot.services import invites, strangers
from storage import invitations, people
from tests.world import GROUP, Person


async def invited(admin, count=""):
    return re.search(r"start=(\w+)", (await admin.says(f"/invite {count}")).text)[1]


async def role(bot, id):
    return (await bot.app.store.read(people.get, id)).role


async def joins(bot, id, code):
    await Person(bot, id, "Kim").says(f"/start {code}")
    return await role(bot, id)


async def test_an_invitation_counts_only_strangers(bot, admin, member):
    await admin.says("/block 50")
    code = await invited(admin, 2)
    assert await bot.app.store.read(strangers.is_welcome, external_id("77"))
    roles = [await joins(bot, id, code) for id in (50, member.id, 2, 51, 52, 53)]
    assert roles == ["blocked", "member", "admin", "member", "member", None]
    assert not await bot.app.store.read(strangers.is_welcome, external_id("77"))
    events = [row.event for row in await bot.audited()]
    assert events[-3:] == ["invited", "admitted", "admitted"]


async def test_an_invitation_ends(bot, admin, admin2):
    revoked, orphaned, old = await invited(admin), await invited(admin2), await invited(admin)
    await admin.says("/invite revoke 1")
    await admin.says("/demote 2")
    await admin.says("/promote 2")
    assert re.findall(r"Invitation (\d)", (await admin.says("/invite list")).text) == ["3"]
    assert await joins(bot, 51, revoked) is None
    assert await joins(bot, 52, orphaned) is None
    bot.later = invites.DAYS * 86400
    assert await joins(bot, 53, old) is None


async def test_only_an_admin_in_private_invites(bot, admin, member):
    await member.says("/invite")
    await admin.at(GROUP).says("/invite")
    for count in ("0", "-1", "501", "many"):
        assert "at most" in (await admin.says(f"/invite {count}")).text
    assert await bot.app.store.read(invitations.still_open) == []


async def test_allow_takes_several_or_none(bot, admin):
    assert "who @nobody is" in (await admin.says("/allow 51 @nobody")).text
    assert await role(bot, 51) is None
    await admin.says("/allow 51, 52 53")
    assert [await role(bot, id) for id in (51, 52, 53)] == ["member"] * 3


async def test_a_username_means_its_latest_holder(bot, admin):
    for id in (51, 52):
        kim = Person(bot, id, "Kim")
        await kim.says("Hello", **{"from": kim.user | {"username": "Kim_W"}})
    await admin.says("/allow @kim_w")
    assert [await role(bot, id) for id in (51, 52)] == [None, "member"]


async def test_allow_in_reply_to_a_contact(bot, admin):
    contact = {"phone_number": "+15550100", "first_name": "Kim"}
    answer = await admin.says("/allow", reply_to_message=admin.message(contact=contact))
    assert answer.text.startswith("After /allow")
    shared = admin.message(contact=contact | {"user_id": 51})
    assert (await admin.says("/allow", reply_to_message=shared)).text == "Kim is now: member."


async def test_any_replica_s_link_makes_the_one_admin(world):
    await world.start(SAYSO_ADMINS="")
    await world.settled()
    first, second = [await world.app.store.write(strangers.new_admin_code, True) for _ in "12"]
    assert await joins(world, 51, first) == "admin"
    assert await joins(world, 52, second) is None


async def test_no_earlier_invitation_lets_somebody_back_in(bot, admin):
    used, other = await invited(admin, 5), await invited(admin, 5)
    assert await joins(bot, 51, used) == "member"
    await admin.says("/demote 51")
    assert [await joins(bot, 51, code) for code in (used, other)] == [None, None]
    assert await joins(bot, 52, used) == "member"
    assert await joins(bot, 51, await invited(admin)) == "member"


async def test_no_earlier_invitation_lets_in_somebody_whom_the_settings_took_out(
    bot, admin, member
):
    code = await invited(admin)
    await bot.start(SAYSO_MEMBERS="12")
    assert await joins(bot, member.id, code) is None
