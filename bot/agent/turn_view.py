"""All that the rows say about the turn that is due, read in one go."""

import functools
from dataclasses import dataclass

from bot.approval import standing
from bot.approval.roles import Seat, seat_of
from bot.guard.labels import Label
from storage import Db, files, overheard, pictures, standings, turns
from storage.ids import CallId, ConversationId
from storage.overheard import Remark
from storage.turns import NextTurn, PastAnswer, Turn
from storage.values import PassageKind, Role, TurnKind
from tools import Tool

SEEN_FOR, MOST_PICTURES = 4, 10  # Turns in which a picture is still sent; pictures in a prompt.
LAST_ANSWERS = 3  # How many of a task's earlier answers its next run sees.


@dataclass(frozen=True)
class TurnView:
    due: NextTurn
    seat: Seat  # The requester's, now.
    history: list[Turn]  # Oldest first, and ending with the turn that is due.
    overheard: list[Remark]
    pictures: dict[str, bytes]  # Those of the last few turns,
    tools_pictures: dict[CallId, list[bytes]]  # and those of their calls.
    last_answers: list[PastAnswer]  # In a task's run: those of its earlier runs, the latest first.

    @property
    def role(self) -> Role:
        return self.seat.role

    @property
    def turn(self) -> Turn:
        return self.history[-1]

    @functools.cached_property
    def present(self) -> list[Turn]:
        """The turn that is due, after those that it reports on, revises or answers again."""
        chain = [self.turn]
        for turn in reversed(self.history):
            if turn.id == chain[0].about:
                chain.insert(0, turn)
        return chain

    def usable(self, offered: list[Tool]) -> list[Tool]:
        """An aside can only revise its request."""
        if not self.turn.aside:
            return offered
        revised = [p.source for p in self.turn.passages if p.kind == PassageKind.REVISION]
        return [tool for tool in offered if tool.name in revised]

    def standing_sources(self, label: Label) -> list[str] | None:
        """What a standing yes must cover for a prompt with this label. None outside a task."""
        if self.turn.task is None:
            return None
        return standing.sources_of(
            label, self.history, self.due.conversation.notes, self.last_answers
        )

    def seconds_to_gather(self, now: float) -> float:
        """How much longer the turn waits for the rest of a long paste or an album."""
        gathering = self.due.conversation.gathering
        return gathering.seconds_left(now) if gathering and gathering.turn == self.turn.id else 0


def load(db: Db, conversation_id: ConversationId) -> TurnView | None:
    due = turns.next_in(db, conversation_id)
    if not due or due.conversation.chat.platform not in db.platforms:
        return None
    conversation = due.conversation
    history = (
        [due.turn]
        if due.turn.kind == TurnKind.COMMAND
        else turns.history(db, conversation, due.turn)
    )
    names = [name for turn in history[-SEEN_FOR:] for name in turn.pictures or ()]
    showing = [call.id for turn in history[-SEEN_FOR:] for call in turn.calls if call.has_pictures]
    return TurnView(
        due,
        seat_of(db, due.requester, conversation.chat),
        history or [due.turn],  # Empty if the conversation was erased just now.
        overheard.recent(db, conversation.id)
        if conversation.listening and not (due.turn.aside or due.turn.unattended)
        else [],
        files.pictures(db, due.here.id, names[-MOST_PICTURES:]) if names else {},
        pictures.of(db, showing) if showing else {},
        _last_answers(db, due) if due.turn.task is not None else [],
    )


def _last_answers(db: Db, due: NextTurn) -> list[PastAnswer]:
    """An answer is left out if a standing yes could carry it further than that yes was meant to."""
    assert due.turn.task is not None
    covered = [set(standing.sources) for standing in standings.of_task(db, due.turn.task)]
    return [
        answer
        for answer in turns.last_answers(db, due.conversation, due.turn, LAST_ANSWERS)
        if all(sources.issuperset(answer.step.sources or ()) for sources in covered)
    ]
