"""Every turn pays for the instructions and the tools' descriptions, so they have a budget."""


async def test_a_greeting_is_small(bot, model, member):
    await member.says("Hello")
    assert len(str(model.last.body)) <= 6500
