"""Turns are both a conversation's queue and its history. A step is one answer of the model's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from sqlalchemy import bindparam, exists, func, insert, literal, or_, select, union_all, update

from storage import calls, conversations, tables, usage
from storage.calls import Call
from storage.conversations import Conversation
from storage.db import Db, Lane, columns
from storage.people import Person, Role
from storage.tables import people, steps, turns

WINDOW = 200  # The most turns that one prompt is chosen from.
EDITABLE = 1000  # How many turns back an edited message is looked for.


class Kind(StrEnum):
    MESSAGE = "message"  # A person's words.
    REPORT = "report"  # Our note that a request was settled.
    RETRY = "retry"  # An earlier message, to be answered again.
    TASK = "task"  # A scheduled task.
    COMMAND = "command"  # A command that waits for the turns before it. Never shown to the model.


@dataclass(frozen=True, slots=True)
class Step:
    id: int
    text: str
    echo: Any
    has_calls: bool
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Turn:
    id: int
    kind: str
    state: str
    requester: int
    speaker: str  # In a group, how the model is told who spoke.
    trusted: bool  # The speaker was a member or an admin.
    text: str  # What the speaker typed.
    context: str  # What came with it: a quotation, a forwarded message.
    attachments: list[list[Any]] | None  # Those that are still to be taken in.
    pictures: list[str] | None  # Names among the conversation's files.
    zone: str
    unattended: bool  # It comes of a scheduled task, and so may schedule nothing.
    message_id: int | None
    tool_choice: str | None  # A tool that must be called, or "" for no tools.
    about: int | None  # An earlier turn that the prompt must hold, however old it is.
    revises: int | None  # The request that this turn is to change.
    rounds: int
    at: float
    author: int | None  # Who wrote `text`, if that was not the requester.
    pieces: list[list[int]] | None  # Each of the person's messages: its id, its start and its end.
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class NextTurn:
    """The turn that a conversation must deal with next."""

    conversation: Conversation
    requester: Person
    turn: Turn
    is_last: bool
    spent: int  # Tokens, today, by the requester.
    spent_by_all: int


_TURN, _STEP, _PERSON = columns(turns, Turn), columns(steps, Step), columns(people, Person)
_IS_OPEN = turns.c.state == "open"
_DUE = (
    select(
        *conversations.COLUMNS,
        *_PERSON,
        *_TURN,
        *map(usage.spent_today, (people.c.id, usage.EVERYONE)),
    )
    .select_from(turns.join(tables.conversations).join(people, people.c.id == turns.c.requester))
    .where(turns.c.conversation_id == bindparam("conversation"), _IS_OPEN)
    .order_by(turns.c.id)
    .limit(2)
)
_WITH_STEPS = (
    select(*_TURN, *_STEP).select_from(turns.outerjoin(steps)).order_by(turns.c.id, steps.c.id)
)
_RECENT = _WITH_STEPS.where(
    turns.c.id.in_(
        select(turns.c.id)
        .where(
            turns.c.conversation_id == bindparam("conversation"),
            turns.c.id > bindparam("after"),
            turns.c.id <= bindparam("upto"),
            turns.c.kind != Kind.COMMAND,
        )
        .order_by(turns.c.id.desc())
        .limit(WINDOW)
        .correlate(None)
    )
)
_ADD, _ADD_STEP = insert(turns), insert(steps)
_MOVE = update(turns).where(
    turns.c.id == bindparam("turn"), turns.c.rounds == bindparam("seen"), _IS_OPEN
)


def add(db: Db, conversation_id: int, kind: Kind, requester: int, text: str, **more: Any) -> int:
    values = {"kind": kind, "requester": requester, "text": text, "at": db.now} | more
    db.wake(Lane.TURNS, conversation_id)
    return db.inserted(_ADD, conversation_id=conversation_id, **values)


def get(db: Db, turn_id: int) -> Turn:
    return db.one(Turn, select(*_TURN).where(turns.c.id == turn_id))


def due(db: Db, conversation_id: int) -> NextTurn | None:
    rows = db.run(_DUE, conversation=conversation_id, today=usage.today(db)).all()
    if not rows:
        return None
    row, person = rows[0], len(conversations.COLUMNS)
    turn = person + len(_PERSON)
    parts = Conversation(*row[:person]), Person(*row[person:turn]), Turn(*row[turn:-2])
    return NextTurn(*parts, len(rows) == 1, *row[-2:])


def latest_due(db: Db, conversation: Conversation) -> Turn | None:
    """The turn that is gathering, unless it has been dealt with after all."""
    turn = get(db, conversation.gathering["turn"]) if conversation.gathering else None
    return turn if turn and turn.state == "open" else None


def last_message(db: Db, conversation: Conversation, requester: int, before: int) -> Turn | None:
    theirs = turns.c.conversation_id == conversation.id, turns.c.requester == requester
    recent = select(*_TURN).where(
        *theirs, turns.c.id.between(conversation.since, before), turns.c.kind == Kind.MESSAGE
    )
    return db.first(Turn, recent.order_by(turns.c.id.desc()).limit(1))


def history(db: Db, conversation: Conversation, turn: Turn | None = None) -> list[Turn]:
    """The turns that a prompt may hold, oldest first and ending with `turn`, or the latest."""
    upto = turn.id if turn else 2**62
    rows = list(
        db.run(_RECENT, conversation=conversation.id, after=conversation.floor, upto=upto).all()
    )
    if turn and turn.about is not None and rows and conversation.since < turn.about < rows[0][0]:
        rows[:0] = db.run(_WITH_STEPS.where(turns.c.id == turn.about)).all()
    return _assembled(db, rows)


def everything(db: Db, conversation_id: int) -> Iterator[Turn]:
    """All that was ever said in a conversation, whatever /new did."""
    ours = turns.c.conversation_id == conversation_id, turns.c.kind != Kind.COMMAND
    ids = db.column(select(turns.c.id).where(*ours).order_by(turns.c.id))
    for start in range(0, len(ids), WINDOW):
        some = _WITH_STEPS.where(turns.c.id.in_(ids[start : start + WINDOW]))
        yield from _assembled(db, db.run(some).all())


def _assembled(db: Db, rows: Sequence[Any]) -> list[Turn]:
    found: dict[int, Turn] = {}
    calling: dict[int, Step] = {}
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
    return list(found.values())


def add_step(db: Db, turn: Turn, text: str, echo: Any, has_calls: bool) -> int | None:
    """Record an answer, which ends the turn unless it has calls. None if the turn has moved on."""
    state = "open" if has_calls else "done"
    if not db.changed(_MOVE, turn=turn.id, seen=turn.rounds, rounds=turn.rounds + 1, state=state):
        return None
    return db.inserted(_ADD_STEP, turn_id=turn.id, text=text, echo=echo, has_calls=has_calls)


def end(db: Db, turn: Turn, state: str = "done") -> bool:
    return db.changed(_MOVE, turn=turn.id, seen=turn.rounds, state=state)


def extend(
    db: Db, turn: Turn, text: str = "", context: str = "", piece: int | None = None, **more: Any
) -> bool:
    """Add to an open turn, which voids any answer being written. False if it has moved on.

    `piece` is the message that `text` came in.
    """
    if piece is not None and text:
        start = len(turn.text) + bool(turn.text)
        more["pieces"] = [*(turn.pieces or ()), [piece, start, start + len(text)]]
    more |= {"untrusted": True} if context else {}
    joined = {
        "text": "\n".join(filter(None, [turn.text, text])),
        "context": "\n".join(filter(None, [turn.context, context])),
    }
    return db.changed(
        _MOVE, turn=turn.id, seen=turn.rounds, rounds=turn.rounds + 1, **joined, **more
    )


def holding_message(db: Db, conversation_id: int, message_id: int) -> Turn | None:
    """The recent turn that one of a person's messages went into."""
    recent = select(turns.c.id, turns.c.pieces).where(turns.c.conversation_id == conversation_id)
    for turn_id, pieces in db.run(recent.order_by(turns.c.id.desc()).limit(EDITABLE)):
        if any(piece[0] == message_id for piece in pieces or ()):
            return get(db, turn_id)
    return None


