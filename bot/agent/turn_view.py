"""All that the rows say about the turn that is due, read in one go."""

from dataclasses import dataclass

from bot.approval.roles import role_of
from storage import Db, files, overheard, turns
from storage.overheard import Remark
from storage.people import Role
from storage.turns import Kind, NextTurn, Turn

SEEN_FOR, MOST_PICTURES = 4, 10  # Turns in which a picture is still sent; pictures in a prompt.
# Telegram cuts a long paste into messages, and sends an album or a forward one item at a time, with
# nothing to mark the last. Only after such a message does a turn wait, and for this many seconds.
# A wait that seems longer comes of a clock that was set back.
GATHERING = 1.5


@dataclass(frozen=True)
class TurnView:
    due: NextTurn
    role: Role  # The requester's, now.
    history: list[Turn]  # Oldest first, and ending with the turn that is due.
    overheard: list[Remark]
    pictures: dict[str, bytes]  # Those of the last few turns.

    @property
    def turn(self) -> Turn:
        return self.history[-1]

    @property
    def gathering_until(self) -> float:
        gathering = self.due.conversation.gathering
        return gathering["until"] if gathering and gathering["turn"] == self.turn.id else 0


def load(db: Db, conversation_id: int) -> TurnView | None:
    if not (due := turns.due(db, conversation_id)):
        return None
    conversation = due.conversation
    history = (
        [due.turn] if due.turn.kind == Kind.COMMAND else turns.history(db, conversation, due.turn)
    )
    pictures = [name for turn in history[-SEEN_FOR:] for name in turn.pictures or ()]
    return TurnView(
        due,
        role_of(db, due.requester, conversation.address),
        history or [due.turn],  # Empty if the conversation was erased just now.
        overheard.recent(db, conversation.id) if conversation.listening else [],
        files.contents(db, conversation.id, pictures[-MOST_PICTURES:]) if pictures else {},
    )
