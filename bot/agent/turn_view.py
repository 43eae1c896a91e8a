"""All that the rows say about the turn that is due, read in one go."""

from dataclasses import dataclass

from bot.agent import folding
from bot.agent.folding import Folds
from bot.approval.roles import Seat, seat_of
from bot.guard.history import History
from storage import Db, files, library, overheard, pictures, requests, standings, turns
from storage.calls import UNDER_WAY, Call
from storage.ids import CallId, ConversationId, TurnId
from storage.turns import NextTurn, PastAnswer, Turn
from storage.values import CallState, PassageKind, Role, TurnKind
from tools import Tool

LAST_ANSWERS = 3  # How many of a task's earlier answers its next run sees.


@dataclass(frozen=True)
class TurnView(History):
    seat: Seat  # Who the requester is in this chat, now.
    folds: Folds
    pictures: dict[TurnId, list[bytes]]  # The pictures that people sent in the last few turns.
    tools_pictures: dict[CallId, list[bytes]]  # The pictures that those turns' calls returned.
    revised: Call | None  # The call that this turn is to change.
    has_library: bool

    @property
    def role(self) -> Role:
        return self.seat.role

    def usable(self, offered: list[Tool]) -> list[Tool]:
        """The tools for this turn. A revision from another chat gets only its request's tool."""
        if not self.turn.aside:
            return offered
        revised = [p.source for p in self.turn.passages if p.kind == PassageKind.REVISION]
        return [tool for tool in offered if tool.name in revised]

    def was_used_before(self, tool: Tool) -> bool:
        """After /retry: whether an earlier answer to the same message has run this tool."""
        earlier = (turn for turn in self.turns[:-1] if turn.id >= (self.turn.about or 0))
        may_have_run = (*UNDER_WAY, CallState.DONE, CallState.UNKNOWN)
        return any(
            c.tool == tool.name and c.state in may_have_run for t in earlier for c in t.calls
        )

    def seconds_to_gather(self, now: float) -> float:
        """How much longer the turn waits for the rest of a long paste or an album."""
        gathering = self.conversation.gathering
        return gathering.seconds_left(now) if gathering and gathering.turn == self.turn.id else 0


def load(db: Db, conversation_id: ConversationId, operators_persona: str) -> TurnView | None:
    """None if no turn is due, or if its platform is another process's."""
    due = turns.next_in(db, conversation_id)
    if not due or due.conversation.chat.platform not in db.platforms:
        return None
    conversation, turn = due.conversation, due.turn
    history = [] if turn.kind == TurnKind.COMMAND else turns.history(db, conversation, turn)
    return of(db, due, history, operators_persona)


def of(db: Db, due: NextTurn, history: list[Turn], operators_persona: str) -> TurnView:
    """The view of a turn with this history, which ends with that turn."""
    conversation, turn = due.conversation, due.turn
    folds = folding.of(history)
    calls = [call.id for one in folds.illustrated for call in one.calls if call.has_pictures]
    overhears = conversation.listening and not (turn.aside or turn.unattended)
    request = requests.get(db, turn.revises) if turn.revises else None
    revised = request.call if request else None
    return TurnView(
        due,
        turns=history or [turn],  # The history is empty if the conversation was erased just now.
        overheard=overheard.recent(db, conversation.id) if overhears else [],
        last_answers=[] if turn.task is None else _last_answers(db, due, turn.task),
        operators_persona=operators_persona,
        seat=_seat(db, due, revised),
        revised=revised,
        has_library=library.has_documents(db),
        folds=folds,
        pictures=_pictures(db, due, folds) if folds.illustrated else {},
        tools_pictures=pictures.of(db, calls) if calls else {},
    )


def _pictures(db: Db, due: NextTurn, folds: Folds) -> dict[TurnId, list[bytes]]:
    sent = [(turn.id, name) for turn in folds.illustrated for name in turn.pictures or ()]
    sent = sent[-folding.MOST_PICTURES :]
    contents = files.pictures(db, due.here.id, [name for _turn, name in sent]) if sent else {}
    by_turn: dict[TurnId, list[bytes]] = {}
    for turn_id, name in sent:
        if name in contents:
            by_turn.setdefault(turn_id, []).append(contents[name])
    return by_turn


def _seat(db: Db, due: NextTurn, revised: Call | None) -> Seat:
    """Another's revision runs as the asker, but gets none of the asker's other connections."""
    seat = seat_of(db, due.requester, due.conversation.chat)
    if due.turn.author == due.turn.requester:
        return seat
    kept = (one for one in seat.connections if revised and one.id == revised.connection_id)
    return seat._replace(connections=tuple(kept))


def _last_answers(db: Db, due: NextTurn, task: int) -> list[PastAnswer]:
    """A task's earlier answers, except those made of sources that a standing yes lacks."""
    covered = [set(standing.sources) for standing in standings.of_task(db, task)]
    return [
        answer
        for answer in turns.last_answers(db, due.conversation, due.turn, LAST_ANSWERS)
        if all(sources.issuperset(answer.step.sources or ()) for sources in covered)
    ]
