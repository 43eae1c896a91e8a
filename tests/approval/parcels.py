"""What the tests of a yes for later, for many and for every run have in common."""

import pytest

from tests.doubles.model import together
from tests.doubles.post import KIM, parcel

FREE = 'tool = "post"; decide = "none"'
BY_ADMIN = 'tool = "post"; decide = "admin"'


ITEMS = ["tea", "jam", "ink", "wax", "oil"]


async def proposed(person, *replies):
    """The last message with buttons, once the model has made these calls in one answer."""
    person.world.model.script(together(*replies))
    await person.says(f"Post them to {KIM}")
    return [message for message in person.sees if message.buttons][-1]


def many(*items, **more):
    return [parcel(item, **more) for item in items]


async def pause(world, admin):
    await admin.says("/pause")


async def demote(world, admin):
    await admin.says("/demote 11")


async def tighten(world, admin):
    await world.with_rules(BY_ADMIN)


stops = pytest.mark.parametrize("stop", [pause, demote, tighten])
