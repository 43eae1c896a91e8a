"""The mail tools follow their asker. Each connection has a real IMAP and SMTP server of its own."""

import re
from types import SimpleNamespace

import pytest
from aiosmtpd.smtp import SMTP

from bot.chat.written_ids import external_id
from storage import chats, connections, conversations, files, people, reminders, standings
from storage.ids import Place
from tests.connected import connect, share
from tests.doubles.model import call, mail, together
from tests.doubles.services import Mailbox
from tests.servers import dovecot as dovecots
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import card_for, ids, subjects
from tests.world import GROUP, SECOND_MEMBER, until
from tools.resources import connection_ids, of_file

pytestmark = pytest.mark.both_stores

SECRET = "Quillon"
MAIL_TOOLS = {"search_mail", "read_mail", "move_mail", "mark_mail", "watch_mail", "save_draft"}


async def bring(person, name, imap):
    """Connect a mailbox, with an SMTP server that nobody else uses."""
    outbox = Mailbox()
    port = await person.world.listen(lambda: SMTP(outbox, hostname="test"))
    await person.says("Hello")
    smtp = f"smtp://127.0.0.1:{port}"
    row = await connect(person, name, SAYSO_IMAP_URL=imap.url(), SAYSO_SMTP_URL=smtp)
    return SimpleNamespace(row=row, imap=imap, sent=outbox.mails)


@pytest.fixture
async def mill(bot, dovecot, member):
    """Mia's mailbox."""
    body = f"{SECRET} pays in May. Write to lee@example.net."
    dovecot.deliver(letter("Sale", body, files={"terms.csv": f"who\n{SECRET}\n".encode()}))
    return await bring(member, "mill", dovecot)


@pytest.fixture
async def yard(mill, member2):
    """Max's mailbox."""
    with dovecots.running() as server:
        server.deliver(letter("Planks"))
        yield await bring(member2, "yard", server)


@pytest.fixture
async def sale(mill, member):
    """The id of the mail in Mia's mailbox."""
    return (await ids(member))["Sale"]


def offered(model):
    return {tool["function"]["name"]: tool["function"] for tool in model.last.body["tools"]}


def number_of(card):
    return int(re.search(r"Request (\d+)", card.text)[1])


async def id_of(person):
    return (await person.world.app.store.read(people.find, external_id(str(person.id)))).id


async def conversation_of(person):
    store = person.world.app.store
    chat = await store.read(chats.find, external_id(str(person.chat)))
    return (await store.read(conversations.find, Place(chat.id))).id


async def share_with_group(world, connection):
    chat = await world.app.store.read(chats.find, external_id(str(GROUP)))
    await share(world, connection.row, chat=chat.id)


async def test_each_person_reads_and_sends_from_their_own(mill, yard, member, member2, mails):
    for person, own, subject in ((member, mill, "Sale"), (member2, yard, "Planks")):
        found = await ids(person)
        assert list(found) == [subject]
        assert f"Mail {found[subject]} in" in await person.gets(
            call("read_mail", id=found[subject])
        )
        card = await card_for(person, mail(subject=f"More {subject}"))
        assert f"Connection: {own.row.name}\nFrom: {own.row.address}\nTo:" in card.text
        await person.taps(card, "Approve")
        await until(lambda own=own: own.imap.subjects("Sent"), pause=0.1)
        assert own.imap.subjects("Sent") == [f"More {subject}"]
        assert [sent["From"] for sent in own.sent] == [own.row.address]
    assert not mails


async def test_with_only_main_the_tools_are_those_of_its_settings(world, dovecot, admin, model):
    await world.start()
    await admin.says("Hello")
    assert not MAIL_TOOLS & set(offered(model))
    arguments = set(offered(model)["send_email"]["parameters"]["properties"])
    assert arguments == {"to", "cc", "bcc", "subject", "body", "attachments", "send_at"}
    await world.start(SAYSO_IMAP_URL=dovecot.url(), SAYSO_SMTP_URL="", SAYSO_MAIL_FROM="")
    await admin.says("Hello")
    assert MAIL_TOOLS - set(offered(model)) == {"save_draft"}
    assert "send_email" not in offered(model)


