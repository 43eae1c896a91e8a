"""Sharing a connection, and all that ends when somebody loses it."""

import re

import pytest

from storage import connections, conversations, files, people, reminders, requests, standings
from storage.files import Provenance, Ready
from storage.ids import Place
from storage.reminders import Watch
from storage.standings import Cover
from storage.values import Capability
from tests.commands.test_groups import ANONYMOUS, CHANNEL, changes_membership
from tests.connected import connect
from tests.doubles.model import call, say
from tests.doubles.plain import Plain
from tests.platforms.test_linking import JOINED, code_in, link, plain  # noqa: F401
from tests.world import ADMIN, GROUP, MEMBER, SECOND_MEMBER, until
from tools import Context, File, Result, resources, tool
from tools.interface import Internal

SECRET = "Quillon"
LOGIN = {"SAYSO_IMAP_URL": "imaps://mia:hunter2-hunter2@mail.example.com"}
BOOK = Internal(uses=Capability.MAILBOX, resource=resources.MAIL)
IN_MAIN = Internal(uses=Capability.CALENDAR, main=[Capability.CALENDAR], restricted=True)


@tool(read_only=True, internal=BOOK)
def look(context: Context) -> str:
    """Read from the connection."""
    return f"{SECRET} is in {context.connection.name}."


@tool(internal=BOOK)
def write(words: str) -> str:
    """Write through the connection."""
    return "Written."


@tool(read_only=True, internal=IN_MAIN)
def diary() -> str:
    """Read from the connection in the settings."""
    return "Empty."


@tool(read_only=True, inside=True)
def report() -> Result:
    """Make a file."""
    return Result("Made.", files=[File("report.txt", SECRET.encode())])


@pytest.fixture(autouse=True)
def with_tools(world):
    world.tools = [look, write, diary, report]


@pytest.fixture
async def mill(bot, member, member2):
    """Mia's connection."""
    for person in (member, member2):
        await person.says("Hello")
    return await connect(member, "mill", **LOGIN)


async def names(world, person):
    return [one.name for one in await world.app.store.read(connections.in_private, person)]


async def shares(world, connection):
    found = await world.app.store.read(connections.shares_of, connection.id)
    return [(one.person_id or one.chat_id, one.read_only) for one in found]


async def export(person):
    await person.says("/export")
    return person.world.telegram.to(person.id)[-1].parameters["document"][1].decode()


def add_leftovers(db, person, connection):
    """Give a person a watch, a task's standing yes and a file, which all rest on a connection."""
    here = conversations.find(db, Place(person)).id
    usual = {"trusted": True, "cron": "", "zone": "UTC"}
    watch = Watch("", "", False, "", connection_id=connection)
    reminders.add(db, here, person, text="", is_task=False, due_at=None, watch=watch, **usual)
    task = reminders.add(db, here, person, text=SECRET, is_task=True, due_at=db.now + 9e5, **usual)
    standings.add(db, Cover(task.id, "write", "", [], {}, connection), person, [], 1, 1, 4e9)
    for name, source in (("read.txt", connection), ("own.txt", None)):
        files.add(db, here, Ready(name, b"Text"), person, 10**6, Provenance(connection_id=source))


def leftovers(db, person):
    here = conversations.find(db, Place(person)).id
    found = set(files.sizes(db, here, None))
    found |= {"watch" if one.watch else "task" for one in reminders.of(db, here)}
    found |= {"standing yes" for _one in standings.everyones(db)}
    return found | {"request" for _one in requests.waiting(db, here)}


@pytest.fixture
async def in_use(bot, model, mill, member, member2):
    """Max has Mia's connection, and one of everything that can rest on it."""
    await member.says(f"/share {SECOND_MEMBER}")
    model.script(call("write", words="Hi"))
    await member2.says("Write")
    await bot.app.store.write(add_leftovers, SECOND_MEMBER, mill.id)
    assert len(await bot.app.store.read(leftovers, SECOND_MEMBER)) == 6


async def test_a_share_says_what_it_gives_and_is_told_and_audited(
    bot, mill, member, member2, admin
):
    assert "reading, sending" in (await member.says(f"/share MILL {SECOND_MEMBER}")).text
    assert "Mia has shared the connection mill with you" in member2.reads
    assert SECRET in await member2.gets(call("look"))
    assert "gives only reading" in (await member.says(f"/share read {SECOND_MEMBER}")).text
    assert await shares(bot, mill) == [(SECOND_MEMBER, True)]
    assert "Shared by Mia: only reading" in (await member2.says("/connections")).text
    assert "Shared with 12 Max: only reading" in (await member.says("/connections")).text
    record = (await admin.says("/audit")).text
    assert "connection shared for reading" in record
    assert "mill · mill@example.com · 11 → 12 Max" in record


