"""What is known of the person who asks: their name and their time zone."""

import pytest

from bot.settings import SettingsError
from tests.world import MEMBER, Person


async def test_the_model_knows_the_name_in_a_private_chat(bot, model):
    maria = Person(bot, MEMBER, 'Maria\n"Mia" Lopez')
    await maria.says("Hello")
    assert model.last.asked.startswith(r'(The user is "Maria \"Mia\" Lopez".)')


async def test_all_private_chats_begin_alike_and_end_with_the_persons_words(
    bot, model, member, member2
):
    await member.says("Hello")
    await member2.says("Hi")
    first, second = model.requests
    assert (first.system, first.body["tools"]) == (second.system, second.body["tools"])
    assert second.asked.endswith("\nHi")


async def test_the_default_zone_holds_until_a_person_chooses(world, model, member):
    await world.start(SAYSO_TIMEZONE="tokyo")
    await member.says("Hello")
    assert "Asia/Tokyo" in model.last.asked
    assert "Asia/Tokyo" in (await member.says("/timezone")).text
    await world.start(SAYSO_TIMEZONE="UTC+3")
    assert "UTC+03:00" in (await member.says("/timezone")).text
    await member.says("/timezone Berlin")
    await member.says("Hello")
    assert "Europe/Berlin" in model.last.asked


async def test_a_wrong_default_zone_stops_the_start(world):
    with pytest.raises(SettingsError, match="SAYSO_TIMEZONE: must be a time zone"):
        await world.start(SAYSO_TIMEZONE="Mars/Olympus")
