"""Words and files that may quote a connection are guarded as what was read from it is."""

import socket

import pytest

from bot.agent import tasks
from storage import connections, conversations, files, reminders
from storage.files import Provenance, Ready
from storage.ids import Place
from storage.values import Capability
from tests.commands.test_sharing import LOGIN, SECRET, export, look, mill, report  # noqa: F401
from tests.connected import connect
from tests.doubles.model import call, mail, say
from tests.world import GROUP, SECOND_MEMBER
from tools import Context, resources, tool
from tools.interface import Internal

WORDS = f"{SECRET} pays in May"
KEEPING = {
    "note": call("remember", fact=WORDS),
    "reminder": call("set_reminder", text=WORDS, at="in 2 hours"),
    "task": call("schedule_task", text=WORDS, at="in 2 hours"),
}


@tool(read_only=True, inside=True, guests=True)
async def peek(context: Context, name: str) -> str:
    """Read a file, as a plugin would."""
    return (await context.file(name)).content.decode()


@tool(read_only=True, internal=Internal(uses=Capability.CALENDAR, resource=resources.EVENTS))
def agenda() -> str:
    """Read from a calendar."""
    return "A fair."


@pytest.fixture(autouse=True)
def with_tools(world):
    world.tools = [look, report, peek, agenda]


@pytest.fixture
async def shared(mill, member, member2):  # noqa: F811
    """Max has read from Mia's connection."""
    await member.says(f"/share {SECOND_MEMBER}")
    assert SECRET in await member2.gets(call("look"))
    return mill


async def keep(person, kind):
    person.world.model.script(KEEPING[kind])
    await person.says("Keep that")
    if kind != "reminder":  # A reminder is never an order to the model, so it needs no yes here.
        await person.taps(person.cards[-1], "Approve")


async def make_due(person):
    def move(db):
        for one in reminders.of(db, conversations.find(db, Place(person.id)).id):
            reminders.move(db, one, db.now)
        tasks.fire(db, person.world.app.policy)

    await person.world.app.store.write(move)
    await person.world.settled()


async def attach(person, connection):
    def add(db):
        here, text = conversations.find(db, Place(person.chat)).id, SECRET.encode()
        source = Provenance("read_mail", connection_id=connection.id)
        files.add(db, here, Ready("sale.txt", text, text), person.id, 10**6, source)

    await person.world.app.store.write(add)


@pytest.mark.parametrize("kind", KEEPING)
async def test_what_was_kept_ends_with_the_share(shared, member, member2, model, kind):
    await keep(member2, kind)
    await member.says(f"/unshare {SECOND_MEMBER}")
    before = len(member2.sees)
    await member2.gets(call("list_reminders"))
    assert SECRET not in model.last.text
    await member2.says("/memory")
    await member2.says("/reminders")
    await make_due(member2)
    later = " ".join(message.text for message in member2.sees[before:])
    assert SECRET not in later
    assert ("Snooze" in str(member2.sees[-1].parameters)) == (kind == "reminder")
    assert SECRET not in await export(member2)


@pytest.mark.parametrize("kind", ["reminder", "task"])
async def test_what_came_due_leaves_the_history(shared, member, member2, model, kind):
    await keep(member2, kind)
    await member2.says("/new")
    await make_due(member2)
    await member2.says("And now?")
    assert SECRET in model.last.text
    await member.says(f"/unshare {SECOND_MEMBER}")
    await member2.says("And now?")
    assert SECRET not in model.last.text
    assert SECRET not in await export(member2)


async def test_a_persons_own_words_outlast_the_share(shared, member, member2):
    await member2.gets(call("remember", fact="I like tea"), "Remember that I like tea")
    await member.says(f"/unshare {SECOND_MEMBER}")
    assert "I like tea" in (await member2.says("/memory")).text


@pytest.mark.parametrize("kind", KEEPING)
async def test_an_owner_keeps_theirs_on_disconnecting(mill, member, model, kind):  # noqa: F811
    await member.gets(call("look"))
    await keep(member, kind)
    await member.says("/disconnect mill")
    await member.gets(call("list_reminders"))
    assert WORDS in model.last.text


@pytest.mark.parametrize("kind", ["note", "task"])
async def test_a_request_made_of_them_is_closed_to_admins(mill, member, admin, model, kind):  # noqa: F811
    await member.gets(call("look"))
    await keep(member, kind)
    await member.says("/new")
    model.script(mail(body=WORDS, account="main"))
    await (make_due(member) if kind == "task" else member.says("Write to Kim"))
    assert "Send this mail?" in member.cards[-1].text
    assert "Nothing is waiting" in (await admin.says("/pending")).text


@pytest.mark.parametrize("kind", KEEPING)
async def test_an_owner_keeps_theirs_through_a_block(mill, member, admin, kind):  # noqa: F811
    await member.gets(call("look"))
    await keep(member, kind)
    await admin.says(f"/block {member.id}")
    await admin.says(f"/allow {member.id}")
    assert SECRET in (await member.says("/memory" if kind == "note" else "/reminders")).text


async def test_a_reply_that_quotes_an_answer_loses_the_quotation(shared, member, member2, model):
    model.script(say(WORDS))
    await member2.replies(await member2.says("Who pays?"), "Are you sure?")
    await member.says(f"/unshare {SECOND_MEMBER}")
    await member2.gets(call("search_history", query="pays"))
    assert "Are you sure?" in model.last.text
    assert SECRET not in model.last.text
    assert SECRET not in await export(member2)


