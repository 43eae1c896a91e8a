"""Turns are both a conversation's queue and its history. A step is one answer of the model's."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import bindparam, delete, func, insert, select, update

from storage import calls, conversations, people, script_turns, tables, usage
from storage.calls import Call
from storage.conversations import Conversation
from storage.engine.db import Db, Lane, columns
from storage.engine.prepared import Prepared
from storage.ids import ConversationId, MessageId, PersonId, RequestId, StepId, TurnId
from storage.keys import FOR_SCRIPTS
from storage.people import Person
from storage.tables import steps, turns
from storage.values import Attachment, Passage, PassageKind, Piece, Role, TurnKind, TurnState

WINDOW = 200  # The most turns that one prompt is chosen from.
PAGE = 100  # Turns in one read of a whole conversation, which other chats wait for.
EDITABLE = 1000  # How many turns back an edited message is looked for.
WITHHELD = "(Withheld: it came from a connection that you do not have here.)"


@dataclass(slots=True)
class Step:
    id: StepId
    text: str
    echo: Any  # What the model's server wants to be shown again with this answer.
    has_calls: bool
    untrusted: bool  # Its prompt held untrusted content.
    resources: list[str] | None  # The resources that its prompt drew on.
    sources: list[str] | None  # In a task's run: where its prompt's private data came from.
    calls: list[Call] = field(default_factory=list)


@dataclass(slots=True)  # It is not frozen, because that would make loading a history much slower.
class Turn:
    id: TurnId
    kind: TurnKind
    state: TurnState
    requester: PersonId
    author: PersonId  # Who wrote `text`: the requester, or whoever asks for a revision.
    speaker: str  # The author's name at the time.
    speaker_role: Role | None  # Their role then. None if the model need not know who spoke.
    trusted: bool  # The author was a member or an admin.
    text: str  # What the author typed or said.
    has_passages: bool
    attachments: list[Attachment] | None  # Those that are still to be taken in.
    pictures: list[str] | None  # Names among the conversation's files.
    zone: str
    unattended: bool  # It comes of a scheduled task, and so may schedule nothing.
    message_id: MessageId | None  # What the answer is to reply to.
    no_tools: bool
    must_call: str | None  # The tool that the model's first answer must call.
    about: TurnId | None  # An earlier turn that the prompt must hold, however old it is.
    revises: RequestId | None  # The request that this turn is to change.
    aside: ConversationId | None  # Where the change was asked for, if not in this conversation.
    task: int | None  # The number of the task that it comes of.
    run: TurnId | None  # The turn that began this run of the task, if that is another one.
    # The resources in people's connections that Sayso's own words in it may quote. Those words are
    # a task's text, a delivered reminder, or the message that it replies to.
    quotes: list[str] | None
    rounds: int  # A version number. An answer to an older version of the turn is dropped.
    at: float
    # Only `history` and `page` fill these in.
    passages: list[Passage] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step.calls]

    def for_reader(self, resources: Set[str]) -> "Turn":
        """The turn without Sayso's words in it, if they may quote what the reader does not have."""
        if not self.quotes or resources >= set(self.quotes):
            return self
        saysos = (PassageKind.REMINDER, PassageKind.REPLY_TO_SAYSO)
        return replace(
            self,
            text=WITHHELD if self.kind in (TurnKind.TASK, TurnKind.NOTICE) else self.text,
            passages=[passage for passage in self.passages if passage.kind not in saysos],
            quotes=None,
        )


class PastAnswer(NamedTuple):
    at: float
    step: Step


class Details(TypedDict, total=False):
    """What a new turn may have. `Turn` explains them."""

    author: PersonId
    speaker: str
    speaker_role: Role | None
    trusted: bool
    pieces: list[Piece] | None
    attachments: Sequence[Attachment] | None
    pictures: list[str] | None
    zone: str
    unattended: bool
    message_id: MessageId | None
    no_tools: bool
    must_call: str | None
    about: TurnId | None
    revises: RequestId | None
    aside: ConversationId | None
    task: int | None
    run: TurnId | None
    quotes: list[str] | None


@dataclass(frozen=True, slots=True)
class NextTurn:
    """The turn that a conversation must deal with next."""

    conversation: Conversation
    requester: Person
    turn: Turn
    is_last: bool
    spent: int  # Tokens, today, by the requester.
    spent_by_all: int
    here: Conversation  # Where the turn was said, and is answered. See asides and `script_turns`.


