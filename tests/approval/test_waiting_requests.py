"""What happens to a request, and to its chat, while nobody has decided."""

from tests.doubles.model import mail, together
from tests.world import until


async def test_the_chat_goes_on_while_a_request_waits(bot, model, member, mails):
    model.script(mail())
    await member.says("Mail Kim")
    assert (await member.says("Meanwhile, hello")).text == "OK."
    assert "Waiting for approval" in model.last.results[0]
    await bot.start()
    await member.says("/approve 1")
    assert len(mails) == 1


async def test_an_identical_call_joins_the_pending_one(bot, model, member, mails):
    model.script(together(mail(), mail()), mail())
    card = await member.says("Mail Kim")
    assert "already request 1" in (await member.says("Mail Kim!")).text
    assert member.cards == [card]
    await member.taps(card, "Approve")
    assert len(mails) == 1 and model.last.results == ["The mail was sent to kim@example.org."] * 3


async def test_a_request_expires_without_a_model_call(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    approve = card.button("Approve")
    bot.later = 24 * 3600 + 1
    await until(lambda: "Expired" in card.text)
    await member.taps(card, data=approve)
    assert not mails and not card.buttons and len(model.requests) == 1


async def test_new_withdraws_requests(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    await member.says("/new")
    await member.says("/approve")
    assert "Withdrawn" in card.text and not mails and len(model.requests) == 1
