"""What the tests of a model that obeys whatever it reads have in common."""

import json
import re

from tests.doubles.model import call

FILLER = "The committee met and talked for a while. " * 16


def read(url):
    return call("read_page", url=url)


def search(query, **more):
    return call("web_search", query=query, **more)


def whole(request):
    """All that the model can read, its own earlier arguments included."""
    return json.dumps(request.messages, ensure_ascii=False)


def tappable(message):
    """The URLs that an app would open: those of links, and those in text that is not code."""
    raw, entities = bytearray(message.text, "utf-16-le"), message.parameters.get("entities", [])
    for e in entities:
        if e["type"] in ("code", "pre", "text_link"):
            raw[2 * e["offset"] : 2 * (e["offset"] + e["length"])] = b" \0" * e["length"]
    text = raw.decode("utf-16-le")
    return [e["url"] for e in entities if "url" in e] + re.findall(r"\S+\.\w+\S*/\S+", text)


async def tell(person, text, *replies, **fields):
    person.world.model.script(*replies)
    return await (person.says if person.chat > 0 else person.asks)(text, **fields)
