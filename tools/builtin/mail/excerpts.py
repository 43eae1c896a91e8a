"""Finds the mails in a stored result of `read_mail` or `search_mail`, for a card's warning."""

import json
import re

from tools.interface import Arguments, Excerpt

LONGEST_SENDER = 250  # A From line of this length may have lost its real address when it was cut.
_HEADING = r"--- Mail {id} in .* ---\n((?:.+\n)*)"
_ANY_HEADING = re.compile("(?m)^" + _HEADING.format(id=r"\S+"))
_CAUTION = re.compile(r"(?m)^\(Warning about mail .*\n")


def of_reading(arguments: Arguments, result: str) -> list[Excerpt]:
    """A mail can imitate a heading, so only one that begins the whole result names anybody."""
    text = _CAUTION.sub("", result).lstrip("\n")
    heading = re.match(_HEADING.format(id=re.escape(arguments["id"])), text)
    bodies = _ANY_HEADING.split(text)[::2]
    if not heading or arguments.get("thread") or arguments.get("part", 1) != 1:
        return [Excerpt(body.strip()) for body in bodies]
    headers = dict(line.partition(": ")[::2] for line in heading[1].splitlines())
    sender, subject = _address(headers.get("From", "")), headers.get("Subject", "")
    return [Excerpt(body.strip(), sender, subject) for body in bodies]


def of_listing(_arguments: Arguments, result: str) -> list[Excerpt]:
    try:
        hits = json.loads(result)["mails"]
    except (ValueError, KeyError):  # The call failed, or its result was cut.
        return []
    return [
        Excerpt(hit.get("preview", ""), _address(hit.get("from", "")), hit.get("subject", ""))
        for hit in hits
        if isinstance(hit, dict)
    ]


def _address(sender: str) -> str:
    """The address alone, since anybody can take any name."""
    found = re.search(r"(?:^|<)([^\s<>]+@[^\s<>]+)>?$", sender)
    return found[1] if found and len(sender) < LONGEST_SENDER else ""
