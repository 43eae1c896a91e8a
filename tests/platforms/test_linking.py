"""/link, between Telegram and a platform whose commands begin with "!"."""

import re

import pytest

from bot.services import strangers
from storage import account_links, people, tables, usage
from storage.ids import External
from tests.clock import at_noon
from tests.doubles.model import call, mail
from tests.doubles.plain import Plain
from tests.world import MEMBER, until

pytestmark = pytest.mark.both_stores

JOINED, PARTED = "are now one person", "separate again"


@pytest.fixture
async def plain(world):
    world.platforms = [platform := Plain(command_sign="!")]
    world.env["SAYSO_ADMINS"] += ",plain:u-ann"
    world.env["SAYSO_MEMBERS"] += ",plain:u-bob"
    await world.start()
    return platform


def code_in(message):
    return re.search(r"[0-9a-f]{20}", message.text)[0]


async def link(maker, plain, who):
    return await plain.answer(who, f"!link {code_in(await maker.says('/link'))}")


async def person(world, who):
    account = External("telegram", str(who)) if isinstance(who, int) else Plain.account(who)
    return await world.app.store.read(people.find, account)


async def test_a_stranger_s_account_becomes_the_maker(world, plain, member):
    eve = Plain.account("eve")
    assert not await world.app.store.read(strangers.is_welcome, eve)
    code = code_in(await member.says("/link"))
    assert await world.app.store.read(strangers.is_welcome, eve)
    assert "To undo it: !link off" in (await plain.answer("eve", f"!link {code}")).text
    await until(lambda: "To undo it: /link off" in member.reads)
    assert (await world.audited())[-1].event == "linked"
    assert "must let you in" in (await plain.answer("zed", f"!link {code}")).text
    await world.start()
    assert "plain:u-eve, 11, and your role is member" in (await plain.answer("eve", "!whoami")).text


async def test_a_code_gains_nobody_rights(world, plain, member, admin):
    await world.with_rules('tool = "send_email"; people = "plain:u-bob"; decide = "none"')
    await admin.says("/block plain:u-eve")
    code = code_in(await member.says("/link"))
    for who in ("ann", "bob"):
        assert "rights that the other lacks" in (await plain.answer(who, f"!link {code}")).text
    assert "one account on each" in (await admin.says(f"/link {code}")).text
    plain.say("eve", f"!link {code}")
    await until(lambda: not plain.unconfirmed)
    assert (await person(world, "eve")).role == "blocked"
    assert "linked" not in [entry.event for entry in await world.audited()]


@pytest.mark.parametrize("mishap", ["late", "in a group", "guessing", "replaced"])
async def test_a_code_is_void(world, plain, member, group, mishap):
    code = code_in(await member.says("/link"))
    if mishap == "late":
        world.later = 601
    elif mishap == "in a group":
        await group.says(f"/link {code}")
    elif mishap == "replaced":
        await member.says("/link")
    for guess in range(5 if mishap == "guessing" else 0):
        await plain.answer("bob", f"!link {guess}")
    assert "wrong or too old" in (await plain.answer("bob", f"!link {code}")).text


async def test_two_known_people_lose_nothing_and_can_part(world, plain, member):
    await member.says("/timezone Asia/Tokyo")
    await member.gets(call("set_reminder", text="Tea", cron="0 9 * * *"))
    assert "Tea" in (await member.says("/reminders")).text
    await plain.answer("ann", "Hello")
    await world.settled()
    before = await world.app.store.read(usage.since, 0)
    await member.says(f"/link {code_in(await plain.answer('ann', '!link'))}")
    await world.start()
    ann = await person(world, "ann")
    assert (ann.id, ann.role, ann.zone) == (MEMBER, "admin", "Asia/Tokyo")
    [spent] = await world.app.store.read(usage.since, 0)
    assert (spent.person, spent.requests) == (MEMBER, sum(row.requests for row in before))

    assert PARTED in (await member.says("/link off")).text
    await plain.wait_for("ann", PARTED)
    for _ in range(2):
        assert (await person(world, "ann")).role == "admin"
        mia = await person(world, MEMBER)
        assert (mia.id, mia.role) == (MEMBER, "member")
        assert "Tea" in (await member.says("/reminders")).text
        await world.start()


async def test_parting_makes_no_second_member(world, plain, member):
    await link(member, plain, "eve")
    await plain.answer("eve", "!link off")
    assert (await person(world, "eve")).role is None
    assert (await person(world, MEMBER)).role == "member"


@pytest.mark.parametrize("spender_makes_the_code", [False, True])
async def test_linking_and_parting_renew_no_budget(
    world, plain, member, admin, spender_makes_the_code
):
    at_noon(world)
    await world.start(SAYSO_DAILY_TOKENS="1")
    assert (await member.says("Hello")).text == "OK."

    async def figures():
        await admin.says("/usage")
        return [m.text for m in admin.sees if "Everyone" in m.text][-1].count("tokens")

    before = await figures()
    if spender_makes_the_code:
        await link(member, plain, "bob")
    else:
        await member.says(f"/link {code_in(await plain.answer('bob', '!link'))}")
    assert PARTED in (await member.says("/link off")).text
    assert "used up today's budget" in (await member.says("Hello")).text
    assert await figures() == before  # One person has a line, so nothing is counted twice.
    world.later += 86400
    assert (await member.says("Hello")).text == "OK."


async def test_two_yeses_by_one_person_count_once(world, plain, admin, admin2, member, mails):
    await world.with_rules('tool = "send_email"; decide = "requester"; approvals = 3')
    await plain.answer("ann", "!start")
    for one in (admin, admin2):
        await one.says("/start")
    world.model.script(mail())
    await member.says("Mail Kim")
    await admin.taps(admin.cards[0], "Approve")
    plain.react("ann", await plain.wait_for("ann", "!approve 1"))
    await plain.wait_for("ann", "has 2 of 3")
    await link(admin, plain, "ann")
    assert "has 2 of 3" in await admin2.taps(admin2.cards[0], "Approve")
    assert not mails


async def test_a_rule_holds_for_each_of_a_person_s_accounts(world, plain, admin, mails):
    await world.with_rules('tool = "send_email"; people = "plain:u-bob"; decide = "none"')
    assert JOINED in (await link(admin, plain, "bob")).text
    await admin.gets(mail())
    assert len(mails) == 1


def test_joining_knows_every_column_that_refers_to_a_person():
    names = {"requester", "author", "owner", "recipient", "giver", "person_id", "stranger"}
    others = (table for table in tables.metadata.tables.values() if table is not tables.audit)
    found = {column for table in others for column in table.c if column.name in names}
    carried = {*account_links.IN_CONVERSATIONS, *account_links.ELSEWHERE}
    assert found == carried | {*account_links.NOT_CARRIED}