_TURN, _STEP = columns(turns, Turn), columns(steps, Step)
IS_OPEN = turns.c.state == TurnState.OPEN
_NEXT = Prepared(
    select(
        *conversations.COLUMNS,
        *people.COLUMNS,
        *_TURN,
        *map(usage.spent_today, (tables.people.c.id, usage.EVERYONE)),
    )
    .select_from(turns.join(tables.conversations))
    .join(tables.chats, conversations.IN_ITS_CHAT)
    .join(tables.people, tables.people.c.id == turns.c.requester)
    .where(turns.c.conversation_id == bindparam("conversation"), IS_OPEN)
    .order_by(turns.c.id)
    .limit(2)
)
_WITH_STEPS = (
    select(*_TURN, *_STEP).select_from(turns.outerjoin(steps)).order_by(turns.c.id, steps.c.id)
)
_RECENT = Prepared(
    _WITH_STEPS.where(
        turns.c.id.in_(
            select(turns.c.id)
            .where(
                turns.c.conversation_id == bindparam("conversation"),
                turns.c.id > bindparam("after"),
                turns.c.id <= bindparam("upto"),
                turns.c.kind != TurnKind.COMMAND,
                turns.c.state != TurnState.REFUSED,
            )
            .order_by(turns.c.id.desc())
            .limit(WINDOW)
            .correlate(None)
        )
    )
)
_PASSAGES = (
    select(tables.passages.c.turn_id, *(tables.passages.c[name] for name in Passage._fields))
    .where(tables.passages.c.turn_id.in_(bindparam("turns", expanding=True)))
    .order_by(tables.passages.c.id)
)
_BY_ID = Prepared(select(*_TURN).where(turns.c.id == bindparam("id")))
_ADD = Prepared(insert(turns).returning(turns.c.id))
_ADD_STEP = Prepared(insert(steps).returning(steps.c.id))
_ADD_PASSAGE = Prepared(insert(tables.passages))
_MOVE = Prepared(
    update(turns).where(
        turns.c.id == bindparam("turn"), turns.c.rounds == bindparam("seen"), IS_OPEN
    )
)


def add(
    db: Db,
    conversation_id: ConversationId,
    kind: TurnKind,
    requester: PersonId,
    text: str,
    passages: Sequence[Passage] = (),
    **details: Unpack[Details],
) -> TurnId:
    turn_id = db.value(
        _ADD,
        conversation_id=conversation_id,
        kind=kind,
        requester=requester,
        text=text,
        state=TurnState.DONE if kind == TurnKind.NOTICE else TurnState.OPEN,
        has_passages=bool(passages),
        at=db.now,
        **{"author": requester, **details},
    )
    _add_passages(db, TurnId(turn_id), passages)
    if kind != TurnKind.NOTICE:
        db.wake(Lane.TURNS, conversation_id)
    return TurnId(turn_id)


def _add_passages(db: Db, turn_id: TurnId, passages: Sequence[Passage]) -> None:
    db.insert_all(_ADD_PASSAGE, [{"turn_id": turn_id, **p._asdict()} for p in passages])


def get(db: Db, turn_id: TurnId) -> Turn:
    return db.one(Turn, _BY_ID, id=turn_id)


def step(db: Db, step_id: StepId) -> Step:
    """A step, without its calls."""
    return db.one(Step, select(*_STEP).where(steps.c.id == step_id))


def with_passages(db: Db, turn_id: TurnId) -> Turn:
    turn = get(db, turn_id)
    turn.passages = [Passage(*row[1:]) for row in db.run(_PASSAGES, turns=[turn_id])]
    return turn


def next_in(db: Db, conversation_id: ConversationId) -> NextTurn | None:
    rows = db.run(_NEXT, conversation=conversation_id, today=usage.today(db))
    if not rows:
        return None
    row, person = rows[0], len(conversations.COLUMNS)
    turn = person + len(people.COLUMNS)
    conversation, due = conversations.from_row(*row[:person]), Turn(*row[turn:-2])
    here = conversations.get(db, due.aside) if due.aside else conversation
    if here.chat.platform in FOR_SCRIPTS and due.kind == TurnKind.MESSAGE:
        here = replace(here, topic=script_turns.topic_for(due.id))
    return NextTurn(
        conversation, Person(*row[person:turn]), due, len(rows) == 1, row[-2], row[-1], here
    )


