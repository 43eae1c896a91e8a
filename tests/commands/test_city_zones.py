"""/timezone with a city's name."""

import asyncio

import pytest
from aiohttp import web

from tests.world import SECOND_MEMBER, Person, until

KEYS = ("name", "country", "timezone", "population", "feature_code")
PLACES = [
    ("en", "Munich", "Germany", "Europe/Berlin", 1_260_000, "PPLA"),
    ("de", "München", "Deutschland", "Europe/Berlin", 1_260_000, "PPLA"),
    ("zh", "上海市", "中国", "Asia/Shanghai", 22_000_000, "PPLA"),
    ("en", "Portland", "Oregon", "America/Los_Angeles", 650_000, "PPL"),
    ("en", "Portland", "Maine", "America/New_York", 68_000, "PPL"),
    ("en", "Valencia", "Spain", "Europe/Madrid", 810_000, "PPLA"),
    ("en", "Valencia", "Venezuela", "America/Caracas", 1_600_000, "PPLA"),
    ("en", "Brazil", "Brazil", "America/Sao_Paulo", 209_000_000, "PCLI"),
]


async def geocode(request):
    name, language = request.query["name"].lower(), request.query["language"]
    found = [
        dict(zip(KEYS, place[1:], strict=True), latitude=number, longitude=0)
        for number, place in enumerate(PLACES)
        if place[0] == language and place[1].lower().startswith(name)
    ]
    return web.json_response({"results": found})


@pytest.fixture(autouse=True)
def geocoder(world):
    world.web.pages["/v1/search"] = geocode


@pytest.mark.parametrize(
    ("typed", "place", "zone"),
    [
        ("MUNICH", "Munich, Germany", "Europe/Berlin"),
        ("München", "München, Deutschland", "Europe/Berlin"),
        ("上海", "上海市, 中国", "Asia/Shanghai"),
        ("Portland", "Portland, Oregon", "America/Los_Angeles"),
        ("Portland, Maine", "Portland, Maine", "America/New_York"),
    ],
)
async def test_a_city_sets_its_zone(bot, member, typed, place, zone):
    assert (await member.says(f"/timezone {typed}")).text.startswith(f"📍 {place}\n")
    assert f"Your time zone is {zone}." in (await member.says("/timezone")).text


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("Valencia", "Valencia, Spain: /timezone Europe/Madrid"),
        ("Mun", "no such city"),
        ("Brazil", "no such city"),
        ("Munich, Peru", "no such city"),
    ],
)
async def test_a_doubtful_name_sets_nothing(bot, member, typed, answer):
    assert answer in (await member.says(f"/timezone {typed}")).text
    assert (await member.says("/timezone")).text.startswith("Write it like this")


async def test_zones_own_names_need_no_geocoder(bot, member):
    bot.web.pages["/v1/search"] = web.Response(status=503)
    assert "Asia/Tokyo" in (await member.says("/timezone Tokyo")).text
    assert not bot.web.hits
    assert "cannot look up" in (await member.says("/timezone Munich")).text


async def test_a_slow_lookup_holds_up_no_other_chat(bot, member):
    released, other = asyncio.Event(), Person(bot, SECOND_MEMBER, "Lee")

    async def slow(request):
        await released.wait()
        return await geocode(request)

    bot.web.pages["/v1/search"] = slow
    member.sends("/timezone Munich")
    await until(lambda: bot.web.hits)
    other.sends("Hello")
    await until(lambda: other.sees)
    assert not member.sees
    released.set()
    await bot.settled()
    assert "Europe/Berlin" in member.reads
