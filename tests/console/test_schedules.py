"""The Schedules page: who sees and ends what, and the lists."""

import time

from bot.console.pages import schedules as page
from storage import chats, conversations, keys, people, reminders, standings
from storage.ids import API, Place
from storage.reminders import Watch
from storage.standings import Cover
from tests.connected import connect, share
from tests.doubles.model import call
from tests.doubles.post import KIM, Post, parcel
from tests.servers.ports import free_port
from tests.tools.test_lists import add, with_buttons
from tests.world import GROUP
from tools.resources import MAIL, through


async def schedule(person, text, chat=None, **more):
    """Store a reminder, or what `more` makes of it, in a chat or else in the person's own."""

    def store(db):
        home = chats.get(db, chat) if chat else chats.private(db, person.id)
        here = conversations.find(db, Place(home.id)) or conversations.begin(db, home, "")
        usual = {"is_task": False, "trusted": True, "cron": "", "zone": "Europe/Berlin"}
        usual["due_at"] = None if {"watch", "hook"} & more.keys() else time.time() + 7200
        return reminders.add(db, here.id, person.id, text=text, **usual | more).id

    return await person.world.app.store.write(store)


async def always(person, task, to=KIM, connection=None):
    cover = Cover(task, "send_email", "", [to], {}, connection)
    lapses = time.time() + 86400
    return await person.world.app.store.write(standings.add, cover, person.id, [], 1, 0, lapses)


async def test_a_person_sees_and_cancels_their_own_from_every_chat(console, member, group):
    store, mia = console.world.app.store, await console.sign_in(member)
    assert "Remind me in 10 minutes" in (await mia.get("/schedules")).text
    await member.says("/timezone Asia/Tokyo")
    await group.gets(call("set_reminder", text="<b>Bins</b>", at="2099-03-01T09:30"))
    await schedule(member, "Report", is_task=True, cron="0 8 * * *")
    await schedule(member, "", watch=Watch("", "news.example", False, "", folder="News"))
    script = await store.write(keys.new_chat, API, member.id, "backups")
    await schedule(member, "Rotate", script.id)
    shown = await mia.get("/schedules")
    assert "<b>Bins</b>" in shown.text and "Mar 1, 2099, 09:30" in shown.text
    assert "08:00 (Europe/Berlin)" in shown.words("//*[@id='entry-2']")
    assert "from news.example, moved to News Filter 3" in shown.text
    assert "Rotate In 2 hours".lower() in shown.text.lower() and "Script: backups" in shown.text

    async with mia.events("/schedules") as next_event:
        done = await mia.submit(shown, "cancel-4")
        assert await next_event() == "changed"
    assert done.notice == "Number 4 is cancelled."
    assert await store.read(reminders.get, 4) is None
    assert (await mia.submit(shown, "cancel-4")).notice == "That is no longer scheduled."


async def test_an_admin_has_the_groups_and_only_counts_of_private_chats(
    console, admin, member, member2, group
):
    await add(member, "presents", "kite")
    await add(group, "shopping", "saffron")
    private = await schedule(member, "Quince", is_task=True)
    await always(member, private, "rowan@example.org")
    shared = await schedule(member, "Bins", GROUP)
    await always(member, await schedule(member, "Pack it", is_task=True, hook="shop"))
    ada, mia, max_ = [await console.sign_in(one) for one in (admin, member, member2)]

    hers = await mia.get("/schedules")
    assert "Hook shop Pack it" in hers.words("//*[@id='yeses']")
    assert "Pack it" not in hers.words("//*[@id='own']")
    admins, others = await ada.get("/schedules"), await max_.get("/schedules")
    assert "Bins" in admins.text and "saffron" in admins.text
    assert admins.words("//*[@id='private-counts']/tbody") == "Mia 0 1 0"
    for mark in ("Quince", "rowan", "presents", "kite", "Pack it"):
        assert mark in hers.text and mark not in admins.html
    for mark in ("Quince", "rowan", "kite", "Bins", "saffron", "Mia"):
        assert mark not in others.html

    for client in (ada, max_):
        assert (await client.get("/schedules/lists/1")).status == 404
        for action, fields in [
            ("cancel", {"id": private}),
            ("revoke", {"id": 1}),
            ("tick", {"item": 1}),
            ("tick", {"item": 2}),
            ("add", {"list": 1, "text": "coal"}),
            ("add", {"list": 2, "text": "coal"}),
        ]:
            assert (await client.post(f"/schedules/{action}", **fields)).status in range(400, 500)
    assert (await max_.post("/schedules/cancel", id=shared)).status in range(400, 500)
    assert (await mia.get("/schedules")).words("//*[@id='yeses' or @id='lists']") == hers.words(
        "//*[@id='yeses' or @id='lists']"
    )
    assert await console.world.app.store.read(reminders.get, private)
    assert (await ada.submit(admins, f"cancel-{shared}")).notice == "Number 2 is cancelled."


