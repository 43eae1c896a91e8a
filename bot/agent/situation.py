"""All that the rows say about the turn that is due, read in one go."""

from dataclasses import dataclass

from bot.agent.roles import role_of
from storage import Db, overheard, turns
from storage.overheard import Remark
from storage.people import Role
from storage.turns import Due, Kind, Turn


@dataclass(frozen=True)
class Situation:
    due: Due
    role: Role  # The requester's, now.
    history: list[Turn]  # Oldest first, and ending with the turn that is due.
    overheard: list[Remark]

    @property
    def turn(self) -> Turn:
        return self.history[-1]


def load(db: Db, conversation_id: int) -> Situation | None:
    if not (due := turns.due(db, conversation_id)):
        return None
    conversation = due.conversation
    return Situation(
        due,
        role_of(db, due.requester, conversation.address),
        [due.turn] if due.turn.kind == Kind.COMMAND else turns.history(db, conversation, due.turn),
        overheard.recent(db, conversation.id) if conversation.listening else [],
    )