def open_in(
    db: Db, conversation_id: ConversationId | None = None
) -> list[tuple[ConversationId, Turn]]:
    """The open turns of one conversation, or of all, each with its conversation."""
    here = [] if conversation_id is None else [turns.c.conversation_id == conversation_id]
    rows = db.run(select(turns.c.conversation_id, *_TURN).where(IS_OPEN, *here))
    return [(row[0], Turn(*row[1:])) for row in rows]


def last_message(
    db: Db, conversation: Conversation, requester: PersonId, before: TurnId
) -> Turn | None:
    theirs = (
        turns.c.conversation_id == conversation.id,
        turns.c.requester == requester,
        turns.c.aside.is_(None),
    )
    recent = select(*_TURN).where(
        *theirs, turns.c.id.between(conversation.since, before), turns.c.kind == TurnKind.MESSAGE
    )
    return db.first(Turn, recent.order_by(turns.c.id.desc()).limit(1))


def history(db: Db, conversation: Conversation, turn: Turn | None = None) -> list[Turn]:
    """The turns that a prompt may hold, oldest first and ending with `turn`, or the latest."""
    if turn and turn.aside:  # Its answer goes to another chat, so it may draw on nothing here.
        return _assembled(db, db.run(_WITH_STEPS.where(turns.c.id == turn.id)))
    if turn and turn.unattended:  # Nobody is there to see what it does with the chat's talk.
        run = turn.run or turn.about or turn.id
        ours = turns.c.conversation_id == conversation.id, turns.c.id.between(run, turn.id)
        in_run = turns.c.id.in_([run, turn.id]) | (turns.c.run == run)
        return _assembled(db, db.run(_WITH_STEPS.where(*ours, in_run)))
    upto = turn.id if turn else 2**62
    rows = db.run(_RECENT, conversation=conversation.id, after=conversation.floor, upto=upto)
    if turn and turn.about is not None and rows and conversation.since < turn.about < rows[0][0]:
        rows[:0] = db.run(_WITH_STEPS.where(turns.c.id == turn.about))
    return _assembled(db, rows)


def last_answers(db: Db, conversation: Conversation, turn: Turn, most: int) -> list[PastAnswer]:
    """What a task said in its runs before this one and since /new. The latest comes first."""
    earlier = turns.c.id > conversation.since, turns.c.id < (turn.run or turn.id)
    spoken = ~steps.c.has_calls, func.length(steps.c.text) > 1, steps.c.sources.is_not(None)
    found = select(turns.c.at, *_STEP).join_from(turns, steps)
    found = found.where(turns.c.task == turn.task, *earlier, *spoken)
    rows = db.run(found.order_by(turns.c.id.desc()).limit(most))
    return [PastAnswer(at, Step(*step)) for at, *step in rows]


def page(db: Db, conversation_id: ConversationId, after: int) -> list[Turn]:
    """The next few of all that was ever said in a conversation, whatever /new did."""
    ours = turns.c.conversation_id == conversation_id, turns.c.kind != TurnKind.COMMAND
    ids = select(turns.c.id).where(*ours, turns.c.id > after).order_by(turns.c.id).limit(PAGE)
    return _assembled(db, db.run(_WITH_STEPS.where(turns.c.id.in_(db.column(ids)))))


def _assembled(db: Db, rows: Sequence[Any]) -> list[Turn]:
    found: dict[TurnId, Turn] = {}
    calling: dict[StepId, Step] = {}
    for row in rows:
        if row[0] not in found:
            found[row[0]] = Turn(*row[: len(_TURN)])
        if row[len(_TURN)] is not None:
            step = Step(*row[len(_TURN) :])
            found[row[0]].steps.append(step)
            if step.has_calls:
                calling[step.id] = step
    for call in calls.of_steps(db, list(calling)) if calling else ():
        calling[call.step_id].calls.append(call)
    if having := [turn.id for turn in found.values() if turn.has_passages]:
        for turn_id, *passage in db.run(_PASSAGES, turns=having):
            found[turn_id].passages.append(Passage(*passage))
    return list(found.values())


