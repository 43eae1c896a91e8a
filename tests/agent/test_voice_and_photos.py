import base64

import pytest

from bot.agent.folding import MOST_PICTURE_TURNS
from tests.doubles.model import Fail, Model, call, say
from tests.doubles.telegram import TOKEN
from tests.world import KEY


async def test_a_voice_note_is_shown_and_answered(bot, model, member):
    model.transcript = "What time is it?"
    await member.says(voice=member.file(b"OggS sound"))
    assert [m.text for m in member.sees] == ["🎤 What time is it?", "OK."]
    assert model.heard == b"OggS sound" and model.last.words[-1].startswith("What time is it?")
    await member.says(voice=member.file(b"OggS"), forward_origin={"type": "hidden_user"})
    assert "> What time is it?" in model.last.asked


@pytest.mark.parametrize(("transcript", "said"), [(Fail(404), "write instead"), (" ", "no words")])
async def test_a_voice_note_that_fails_is_explained(bot, model, member, transcript, said):
    model.transcript = transcript
    assert said in (await member.says(voice=member.file(b"OggS"))).text and not model.requests


async def test_another_endpoint_can_listen(world, member):
    other = Model()
    other.transcript = "Hello"
    await world.start(SAYSO_TRANSCRIBE_URL=await world.serve(other.app) + "/v1")
    await member.says(voice=member.file(b"OggS"))
    assert "🎤 Hello" in member.reads and KEY not in other.authorization


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_photo_goes_as_bytes_for_a_few_turns(world, model, member, api):
    await world.start(SAYSO_MODEL_API=api)
    await member.says(photo=[member.file(b"pixels")], caption="What is this?")
    for _ in range(MOST_PICTURE_TURNS):
        await member.says("And?")
    sent = [base64.b64encode(b"pixels").decode() in str(request.body) for request in model.requests]
    assert sent == [True] * MOST_PICTURE_TURNS + [False]
    assert TOKEN not in str(model.requests[0].body)


@pytest.mark.parametrize(
    "refusal", [Fail(400, "unknown variant `image_url`"), Fail(500, "image input is not supported")]
)
async def test_a_blind_model_says_so_and_the_chat_goes_on(bot, model, member, refusal):
    model.otherwise = lambda request: refusal if "base64" in str(request.body) else say("OK.")
    assert "cannot see pictures" in (await member.says(photo=[member.file(b"pixels")])).text
    assert (await member.says("Hello")).text == "OK." and len(model.requests) == 2


async def test_a_shared_location_works_for_the_weather(bot, model, member):
    model.script(
        lambda request: call(
            "get_current_weather", location=request.words[-1].split()[1].rstrip(")")
        )
    )
    await member.says(location={"latitude": 42.36, "longitude": -71.06})
    assert "21.7" in model.last.results[0]


@pytest.mark.parametrize(
    ("name", "start", "sent_as"),
    [
        ("PTT-0001.opus", b"OggS", "audio.ogg"),
        ("really-ogg.mp3", b"OggS", "audio.ogg"),
        ("Interview with Dr. Kim", b"ID3", "audio.mp3"),
        ("CALL.WAV", b"RIFF\0\0\0\0WAVE", "audio.wav"),
        ("book.m4b", b"\0\0\0\x14ftypM4B \0\0\0\0M4B ", "audio.m4a"),
        ("note.weba", b"\x1a\x45\xdf\xa3\x42\x82\x84webm", "audio.webm"),
    ],
)
async def test_audio_is_sent_under_a_name_that_services_know(
    bot, model, member, name, start, sent_as
):
    model.transcript = "We agreed on May."
    await member.says(audio=member.file(start + bytes(200), file_name=name), caption="When?")
    assert model.heard_name == sent_as
    assert "We agreed on May." in model.last.asked
