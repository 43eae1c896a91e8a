"""`make test-live`: a real model and real SMTP, with doubles for Telegram and Open-Meteo."""

import os

import pytest

from tests import world as world_module

pytestmark = pytest.mark.live

NAMES = (
    "OPENAI_BASE_URL",
    "OPENAI_API_KEY",
    "OPENAI_MODEL",
    "SAYSO_MODEL_API",
    "SAYSO_TEMPERATURE",
)
LIVE = {name: os.environ.get(name, "") for name in NAMES}
PROXIES = {name: value for name, value in os.environ.items() if name.upper() == "HTTPS_PROXY"}


@pytest.fixture
async def live(world, member, monkeypatch):
    if not (LIVE["OPENAI_BASE_URL"] or LIVE["OPENAI_API_KEY"]):
        pytest.fail("Set OPENAI_BASE_URL and OPENAI_MODEL, or OPENAI_API_KEY.")
    monkeypatch.setattr(world_module, "PATIENCE", 600)
    await world.start(**LIVE, **PROXIES)
    yield world
    print("", *(f"Sayso: {message.text}" for message in member.sees), sep="\n")


@pytest.mark.parametrize(
    ("question", "latitude"),
    [("What's the weather like in Boston?", 42.4), ("今天北京的天气怎么样？", 39.9)],
)
async def test_the_weather(live, member, question, latitude):
    reply = await member.says(question)
    assert any(f"/v1/forecast?latitude={latitude}" in hit for hit in live.web.hits)
    assert "Open-Meteo" in reply.text and "gave no answer" not in reply.text


async def test_a_mail(live, member, mails):
    await member.says('Send an email to kim@example.org with the subject "Lunch" saying "At noon?"')
    assert member.cards and not mails
    await member.taps(member.cards[0], "Approve")
    assert [sent.recipients for sent in mails] == [["kim@example.org"]]
