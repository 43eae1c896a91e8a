"""Tells which URLs a person typed, and which came from outside before the model wrote them.

Only these may be fetched without a yes, or become links in an answer. Any other URL may have
private data spelt into it. URLs are compared by their keys: see `bot.chat.urls`.
"""

import json
from collections.abc import Collection, Sequence
from urllib.parse import unquote_plus

from bot.chat import urls
from bot.guard.labels import FILE_PASSAGES, typed_part
from storage.turns import Turn
from storage.values import CallState, PassageKind

# These passages may quote the model's own words.
ECHOES = (PassageKind.REPLY_TO_SAYSO, PassageKind.DRAFT, PassageKind.WORDED)
# These come unasked, from anybody who can write a mail or fill in a form.
ARRIVALS = (PassageKind.WATCHED, PassageKind.HOOK)


def typed(history: Sequence[Turn], keys: Collection[str]) -> set[str]:
    """Those of the keys that a member, an admin or the person who is being answered typed."""
    ours = (t for t in history if t.trusted or t.id in (history[-1].id, history[-1].about))
    texts = (
        text
        for turn in ours
        for text in (
            typed_part(turn.text),
            *(p.text for p in turn.passages if p.trusted and p.kind == PassageKind.LINK),
        )
    )
    return {
        key for text in texts if "." in text or "//" in text for key in urls.keys_in(text)
    } & set(keys)


def found(history: Sequence[Turn], keys: Collection[str], in_mail: bool = False) -> set[str]:
    """Those that a person brought, or a tool came across, before the model wrote them.

    Tools echo their arguments, so a URL that the model wrote first was not found. Opening a link
    in a mail or a hook's body can confirm an order or an address, so those count only with
    `in_mail`.
    """
    unwritten, seen = set(keys), set()
    for turn in history:
        for text in _brought(turn, in_mail):
            seen |= _among(text, unwritten)
        for step in turn.steps:
            said = json.dumps([step.text, *(c.arguments for c in step.calls)], ensure_ascii=False)
            said = unquote_plus(said).lower()
            unwritten = {key for key in unwritten if unquote_plus(key).lower() not in said}
            for call in step.calls:
                agreed = call.request_id is not None and call.state == CallState.DONE
                listed = {*(call.links or ()), *(url for _title, url in call.sources or ())}
                seen |= _among(" ".join(listed), set(keys) if agreed else unwritten)
    return seen


def _brought(turn: Turn, in_mail: bool) -> list[str]:
    """The texts that came with a turn from outside."""
    texts = [turn.text]
    for passage in turn.passages:
        if passage.kind in ECHOES:
            break  # The passages after a quotation are that quotation's links.
        if in_mail or passage.kind not in ARRIVALS:
            texts.append(passage.text)
    return texts + [passage.text for passage in turn.passages if passage.kind in FILE_PASSAGES]


def _among(text: str, keys: set[str]) -> set[str]:
    """The keys of the URLs in a text. Parsing them all is slow, so it first looks for the hosts."""
    lowered = text.lower()
    hosts = (urls.host(key) for key in keys)
    if any(host in lowered or "xn--" in host for host in hosts):
        return keys.intersection(urls.keys_in(text))
    return set()
