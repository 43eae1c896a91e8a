import pytest
from aiohttp import web

from tests.doubles.model import call, say
from tests.world import MEMBER, Person
from tools.builtin.weather import HOSTS, OpenMeteo


async def look(model, member, **arguments):
    model.script(call("get_current_weather", **arguments), say("Mild."))
    await member.says("Weather?")
    return model.last.results[-1]


async def test_the_answer_shows_the_place_and_the_credit(bot, model, member):
    result = await look(model, member, location="Boston", unit="fahrenheit", days=2)
    for part in (
        "overcast",
        "71.1 °F",
        "humidity 55",
        "PM2.5 41.5",
        "PM10 63.5",
        "AQI 116",
        "01-02",
    ):
        assert part in result
    assert "None" not in result
    (credit,) = member.sees[-1].styled("text_link")
    assert credit.startswith("Boston, Massachusetts, United States") and "Open-Meteo" in credit


@pytest.mark.parametrize(
    ("location", "found"),
    [
        ("boston, ma", "Boston, Massachusetts"),
        ("Boston, UK", "Boston, England"),
        ("Portland, Maine, USA", "Portland, Maine"),
        ("Portland, ME", "Portland, Maine"),
        ("Portland,", "Portland, Oregon"),
        ("北京", "北京市, 中国"),
        ("北京，中国", "北京市, 中国"),
        ("Москва", "Москва, Россия"),
        ("42.4, -71.1", "42.4, -71.1"),
    ],
)
async def test_places_as_people_write_them(bot, model, member, location, found):
    await look(model, member, location=location)
    (credit,) = member.sees[-1].styled("text_link")
    assert credit.startswith(found)


@pytest.mark.parametrize(
    ("location", "said"),
    [("Boston, France", "no Boston was found in France"), ("Xyzzy", "No place called 'Xyzzy'")],
)
async def test_a_place_that_is_not_found_is_named(bot, model, member, location, said):
    assert said in await look(model, member, location=location)


async def test_the_weather_comes_without_the_air(bot, model, member):
    bot.web.pages["/v1/air-quality"] = web.Response(status=500)
    result = await look(model, member, location="Boston")
    assert "21.7" in result and "Air: no data" in result


async def test_an_outage_is_a_result(bot, model, member):
    bot.web.pages["/v1/forecast"] = web.json_response({"reason": "Limit exceeded"}, status=429)
    assert "Limit exceeded" in await look(model, member, location="Boston")


@pytest.mark.parametrize(
    ("language", "location", "found"),
    [
        ("es-MX", "Londres", "Londres, Inglaterra"),
        ("es", "Londres, Argentina", "Londres, Catamarca"),
        ("es", "Boston", "Boston, Massachusetts"),
        ("en", "Dominica", "Dominica\n"),
        ("en", "Dominic", "Dominican Republic"),
        ("en", "Frankfurt", "Frankfurt am Main"),
    ],
)
async def test_a_name_means_what_its_speaker_means(bot, model, language, location, found):
    speaker = Person(bot, MEMBER, "Mia", language=language)
    assert f"Weather in {found}" in await look(model, speaker, location=location)


async def test_a_paid_key_goes_with_every_request(world, model, member):
    await world.start(SAYSO_WEATHER_KEY="k3y-of-ours")
    await look(model, member, location="Boston")
    assert ["apikey=k3y-of-ours" in hit for hit in world.web.hits] == [True] * 3


def test_a_paid_key_selects_the_customers_hosts():
    assert [OpenMeteo(None, None, "key").url(endpoint) for endpoint in HOSTS] == [
        "https://customer-geocoding-api.open-meteo.com/v1/search",
        "https://customer-api.open-meteo.com/v1/forecast",
        "https://customer-air-quality-api.open-meteo.com/v1/air-quality",
    ]
