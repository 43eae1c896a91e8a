"""Photos and files that were sent before the question about them."""

import base64

from bot.agent.folding import MOST_PICTURE_TURNS
from tests.doubles.model import call
from tests.world import GROUP


def saw(model, content):
    return base64.b64encode(content).decode() in str(model.last.body)


async def test_a_groups_photo_is_fetched_only_once_it_is_asked_about(bot, model, member):
    group = member.at(GROUP)
    photo = group.message(photo=[group.file(b"first pixels")])
    bot.telegram.push(message=photo)
    await group.says("Nice one", reply_to_message=photo)
    await group.asks("Hello")
    assert not saw(model, b"first pixels") and b"first pixels" not in bot.stored()
    await group.asks("What is this?", reply_to_message=photo)
    assert saw(model, b"first pixels")


async def test_a_groups_file_can_be_asked_about(bot, model, member):
    group = member.at(GROUP)
    file = group.message(document=group.file("The rent is 740.", file_name="lease.txt"))
    await group.asks("How much?", reply_to_message=file)
    assert "The rent is 740." in model.last.asked


async def test_a_photo_in_reply_to_a_photo_brings_both(bot, model, member):
    old = member.message(photo=[member.file(b"old pixels")])
    await member.says(photo=[member.file(b"new pixels")], caption="Same?", reply_to_message=old)
    assert saw(model, b"old pixels") and saw(model, b"new pixels")


async def test_a_reply_to_our_own_picture_shows_it(bot, model, member):
    ours = (await member.says("Hello")).as_json() | {"photo": [member.file(b"chart pixels")]}
    await member.says("Why the dip?", reply_to_message=ours)
    assert saw(model, b"chart pixels")


async def test_the_model_can_look_at_an_old_photo(bot, model, member):
    await member.says(document=member.file(b"old pixels", file_name="scan", mime_type="image/png"))
    for _ in range(MOST_PICTURE_TURNS):
        await member.says("And?")
    assert not saw(model, b"old pixels")
    await member.gets(call("read_file", name="scan.png"))
    assert saw(model, b"old pixels")
