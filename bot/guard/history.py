"""All that the model may have read when it answers a turn."""

import functools
from dataclasses import dataclass

from storage.conversations import Conversation
from storage.overheard import Remark
from storage.turns import NextTurn, PastAnswer, Turn
from storage.values import TRUSTED, TurnKind


@dataclass(frozen=True)
class History:
    due: NextTurn
    turns: list[Turn]  # The oldest comes first, and the turn that is due comes last.
    overheard: list[Remark]  # Recent talk in a group that was not addressed to Sayso.
    last_answers: list[PastAnswer]  # In a task's run: what its earlier runs said, latest first.
    operators_persona: str  # From the settings.

    @property
    def conversation(self) -> Conversation:
        return self.due.conversation

    @property
    def personas(self) -> str:
        """The operator's persona and the chat's own. Both count as typed."""
        return f"{self.operators_persona}\n{self.conversation.persona}"

    @property
    def turn(self) -> Turn:
        """The turn that is due, with its steps so far."""
        return self.turns[-1]

    @property
    def is_scripted(self) -> bool:
        """Whether the message being answered came through a key or a pipe.

        Anybody may have written its words, though it is answered with all its person's rights.
        """
        if self.conversation.chat.is_group or self.due.requester.role not in TRUSTED:
            return False
        return any(turn.kind == TurnKind.MESSAGE and not turn.trusted for turn in self.present)

    @functools.cached_property
    def present(self) -> list[Turn]:
        """The turn that is due, after those that it reports on, revises or answers again."""
        chain = [self.turn]
        for turn in reversed(self.turns):
            if turn.id == chain[0].about:
                chain.insert(0, turn)
        return chain