def rewrite(db: Db, turn: Turn, message_id: int, text: str, trusted: bool) -> None:
    """Put a message's new words in the place of its old ones. An answer being written is void."""
    pieces = turn.pieces or []
    place = [piece[0] for piece in pieces].index(message_id)
    _id, start, end = pieces[place]
    if text == turn.text[start:end]:
        return
    text += "\n" * (start == end < len(turn.text))  # It had no words, and others follow.
    shift = len(text) - (end - start)
    later = [[message, first + shift, last + shift] for message, first, last in pieces[place + 1 :]]
    db.run(
        update(turns).where(turns.c.id == turn.id),
        text=turn.text[:start] + text + turn.text[end:],
        pieces=[*pieces[:place], [message_id, start, start + len(text.rstrip("\n"))], *later],
        trusted=turn.trusted and trusted,
        rounds=turn.rounds + 1,
    )
    if not trusted:
        mark_untrusted(db, turn.id)


def open_in(db: Db, conversation_id: int | None = None) -> list[tuple[int, Turn]]:
    """The open turns of one conversation, or of all, each with its conversation."""
    here = [] if conversation_id is None else [turns.c.conversation_id == conversation_id]
    rows = db.run(select(turns.c.conversation_id, *_TURN).where(_IS_OPEN, *here))
    return [(row[0], Turn(*row[1:])) for row in rows]