async def test_what_quotes_a_connection_is_shown_only_to_who_has_it(console, admin, member, group):
    world = console.world
    await group.asks("Hello")
    imap = {"SAYSO_IMAP_URL": f"imap://mia:word@127.0.0.1:{free_port()}"}
    mill = await connect(member, "mill", **imap)
    await share(world, mill, chat=GROUP)
    task = await schedule(member, "Quince", GROUP, is_task=True, quotes=[through(mill.id, MAIL)])
    await always(member, task, "rowan@example.org", mill.id)
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    hers, withheld = await mia.get("/schedules"), await ada.get("/schedules")
    assert "Quince" in hers.text and "rowan" in hers.text
    assert "a connection that you do not have" in withheld.text
    assert "Quince" not in withheld.html and "rowan" not in withheld.html
    await admin.at(GROUP).asks("Hello")
    assert "Quince" in (await ada.get("/schedules")).text


async def test_a_revoked_yes_brings_a_card_again(unstarted_console, member):
    post = Post(unstarted_console.world)
    await unstarted_console.start()
    await post.add_task(member)
    await post.run_task(parcel("first"))
    await member.taps(member.cards[-1], "Always")
    mia = await unstarted_console.sign_in(member)
    assert f"post → {KIM}" in (await mia.get("/schedules")).text
    assert (await mia.submit("/schedules", "revoke-1")).notice == "Standing yes 1 is revoked."
    await post.run_task(parcel("second"))
    assert post.sent == ["first"] and len(member.cards) == 1


async def test_the_chats_follow_a_list_and_its_rules_hold(console, member, member2, group):
    world = console.world
    await member2.asks("Hello")
    await add(group, "shopping", "milk")
    (message,) = with_buttons(group)
    await add(member, "chores", "sweep", person="Max")
    mia, max_ = await console.sign_in(member), await console.sign_in(member2)
    await mia.submit("/schedules", "add-1", text="  rye \n bread ")
    await mia.submit("/schedules", "tick-1", item=1)
    await world.settled()
    assert message.text.splitlines()[1:] == ["☐ rye bread", "☑ milk"]
    assert "Ticked off lately milk" in (await mia.get("/schedules/lists/1")).text
    too_long = await mia.submit("/schedules", "add-1", text="x" * 201)
    assert too_long.problem == "An item has 1 to 200 characters."

    given = await max_.get("/schedules")
    assert "sweep From Mia" in given.text and "chores" not in given.html
    await max_.submit(given, "tick-given", item=2)
    await world.settled()
    assert "Max has ticked off: sweep" in member.sees[-1].text

    rule = '[[rules]]\ntool = "{}"\ndecide = "{}"\n'.format
    (world.home / "sayso.toml").write_text(rule("add_to_list", "admin"))
    await console.start()
    assert "A rule does not let you" in (await mia.post("/schedules/add", list=1, text="a")).text
    tools = ("add_to_list", "show_list", "tick_off")
    (world.home / "sayso.toml").write_text("".join(rule(tool, "never") for tool in tools))
    await console.start()
    assert "rye" not in (await mia.get("/schedules")).html
    assert (await mia.get("/schedules/lists/1")).status == 404
    assert "no such item" in (await mia.post("/schedules/tick", item=3)).text


async def test_long_sections_come_in_parts_and_in_the_reader_s_language(
    console, member, monkeypatch
):
    monkeypatch.setattr(page, "ENTRIES", 2)
    monkeypatch.setattr(page, "ITEMS", 1)
    await add(member, "shopping", "milk", "rye")
    for text in ("Ash", "Beech", "Cedar"):
        await schedule(member, text)
    mia = await console.sign_in(member)
    first = await mia.get("/schedules")
    assert "Beech" in first.text and "Cedar" not in first.text
    assert "milk Further items: 1" in first.text
    second = await mia.get(first.find("//a[@rel='next']/@href")[0])
    assert "Cedar" in second.text and "Beech" not in second.text
    await console.world.app.store.write(people.change, member.id, language="es")
    assert "dentro de 2 horas" in (await mia.get("/schedules?own=x")).text
