"""Whether a change to Sayso's own rows (a note, a task, a reminder, a zone) needs a yes."""

from collections.abc import Sequence

from bot.guard.labels import Label, is_paste, own_words, words_of
from storage.turns import Turn
from storage.values import PassageKind
from tools import Tool
from tools.interface import Arguments


def is_own(tool: Tool, arguments: Arguments, present: Sequence[Turn]) -> bool:
    """Whether the words that it would keep are all in the present message of a member or admin."""
    said = set(own_words(turn for turn in present if turn.trusted))
    kept = set(words_of(tool.internal.words(arguments))) if tool.internal.words else set()
    return bool(kept) and kept <= said


def needs_a_yes(tool: Tool, label: Label, history: Sequence[Turn], present: Sequence[Turn]) -> bool:
    """For a call that is not in the person's own words, from a prompt with this label."""
    if not label.untrusted or not (tool.plants or tool.internal.local):
        return False
    if tool.plants:
        return True
    # A reply to Sayso brings nothing new, unless it brings it back from before /new.
    known = any(step.untrusted for turn in history if turn not in present for step in turn.steps)
    return any(_took_in(turn, quotes_known=known) for turn in present)


def _took_in(turn: Turn, quotes_known: bool) -> bool:
    brought = (
        p for p in turn.passages if not (quotes_known and p.kind == PassageKind.REPLY_TO_SAYSO)
    )
    fresh = any(not passage.trusted for passage in brought) or is_paste(turn.text)
    return fresh or any(call.brings_untrusted for call in turn.calls)