def mark_untrusted(db: Db, turn_id: int) -> None:
    db.run(update(turns).where(turns.c.id == turn_id).values(untrusted=True))


def any_untrusted(db: Db, conversation: Conversation, turn: Turn) -> bool:
    """Since the last /new, and up to this turn."""
    since = turns.c.id.between(conversation.since + 1, turn.id)
    found = exists().where(turns.c.conversation_id == conversation.id, since, turns.c.untrusted)
    return conversation.listening or bool(db.value(select(found)))


def typed(db: Db, conversation_id: int, clue: str, only_trusted: bool) -> list[str]:
    """What people typed that has `clue` in it, newest first. Roles count as they are now."""
    author = people.c.id == func.coalesce(turns.c.author, turns.c.requester)
    role = func.coalesce(select(people.c.role).where(author).scalar_subquery(), "")
    trusted = turns.c.trusted, role.in_([Role.ADMIN, Role.MEMBER])
    found = select(turns.c.text).where(
        turns.c.conversation_id == conversation_id,
        turns.c.kind == Kind.MESSAGE,
        turns.c.text.icontains(clue, autoescape=True),
        *(trusted if only_trusted else [role != Role.BLOCKED]),
    )
    return db.column(found.order_by(turns.c.id.desc()))


def drop_pictures(db: Db, turn_ids: Sequence[int]) -> None:
    db.run(update(turns).where(turns.c.id.in_(turn_ids)).values(pictures=None))


def search(
    db: Db, conversation_id: int, words: Sequence[str], most: int
) -> list[tuple[float, str, str]]:
    """When, by whom and what, newest first. By substring, since Chinese has no spaces to go by.

    Tool results are not searched, so nothing that is withheld from a guest can be found.
    """

    def holding(text: Any) -> list[Any]:
        # SQLite ignores the case of ASCII letters only.
        spellings = ({w} if w.isascii() else {w, w.lower(), w.title(), w.upper()} for w in words)
        return [or_(*(text.icontains(one, autoescape=True) for one in each)) for each in spellings]

    past = turns.c.conversation_id == conversation_id, ~_IS_OPEN
    said = turns.c.context + " " + turns.c.text
    found = union_all(
        select(turns.c.at, turns.c.speaker, said).where(
            *past, turns.c.kind == Kind.MESSAGE, *holding(said)
        ),
        select(turns.c.at, literal("assistant"), steps.c.text)
        .join(steps)
        .where(*past, *holding(steps.c.text)),
    )
    return [
        (at, who, text)
        for at, who, text in db.run(found.order_by(found.selected_columns[0].desc()).limit(most))
    ]