async def test_a_guests_prompt_has_no_note_from_the_groups_share(mill, group, guest, model):  # noqa: F811
    await group.says("/share mill")
    await group.gets(call("look"))
    model.script(KEEPING["note"])
    await group.taps(await group.asks("Keep that"), "Approve")
    await group.asks("Hello")
    assert WORDS in model.last.text
    await guest.asks("Hello")
    assert SECRET not in model.last.text


async def test_a_groups_request_is_not_shown_to_an_admin_outside_it(mill, group, admin, model):  # noqa: F811
    await group.says("/share mill")
    await group.gets(call("look"))
    model.script(mail(body=WORDS, account="main"))
    await group.asks("Write to Kim")
    assert "Nothing is waiting" in (await admin.says("/pending")).text
    assert SECRET in (await admin.at(GROUP).says("/pending")).text


async def test_a_request_that_attaches_from_a_connection_is_closed_to_admins(
    mill,  # noqa: F811
    member,
    admin,
    model,
):
    await attach(member, mill)
    model.script(mail(attachments=["sale.txt"], account="main"))
    assert "sale.txt" in (await member.says("Send the file")).text
    assert "Nothing is waiting" in (await admin.says("/pending")).text


async def test_an_admins_revision_cannot_attach_from_a_connection(mill, member, admin, model):  # noqa: F811
    await attach(member, mill)
    model.script(mail(account="main"))
    await member.says("Write to Kim")
    card = await admin.says("/pending")
    model.script(mail(attachments=["sale.txt"]))
    await admin.replies(card, "Attach the file")
    assert "there is no file 'sale.txt'" in model.last.results[-1]


async def test_a_file_made_of_two_connections_goes_with_either(shared, bot, admin, member2):
    await admin.says("Hello")
    await connect(admin, "office", **LOGIN)
    await admin.says(f"/share office {SECOND_MEMBER}")
    await member2.gets(call("look", account="office"))
    await member2.gets(call("report"))
    await admin.says(f"/unshare office {SECOND_MEMBER}")
    assert "Deleted files: report.txt" in member2.reads


async def test_a_file_made_of_a_calendar_can_be_read_by_its_owner(bot, member):
    await member.says("Hello")
    await connect(member, "diary", SAYSO_CALDAV_URL="https://mia:hunter2-hunter2@example.com")
    await member.gets(call("agenda"))
    await member.gets(call("report"))
    assert "can no longer" not in await member.gets(call("read_file", name="report.txt"))


async def test_what_a_plugin_read_of_a_file_ends_with_the_share(shared, member, member2, model):
    await attach(member2, shared)
    await member2.says("/new")
    assert SECRET in await member2.gets(call("peek", name="sale.txt"))
    await member.says(f"/unshare {SECOND_MEMBER}")
    await member2.says("And now?")
    assert SECRET not in model.last.text


async def test_a_plugin_gets_no_file_that_its_asker_may_not_read(shared, bot, member2):
    await attach(member2, shared)
    await bot.app.store.write(connections.unshare, shared.id, SECOND_MEMBER, None)
    assert SECRET not in await member2.gets(call("peek", name="sale.txt"))


async def test_list_requests_quotes_only_what_the_reader_still_has(shared, member, member2, model):
    model.script(mail(subject=SECRET, account="main"))
    await member2.says("Write to Kim")
    await member2.says("/timezone UTC")
    assert SECRET in await member2.gets(call("list_requests"))
    assert "0 waiting" in await member.gets(call("list_requests"))
    await member.says(f"/unshare {SECOND_MEMBER}")
    await member2.says("And now?")
    assert SECRET not in model.last.text


async def test_an_outage_does_not_name_the_owners_server(bot, member, member2, model):
    for person in (member, member2):
        await person.says("/timezone UTC")
    with socket.socket() as closed:  # It is bound but does not listen, so it refuses everybody.
        closed.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{closed.getsockname()[1]}"
        await connect(
            member,
            "mill",
            SAYSO_SMTP_URL=f"smtp://{server}",
            SAYSO_CALDAV_URL=f"http://mia:hunter2-hunter2@{server}",
        )
        await member.says(f"/share {SECOND_MEMBER}")
        listed = await member2.gets(call("list_events", start="2031-03-04", end="2031-03-04"))
        model.script(mail(account="mill"))
        await member2.taps(await member2.says("Write to Kim"), "Approve")
    assert "cannot be reached" in listed
    assert "cannot be used" in member2.reads
    assert "127.0.0.1" not in listed + member2.reads


async def test_a_task_outlasts_a_share_that_is_narrowed_to_reading(shared, member, member2, model):
    await keep(member2, "task")
    await member2.says("/new")
    await member.says(f"/share {SECOND_MEMBER} read")
    await make_due(member2)
    assert WORDS in model.last.text


async def test_what_a_search_of_history_found_is_guarded_too(mill, group, guest, model):  # noqa: F811
    await group.says("/share mill")
    model.script(call("look"), say(WORDS))
    await group.asks("Who pays?")
    await group.says("/new")
    assert SECRET in await group.gets(call("search_history", query="pays"))
    await guest.asks("Hello")
    assert SECRET not in model.last.text
