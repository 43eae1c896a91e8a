import csv
import io
import json

from storage import tables
from tests.doubles.model import mail
from tests.doubles.telegram import Refusal
from tests.world import GROUP, until


async def test_the_audit_says_who_asked_what_and_who_decided(bot, model, member, admin):
    member.name = "=HYPERLINK(1)"
    model.script(mail(body="Grüße,\n" + "x" * 500))
    await member.taps(await member.says("Mail Kim"), "Approve")

    assert (await member.says("/audit")).text == "You may not use that command here."
    assert await admin.at(GROUP).says("/audit") is None
    for part in ("#1 send_email · done", "requested", "approved", "kim@example.org", "(11)"):
        assert part in admin.reads
    assert "x" * 500 in (await admin.says("/audit 1")).text

    rows = list(csv.DictReader(io.StringIO((await bot.command("audit"))[1])))
    assert [row["event"] for row in rows] == ["requested", "approved", "done"]
    assert rows[1]["actor_name"] == "'=HYPERLINK(1)" and rows[1]["actor"] == "11"
    entries = json.loads((await bot.command("audit", "--format", "JSON"))[1])
    assert entries[0]["arguments"] == json.loads(rows[0]["arguments"])
    assert entries[0]["arguments"]["body"] == "Grüße,\n" + "x" * 500


async def test_an_admin_who_cannot_be_written_to_is_told_so(bot, admin):
    bot.telegram.fail("sendMessage", Refusal(403, "Forbidden: bot can't initiate conversation"))
    assert "Open a chat with me" in (await admin.at(GROUP).says("/people")).text


async def test_pause_stops_approvals_and_rules_alike(world, model, member, admin, mails):
    await world.with_rules('tool = "*"; destinations = "*@example.com"; decide = "none"')
    model.script(mail(), mail(to=["free@example.com"]))
    card = await member.says("Mail Kim")
    await admin.says("/pause")
    await world.start()
    assert (await member.taps(card, "Approve")).startswith("Sayso is paused, so nothing can be")
    await member.says("Mail a colleague")
    assert "paused" in model.last.results[-1]
    await admin.says("/resume")
    assert not mails
    await member.taps(card, "Approve")
    assert len(mails) == 1


async def test_export_sends_a_person_their_own_conversation(
    bot, model, member, member2, group, admin
):
    model.script(mail())
    await member.says("Before new: 你好")
    await member.says("/new")
    await member2.says("Somebody else")
    await group.asks("In the group")
    name, content = (await member.says("/export")).file
    text = content.decode()
    assert name == "conversation.txt" and "Mia:\nBefore new: 你好" in text and "At noon?" in text
    assert "Somebody else" not in text and "In the group" not in text

    assert await admin.at(GROUP).says("/export") is None
    assert b"In the group" in admin.sees[-1].file[1]


async def test_forget_erases_everything_but_the_audit(bot, model, member, member2):
    await member2.says("Somebody else")
    model.script(mail(subject="A draft"))
    card = await member.says("My secret is xyzzy")
    await member.taps(await member.says("/forget"), "Deny")
    assert b"xyzzy" in bot.stored()

    question = await member.says("/forget")
    await member2.taps(member2.sees[0], data=question.button("Approve"))
    await member.taps(question, "Approve")
    assert b"xyzzy" not in bot.stored() and b"Somebody else" in bot.stored()
    assert question.text == "This conversation is erased."
    assert "Withdrawn" in card.text
    assert not member.cards
    for table in tables.metadata.sorted_tables:
        rows = await bot.app.store.read(lambda db, t=table: db.run(t.select()))
        assert "A draft" not in str(rows)
        assert any("send_email" in row for row in rows) == (table.name == "audit")
    await member.says("Hello")
    assert len(model.last.messages) == 2


async def test_forget_waits_for_a_running_side_effect(bot, model, member, mails):
    model.script(mail())
    card, question = await member.says("Mail Kim"), await member.says("/forget")
    bot.mailbox.answering.clear()
    member.presses(card, "Approve")
    press = member.presses(question, "Approve")
    assert "still running" in await until(lambda: bot.telegram.toasts.get(press))
    bot.mailbox.answering.set()
    await bot.settled()
    assert (await bot.audited())[-1].event == "done"
