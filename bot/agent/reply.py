"""The model's answer as the chat sees it, with its sources and a word on what was not done."""

import functools
import re
from collections.abc import Mapping

from bot.agent import wording
from bot.agent.turn_view import TurnView
from bot.approval import card_text
from bot.chat import urls
from bot.chat.messages import SEAL, Message, Span
from bot.guard import known_urls
from bot.model import Answer
from storage import calls
from storage.turns import Turn
from storage.values import CallState, TurnKind
from tools import Tool
from tools.i18n import _
from tools.i18n.punctuation import listed

MOST_SOURCES = 8
NOT_DONE = (CallState.INVALID, CallState.FAILED, CallState.DENIED, CallState.WITHDRAWN)
CARD_LINES = (
    card_text.REQUEST_LINE,
    card_text.REQUESTS_LINE,
    card_text.STANDING_LINE,
    card_text.DECIDED_LINE,
)


def is_silent(view: TurnView, tools: Mapping[str, Tool], answer: Answer) -> bool:
    """Whether the chat gets no message. A task with no news stays silent, unless it failed."""
    if _has_no_news(view, answer):
        is_awaited = view.turn.message_id is not None  # Somebody is trying the task out.
        return bool(answer.calls) or not (
            is_awaited or answer.cut_short or any(_not_done(view, tools))
        )
    return bool(answer.calls) and not answer.text


def _has_no_news(view: TurnView, answer: Answer) -> bool:
    return view.turn.unattended and not answer.text.strip(wording.SILENCE + " \n")


def of(view: TurnView, tools: Mapping[str, Tool], answer: Answer) -> Message:
    """The message that shows an answer in the chat."""
    spans = [Span(answer.text, "markdown", known_links=_known_links(view, answer.text))]
    if _has_no_news(view, answer) and answer.text:
        spans = [Span(_("The task has nothing to say."), "italic")]
    if _looks_like_a_card(answer.text):
        warning = _("The model wrote what follows. It is no card or receipt of mine.")
        spans = [SEAL, Span(f"{warning}\n\n", "italic"), *spans]
    if answer.calls:
        return Message(spans, is_answer=True)
    if answer.cut_short:
        spans.append(Span("\n\n" + _("The model stopped before the end of its answer."), "italic"))
    elif not answer.text:
        spans.append(Span(_("The model gave no answer. Please try again."), "italic"))
    for place, (title, url) in enumerate(_sources(view)):
        spans += [Span("\n" if place else "\n\n"), Span(title, "link", url) if url else Span(title)]
    if undone := listed(_not_done(view, tools)):
        spans += [Span("\n\n"), SEAL, Span(_("Not done: {tools}.", tools=undone), "italic")]
    revised = [
        c for turn in view.present[:-1] for c in turn.calls if c.request_id == view.turn.revises
    ]
    if view.turn.revises and any(call.state in calls.WAITING for call in revised):
        words = _("Request {number} still waits, as it was.", number=view.turn.revises)
        spans += [Span("\n\n"), SEAL, Span(words, "italic")]
    return Message(spans, reply_to=view.turn.message_id, is_answer=True)


def _known_links(view: TurnView, text: str) -> list[str]:
    if not (urls.may_be_in(text) and urls.TAPPABLE.search(text)):
        return []
    keys = set(urls.keys_in(text))
    return sorted(
        known_urls.typed(view.turns, keys) | known_urls.found(view.turns, keys, in_mail=True)
    )


def _looks_like_a_card(text: str) -> bool:
    """Whether the model has copied the wording of one of Sayso's own cards."""
    shapes = _shapes(*CARD_LINES, *map(_, CARD_LINES))
    return bool(shapes.search(text.replace("*", "").replace("_", "")))


@functools.cache
def _shapes(*lines: str) -> re.Pattern[str]:
    filled = {re.sub(r"\\{\w+\\}", ".{1,80}", re.escape(line)) for line in lines}
    return re.compile("|".join(filled))


def _reported(view: TurnView) -> list[Turn]:
    """The turns whose calls this answer tells of."""
    return view.present[-2:] if view.turn.kind == TurnKind.REPORT else [view.turn]


def _not_done(view: TurnView, tools: Mapping[str, Tool]) -> list[str]:
    """The tools that were to change something and did not, unless a later round made up for it."""
    missed: dict[str, bool] = {}
    for step in (step for turn in _reported(view) for step in turn.steps):
        changing = [c for c in step.calls if c.tool not in tools or not tools[c.tool].read_only]
        for name in {call.tool for call in changing}:
            missed[name] = any(c.tool == name and c.state in NOT_DONE for c in changing)
    if view.turn.kind == TurnKind.RETRY:  # A call that is refused as a repeat has been done.
        missed |= {
            name: False for name in missed.keys() & tools if view.was_used_before(tools[name])
        }
    # A name that the model made up is the model's text, which must not appear after Sayso's 🔏.
    names = {name if name in tools else _("a tool that I lack") for name in missed if missed[name]}
    return sorted(names)


def _sources(view: TurnView) -> list[tuple[str, ...]]:
    """The links to show under the answer. The latest win: a page says more than its search hit."""
    sources: dict[str, tuple[str, ...]] = {}
    for call in (call for turn in _reported(view) for call in turn.calls):
        for title, url in call.sources or ():
            # Some tools give one URL under several titles, such as a credit for each place.
            key = url if call.links else title
            sources.pop(key, None)
            sources[key] = title, url
    return list(sources.values())[-MOST_SOURCES:]
