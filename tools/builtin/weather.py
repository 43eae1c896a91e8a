"""Weather and air quality from Open-Meteo."""

import asyncio
import json
import re
import unicodedata
from typing import Annotated, Any, Literal

import aiohttp
import pydantic

from tools import Result, Source, Tool, ToolError, tool
from tools.support.http import Http
from tools.support.i18n import N_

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


def weather_tool(http: Http, server: str | None) -> Tool:
    """Make `get_current_weather`."""
    meteo = OpenMeteo(http, server)

    @tool(
        read_only=True, guests=True, untrusted=False, timeout=30, status=N_("Checking the weather…")
    )
    async def get_current_weather(
        location: Annotated[str, pydantic.Field(min_length=1, max_length=200)],
        unit: Literal["celsius", "fahrenheit"] = "celsius",
        days: Annotated[int, pydantic.Field(ge=1, le=16)] = 3,
    ) -> Result:
        """Get the weather, forecast and air quality of a place.

        Args:
            location: A city, with its region or country if known ("Boston, MA"), or "lat,lon".
            days: Days of forecast, counting today.
        """
        place, caveat = await meteo.locate(location)
        spot = {"latitude": place["latitude"], "longitude": place["longitude"], "timezone": "auto"}
        forecast, air = await asyncio.gather(meteo.forecast(spot, unit, days), meteo.air(spot))
        name = _full_name(place)
        credit = f"{name} · Weather data by Open-Meteo.com" + (", air by CAMS" if air else "")
        text = f"Weather in {name}{caveat}\n{_describe(forecast, air)}"
        return Result(text, sources=[Source(credit, "https://open-meteo.com/")])

    return get_current_weather


class OpenMeteo:
    def __init__(self, http: Http, server: str | None) -> None:
        self._http, self._server = http, server

    async def locate(self, location: str) -> tuple[Json, str]:
        """The most populous place that fits, and a caveat if its region could not be confirmed."""
        name, *regions = map(str.strip, unicodedata.normalize("NFKC", location).split(","))
        if point := _coordinates(name, regions):
            return point, ""
        regions = list(filter(None, regions))
        scripts = {unicodedata.name(letter, "?").split()[0] for letter in name}
        for language in next((LANGUAGES[s] for s in LANGUAGES if s in scripts), ["en"]):
            if regions and (found := await self._search(f"{name}, {regions[0]}", language)):
                return _best(found, name), ""
            found = await self._search(name, language)
            if language == "zh":  # A city may be listed with or without 市.
                other = name.removesuffix("市") if name.endswith("市") else f"{name}市"
                found += await self._search(other, language)
            if fitting := [place for place in found if all(_lies_in(place, r) for r in regions)]:
                return _best(fitting, name), ""
            if found:
                caveat = f" (no {name} was found in {', '.join(regions)}: tell the user so)"
                return _best(found, name), caveat
        raise ToolError(
            f"No place called {location!r} was found. Try its English name alone, or ask the user."
        )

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
        try:
            return await self._get("air-quality", **spot, current=",".join(AIR))
        except ToolError:
            return {}  # The weather is still worth having.

    async def _search(self, name: str, language: str) -> list[Json]:
        found = await self._get("search", name=name, language=language, count=30)
        return list(found.get("results", []))

    async def _get(self, endpoint: str, **query: Any) -> Json:
        url = f"{self._server or f'https://{HOSTS[endpoint]}.open-meteo.com'}/v1/{endpoint}"
        try:
            timeout = aiohttp.ClientTimeout(total=10)
            async with self._http.to(url).get(url, params=query, timeout=timeout) as response:
                if not response.ok:
                    said = (await response.text())[:200]
                    raise ToolError(f"The weather service answered {response.status}: {said}")
                return dict(await response.json(content_type=None))
        except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
            raise ToolError("The weather service cannot be reached just now.") from error


def _coordinates(first: str, rest: list[str]) -> Json | None:
    try:
        latitude, longitude = map(float, [first, *rest])
    except ValueError:
        return None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise ToolError("A latitude is within ±90 and a longitude within ±180.")
    return {"name": f"{latitude}, {longitude}", "latitude": latitude, "longitude": longitude}


def _fold(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if c.isalnum())


def _lies_in(place: Json, region: str) -> bool:
    wanted = _fold(region)
    if COUNTRY_CODES.get(wanted, wanted) == place.get("country_code", "").lower():
        return True
    # A short region may be an abbreviation: ME, TX, NSW.
    pattern = (".*" if len(wanted) <= 3 and wanted.isascii() else "").join(wanted)
    return any(
        re.match(pattern, _fold(place.get(key, ""))) for key in ("admin1", "admin2", "country")
    )


def _best(places: list[Json], name: str) -> Json:
    """The search goes by prefix, so a whole name weighs as much as ten times the people."""

    def weight(place: Json) -> int:
        whole = _fold(place["name"]).removesuffix("市") == _fold(name).removesuffix("市")
        return int(place.get("population") or 1) * (10 if whole else 1)

    return max(places, key=weight)


def _full_name(place: Json) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(place.get, ("name", "admin1", "country")))))


def _describe(forecast: Json, air: Json) -> str:
    now, daily = forecast.get("current", {}), forecast.get("daily", {})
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
