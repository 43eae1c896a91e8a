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
SIZEABLE = 50_000  # If no match has this many inhabitants, other languages are searched too.
CLEAR_LEAD = 4  # A city with this many times the people of its namesakes is the one meant.
MOST_OTHERS = 4
# People often write a city's own name, such as München, whatever their language is.
OTHER_LANGUAGES = ("de", "es", "fr", "it", "pt")


class City(NamedTuple):
    name: str  # It includes the region and the country.
    zone: str


@dataclass(frozen=True)
class Found:
    """The outcome of a search for a city."""

    # The likeliest comes first, then cities of the same name in other time zones.
    cities: Sequence[City] = ()
    is_clear: bool = False  # Whether the first can be taken without asking.
    failed: bool = False  # The geocoder did not answer.


async def find(meteo: OpenMeteo, typed: str, spoken: str) -> Found:
    """Look up the city that a person typed. `spoken` is the code of their language."""
    if len(typed) > LONGEST_NAME:
        return Found()
    try:
        async with asyncio.timeout(SECONDS):
            places = await _cities(meteo, typed, spoken)
            if all(_population(place) < SIZEABLE for place in places):
                for language in OTHER_LANGUAGES:
                    places += await _cities(meteo, typed, language)
                    if any(_population(place) >= SIZEABLE for place in places):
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
    """Choose the likeliest city, and list the large namesakes in other time zones."""
    first = best(places, name)
    by_offsets = {_offsets(first): first}
    for place in sorted(places, key=_population, reverse=True):
        is_namesake = fold(place["name"]) in (fold(name), fold(first["name"]))
        if is_namesake and _population(place) >= min(SIZEABLE, _population(first) / CLEAR_LEAD):
            by_offsets.setdefault(_offsets(place), place)
    others = list(by_offsets.values())[1 : 1 + MOST_OTHERS]
    return Found(
        [City(full_name(place), _zone(place)) for place in (first, *others)],
        all(_population(other) * CLEAR_LEAD <= _population(first) for other in others),
    )


def _name_in(typed: str) -> str:
    return typed.replace("，", ",").partition(",")[0]


def _population(place: Json) -> int:
    return int(place.get("population") or 1)


def _zone(place: Json) -> str:
    return times.find_zone(place["timezone"]) or ""


def _offsets(place: Json) -> tuple[datetime.timedelta | None, ...]:
    """Return a place's UTC offsets in January and July. Places that share both count as one."""
    year = datetime.datetime.now(datetime.UTC).year
    zone = times.zone(_zone(place))
    return tuple(datetime.datetime(year, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
