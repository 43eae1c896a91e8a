"""The weather tool, and a client for Open-Meteo's places, forecasts and air quality."""

import asyncio
import itertools
import json
import re
import unicodedata
from typing import Annotated, Any, Literal

import aiohttp
import pydantic

from tools import Context, Internal, Result, Source, Tool, ToolError, tool
from tools.i18n import N_
from tools.support.http import Http
from tools.support.redaction import redact
from tools.support.text import fold

HOSTS = {"search": "geocoding-api", "forecast": "api", "air-quality": "air-quality-api"}
NOW = {
    "temperature_2m": "temperature",
    "apparent_temperature": "feels like",
    "relative_humidity_2m": "humidity",
    "wind_speed_10m": "wind",
}
DAILY = {
    "temperature_2m_min": "low",
    "temperature_2m_max": "high",
    "precipitation_probability_max": "chance of precipitation",
}
AIR = {"pm2_5": "PM2.5", "pm10": "PM10", "us_aqi": "US AQI"}
SKIES = {
    (0,): "clear",
    (1,): "mostly clear",
    (2,): "partly cloudy",
    (3,): "overcast",
    (45, 48): "fog",
    (51, 53, 55): "drizzle",
    (56, 57): "freezing drizzle",
    (61, 63): "rain",
    (65,): "heavy rain",
    (66, 67): "freezing rain",
    (71, 73, 77): "snow",
    (75,): "heavy snow",
    (80, 81, 82): "showers",
    (85, 86): "snow showers",
    (95,): "thunderstorm",
    (96, 99): "thunderstorm with hail",
}
# The geocoder searches translated names only in the language that it is asked for.
LANGUAGES = {
    "HIRAGANA": ["ja"],
    "KATAKANA": ["ja"],
    "HANGUL": ["ko"],
    "CJK": ["zh", "ja"],
    "CYRILLIC": ["ru", "uk", "bg", "sr"],
    "ARABIC": ["ar", "fa", "ur"],
    "HEBREW": ["he"],
    "GREEK": ["el"],
    "THAI": ["th"],
    "DEVANAGARI": ["hi"],
    "BENGALI": ["bn"],
    "TAMIL": ["ta"],
    "ARMENIAN": ["hy"],
    "GEORGIAN": ["ka"],
}
COUNTRY_CODES = {"usa": "us", "uk": "gb", "england": "gb", "uae": "ae"}

Json = dict[str, Any]


def weather_tool(http: Http, server: str | None, key: str) -> Tool:
    """Make `get_current_weather`."""
    meteo = OpenMeteo(http, server, key)

    @tool(
        read_only=True,
        public=True,
        internal=Internal(example=N_("Will it rain in London tomorrow?")),
        guests=True,
        untrusted=False,
        timeout=30,
        status=N_("Checking the weather…"),
    )
    async def get_current_weather(
        context: Context,
        location: Annotated[str, pydantic.Field(min_length=1, max_length=200)],
        unit: Literal["celsius", "fahrenheit"] = "celsius",
        days: Annotated[int, pydantic.Field(ge=1, le=16)] = 3,
    ) -> Result:
        """Get the weather, forecast and air quality of a place.

        Args:
            location: Name a city, with its region or country if known ("Boston, MA"), or give
                "lat,lon".
            days: Count today too.
        """
        place, caveat = await meteo.locate(location, context.requester.language)
        spot = {"latitude": place["latitude"], "longitude": place["longitude"], "timezone": "auto"}
        forecast, air = await asyncio.gather(meteo.forecast(spot, unit, days), meteo.air(spot))
        name = full_name(place)
        credit = f"{name} · Weather data by Open-Meteo.com" + (", air by CAMS" if air else "")
        text = f"Weather in {name}{caveat}\n{_describe(forecast, air)}"
        return Result(text, sources=[Source(credit, "https://open-meteo.com/")])

    return get_current_weather


class OpenMeteo:
    """A client for Open-Meteo. `server` replaces its hosts, and `key` selects the paid ones."""

    def __init__(self, http: Http, server: str | None, key: str) -> None:
        self._http = http
        self._server = server
        self._key = key

    async def locate(self, location: str, spoken: str) -> tuple[Json, str]:
        """Return the likeliest place, and a caveat if it is not in the region that was named."""
        name, *regions = _parts(location)
        if point := _coordinates(name, regions):
            return point, ""
        found, caveat = await self.places(location, spoken)
        if not found:
            advice = "Try its English name alone, or ask the user."
            raise ToolError(f"No place called {location!r} was found. {advice}")
        return best(found, name), caveat

    async def places(self, location: str, spoken: str) -> tuple[list[Json], str]:
        """Return all matching places, and a caveat if none is in the region that was named."""
        name, *regions = _parts(location)
        regions = list(filter(None, regions))
        for languages in _languages(name, spoken):
            if regions and (found := await self._search(f"{name}, {regions[0]}", languages)):
                return found, ""
            found = await self._search(name, languages)
            if "zh" in languages:  # A city may be listed with or without 市.
                other = name.removesuffix("市") if name.endswith("市") else f"{name}市"
                found += await self._search(other, languages)
            if fitting := [place for place in found if all(_lies_in(place, r) for r in regions)]:
                return fitting, ""
            if found:
                caveat = f" (no {name} was found in {', '.join(regions)}: tell the user so)"
                return found, caveat
        return [], ""

    async def forecast(self, spot: Json, unit: str, days: int) -> Json:
        return await self._get(
            "forecast",
            **spot,
            current=",".join(["weather_code", *NOW]),
            daily=",".join(["weather_code", *DAILY]),
            forecast_days=days,
            temperature_unit=unit,
            wind_speed_unit="mph" if unit == "fahrenheit" else "kmh",
        )

    async def air(self, spot: Json) -> Json:
        """Return the current air quality, or an empty dictionary if it is unavailable."""
        try:
            return await self._get("air-quality", **spot, current=",".join(AIR))
        except ToolError:
            return {}  # The weather is still worth having.

    async def _search(self, name: str, languages: list[str]) -> list[Json]:
        found = [await self._get("search", name=name, language=one, count=30) for one in languages]
        return [place for answer in found for place in answer.get("results", [])]

    def url(self, endpoint: str) -> str:
        host = f"{'customer-' if self._key else ''}{HOSTS[endpoint]}.open-meteo.com"
        return f"{self._server or f'https://{host}'}/v1/{endpoint}"

    async def _get(self, endpoint: str, **query: Any) -> Json:
        url = self.url(endpoint)
        query |= {"apikey": self._key} if self._key else {}
        try:
            timeout = aiohttp.ClientTimeout(total=10)
            async with self._http.to(url).get(url, params=query, timeout=timeout) as response:
                if not response.ok:
                    said = redact(await response.text())[:200]
                    raise ToolError(f"The weather service answered {response.status}: {said}")
                return dict(await response.json(content_type=None))
        except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
            raise ToolError("The weather service cannot be reached just now.") from error


