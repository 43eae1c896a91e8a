"""The origins on the card of a call whose text a person has edited by hand."""

from collections.abc import Sequence

from bot.guard import destinations, recognition
from bot.guard.origins import long_numbers
from storage.values import Origin, OriginKind
from tools.interface import Arguments, leaves


def merged(
    before: Sequence[Origin],
    old_arguments: Arguments,
    traced: Sequence[Origin],
    new_arguments: Arguments,
    editor: str,
) -> list[Origin]:
    """Join the old card's origins with those just traced. A warning goes only with its value."""
    old_text, new_text = _text_of(old_arguments), _text_of(new_arguments)
    still_traced = set(map(_key, traced))
    kept = [
        origin
        for origin in before
        if _key(origin) in still_traced or _holds(new_text, origin) or not _holds(old_text, origin)
    ]
    warned = {_key(origin) for origin in kept if origin.warns}
    found = [origin for origin in kept if origin.warns]
    for origin in traced:
        if origin.kind in recognition.IMPOSTORS:
            found += [] if origin in found else [origin]
        elif _key(origin) not in warned:
            found.append(_credited(origin, old_text, editor))
    return found


def _credited(origin: Origin, old_text: str, editor: str) -> Origin:
    """The editor typed what is found nowhere else, unless its host was in the text already."""
    name = recognition.name_of(origin.value) or origin.value
    was_there = name.casefold() in old_text.casefold() or _holds(old_text, origin)
    if origin.kind != OriginKind.NOWHERE or origin.is_target or was_there:
        return origin
    return Origin(origin.value, OriginKind.TYPED, editor, is_target=False)


def _key(origin: Origin) -> tuple[str, bool]:
    return destinations.key(origin.value), origin.kind in recognition.IMPOSTORS


def _holds(text: str, origin: Origin) -> bool:
    if origin.kind == OriginKind.PRIVATE_NUMBER:
        return any(origin.value in number for number in long_numbers(text))
    return destinations.place_in(text, origin.value) is not None


def _text_of(arguments: Arguments) -> str:
    return "\n".join(map(str, leaves(arguments)))