async def test_what_cannot_be_shared(bot, mill, member, member2, admin, outsider):
    await outsider.says("Hello")
    await connect(admin, "Mill", **LOGIN)
    for typed, cause in {
        f"mill {SECOND_MEMBER} {outsider.id}": "is no member",
        f"mill {SECOND_MEMBER} 4711": "do not know who 4711",
        f"mill {ADMIN}": "already has a connection called mill",
        f"mill {MEMBER}": "yours already",
        f"yard {SECOND_MEMBER}": "Give the name",
        f"main {SECOND_MEMBER}": "comes from the settings",
        "mill": "Write it like this",
    }.items():
        assert cause in (await member.says(f"/share {typed}")).text
    await member.says(f"/share mill {SECOND_MEMBER}", forward_origin={"type": "hidden_user"})
    for sender in (ANONYMOUS, CHANNEL):
        assert "may not use" in (await member.at(GROUP).says("/share mill", **sender)).text
    assert await shares(bot, mill) == []


async def test_a_share_is_given_up_but_not_passed_on(bot, mill, member, member2, admin):
    await member.says(f"/share {SECOND_MEMBER} {ADMIN}")
    for receiver in (member2, admin):
        assert "Only the owner" in (await receiver.says("/share mill 2")).text
        assert "only shared with you" in (await receiver.says("/disconnect mill")).text
    assert "Only the owner" in (await admin.says(f"/unshare mill {SECOND_MEMBER}")).text
    await member2.says("/unshare mill")
    assert await shares(bot, mill) == [(ADMIN, False)]
    assert "Max no longer has your connection mill" in member.reads


async def test_a_group_sees_only_its_own_share_which_follows_it(bot, mill, member, group):
    await connect(member, "diary", **LOGIN)
    assert "Give the name" in (await group.says("/share")).text
    await member.says(f"/share mill {SECOND_MEMBER}")
    await group.says("/share mill")
    listed = (await group.says("/connections")).text
    assert "mill@example.com" in listed
    assert not re.search("diary|Max", listed)
    await group.says(migrate_to_chat_id=-1002)
    assert await shares(bot, mill) == [(SECOND_MEMBER, False), (-1002, False)]
    await changes_membership(member, -1002, "member", "left")
    assert await shares(bot, mill) == [(SECOND_MEMBER, False)]


async def test_a_bare_command_asks_its_owner_first(bot, mill, member, group, admin):
    question = await group.says("/share")
    assert "no longer works" in await admin.at(GROUP).taps(question, "Approve")
    assert await shares(bot, mill) == []
    await group.taps(question, "Approve")
    assert await shares(bot, mill) == [(GROUP, False)]
    question = await member.says("/disconnect")
    assert await names(bot, MEMBER) == ["mill"]
    await member.taps(question, "Approve")
    assert await names(bot, MEMBER) == []


async def test_what_came_of_an_attachment_goes_with_it(bot, model, in_use, mill, member, member2):
    def attach(db):
        here, text = conversations.find(db, Place(SECOND_MEMBER)).id, SECRET.encode()
        source = Provenance(connection_id=mill.id)
        files.add(db, here, Ready("sale.txt", text, text), SECOND_MEMBER, 10**6, source)

    await bot.app.store.write(attach)
    await member2.says("/new")
    assert SECRET in await member2.gets(call("read_file", name="sale.txt"))
    await member2.gets(call("report"))
    await member.says(f"/unshare {SECOND_MEMBER}")
    assert "Deleted files: read.txt, sale.txt, report.txt" in member2.reads
    await member2.says("And now?")
    assert SECRET not in model.last.text


async def test_an_admin_lists_and_disconnects_but_cannot_share(bot, mill, member, member2, admin):
    assert (await admin.says("/connections")).text.startswith("main")
    assert "Owner: 11 Mia" in (await admin.says("/connections all")).text
    assert "mill" not in (await member2.says("/connections all")).text
    await admin.says(f"/share mill {ADMIN}")
    await member2.says(f"/disconnect mill {MEMBER}")
    assert await shares(bot, mill) == []
    assert await names(bot, MEMBER) == ["mill"]
    await admin.says(f"/disconnect mill {MEMBER}")
    assert "An admin has disconnected your connection mill" in member.reads
    assert (await bot.audited())[-1].event == "disconnected"
    assert (await connect(member, "mill", **LOGIN)).id > mill.id


async def test_busy_times_are_switched_by_their_owners(bot, mill, member, admin):
    read = bot.app.store.read
    await member.says("/busy off")
    assert not (await read(connections.get, mill.id)).shows_busy
    await member.says("/busy main on")
    assert not await read(connections.main_shows_busy)
    await admin.says("/busy on")
    assert await read(connections.main_shows_busy)
    assert not (await read(connections.get, mill.id)).shows_busy
    assert [entry.event for entry in await bot.audited()] == ["busy off", "busy on"]


