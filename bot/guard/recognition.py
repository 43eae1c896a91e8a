"""Revises a call's origins by what its plan and the asker's connection know of each address."""

from collections.abc import Mapping, Sequence

from bot.chat import urls
from bot.guard import destinations
from storage.values import Novelty, Origin, OriginKind
from tools.interface import Plan, Recognition

# These warn whoever else vouches for the address.
IMPOSTORS = (OriginKind.LOOK_ALIKE, OriginKind.FORGED)


def name_of(value: str) -> str:
    """The address, or the link's host, that a connection may know. It is empty for other values."""
    key = destinations.key(value)
    if destinations.ADDRESS.fullmatch(key):
        return key
    return urls.host(key) if destinations.URL.match(value) else ""


def with_plan(found: Sequence[Origin], plan: Plan) -> list[Origin]:
    """Lift the warning from an own event's attendees, and warn of senders who may be forged."""
    attendees = set(map(destinations.key, plan.attendees))
    forged = set(map(destinations.key, plan.forged))
    return [
        *(
            Origin(origin.value, OriginKind.ATTENDEE, is_target=origin.is_target)
            if origin.warns and destinations.key(origin.value) in attendees
            else origin
            for origin in found
            if not (origin.kind == OriginKind.SENDER and destinations.key(origin.value) in forged)
        ),
        *(
            Origin(sender, OriginKind.FORGED, sender.rpartition("@")[2], is_target=False)
            for sender in plan.forged
        ),
    ]


def with_recognitions(
    found: Sequence[Origin], known: Mapping[str, Recognition], is_mail: bool, sender: str = ""
) -> list[Origin]:
    """Apply what the connection knows. `sender` is that of the mail that the call answers."""
    revised = [_revised(one, known.get(name_of(one.value)), is_mail) for one in found]
    values = {name_of(value): value for value in (sender, *(one.value for one in found))}
    return revised + [
        Origin(value, OriginKind.LOOK_ALIKE, known[name].imitates, is_target=False)
        for name, value in values.items()
        if name in known and known[name].imitates
    ]


def is_doubted(origin: Origin) -> bool:
    """Whether it is an address that warns only because nobody has vouched for it."""
    return origin.warns and origin.kind not in IMPOSTORS and "@" in name_of(origin.value)


def lets_vouch(origins: Sequence[Origin]) -> bool:
    """Whether a yes to a card with these origins shows trust in those whom the call writes to."""
    return not any(origin.kind in (OriginKind.SENDER, *IMPOSTORS) for origin in origins)


def _revised(origin: Origin, known: Recognition | None, is_mail: bool) -> Origin:
    if not (known and is_doubted(origin)):
        return origin
    if known.is_own or known.was_written_to:
        kind = OriginKind.OWN if known.is_own else OriginKind.SENT
        return Origin(origin.value, kind, is_target=origin.is_target)
    if is_mail and origin.is_target:
        is_first = known.was_written_to is not None
        return origin._replace(novelty=Novelty.FIRST if is_first else Novelty.UNCHECKED)
    return origin
