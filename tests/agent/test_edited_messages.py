"""What happens when somebody edits a message that they have sent."""

import asyncio

from tests.clock import hold_clock
from tests.doubles.model import say
from tests.world import until


def edit(person, update, text):
    person.world.telegram.push(edited_message=update["message"] | {"text": text})


async def test_retry_answers_a_corrected_message(bot, model, member, monkeypatch):
    hold_clock(monkeypatch)
    first = member.sends("Add 19% to 1200. " + "x" * 3000)
    second = member.sends("In euros.")
    await bot.settled()
    edit(member, first, "Add 19% to 2100.")
    edit(member, second, "In pounds.")
    await bot.settled()
    assert len(model.requests) == 1
    await member.says("/retry")
    assert "Add 19% to 2100.\nIn pounds." in model.last.asked
    assert "1200" not in model.last.text


async def test_an_edit_voids_the_answer_that_is_being_written(bot, model, member):
    may_answer = asyncio.Event()

    async def slowly(request):
        await may_answer.wait()
        return say("Old.")

    model.script(slowly, say("New."))
    sent = member.sends("One")
    await until(lambda: model.requests)
    edit(member, sent, "Two")
    await until(lambda: not bot.telegram.unconfirmed)
    may_answer.set()
    await bot.settled()
    assert member.reads == "New."
