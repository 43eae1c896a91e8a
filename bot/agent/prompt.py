"""The one place where rows become a prompt.

A server caches the start of a prompt: the tools, the system text, and then the messages. So the
steadiest parts come first, and from one request to the next a prompt only grows at its end, until
old turns are folded or summarised.
"""

import hashlib
import json
from collections.abc import Sequence, Set

from bot.agent import folding, instructions, memory, sizes, tool_list
from bot.agent.turn_view import TurnView
from bot.agent.turn_writer import Fit, Section, TurnWriter
from bot.guard.labels import Label
from bot.model import Assistant, Prompt, User
from storage.ids import TurnId
from storage.turns import Turn
from storage.values import TurnKind
from tools import Tool

LONGEST_NAME = 64


def build(
    persona: str, view: TurnView, tools: Sequence[Tool], resources: Set[str], fit: Fit
) -> tuple[Prompt, Label]:
    """The prompt for a reader who has these resources, and the strictest label of what is in it."""
    conversation, turn = view.conversation, view.turn
    content = _messages(view, TurnWriter(view, tools, resources, fit), fit)
    listed = tool_list.listed(view, tools, fit.small_context)

    system = [persona, instructions.GROUND_RULES]
    if conversation.chat.is_group:
        system.append(instructions.IN_GROUP)
    system += instructions.about_tools(listed)
    if fit.private:
        system.append(instructions.about_connections(view.seat))
    if conversation.persona and fit.private and not turn.aside:
        system.append(f"This chat's instructions: {conversation.persona}")
        content.label |= Label(private=True)

    prompt = Prompt(
        "\n\n".join(filter(None, system)),
        content.messages,
        listed,
        None if turn.steps else turn.must_call,
        conversation.model,
        cache_key=hashlib.sha256(b"conversation %d" % conversation.id).hexdigest()[:32],
    )
    return prompt, content.label


def weight(turn: Turn) -> int:
    """Estimate how many tokens a turn takes once it is folded. Only a summary can save those."""
    return (sizes.of_turn(turn) - folding.saving(turn)) // sizes.BYTES_PER_TOKEN


def _messages(view: TurnView, writer: TurnWriter, fit: Fit) -> Section:
    """The user's name, the notes and the summary; the earlier turns; and the turn that is due."""
    notes: dict[str, Label] = {}
    background = Section([], Label())
    if fit.budget and fit.private and not view.turn.aside:
        notes = memory.notes(view, writer)
        background.add(memory.summary(view, writer))
        background.add(memory.last_answers(view, writer))

    present = Section([], Label())
    if view.overheard and fit.private and fit.untrusted:
        present.add(memory.overheard(view, fit.budget // 3))
    present.add(writer.turn(view.turn, fit.turn_budget))

    every_note = memory.of_notes(instructions.NOTES, notes)
    room = fit.budget - sizes.tokens(every_note.messages + background.messages + present.messages)
    earlier = _earlier_turns(view, writer, fit, room)

    # A note that was saved in one of these turns follows that turn, so that saving it changes
    # nothing before it. In the turn that is due, the call itself shows it.
    saved_in = memory.saved_in(view, writer) if notes else {}
    shown = {*earlier, view.turn.id}
    older_notes = {note: label for note, label in notes.items() if saved_in.get(note) not in shown}

    whole = Section(_name(view) if fit.private else [], every_note.label)
    whole.add(memory.of_notes(instructions.NOTES, older_notes))
    whole.add(background)
    for turn_id, section in sorted(earlier.items()):
        whole.add(section)
        if saved := {note: notes[note] for note in notes if saved_in.get(note) == turn_id}:
            whole.add(memory.of_notes(instructions.NEW_NOTES, saved))
    whole.add(present)
    return whole


def _name(view: TurnView) -> list[User | Assistant]:
    """The name stays out of the system text, so that all chats share one cached prefix."""
    name = " ".join(view.due.requester.name.split())[:LONGEST_NAME]
    if not name or view.conversation.chat.is_group:  # In a group, each message has it.
        return []
    return [User(instructions.USER_NAME.format(name=json.dumps(name, ensure_ascii=False)))]


def _earlier_turns(
    view: TurnView, writer: TurnWriter, fit: Fit, room: int
) -> dict[TurnId, Section]:
    """The turns before the one that is due, as far as they fit in `room` tokens."""
    if not fit.private:
        kept, room = _latest(view, writer, fit, view.present[:-1], room, frozenset())
        return kept | _public_lookups(view, writer, room) if fit.untrusted else kept
    earlier, folds = view.turns[:-1], view.folds
    kept, _room = _latest(view, writer, fit, earlier, room, folds.folded)
    if len(kept) < len(earlier) and folds.foldable != folds.folded:
        # It is better to fold early than to lose whole turns.
        kept, _room = _latest(view, writer, fit, earlier, room, folds.foldable)
    return kept


def _latest(
    view: TurnView,
    writer: TurnWriter,
    fit: Fit,
    turns: Sequence[Turn],
    room: int,
    folded: Set[TurnId],
) -> tuple[dict[TurnId, Section], int]:
    """Take turns from the latest back, while they fit. Also returns the room that is left."""
    retried = {later.about for later in view.turns if later.kind == TurnKind.RETRY}
    kept: dict[TurnId, Section] = {}
    is_full = False
    for turn in reversed(turns):
        is_needed = turn.id in writer.present
        if is_full and not is_needed:
            continue
        is_redone = turn.id in retried or (
            turn.kind == TurnKind.RETRY and turn.about == view.turn.about
        )
        section = writer.turn(turn, fit.turn_budget, turn.id in folded, is_redone)
        size = sizes.tokens(section.messages)
        if size > room and turn.id not in folded:
            # A follow-up needs the turns before it, even if not all of their results fit.
            section = writer.turn(turn, room // 2, without_answer=is_redone)
            size = sizes.tokens(section.messages)
        if size <= room or is_needed:
            kept[turn.id] = section
            room -= size
        else:
            is_full = True
    return kept, room


def _public_lookups(view: TurnView, writer: TurnWriter, room: int) -> dict[TurnId, Section]:
    """Even without private content, a follow-up needs what the last two turns found in public."""
    kept = {}
    for turn in reversed([turn for turn in view.turns if turn.id not in writer.present][-2:]):
        section = writer.public_calls(turn)
        room -= sizes.tokens(section.messages)
        if room >= 0:
            kept[turn.id] = section
    return kept