@pytest.mark.parametrize(
    ("who", "typed"),
    [
        ("member", f"/unshare mill {SECOND_MEMBER}"),
        ("member", "/disconnect mill"),
        ("member2", "/unshare mill"),
        ("admin", f"/block {MEMBER}"),
        ("admin", f"/demote {MEMBER}"),
    ],
)
async def test_a_loss_ends_all_that_rested_on_it(bot, in_use, member, member2, admin, who, typed):
    await {"member": member, "member2": member2, "admin": admin}[who].says(typed)
    assert await bot.app.store.read(leftovers, SECOND_MEMBER) == {"task", "own.txt"}
    for line in ("Withdrawn requests: 1", "Cancelled watches: 1", "Deleted files: read.txt"):
        assert line in member2.reads


async def test_a_demoted_receiver_loses_it_too(bot, in_use, admin):
    await admin.says(f"/demote {SECOND_MEMBER}")
    assert await bot.app.store.read(leftovers, SECOND_MEMBER) == {"task", "own.txt"}


async def test_a_share_narrowed_to_reading_keeps_what_only_reads(bot, in_use, member):
    await member.says(f"/share read {SECOND_MEMBER}")
    left = await bot.app.store.read(leftovers, SECOND_MEMBER)
    assert left == {"task", "own.txt", "watch", "read.txt"}


async def test_a_start_ends_only_what_the_settings_took_away(bot, in_use, mill):
    await bot.start()
    await bot.settled()
    assert len(await bot.app.store.read(leftovers, SECOND_MEMBER)) == 6
    await bot.start(SAYSO_MEMBERS=str(SECOND_MEMBER))
    await bot.settled()
    assert await bot.app.store.read(leftovers, SECOND_MEMBER) == {"task", "own.txt"}
    assert await bot.app.store.read(connections.get, mill.id) == mill


async def test_an_admin_does_not_read_a_confidential_task(in_use, member2, admin):
    assert SECRET in (await member2.says("/standing")).text
    assert "Task 2 (…) may use write" in (await admin.says("/standing")).text


async def test_what_was_unshared_leaves_the_export_and_the_requests(
    bot, model, mill, member, member2
):
    await connect(member2, "yard", **LOGIN)
    await member.says(f"/share {SECOND_MEMBER}")
    await member2.gets(call("look"))
    model.script(call("look", account="mill"), say("It is about Zephyr."))
    await member2.says("My own words")
    model.script(call("write", words="Zephyr"))
    await member2.says("Note it")
    assert "is in mill" in await export(member2)
    await member.says(f"/unshare {SECOND_MEMBER}")
    exported = await export(member2)
    assert "is in yard" in exported
    assert "My own words" in exported
    assert not re.search("is in mill|Zephyr|hunter2", exported)
    assert "Nothing is waiting" in (await member2.says("/pending")).text


async def test_forget_says_that_connections_go_and_removes_them(bot, mill, member, member2):
    yard = await connect(member2, "yard", **LOGIN)
    await member2.says(f"/share {MEMBER}")
    assert "those shared with you: mill, yard" in (await member.says("/forget")).text
    await connect(member, "late", **LOGIN)
    assert "since I asked" in (await member.says("/forget yes")).text
    await member.says("/forget")
    await member.says("/forget yes")
    assert await names(bot, MEMBER) == []
    assert await bot.app.store.read(connections.everyones) == [yard]


@pytest.mark.parametrize("how", ["owned", "shared"])
async def test_an_admin_s_code_gains_no_connection(world, plain, member, member2, how):  # noqa: F811
    code = code_in(await plain.answer("ann", "!link"))
    await connect(member if how == "owned" else member2, "mill", **LOGIN)
    await member2.says(f"/share {MEMBER}")
    assert "rights that the other lacks" in (await member.says(f"/link {code}")).text
    assert "linked" not in [entry.event for entry in await world.audited()]


async def test_two_connected_accounts_are_not_merged(world, plain, member):  # noqa: F811
    await connect(member, "mill", **LOGIN)
    await member.says("/share plain:u-bob")
    await until(lambda: "is now shared" in member.reads)
    await world.settled()
    assert "Each of these accounts" in (await link(member, plain, "bob")).text


async def test_at_link_off_each_account_keeps_its_own(world, plain, member, member2):  # noqa: F811
    """Bob makes the code, so the person keeps the id of the account that later leaves."""
    await world.settled()
    store = world.app.store
    bob = await store.read(people.find, Plain.account("bob"))
    await store.write(connections.add, bob.id, bob.handle, "barn", "", [], b"")
    code = code_in(await plain.answer("bob", "!link"))
    assert JOINED in (await member.says(f"/link {code}")).text
    await connect(member, "mill", **LOGIN)
    await connect(member2, "yard", **LOGIN)
    await connect(member2, "shed", **LOGIN)
    await member2.says(f"/share yard {MEMBER}")
    await member2.says("/share shed plain:u-bob")
    assert await names(world, MEMBER) == ["barn", "mill", "yard", "shed"]
    await member.gets(call("look", account="shed"))
    await member.says("/link off")
    bob = await store.read(people.find, Plain.account("bob"))
    assert await names(world, bob.id) == ["barn", "shed"]
    assert await names(world, MEMBER) == ["mill", "yard"]
    assert SECRET not in await export(member)
