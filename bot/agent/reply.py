"""The model's answer as the chat sees it, with the sources that it drew on."""

from bot.agent.turn_view import TurnView
from bot.chat.messages import Message, Span
from bot.model import Answer
from storage.values import TurnKind
from tools.support.i18n import _

MOST_SOURCES = 8


def of(view: TurnView, answer: Answer) -> Message:
    spans = [Span(answer.text, "markdown")]
    if answer.calls:
        return Message(spans, is_answer=True)
    if answer.cut_short:
        spans.append(Span("\n\n" + _("The model stopped before the end of its answer."), "italic"))
    elif not answer.text:
        spans.append(Span(_("The model gave no answer. Please try again."), "italic"))
    for place, (title, url) in enumerate(_sources(view)):
        spans += [Span("\n" if place else "\n\n"), Span(title, "link", url)]
    return Message(spans, reply_to=view.turn.message_id, is_answer=True)


def _sources(view: TurnView) -> list[tuple[str, ...]]:
    """The latest, since a page that was read says more than the search that found it."""
    ids = (view.turn.id, view.turn.about if view.turn.kind == TurnKind.REPORT else None)
    calls = (
        c for turn in view.history if turn.id in ids for step in turn.steps for c in step.calls
    )
    sources: dict[str, tuple[str, ...]] = {}
    for call in calls:
        for title, url in call.sources or ():
            # Each place that the weather was looked up for has the same link, and is named.
            key = url if call.links else title
            sources.pop(key, None)
            sources[key] = title, url
    return list(sources.values())[-MOST_SOURCES:]
