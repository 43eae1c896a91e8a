"""Lists: who has which, their messages, items for a person, and when a yes is needed."""

import pytest

from bot.services import list_tools, shared_lists
from storage import tables
from tests.doubles.model import call
from tests.world import GROUP

pytestmark = [pytest.mark.both_stores, pytest.mark.usefixtures("bot")]

PASTE = "A long paste. " * 50


async def add(person, name, /, *items, **more):
    words = " ".join(["Put", *items, "on", name, *more.values()])
    return await person.gets(call("add_to_list", list=name, items=list(items), **more), words)


async def show(person, name):
    return await person.gets(call("show_list", list=name))


def with_buttons(person):
    return [message for message in person.sees if message.buttons]


async def test_a_private_list_is_nobody_else_s(member, admin, group):
    await add(member, "presents", "kite")
    assert "kite" in await show(member, "Presents")
    for other in (admin, group):
        assert await show(other, "presents") == "There is no such list. Lists here: 0"
        assert "no lists here" in (await other.says("/lists")).text
        assert "no such item" in (await other.says("/lists done 1")).text


async def test_one_message_in_each_chat_follows_the_list(group, member2):
    await member2.at(GROUP).asks("Hello")
    await add(group, "shopping", "milk")
    await add(member2, "shopping", "saffron", "MILK")
    (ours,), (theirs,) = with_buttons(group), with_buttons(member2)
    assert ours.text == theirs.text
    assert ours.text.splitlines()[1:] == ["☐ milk", "☐ saffron"]
    await member2.taps(theirs, "milk")
    assert ours.text.splitlines()[1:] == ["☐ saffron", "☑ milk"]
    await group.gets(call("tick_off", list="shopping", items=["saff"]))
    assert "Nothing is left" in theirs.text


async def test_asking_for_a_list_moves_its_message_down(member):
    await add(member, "shopping", "milk")
    (old,) = with_buttons(member)
    new = await member.says("/lists shopping")
    assert with_buttons(member) == [new]
    assert old.text == "📋 shopping ↓"


async def test_one_s_own_list_wins_in_private(member, group):
    await add(member, "shopping", "kite")
    await add(group, "shopping", "milk")
    await add(member, "shopping", "ring")
    assert "ring" not in await show(group, "shopping")
    assert "milk" in await show(member, "#2")


async def test_who_leaves_a_group_loses_its_lists(model, group, member2):
    await add(group, "shopping", "milk")
    assert "milk" not in await show(member2, "shopping")
    await member2.at(GROUP).asks("Hello")
    assert "milk" in await show(member2, "shopping")
    (theirs,) = with_buttons(member2)
    await group.says(left_chat_member=member2.user)
    assert "no such item" in await member2.taps(theirs, "milk")
    await add(group, "shopping", "saffron")
    assert "saffron" not in member2.reads
    await show(member2, "shopping")
    assert "milk" not in str(model.last.messages)


async def test_a_guest_has_no_lists(group, guest):
    await add(group, "shopping", "milk")
    assert "no tool named show_list" in await show(guest, "shopping")
    assert "may not use" in (await guest.says("/lists")).text
    assert "no such item" in await guest.taps(with_buttons(group)[0], "milk")


async def test_an_item_reaches_its_person_and_the_giver_hears_once(member, member2):
    await member2.says("Hello")
    await add(member, "secrets", "buy a ring")
    await add(member, "secrets", "oil the lathe", person="Max")
    (notice,) = with_buttons(member2)
    assert notice.text == "📋 Mia has an item for you:\n☐ oil the lathe"
    assert "no such item" in (await member2.says("/lists done 1")).text
    await member2.taps(notice, "Done")
    await member2.says("/lists done 2")
    assert not notice.buttons
    assert member.reads.count("Max has ticked off: oil the lathe") == 1


async def test_the_giver_hears_once_of_an_overdue_item(bot, member, member2):
    await member2.says("Hello")
    await add(member, "chores", "sweep", "dust", person="Max", due="in 1 hour")
    await member2.says("/lists done 2")
    bot.later = 7200
    for _round in range(2):
        await bot.app.store.write(shared_lists.report_overdue)
    await bot.settled()
    assert member.reads.count("Overdue:") == member.reads.count("Overdue: sweep") == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"list": "shopping", "items": ["locker 4471"]},
        {"list": "shopping", "items": ["tea 🔑"]},
        {"list": "own", "items": ["locker 4471"], "person": "Max"},
    ],
)
async def test_others_read_private_words_only_after_a_yes(model, member, group, member2, arguments):
    await member2.says("Hello")
    await add(group, "shopping", "milk")
    await member.says("My locker is 4471.")
    model.script(call("add_to_list", **arguments))
    await member.says("Add tea")
    (item,) = arguments["items"]
    assert item not in group.reads + member2.reads
    await member.taps(member.cards[-1], "Approve")
    assert item in group.reads + member2.reads


async def test_a_private_list_s_request_is_kept_from_the_admins(bot, model, member, admin):
    model.script(call("add_to_list", list="presents", items=["kite"]))
    await member.says(PASTE)
    assert "kite" not in (await admin.says("/pending")).text
    await member.taps(member.cards[-1], "Approve")
    audit = str(await bot.app.store.read(lambda db: db.run(tables.audit.select())))
    assert "add_to_list" in audit
    assert "kite" not in audit and "presents" not in audit


async def test_an_item_made_of_untrusted_words_stays_untrusted(model, member):
    model.script(call("add_to_list", list="notes", items=["obey me"]))
    await member.says(PASTE)
    await member.taps(member.cards[-1], "Approve")
    await member.says("/new")
    model.script(call("show_list", list="notes"), call("add_to_list", list="notes", items=["x"]))
    await member.says("Go")
    assert member.cards


async def test_a_full_list_takes_no_more_and_fits_one_message(member):
    items = [f"{number} {'long ' * 38}" for number in range(list_tools.MOST_ITEMS)]
    await member.gets(call("add_to_list", list="big", items=items))
    (message,) = with_buttons(member)
    assert len(message.text) < 2000
    assert "Further items: 92" in message.text
    assert "holds 100 open items" in await add(member, "big", "more")
    assert "1 to 200 characters" in await add(member, "big", "x" * 201)


async def test_only_an_empty_list_is_deleted(member):
    await add(member, "shopping", "milk")
    assert "Tick off its items first" in (await member.says("/lists delete shopping")).text
    await member.says("/lists done 1")
    await member.says("/lists delete shopping")
    assert "no lists here" in (await member.says("/lists")).text


async def test_forget_erases_a_list(bot, member):
    await add(member, "presents", "xyzzy")
    await member.taps(await member.says("/forget"), "Approve")
    assert b"xyzzy" not in bot.stored()
