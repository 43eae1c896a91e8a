"""Taking a conversation away, and erasing it."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from bot.agent import wording
from bot.approval import outcomes
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit, send_card
from bot.commands.context import Buttons, CommandContext, Press, Services, command, stale
from storage import (
    Db,
    audit,
    calls,
    cards,
    conversations,
    people,
    questions,
    reminders,
    requests,
    turns,
)
from storage.ids import ConversationId, MessageId, Place
from storage.people import Person
from storage.turns import Turn
from storage.values import CallState, Role, TurnKind
from tools import File
from tools.builtin.reminders import described
from tools.support.i18n import N_, _
from tools.support.times import moment

QUESTION_LASTS = 3600


class History(NamedTuple):
    conversation_id: ConversationId
    entries: list[bytes]


async def _read_history(services: Services, reader: Person, number: str) -> History | None:
    """A page at a time, so that other chats' reads come in between."""
    if not number.isdecimal():
        return None
    history, after = History(ConversationId(int(number)), []), 0
    while page := await services.store.read(turns.page, history.conversation_id, after):
        history.entries.extend(_encoded(entry for turn in page for entry in _entries(turn, reader)))
        after = page[-1].id
    return history


@command(N_("Get this conversation as a file"), in_group=Role.ADMIN, look_up=_read_history)
def export(context: CommandContext) -> None:
    history: History | None = context.found
    here = context.conversation.id
    if not history or history.conversation_id != here:
        # It runs again in its turn, once this conversation's history has been read.
        turns.add(context.db, here, TurnKind.COMMAND, context.person.id, f"export {here}")
        return
    files, fullest = [bytearray()], 0.9 * context.platform.limits.largest_upload
    for entry in chain(_encoded(_preamble(context)), history.entries):
        if len(files[-1]) > fullest:
            files.append(bytearray())
        files[-1] += entry
    if not files[0]:
        context.reply_privately(_("There is nothing to export."))
    for number, content in enumerate(filter(None, files), 1):
        name = "conversation.txt" if len(files) == 1 else f"conversation-{number}.txt"
        context.reply_privately(File(name, bytes(content)))


def _encoded(entries: Iterator[str]) -> Iterator[bytes]:
    return (f"{entry}\n\n".encode() for entry in entries)


def _preamble(context: CommandContext) -> Iterator[str]:
    if context.person.mail and not context.chat.is_group:
        yield f"/email {context.person.mail}"
    yield from (f"📝 {note}" for note in context.conversation.notes)
    yield from (described(context.db, r) for r in reminders.of(context.db, context.conversation.id))


def _entries(turn: Turn, reader: Person) -> Iterator[str]:
    if turn.kind != TurnKind.REPORT:
        heading = f"[{moment(turn.at)}] {wording.speaker(turn) or reader.label}:"
        yield "\n".join(filter(None, [heading, wording.context(turn, turn.passages), turn.text]))
    for step in turn.steps:
        if step.text:
            yield f"Sayso:\n{step.text}"
        for call in step.calls:
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            yield f"{call.tool} {arguments}\n({call.state}) {call.result}"


@command(N_("Erase this conversation"), in_group=Role.ADMIN, queued=True)
def forget(context: CommandContext) -> None:
    db, typed = context.db, context.said.text.lower()
    if typed in ("yes", "no") and (asked := questions.waiting(db, context.conversation.id)):
        for card in cards.of_question(db, asked.id):
            if card.message_id:
                context.reply(
                    answer(db, context.person, card.place, card.message_id, typed == "yes")
                )
                return
    question = questions.ask(db, context.conversation.id, db.now + QUESTION_LASTS)
    card = cards.add(db, context.place, context.person.language, question_id=question.id)
    words = _(
        "Erase all that I keep of this conversation? It cannot be undone. The audit record of "
        "requests stays."
    )
    buttons = [
        Button.of(_("✅ Approve"), Verb.ERASE, question.token, "/forget yes"),
        Button.of(_("🚫 Deny"), Verb.KEEP, question.token, "/forget no"),
    ]
    send_card(db, card, Message([Span(words)], buttons=[buttons]))


def on_answer(press: Press) -> str:
    conversation = conversations.find(press.db, press.place)
    question = conversation and questions.waiting(press.db, conversation.id)
    if not question or press.payload != question.token:
        return stale()
    erase = press.verb == Verb.ERASE
    return answer(press.db, press.person, press.place, press.pressed.message.id, erase)


def answer(db: Db, person: Person, place: Place, message_id: MessageId, erase: bool) -> str:
    """Settle the question that this message asks."""
    conversation = conversations.find(db, place)
    if not conversation or not questions.waiting(db, conversation.id):
        return stale()
    if conversation.chat.is_group and person.role != Role.ADMIN:
        return _("An admin must decide.")
    words = _("Nothing was erased.")
    if erase:
        if calls.any_under_way(db, conversation.id):  # Its outcome must still reach the audit.
            return _("A tool is still running here. Try again in a moment.")
        for request in requests.waiting(db, conversation.id):
            outcomes.close(db, request, CallState.WITHDRAWN, person, "The chat was erased.")
        audit.drop_words_of(db, conversation.id)
        conversations.erase(db, conversation)
        if conversation.chat.person_id is not None:
            people.change(db, conversation.chat.person_id, mail=None)
        audit.add(db, "erased", None, person, conversation.chat.handle)
        words = _("This conversation is erased.")
    questions.close(db, conversation.id)
    edit(db, place, message_id, words)
    return words


BUTTONS: Buttons = dict.fromkeys((Verb.ERASE, Verb.KEEP), on_answer)