def _parts(location: str) -> list[str]:
    return [part.strip() for part in unicodedata.normalize("NFKC", location).split(",")]


def _languages(name: str, spoken: str) -> list[list[str]]:
    """Return groups of languages to search in. Each is tried until one finds something."""
    own = re.split("[-_]", spoken.lower())[0]
    scripts = {unicodedata.name(letter, "?").split()[0] for letter in name}
    if written := next((LANGUAGES[script] for script in LANGUAGES if script in scripts), None):
        return [[code] for code in sorted(written, key=lambda code: code != own)]
    # A name in Latin letters may be the person's own word, or the model's English for it.
    is_latin = not any(own in codes for codes in LANGUAGES.values())
    return [[own, "en"] if is_latin and own != "en" and re.fullmatch("[a-z]{2}", own) else ["en"]]


def _coordinates(first: str, rest: list[str]) -> Json | None:
    try:
        latitude, longitude = map(float, [first, *rest])
    except ValueError:
        return None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise ToolError("A latitude is within ±90 and a longitude within ±180.")
    return {"name": f"{latitude}, {longitude}", "latitude": latitude, "longitude": longitude}


def _lies_in(place: Json, region: str) -> bool:
    """Whether a place is in the named country, state or district."""
    wanted = fold(region)
    if COUNTRY_CODES.get(wanted, wanted) == place.get("country_code", "").lower():
        return True
    # A short region may be an abbreviation: ME, TX, NSW.
    pattern = (".*" if len(wanted) <= 3 and wanted.isascii() else "").join(wanted)
    return any(
        re.match(pattern, fold(place.get(key, ""))) for key in ("admin1", "admin2", "country")
    )


def best(places: list[Json], name: str) -> Json:
    """Choose the most populous place, counting an exact match of the name ten times over.

    The geocoder matches prefixes. An exact match always beats a name that merely starts with the
    same letters: Dominica is not the Dominican Republic.
    """
    typed = fold(name).removesuffix("市")

    # Coordinates identify a place across the results in different languages.
    def spot(place: Json) -> tuple[float, float]:
        return place["latitude"], place["longitude"]

    whole = {spot(p) for p in places if fold(p["name"]).removesuffix("市") == typed}
    longer = {spot(p) for p in places if ends_in_a_word(typed, p["name"])} - whole
    return max(
        (place for place in places if not (whole and spot(place) in longer)),
        key=lambda place: int(place.get("population") or 1) * (10 if spot(place) in whole else 1),
    )


def ends_in_a_word(typed: str, name: str) -> bool:
    """Whether `typed` is a prefix of the name that stops in the middle of a word.

    This applies only to scripts with upper and lower case.
    """
    words = [fold(word) for word in re.split(r"[\s/-]+", name)]
    rest = "".join(words).removeprefix(typed) if fold(name).startswith(typed) else ""
    return rest[:1].islower() and typed not in itertools.accumulate(words)


def full_name(place: Json) -> str:
    """Return a place's name with its region and country."""
    return ", ".join(dict.fromkeys(filter(None, map(place.get, ("name", "admin1", "country")))))


def _describe(forecast: Json, air: Json) -> str:
    now = forecast.get("current", {})
    daily = forecast.get("daily", {})
    lines = [
        f"Now ({now.get('time')} local): {_readings(now, forecast.get('current_units', {}), NOW)}",
        f"Air: {_readings(air.get('current', {}), air.get('current_units', {}), AIR)}",
    ]
    for index, day in enumerate(daily.get("time", [])):
        values = {name: series[index] for name, series in daily.items()}
        lines.append(f"{day}: {_readings(values, forecast.get('daily_units', {}), DAILY)}")
    return "\n".join(lines)


def _readings(values: Json, units: Json, labels: dict[str, str]) -> str:
    parts = [sky for codes, sky in SKIES.items() if values.get("weather_code") in codes]
    for name, label in labels.items():
        if values.get(name) is not None:
            unit = "" if name == "us_aqi" else units.get(name, "")
            parts.append(f"{label} {values[name]} {unit}".strip())
    return ", ".join(parts) or "no data"
