"""Keeps strangers from planting notes, tasks, reminders or a time zone through the model.

These changes to Sayso's own rows usually need no yes. After untrusted content they do, unless the
person said the very words themselves, or the model writes the note again without that content.
"""

from bot.guard.history import History
from bot.guard.labels import is_paste, typed_part, words_of
from storage.turns import Turn
from storage.values import PassageKind
from tools import Tool
from tools.interface import Arguments

MOST_REWORDED = 2 / 3  # The share of a reworded note's letters that may be in new words.


def are_own(tool: Tool, arguments: Arguments, history: History) -> bool:
    """Whether the words that a call would keep are all in a member's or admin's present message."""
    if not tool.internal.words:
        return False
    kept = set(words_of(tool.internal.words(arguments)))
    return bool(kept) and kept <= _said(history)


def is_reworded_note(tool: Tool, arguments: Arguments, history: History) -> bool:
    """Whether a note seems to say in other words what the person has just typed.

    This only decides whether it is worth asking the model again without the untrusted content.
    What makes the second note safe is the prompt that it came from.
    """
    internal, turn = tool.internal, history.turn
    if not (tool.plants and internal.local and internal.words) or internal.schedules:
        return False
    # If this turn brought or read something, the note may well be about that.
    is_only_typed = len(history.present) == 1 and not (turn.passages or turn.calls)
    if not is_only_typed or not turn.trusted or turn.unattended or is_paste(turn.text):
        return False
    kept = set(words_of(internal.words(arguments)))
    added = kept - _said(history)
    if not all(word.isalpha() for word in added):
        return False  # A new address, link or number is no rewording.
    return bool(kept) and len("".join(added)) <= MOST_REWORDED * len("".join(kept))


def _said(history: History) -> set[str]:
    messages = (typed_part(turn.text) for turn in history.present if turn.trusted)
    return {word for message in messages for word in words_of(message)}


def were_typed(text: str, history: History) -> bool:
    """Whether every word of a text is in a member's or admin's present message."""
    typed = " ".join(typed_part(turn.text) for turn in history.present if turn.trusted)
    # Signs such as emoji are no words, but they could spell out a secret just as well.
    signs = {sign for sign in text if not (sign.isalnum() or sign.isspace())}
    return set(words_of(text)) <= set(words_of(typed)) and signs <= set(typed)


def needs_a_yes(tool: Tool, history: History) -> bool:
    """Judges a call that was made of untrusted content, and not of the person's own words.

    A tool that plants words for later prompts always asks. Any other local tool asks only in the
    turn that took the content in.
    """
    if tool.plants:
        return True
    if not tool.internal.local:
        return False
    # A reply that quotes Sayso brings nothing new, unless the quoted words are from before /new.
    earlier = (turn for turn in history.turns if turn not in history.present)
    quotes_known = any(step.untrusted for turn in earlier for step in turn.steps)
    return any(_took_in_untrusted(turn, quotes_known) for turn in history.present)


def _took_in_untrusted(turn: Turn, quotes_known: bool) -> bool:
    brought = (
        p for p in turn.passages if not (quotes_known and p.kind == PassageKind.REPLY_TO_SAYSO)
    )
    in_message = any(not passage.trusted for passage in brought) or is_paste(turn.text)
    return in_message or any(call.brings_untrusted for call in turn.calls)