def add_step(
    db: Db,
    turn: Turn,
    text: str,
    echo: Any,
    has_calls: bool,
    untrusted: bool,
    resources: Collection[str],
    sources: list[str] | None = None,
    trace: Sequence[Any] | None = None,
) -> StepId | None:
    """Record an answer, which ends the turn unless it has calls. None if the turn has moved on."""
    state = TurnState.OPEN if has_calls else TurnState.DONE
    if not db.changed(_MOVE, turn=turn.id, seen=turn.rounds, rounds=turn.rounds + 1, state=state):
        return None
    step = db.value(
        _ADD_STEP,
        turn_id=turn.id,
        text=text,
        echo=echo,
        has_calls=has_calls,
        untrusted=untrusted,
        resources=sorted(resources) or None,
        sources=sources,
        trace=trace,
    )
    if turn.aside and not has_calls:
        _wipe_aside(db, turn)
    return StepId(step)


def end(db: Db, turn: Turn, state: TurnState = TurnState.DONE) -> bool:
    """False if the turn has moved on."""
    ended = db.changed(_MOVE, turn=turn.id, seen=turn.rounds, state=state)
    if ended and turn.aside:
        _wipe_aside(db, turn)
    return ended


def take_back(db: Db, turn: Turn) -> bool:
    """Delete an open turn that the model has not answered. False if it has moved on."""
    return end(db, turn) and db.changed(delete(turns).where(turns.c.id == turn.id))


def extend(
    db: Db,
    turn: Turn,
    text: str = "",
    passages: Sequence[Passage] = (),
    message: MessageId | None = None,
    **details: Unpack[Details],
) -> bool:
    """Add to an open turn, which voids any answer being written. False if it has moved on.

    `message` is the one that `text` came in.
    """
    if message is not None and text:
        start = len(turn.text) + bool(turn.text)
        pieces = db.value(select(turns.c.pieces).where(turns.c.id == turn.id)) or []
        details["pieces"] = [*pieces, Piece(message, start, start + len(text))]
    moved = db.changed(
        _MOVE,
        turn=turn.id,
        seen=turn.rounds,
        rounds=turn.rounds + 1,
        text="\n".join(filter(None, [turn.text, text])),
        **({"has_passages": True} if passages else {}) | dict(details),
    )
    if moved:
        _add_passages(db, turn.id, passages)
    return moved


def holding_message(db: Db, conversation_id: ConversationId, message: MessageId) -> Turn | None:
    """The recent turn that one of a person's messages went into."""
    recent = select(turns.c.id, turns.c.pieces).where(turns.c.conversation_id == conversation_id)
    for turn_id, pieces in db.run(recent.order_by(turns.c.id.desc()).limit(EDITABLE)):
        if any(piece.message == message for piece in pieces or ()):
            return get(db, turn_id)
    return None


def rewrite(db: Db, turn: Turn, message: MessageId, text: str, trusted: bool) -> None:
    """Put a message's new words in the place of its old ones. An answer being written is void."""
    pieces: list[Piece] = db.value(select(turns.c.pieces).where(turns.c.id == turn.id))
    place = [piece.message for piece in pieces].index(message)
    _message, start, end = pieces[place]
    if text == turn.text[start:end]:
        return
    gap = "\n" * (start == end < len(turn.text))  # It had no words, and others follow.
    shift = len(text + gap) - (end - start)
    later = [Piece(p.message, p.start + shift, p.end + shift) for p in pieces[place + 1 :]]
    db.run(
        update(turns).where(turns.c.id == turn.id),
        text=turn.text[:start] + text + gap + turn.text[end:],
        pieces=[*pieces[:place], Piece(message, start, start + len(text)), *later],
        trusted=turn.trusted and trusted,
        rounds=turn.rounds + 1,
    )


def _wipe_aside(db: Db, turn: Turn) -> None:
    """Erase the words of a revision that came from another chat. Only the new request stays."""
    db.run(update(turns).where(turns.c.id == turn.id), text="", pictures=None, attachments=None)
    brought = tables.passages.c.turn_id == turn.id, tables.passages.c.kind != PassageKind.REVISION
    db.run(delete(tables.passages).where(*brought))
    db.run(update(steps).where(steps.c.turn_id == turn.id), text="", echo=None)
    unshown = tables.calls.c.turn_id == turn.id, tables.calls.c.request_id.is_(None)
    db.run(delete(tables.calls).where(*unshown))
    db.erased = True


def drop_pictures(db: Db, turn_ids: Sequence[TurnId]) -> None:
    db.run(update(turns).where(turns.c.id.in_(turn_ids)).values(pictures=None))
