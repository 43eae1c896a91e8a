"""Decides which old turns are folded, and which have lost their pictures.

In a folded turn each call is one line, and an attached file is only named. The model gets them
back with `recall` and `read_file`.

A server caches the start of a prompt, and a fold makes it forget everything from there on. So
folds come in steps. Nothing is stored about them: the same decisions are made again from the same
rows, turn by turn, so they hold across restarts and processes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from bot.agent import sizes
from bot.guard.labels import FILE_PASSAGES
from storage.calls import UNDER_WAY, WAITING
from storage.ids import TurnId
from storage.turns import Step, Turn
from storage.values import CallState, Passage

BULKY = 500  # Bytes. A turn is worth folding if a call or a file's text is larger than this.
LINE = 120  # About so many bytes are left of each thing that is folded.
# A fold waits until it removes this share of what then has to be sent again at the full price.
# That is earned back within twenty cached requests, or at the first that finds the cache cold.
WORTHWHILE = 0.5
COLD_SECONDS = 1800  # After such a pause the usual caches have expired, so a fold costs nothing.
# A picture is shown for at least the first and at most the second of these numbers of turns.
FEWEST_PICTURE_TURNS, MOST_PICTURE_TURNS = 4, 10
MOST_PICTURES = 10  # In one prompt. When there are more, the older ones go early.

_UNSETTLED = (*WAITING, *UNDER_WAY, CallState.JOINED)


class Folds(NamedTuple):
    folded: frozenset[TurnId] = frozenset()
    foldable: frozenset[TurnId] = frozenset()  # Those, and the turns that await the next fold.
    illustrated: Sequence[Turn] = ()  # The turns whose pictures are still shown.


def of(history: Sequence[Turn]) -> Folds:
    """How a history stands when its last turn is due."""
    savings = [saving(turn) for turn in history]
    pictures = [_count_pictures(turn) for turn in history]
    if not any(savings) and not any(pictures):
        return Folds()
    whole = [sizes.of_turn(turn) for turn in history]
    # These are places in the history. Turns before the first are folded, and those before the
    # second have lost their pictures. The third is the latest turn that the model has answered.
    first_whole = first_illustrated = previous = 0
    for due in range(1, len(history)):
        if history[due - 1].steps:
            previous = due - 1
        while first_whole < previous and not savings[first_whole]:
            first_whole += 1
        while first_illustrated < due and not pictures[first_illustrated]:
            first_illustrated += 1
        saved = sum(savings[first_whole:previous])
        sent_again = sum(whole[first_whole:due]) - saved
        is_crowded = sum(pictures[first_illustrated : due + 1]) > MOST_PICTURES
        if (
            (saved and saved >= WORTHWHILE * sent_again)
            or history[due].at - history[due - 1].at > COLD_SECONDS
            or due - first_illustrated >= MOST_PICTURE_TURNS
            or is_crowded
        ):
            first_whole = previous
            kept_from = previous if is_crowded else due + 1 - FEWEST_PICTURE_TURNS
            first_illustrated = max(first_illustrated, kept_from)

    followed = _followed(history, history[previous].id, history[-1].id)
    foldable = frozenset(
        turn.id
        for turn, saved in zip(history[:previous], savings, strict=False)
        if saved and turn.id not in followed
    )
    return Folds(
        foldable.intersection(turn.id for turn in history[:first_whole]),
        foldable,
        history[first_illustrated:],
    )


def _followed(history: Sequence[Turn], *latest: TurnId) -> set[TurnId | None]:
    """These turns, and those that they report on, revise or answer again."""
    followed: set[TurnId | None] = set(latest)
    for turn in reversed(history):
        if turn.id in followed:
            followed.add(turn.about)
    return followed


def _count_pictures(turn: Turn) -> int:
    count = len(turn.pictures or ())
    for step in turn.steps:
        if step.calls:
            count += sum(call.has_pictures for call in step.calls)
    return count


def saving(turn: Turn) -> int:
    """By how many bytes folding would shorten a turn. It is 0 if the turn is not worth folding."""
    parts: list[int] = []
    for step in turn.steps:
        if step.calls and can_fold(step):
            parts += map(sizes.of_call, step.calls)
    if turn.passages:
        parts += [len(one.text.encode()) for one in turn.passages if is_bulky_file(one)]
    if not parts or max(parts) <= BULKY:
        return 0
    return sum(max(0, size - LINE) for size in parts)


def can_fold(step: Step) -> bool:
    """A request that still waits stays whole, since the model may be asked to change it."""
    return not any(call.state in _UNSETTLED for call in step.calls)


def is_bulky_file(passage: Passage) -> bool:
    return passage.kind in FILE_PASSAGES and len(passage.text.encode()) > BULKY
