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
from tools.interface import Arguments, Plan, leaves

RUN = 5  # So many words in a row count as copied.
CODE = re.compile(r"(?<!\d)(?!(?:19|20)\d\d(?!\d))\d{4,}")  # Four digits or more, but no year.


def holds_nothing_else(plan: Plan, arguments: Arguments, label: Label, history: History) -> bool:
    """Whether the prompt held no other mail, file or result, and the reply copies no other talk."""
    assert plan.answers
    mail_id, sender = plan.answers
    if any(source.item != mail_id and not source.is_listing for source in label.sources):
        return False
    texts = (_without_letterhead(str(value), history) for value in leaves(arguments))
    written = {piece for text in texts for piece in _pieces(text)}
    subject = f"Re: {plan.answered_subject}"
    signature = history.due.requester.signature or ""
    for text in (sender, subject, signature, *_known_texts(mail_id, history)):
        written.difference_update(_pieces(text))
    return not written or not any(written.intersection(_pieces(text)) for text in _talk(history))


def with_sender(found: Sequence[Origin], plan: Plan, history: History) -> list[Origin]:
    """Lifts the warnings from the sender's address, and from their own words going back to them."""
    assert plan.answers
    mail_id, sender = plan.answers
    mail = "\n".join([plan.answered_subject, *_texts_of_mail(mail_id, history)])

    def is_sender(origin: Origin) -> bool:
        return destinations.key(origin.value) == destinations.key(sender)

    def is_in_mail(origin: Origin) -> bool:
        if origin.kind == OriginKind.PRIVATE_NUMBER:
            return origin.value in long_numbers(mail)
        return destinations.place_in(mail, origin.value) is not None

    goes_only_back = all(is_sender(origin) for origin in found if origin.is_target)
    revised = []
    for origin in found:
        if origin.warns and is_sender(origin):
            revised.append(Origin(origin.value, OriginKind.SENDER, is_target=origin.is_target))
        elif origin.warns and goes_only_back and is_in_mail(origin):
            revised.append(Origin(origin.value, OriginKind.ANSWERED, is_target=False))
        else:
            revised.append(origin)
    return revised


def _without_letterhead(text: str, history: History) -> str:
    """Leaves out the persona's lines with a phone number, link or address, which are for mails."""
    return "\n".join(
        line
        for line in text.splitlines()
        if not (line.strip() in history.personas and any(destinations.within(line)))
    )


def _known_texts(mail_id: str, history: History) -> Iterator[str]:
    """The mail itself, and what the person has just said. A reply may repeat both."""
    yield mail_id
    yield from (turn.text for turn in history.present)
    yield from _texts_of_mail(mail_id, history)


def _texts_of_mail(mail_id: str, history: History) -> Iterator[str]:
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
