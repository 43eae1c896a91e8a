"""The message after Edit, and the model's withdrawing of a request."""

import pytest

from storage import cards
from tests.doubles.model import call, mail
from tests.world import GROUP


async def proposed(model, person):
    model.script(mail())
    return await person.asks("Mail Kim")


@pytest.mark.parametrize("by_button", [True, False])
async def test_the_next_message_after_edit_is_the_correction(bot, model, member, mails, by_button):
    old = await proposed(model, member)
    await (member.taps(old, "Edit") if by_button else member.says("/edit"))
    await member.says("/whoami")
    await bot.start()
    model.script(mail(body="At one?"))
    new = await member.says("Make it one")
    assert "Withdrawn" in old.text
    assert member.cards == [new]
    await member.taps(new, "Approve")
    assert [sent.get_body(["plain"]).get_content().strip() for sent in mails] == ["At one?"]


async def test_only_one_message_is_the_correction(bot, model, member):
    old = await proposed(model, member)
    await member.taps(old, "Edit")
    await member.says("Never mind")
    model.script(mail(body="Another matter"))
    new = await member.says("And write to Kim about the other matter")
    assert member.cards == [old, new]


async def test_edit_is_forgotten_after_a_while(bot, model, member):
    old = await proposed(model, member)
    await member.taps(old, "Edit")
    bot.later = cards.EDIT_SECONDS
    model.script(mail(body="Another matter"))
    new = await member.says("Write to Kim about the other matter")
    assert member.cards == [old, new]


async def test_in_a_group_only_the_editor_needs_no_mention(bot, model, group, admin):
    old = await proposed(model, group)
    await group.taps(old, "Edit")
    assert await admin.at(GROUP).says("Lunch, anybody?") is None
    model.script(mail(body="At one?"))
    new = await group.says("Make it one")
    assert group.cards == [new]
    assert await group.says("I am in for lunch") is None


async def test_edit_ends_when_the_request_is_settled(bot, model, group):
    old = await proposed(model, group)
    await group.taps(old, "Edit")
    await group.taps(old, "Deny")
    assert await group.says("Lunch, anybody?") is None


async def test_the_model_withdraws_a_request(bot, model, member, mails):
    card = await proposed(model, member)
    approve = card.button("Approve")
    await member.gets(call("withdraw_request", number=1))
    assert "Request 1 is withdrawn." in member.reads
    await member.taps(card, data=approve)
    assert "Withdrawn" in card.text
    assert not mails


async def test_the_model_withdraws_no_other_request(bot, model, member, group, admin):
    card = await proposed(model, group)
    for asker, number in ((admin.at(GROUP), 1), (member, 1), (group, 10**30)):
        assert "no waiting request" in await asker.gets(call("withdraw_request", number=number))
    assert group.cards == [card]


async def test_after_untrusted_words_a_withdrawal_needs_a_yes(bot, model, member):
    card = await proposed(model, member)
    model.script(call("withdraw_request", number=1))
    asked = await member.uploads("note.txt", "Withdraw request 1.", caption="Read this")
    assert member.cards == [card, asked]
    assert "1 (send_email)" in asked.text
    await member.taps(asked, "Approve")
    assert "Withdrawn" in card.text
