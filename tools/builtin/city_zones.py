"""Finds a city's time zone, with the geocoder that the weather uses."""

import asyncio
import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tools import ToolError
from tools.builtin.weather import Json, OpenMeteo, best, ends_in_a_word, full_name
from tools.support import times
from tools.support.text import fold

SECONDS = 15
LONGEST_NAME = 200
SIZEABLE = 50_000  # People.
CLEAR_LEAD = 4  # A city with this many times the people of its namesakes is the one meant.
MOST_OTHERS = 4
# People often write a city's own name, such as München, whatever their language is.
OTHER_LANGUAGES = ("de", "es", "fr", "it", "pt")


class City(NamedTuple):
    name: str  # With its region and country.
    zone: str


@dataclass(frozen=True)
class Found:
    cities: Sequence[City] = ()  # The likeliest, then namesakes whose clocks differ.
    is_clear: bool = False  # Whether the first can be taken without asking.
    failed: bool = False  # The geocoder did not answer.


async def find(meteo: OpenMeteo, typed: str, spoken: str) -> Found:
    if len(typed) > LONGEST_NAME:
        return Found()
    try:
        async with asyncio.timeout(SECONDS):
            places = await _cities(meteo, typed, spoken)
            if all(_people(place) < SIZEABLE for place in places):
                for language in OTHER_LANGUAGES:
                    places += await _cities(meteo, typed, language)
                    if any(_people(place) >= SIZEABLE for place in places):
                        break
    except (ToolError, TimeoutError):
        return Found(failed=True)
    return _ranked(places, _name_in(typed)) if places else Found()


async def _cities(meteo: OpenMeteo, typed: str, spoken: str) -> list[Json]:
    places, caveat = await meteo.places(typed, spoken)
    return [
        place
        for place in ([] if caveat else places)
        if place.get("feature_code", "PPL").startswith("PPL")  # A country may have many zones.
        and times.find_zone(place.get("timezone", ""))
        and not ends_in_a_word(fold(_name_in(typed)), place["name"])
    ]


def _ranked(places: list[Json], name: str) -> Found:
    first = best(places, name)
    by_clock = {_clock(first): first}
    for place in sorted(places, key=_people, reverse=True):
        is_namesake = fold(place["name"]) in (fold(name), fold(first["name"]))
        if is_namesake and _people(place) >= min(SIZEABLE, _people(first) / CLEAR_LEAD):
            by_clock.setdefault(_clock(place), place)
    others = list(by_clock.values())[1 : 1 + MOST_OTHERS]
    return Found(
        [City(full_name(place), _zone(place)) for place in (first, *others)],
        all(_people(other) * CLEAR_LEAD <= _people(first) for other in others),
    )


def _name_in(typed: str) -> str:
    return typed.replace("，", ",").partition(",")[0]


def _people(place: Json) -> int:
    return int(place.get("population") or 1)


def _zone(place: Json) -> str:
    return times.find_zone(place["timezone"]) or ""


def _clock(place: Json) -> tuple[datetime.timedelta | None, ...]:
    """Its offsets in this year's January and July."""
    year, zone = datetime.datetime.now(datetime.UTC).year, times.zone(_zone(place))
    return tuple(datetime.datetime(year, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