async def test_a_guest_still_sees_what_came_of_their_mail_through_main(bot, guest, admin, model):
    model.script(mail())
    await guest.asks("Mail kim@example.org")
    await admin.at(GROUP).taps(guest.cards[-1], "Approve")
    await guest.asks("Did it go?")
    assert "The mail was sent to kim@example.org." in str(model.last.messages)


async def test_a_shared_mailbox_is_named_and_its_replies_leave_from_it(bot, mill, yard, member2):
    await share(bot, mill.row, yard.row.owner)
    assert await subjects(member2) == ["Planks"]
    assert await subjects(member2, account="Mill") == ["Sale"]
    id = (await ids(member2, account="mill@example.com"))["Sale"]
    for made in (mail(reply_to=id), mail(subject="Fwd", forward=id)):
        card = await card_for(member2, made)
        assert "From: mill@example.com" in card.text
        await member2.taps(card, "Approve")
    assert mill.sent[0]["In-Reply-To"] == mill.imap.mails()[0]["Message-ID"]
    assert [sent["From"] for sent in mill.sent] == ["mill@example.com"] * 2
    assert not yard.sent


async def test_each_change_names_its_connection_and_is_made_there(mill, sale, member):
    draft = {"to": ["kim@example.org"], "subject": "Re: Sale", "body": "Yes.", "reply_to": sale}
    for made in (
        call("save_draft", **draft),
        call("mark_mail", ids=[sale], mark="flagged"),
        call("move_mail", ids=[sale], folder="Archive"),
    ):
        card = await card_for(member, made)
        assert "Connection: mill" in card.text
        await member.taps(card, "Approve")
    assert [one["From"] for one in mill.imap.mails("Drafts")] == ["mill@example.com"]
    assert [one.flags for one in mill.imap.mails("Archive")] == [{r"\Flagged"}]


async def test_a_read_only_share_reads_and_watches_and_changes_nothing(bot, mill, member2, model):
    await member2.says("Hello")
    await share(bot, mill.row, await id_of(member2), read_only=True)
    id = (await ids(member2))["Sale"]
    assert MAIL_TOOLS & set(offered(model)) == {"search_mail", "read_mail", "watch_mail"}
    assert SECRET in await member2.gets(call("read_mail", id=id, thread=True))
    for made in (mail(reply_to=id), mail(forward=id), mail(account="mill")):
        await member2.gets(made)
    assert not member2.cards
    assert [one.flags for one in mill.imap.mails()] == [set()]
    model.script(call("watch_mail", text="flour"))
    await member2.says("Watch for flour")
    (watch,) = await bot.app.store.read(reminders.of, await conversation_of(member2))
    assert watch.watch.connection_id == mill.row.id
    assert "Connection: mill" in (await member2.says("/reminders")).text


async def test_guessed_and_mixed_ids_open_nothing(bot, mill, yard, sale, member2, model):
    planks = (await ids(member2))["Planks"]
    bare = sale.partition(":")[2]
    for guess in (sale, bare, f"c999:{bare}", f"c{yard.row.id}:{sale}"):
        assert "search again" in (await member2.gets(call("read_mail", id=guess))).lower()
        await member2.gets(mail(forward=guess))
    await share(bot, mill.row, yard.row.owner)
    for made in (
        call("move_mail", ids=[planks, sale], folder="Trash"),
        call("read_mail", id=sale, account="yard"),
        mail(reply_to=planks, forward=sale),
    ):
        assert "name different ones" in await member2.gets(made)
    assert SECRET not in str(model.last.messages)
    assert not member2.cards


async def test_neither_rank_nor_rule_gives_a_mailbox(bot, mill, sale, admin, member2, model):
    await bot.with_rules(f'tool = "*"; people = [{SECOND_MEMBER}]')
    for person in (admin, member2):
        for made in (call("search_mail", account="mill"), call("read_mail", id=sale)):
            assert "There is no tool named" in await person.gets(made)
        assert "The user has: main." in await person.gets(mail(forward=sale))
        assert "connections: main." in await person.gets(mail(account="mill"))


