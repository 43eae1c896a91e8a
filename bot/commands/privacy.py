"""/export, which sends a conversation as a file, and /forget, which erases it."""

from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit, send_card
from bot.commands.context import (
    Asking,
    Buttons,
    CommandContext,
    Heading,
    Press,
    RunningBot,
    command,
    stale,
)
from bot.services import privacy
from bot.services.errors import Refusal, require_admin
from storage import cards, connections, conversations, questions
from storage.blobs import Content
from storage.files import Ready
from storage.ids import MessageId, Place
from storage.turns import NextTurn
from storage.values import Role
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

QUESTION_LASTS = 3600  # Seconds.


async def _write_export(bot: RunningBot, due: NextTurn, _text: str) -> list[Content]:
    # A file ends only between two entries, so leave room for the last one.
    largest = 0.9 * bot.platforms[due.conversation.chat.platform].limits.largest_upload
    return await privacy.export(bot.store, bot.policy, due.conversation, due.requester, largest)


@command(
    N_("Get this conversation as a file"),
    Heading.SETTINGS,
    in_group=Role.ADMIN,
    queued=True,
    look_up=_write_export,
)
def export(context: CommandContext) -> None:
    contents: list[Content] = context.found
    if not contents:
        context.reply_privately(_("There is nothing to export."))
    for number, content in enumerate(contents, 1):
        name = "conversation.txt" if len(contents) == 1 else f"conversation-{number}.txt"
        context.reply_privately(Ready(name, content))


@command(N_("Erase this conversation"), Heading.SETTINGS, in_group=Role.ADMIN, queued=True)
def forget(context: CommandContext) -> None:
    db = context.db
    typed = context.text.lower()
    if typed in ("yes", "no") and (asked := questions.waiting(db, context.conversation.id)):
        for card in cards.of_question(db, asked.id):
            if card.message_id:
                context.reply(answer_question(context, card.place, card.message_id, typed == "yes"))
                return
    question = questions.ask(db, context.conversation.id, db.now + QUESTION_LASTS)
    card = cards.add(db, context.place, context.person.language, question_id=question.id)
    words = _(
        "Erase all that I keep of this conversation? It cannot be undone. The audit record of "
        "requests stays."
    )
    if going := privacy.connections_erased_with(db, context.conversation):
        words += "\n\n" + _(
            "This also removes your connections, and those shared with you: {names}. Nothing "
            "changes on their servers.",
            names=listed(one.name for one in going),
        )
    if keys := privacy.keys_erased_with(db, context.conversation):
        words += "\n\n" + _(
            "This also revokes your API keys, and erases their conversations: {names}.",
            names=listed(key.name for key in keys),
        )
    buttons = [
        Button.of(_("✅ Approve"), Verb.ERASE, question.token, "/forget yes"),
        Button.of(_("🚫 Deny"), Verb.KEEP, question.token, "/forget no"),
    ]
    words = privacy.with_copies(db, context.bot.home, context.person, words)
    send_card(db, card, Message([Span(words)], buttons=[buttons]))


def _on_answer(press: Press) -> str:
    conversation = conversations.find(press.db, press.place)
    question = conversation and questions.waiting(press.db, conversation.id)
    if not question or press.payload != question.token:
        return stale()
    erase = press.verb == Verb.ERASE
    words = answer_question(press, press.place, press.pressed.message.id, erase)
    return words.partition("\n")[0]  # A pop-up has little room, and the question now shows it all.


def answer_question(by: Asking, place: Place, message_id: MessageId, erase: bool) -> str:
    """Answer the question that /forget asked in this message, and put the outcome in its place."""
    db, person = by.db, by.person
    conversation = conversations.find(db, place)
    if not conversation or not (question := questions.waiting(db, conversation.id)):
        return stale()
    if conversation.chat.is_group:
        require_admin(person)
    words = _("Nothing was erased.")
    if erase:
        is_outdated = connections.added_since(db, person.id, question.expires_at - QUESTION_LASTS)
        if is_outdated and privacy.connections_erased_with(db, conversation):
            raise Refusal(_("You have connected something since I asked. Send /forget again."))
        privacy.erase(db, conversation, person)
        words = privacy.with_copies(db, by.bot.home, person, _("This conversation is erased."))
    questions.close(db, conversation.id)
    edit(db, place, message_id, words)
    return words


BUTTONS: Buttons = dict.fromkeys((Verb.ERASE, Verb.KEEP), _on_answer)
