"""Taking a conversation away, and erasing it."""

import json
from collections.abc import Iterator

from bot.approval import outcomes
from bot.chat.messages import Button, Message, Span, tell
from bot.commands.context import CommandContext, Press, command, stale
from storage import Db, audit, calls, cards, conversations, questions, reminders, requests, turns
from storage.calls import State
from storage.conversations import Address
from storage.people import Person, Role
from storage.turns import Kind
from tools import File
from tools.builtin.reminders import described
from tools.support.i18n import N_, _
from tools.support.times import moment

LARGEST_FILE = 45 << 20  # Telegram takes 50 MB.
QUESTION_LASTS = 3600


@command(N_("Get this conversation as a file"), in_group=Role.ADMIN, queued=True)
def export(context: CommandContext) -> None:
    files = [bytearray()]
    for passage in _passages(context):
        if len(files[-1]) > LARGEST_FILE:
            files.append(bytearray())
        files[-1] += f"{passage}\n\n".encode()
    if not files[0]:
        context.reply_privately(_("There is nothing to export."))
    for number, content in enumerate(filter(None, files), 1):
        name = "conversation.txt" if len(files) == 1 else f"conversation-{number}.txt"
        context.reply_privately(File(name, bytes(content)))


def _passages(context: CommandContext) -> Iterator[str]:
    yield from (f"📝 {note}" for note in context.conversation.notes)
    yield from map(described, reminders.of(context.db, context.conversation.id))
    for turn in turns.everything(context.db, context.conversation.id):
        if turn.kind != Kind.REPORT:
            heading = f"[{moment(turn.at)}] {turn.speaker.rstrip(',') or context.person.label}:"
            yield "\n".join(filter(None, [heading, turn.context, turn.text]))
        for step in turn.steps:
            if step.text:
                yield f"Sayso:\n{step.text}"
            for call in step.calls:
                arguments = json.dumps(call.arguments, ensure_ascii=False)
                yield f"{call.tool} {arguments}\n({call.state}) {call.result}"


@command(N_("Erase this conversation"), in_group=Role.ADMIN, queued=True)
def forget(context: CommandContext) -> None:
    db, address = context.db, context.said.address
    question = questions.ask(db, context.conversation.id, db.now + QUESTION_LASTS)
    card = cards.add(db, address, context.person.language, question_id=question.id)
    words = _(
        "Erase all that I keep of this conversation? It cannot be undone. The audit record of "
        "requests stays."
    )
    labels = {"forget": _("✅ Approve"), "keep": _("🚫 Deny")}
    buttons = [Button(label, f"{verb}:{question.token}") for verb, label in labels.items()]
    tell(db, address, Message([Span(words)], buttons=[buttons]), card_id=card.id)


def on_answer(press: Press) -> str:
    db, pressed = press.db, press.pressed
    conversation = conversations.find(db, pressed.address)
    question = conversation and questions.waiting(db, conversation.id)
    if not question or press.payload != question.token:
        return stale()
    return answer(
        db, press.person, pressed.address, pressed.message_id, pressed.data.startswith("forget")
    )


def answer(db: Db, person: Person, address: Address, message_id: int, erase: bool) -> str:
    """Settle the question that this message asks."""
    conversation = conversations.find(db, address)
    if not conversation or not questions.waiting(db, conversation.id):
        return stale()
    if address.is_group and person.role != Role.ADMIN:
        return _("An admin must decide.")
    words = _("Nothing was erased.")
    if erase:
        if calls.any_under_way(db, conversation.id):  # Its outcome must still reach the audit.
            return _("A tool is still running here. Try again in a moment.")
        for request in requests.pending(db, conversation.id):
            outcomes.close(db, request, State.WITHDRAWN, person, "The chat was erased.")
        audit.drop_words_of(db, conversation.id)
        conversations.erase(db, conversation)
        audit.add(db, "erased", None, person, str(address.chat))
        words = _("This conversation is erased.")
    questions.close(db, conversation.id)
    tell(db, address, words, is_edit=True, message_id=message_id)
    return words


BUTTONS = dict.fromkeys(("forget", "keep"), on_answer)