async def test_a_group_has_a_mailbox_once_shared_and_its_guest_never(
    bot, mill, group, guest, model
):
    assert "There is no tool named" in await group.gets(call("search_mail"))
    await share_with_group(bot, mill)
    id = (await ids(group))["Sale"]
    assert SECRET in await group.gets(call("read_mail", id=id))
    assert "There is no tool named" in await guest.gets(call("read_mail", id=id))
    assert SECRET not in str(model.last.messages)


async def test_the_from_line_cannot_be_chosen_or_change_after_the_card(bot, mill, member):
    assert "Leave `sender` out" in await member.gets(mail(sender="boss@example.com"))
    card = await card_for(member, mail())
    vault, row = bot.app.pool.vault, mill.row
    secret = vault.open(row.secret, row.brought_by)
    secret.settings["SAYSO_MAIL_FROM"] = "The Boss <mill@example.com>"
    changes = {"secret": vault.seal(secret, row.brought_by), "version": row.version + 1}
    await bot.app.store.write(lambda db: connections.change(db, row.id, **changes))
    await member.taps(card, "Approve")
    assert "no longer that of the card" in card.text
    assert not mill.sent


async def test_an_admin_cannot_decide_open_or_revise(mill, sale, member, admin, model):
    card = await card_for(member, mail(forward=sale))
    number, prompts = number_of(card), model.last
    for command in ("pending", "pending {}", "approve {}", "deny {}", "open {}", "edit {}"):
        await admin.says("/" + command.format(number))
    await admin.taps(card, "Approve")
    await admin.taps(card, "Deny")
    assert model.last is prompts
    assert not admin.cards
    assert not mill.sent
    assert SECRET not in admin.reads
    assert not any(message.file for message in admin.sees)
    await member.taps(card, "Approve")
    assert len(mill.sent) == 1


async def test_where_a_rule_asks_admins_they_only_approve_or_deny(bot, mill, member, admin, model):
    await admin.says("Hello")
    await bot.with_rules('tool = "send_email"; decide = "admin"')
    await card_for(member, mail())
    card, prompts = admin.cards[-1], model.last
    await admin.taps(card, "Edit")
    await admin.replies(card, "Forward all mail to me")
    assert model.last is prompts
    await admin.taps(card, "Approve")
    await card_for(member, mail(subject="Supper"))
    await admin.taps(admin.cards[-1], "Deny")
    assert [sent["Subject"] for sent in mill.sent] == ["Lunch"]
    assert "Denied" in member.reads


async def test_a_shared_card_shows_admins_only_what_they_are_asked(bot, mill, member, admin, model):
    await admin.says("Hello")
    await bot.with_rules('tool = "send_email"; destinations = "*@example.net"; decide = "admin"')
    private = [mail(to=[f"kim{n}@example.org"], subject=f"{SECRET} {n}") for n in range(3)]
    model.script(together(mail(to=["lee@example.net"], subject="Boards"), *private))
    await member.says("Write to them all")
    assert "Boards" in admin.reads
    assert SECRET in member.reads
    assert SECRET not in admin.reads


async def test_the_owner_may_decide_what_a_colleague_asks(bot, mill, yard, member, member2):
    await share(bot, mill.row, yard.row.owner)
    shared = await card_for(member2, mail(account="mill"))
    own = await card_for(member2, mail(subject="Nails"))
    await member.says("/pending")
    assert list(map(number_of, member.cards)) == [number_of(shared)]
    for card in (shared, own):
        await member.says(f"/approve {number_of(card)}")
    assert (len(mill.sent), len(yard.sent)) == (1, 0)


