"""The list of what waits, and what is left of a card once it is settled."""

import asyncio

from tests.doubles.model import call, mail, together
from tests.world import GROUP
from tools import File, Result, tool


async def test_several_requests_are_one_list_and_a_line_is_no_card(
    bot, model, member, admin, mails
):
    model.script(mail(subject="First"), mail(subject="Second"))
    await member.says("Mail Kim")
    await member.says("Again")
    listed = await admin.says("/pending")
    assert "First" in listed.text and "Second" in listed.text
    await admin.says("/approve 2")
    assert not mails
    await admin.taps(listed, "#2")
    await admin.says("/approve 2")
    assert len(mails) == 1
    assert "Send this mail?" in (await admin.says("/pending 1")).text


async def test_the_model_reads_only_its_askers_list(bot, model, member, member2, group, mails):
    model.script(mail(subject="Salary"))
    await member.says("Mail Kim")
    assert "Salary" in await member.gets(call("list_requests"))
    assert "0 waiting" in await member2.gets(call("list_requests"))


async def test_a_finished_card_shrinks_and_asks_nothing(bot, model, member, mails):
    model.script(mail(subject="Plans", body="Long words. " * 40))
    card = await member.says("Mail Kim")
    await member.taps(card, "Approve")
    assert "Plans" in card.text and "Done" in card.text
    assert "?" not in card.text
    assert "Long words" not in card.text


async def test_a_reminder_repeats_by_a_rule_for_everybody(bot, group, member):
    await member.says("/timezone UTC")
    rule = "FREQ=WEEKLY;INTERVAL=2"
    reminder = call("set_reminder", text="Bins", at="in 1 hour", repeat=rule, person="everybody")
    assert "every 2 weeks" in await member.at(GROUP).gets(reminder)
    assert "Everybody: Bins" in group.reads


async def test_a_rule_keeps_a_tasks_runs_apart(bot, member):
    await member.says("/timezone UTC")
    task = call("schedule_task", text="Look", at="in 1 hour", repeat="FREQ=HOURLY;BYMINUTE=0,5")
    assert "15 minutes apart" in await member.gets(task)


async def test_files_arrive_in_the_order_of_their_calls(world, model, member, monkeypatch):
    second_is_made = asyncio.Event()

    @tool(read_only=True, inside=True)
    async def draw(name: str) -> Result:
        """Draw a picture."""
        if name == "first":
            await second_is_made.wait()
            await asyncio.sleep(0.2)  # This gives the second every chance to overtake.
        second_is_made.set()
        return Result(files=[File(f"{name}.txt", b"picture")])

    monkeypatch.setattr("bot.runtime.app.built_in_tools", lambda *_settings: [draw])
    await world.start()
    model.script(together(call("draw", name="first"), call("draw", name="second")))
    await member.says("Draw both")
    sent = str(member.sees)
    assert sent.index("first.txt") < sent.index("second.txt")
