"""Taking a conversation away, and erasing it."""

import json
from collections.abc import Iterable, Iterator

from bot.agent import wording
from bot.approval import outcomes
from bot.chat import signs
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit, send_card
from bot.commands.context import Asking, Buttons, CommandContext, Press, Services, command, stale
from storage import (
    Db,
    audit,
    blobs,
    calls,
    cards,
    conversations,
    erasure,
    people,
    questions,
    reminders,
    requests,
    turns,
)
from storage.blobs import Content
from storage.conversations import Conversation
from storage.engine import safety_copies
from storage.files import Ready
from storage.ids import MessageId, Place
from storage.people import Person
from storage.turns import NextTurn, Turn
from storage.values import CallState, Role, TurnKind
from tools.builtin.reminders import described
from tools.i18n import N_, _, speaking
from tools.support.times import moment

QUESTION_LASTS = 3600


async def _write_export(services: Services, due: NextTurn, _text: str) -> list[Content]:
    """The files' contents. They are read and written in pieces, so that other chats go on."""
    store, here, reader = services.store, due.conversation, due.requester
    writer, contents, after = blobs.Writer(store, here.id), [], 0
    fullest = 0.9 * services.platforms[here.chat.platform].limits.largest_upload
    file = bytearray().join(_encoded(await store.read(_preamble, here, reader)))
    while page := await store.read(turns.page, here.id, after):
        for entry in _encoded(entry for turn in page for entry in _entries(turn, reader)):
            if len(file) > fullest:
                contents.append(await writer.write(file))
                file.clear()
            file += entry
        after = page[-1].id
    return [*contents, await writer.write(file)] if file else contents


@command(
    N_("Get this conversation as a file"), in_group=Role.ADMIN, queued=True, look_up=_write_export
)
def export(context: CommandContext) -> None:
    contents: list[Content] = context.found
    if not contents:
        context.reply_privately(_("There is nothing to export."))
    for number, content in enumerate(contents, 1):
        name = "conversation.txt" if len(contents) == 1 else f"conversation-{number}.txt"
        context.reply_privately(Ready(name, content))


def _encoded(entries: Iterable[str]) -> Iterator[bytes]:
    return (f"{entry}\n\n".encode() for entry in entries)


def _preamble(db: Db, here: Conversation, reader: Person) -> list[str]:
    lines = [f"/email {reader.mail}"] if reader.mail and not here.chat.is_group else []
    lines += [f"📝 {note}" for note in here.notes]
    with speaking(reader.language), signs.on(here.chat.platform):
        return lines + [described(db, reminder) for reminder in reminders.of(db, here.id)]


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
                context.reply(answer(context, card.place, card.message_id, typed == "yes"))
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
    send_card(db, card, Message([Span(with_copies(context, words))], buttons=[buttons]))


def on_answer(press: Press) -> str:
    conversation = conversations.find(press.db, press.place)
    question = conversation and questions.waiting(press.db, conversation.id)
    if not question or press.payload != question.token:
        return stale()
    erase = press.verb == Verb.ERASE
    words = answer(press, press.place, press.pressed.message.id, erase)
    return words.partition("\n")[0]  # A pop-up has little room, and the question now shows it all.


def with_copies(by: Asking, words: str) -> str:
    """Words about a deletion, followed by the copies of the store that it does not reach."""
    lines = [
        _(
            "A copy of my database from an upgrade or a restore ({name}) keeps what was in it "
            "then. I delete that copy after {time}.",
            name=copy.name,
            time=moment(copy.expires_at, by.person.zone),
        )
        for copy in safety_copies.find(by.db, by.services.home)
    ]
    return "\n\n".join([words, *lines])


def answer(by: Asking, place: Place, message_id: MessageId, erase: bool) -> str:
    """Settle the question that this message asks."""
    db, person = by.db, by.person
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
        erasure.begin(db, conversation)
        if conversation.chat.person_id is not None:
            people.change(db, conversation.chat.person_id, mail=None)
        audit.add(db, "erased", None, person, conversation.chat.handle)
        words = with_copies(by, _("This conversation is erased."))
    questions.close(db, conversation.id)
    edit(db, place, message_id, words)
    return words


BUTTONS: Buttons = dict.fromkeys((Verb.ERASE, Verb.KEEP), on_answer)