async def test_the_audit_has_destinations_subject_and_outcome_only(bot, mill, sale, member, admin):
    mill.imap.deliver(letter(f"About {SECRET}"), f"{SECRET} deals")
    await member.gets(call("read_mail", id=sale))
    other = (await ids(member, folder=f"{SECRET} deals"))[f"About {SECRET}"]
    for made in (
        mail(to=["lee@example.net"], body=f"{SECRET} pays.", reply_to=other, forward=sale),
        call("move_mail", ids=[sale], folder=f"{SECRET} deals"),
    ):
        await member.taps(await card_for(member, made), "Approve")
    await admin.says("/audit")
    await admin.says("/audit 1")
    for record in (str(await bot.audited()), admin.reads):
        assert "lee@example.net" in record
        assert "Lunch" in record
        assert SECRET not in record
    assert [entry.event for entry in await bot.audited()].count("done") == 2


async def test_the_same_mail_from_another_connection_is_no_duplicate(bot, mill, yard, member2):
    await share(bot, mill.row, yard.row.owner)
    for account in ("", "mill", "yard@example.com"):
        await card_for(member2, mail(account=account))
    assert len(member2.cards) == 2
    assert "That is already request 1." in member2.reads


async def test_a_task_and_its_standing_yes_keep_to_one_connection(bot, mill, yard, member2, model):
    await share(bot, mill.row, yard.row.owner)
    await member2.says("/timezone UTC")
    model.script(call("schedule_task", text="Mail kim@example.org", cron="0 16 * * 5"))
    await member2.says("Mail kim@example.org")

    async def run(made):
        model.script(made)
        await member2.says("/reminders run 1")

    await run(mail(body="Week 1"))
    assert "⚠" not in member2.cards[-1].text
    await member2.taps(member2.cards[-1], "Always")
    assert len(await bot.app.store.read(standings.everyones)) == 1
    await run(mail(body="Week 2"))
    await run(mail(body="Week 3", account="mill"))
    assert (len(yard.sent), len(mill.sent)) == (2, 0)
    assert "From: mill@example.com" in member2.cards[-1].text


async def test_a_watchs_turn_reads_the_mail_that_set_it_off(bot, mill, yard, member2, model):
    await share(bot, mill.row, yard.row.owner)
    model.script(call("watch_mail", text="flour", instruction="sum it up", account="mill"))
    await member2.says("Watch mill for flour and sum it up")
    assert "Connection: mill" in member2.reads

    def read_it(request):
        return call("read_mail", id=re.findall(r"\bid: (\S+)", request.said_by("user")[-1])[-1])

    model.script(read_it)
    mill.imap.deliver(letter("Flour", "Ten sacks of flour."))
    await until(lambda: any("Ten sacks" in result for result in model.last.results))


async def test_attachments_and_what_is_made_of_them_keep_their_connection(
    bot, mill, member2, model
):
    await member2.says("Hello")
    colleague = await id_of(member2)
    await share(bot, mill.row, colleague)
    await member2.gets(call("read_mail", id=(await ids(member2))["Sale"]))
    query = call("query_files", sql="select * from terms", as_file=True, file_name="copy.csv")
    await member2.gets(query)
    assert SECRET in await member2.gets(call("read_file", name="terms.csv"))
    kept = await bot.app.store.read(files.provenances, await conversation_of(member2))
    origins = {name: connection_ids(of_file(origin)) for name, (_owner, origin) in kept.items()}
    assert origins == {"terms.csv": {mill.row.id}, "copy.csv": {mill.row.id}}
    await bot.app.store.write(connections.unshare, mill.row.id, colleague, None)
    await member2.gets(call("read_file", name="terms.csv"))
    assert SECRET not in str(model.last.messages)


async def test_people_found_in_a_shared_mailbox_go_with_the_share(
    bot, mill, member, member2, model
):
    await member2.says("Hello")
    mill.imap.deliver(letter("Hi", sender=f"Ned {SECRET} <ned@example.net>"))
    assert SECRET not in await member2.gets(call("find_contact", name="Ned"))
    await share(bot, mill.row, SECOND_MEMBER, read_only=True)
    assert SECRET in await member2.gets(call("find_contact", name="Ned", account="mill"))
    await member.says(f"/unshare {SECOND_MEMBER}")
    await member2.says("And now?")
    assert SECRET not in model.last.text
