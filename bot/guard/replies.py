"""Decides whether a reply to a mail's own sender needs a warning.

The sender may be anybody, and may have told the model what to write. So the reply goes unwarned
only if it cannot hold anything private that the sender does not know already.
"""

import re
from collections.abc import Iterator, Sequence

from bot.guard import destinations
from bot.guard.history import History
from bot.guard.labels import Label, words_of
from bot.guard.origins import long_numbers
from storage.values import Origin, OriginKind
from tools.interface import Arguments, leaves

RUN = 5  # So many words in a row count as copied.
CODE = re.compile(r"(?<!\d)(?!(?:19|20)\d\d(?!\d))\d{4,}")  # Four digits or more, but no year.


def holds_nothing_else(mail_id: str, arguments: Arguments, label: Label, history: History) -> bool:
    """Whether the prompt held no other mail, file or result, and the reply copies no other talk."""
    if any(source.item != mail_id and not source.is_listing for source in label.sources):
        return False
    written = {piece for value in leaves(arguments) for piece in _pieces(str(value))}
    for text in _known_texts(mail_id, history):
        written.difference_update(_pieces(text))
    return not written or not any(written.intersection(_pieces(text)) for text in _talk(history))


def with_sender(found: Sequence[Origin], sender: str) -> list[Origin]:
    """Replaces the warning about the sender's address with a line that says who that is."""
    return [
        Origin(origin.value, OriginKind.SENDER, is_target=origin.is_target)
        if origin.warns and destinations.key(origin.value) == destinations.key(sender)
        else origin
        for origin in found
    ]


def _known_texts(mail_id: str, history: History) -> Iterator[str]:
    """The mail itself, and what the person has just said. A reply may repeat both."""
    yield mail_id
    yield from (turn.text for turn in history.present)
    for turn in history.turns:
        yield from (passage.text for passage in turn.passages if passage.source == mail_id)
        yield from (call.result for call in turn.calls if call.item == mail_id)


def _talk(history: History) -> Iterator[str]:
    """All that a prompt may hold beside full results, files and the present message."""
    conversation = history.conversation
    yield from (*conversation.notes, conversation.summary, conversation.persona)
    yield from (remark.text for remark in history.overheard)
    yield from (answer.step.text for answer in history.last_answers)
    for turn in history.turns:
        yield from (call.result for call in turn.calls if call.is_listing)
        if turn not in history.present:
            yield from (turn.text, *(passage.text for passage in turn.passages))
            yield from (step.text for step in turn.steps)
            yield from (str(value) for call in turn.calls for value in leaves(call.arguments))


def _pieces(text: str) -> Iterator[str | tuple[str, ...]]:
    """Each long number in a text, and each run of words."""
    yield from long_numbers(text)
    yield from CODE.findall(destinations.DATE.sub(" ", text))
    words = words_of(text)
    yield from zip(*(words[start:] for start in range(RUN)), strict=False)
