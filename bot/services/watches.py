"""What follows when a watch has found mail: a notice, or a turn for its instruction."""

from collections.abc import Sequence

from bot.agent import mail_loops, tasks
from bot.approval.policy import Policy
from bot.approval.roles import seat_of
from bot.chat.messages import Message, Span
from bot.chat.outgoing import tell
from storage import Db, cards, conversations, people, quotas, reminders, turns, watches
from storage.conversations import Conversation
from storage.reminders import Reminder
from storage.values import ADMITTED, Passage, PassageKind, TurnKind
from tools.builtin.mail.watch_news import Arrival, News
from tools.i18n import _, speaking
from tools.resources import MAIL, WATCHES

TELLINGS, TELLING_PERIOD = 10, 300  # For a watch. Further mail waits, and is told together.
TURNS, TURN_PERIOD = 20, 3600  # For all of a person's watches.


def hear(db: Db, policy: Policy, reminder: Reminder, news: News) -> bool:
    """Move the cursor, and do what the news calls for. False if it must be brought again later."""
    watch = reminder.watch
    if not watch or reminders.get(db, reminder.id) != reminder:  # It was cancelled meanwhile.
        return True
    if news.total and not quotas.take(db, f"watch {reminder.id}", TELLING_PERIOD, TELLINGS):
        return False
    watches.save(db, reminder.id, watch._replace(cursor=news.cursor))
    author = people.get(db, reminder.author)
    conversation = conversations.get(db, reminder.conversation_id)
    seat = seat_of(db, author, conversation.chat)
    if not news.total or seat.role not in ADMITTED:
        return True
    with speaking(author.language):
        has_tools = {WATCHES, MAIL} <= policy.resources(seat)
        if not has_tools or (reminder.is_task and not policy.allows_tasks(seat)):
            reminders.move(db, reminder, None)
            words = _("Watch {number} is cancelled, since {name} may no longer have it.")
            tell(db, conversation.place, words.format(number=reminder.id, name=author.label))
            return True
        left, looping = [], []
        for mail in news.first:
            may_follow = mail.text and mail.arrived > watch.restored
            if may_follow and mail_loops.would_continue_one(db, reminder, mail):
                looping.append(mail)
            elif may_follow and _has_a_turn(db, reminder):
                brought = Passage(PassageKind.WATCHED, mail.text, mail.id, resource=MAIL)
                tasks.start_task(db, reminder, conversation, author, seat.role, brought)
            else:
                left.append(mail)
        if left:
            why = _("I have not followed its instruction for this, so as not to act in a loop.")
            _notify(db, reminder, conversation, left, why, more=news.total - len(news.first))
        if looping:
            why = _(
                "I have stopped a loop: this watch has answered that sender several times without "
                "asking anybody, and more mail keeps coming. I have not answered this one."
            )
            _notify(db, reminder, conversation, looping, why)
    if watch.once and news.answered:
        reminders.move(db, reminder, None)
    return True


def _has_a_turn(db: Db, reminder: Reminder) -> bool:
    return quotas.take(db, f"watch turns {reminder.author}", TURN_PERIOD, TURNS)


def _notify(
    db: Db,
    reminder: Reminder,
    conversation: Conversation,
    mails: Sequence[Arrival],
    why: str,
    more: int = 0,
) -> None:
    """Tells of mails. If the watch has an instruction, `why` says why it was not followed."""
    spans = [Span(_("📬 New mail for watch {number}:", number=reminder.id))]
    for mail in mails:  # As code, a stranger's words make no link, command or mention.
        spans += [Span("\n\n"), Span(mail.sender, "code"), Span("\n"), Span(mail.subject, "code")]
    if more:
        spans.append(Span("\n\n" + _("And {count} more.", count=more)))
    if reminder.is_task:
        spans.append(Span(f"\n\n{why}", "italic"))
    conversations.change(db, conversation.id, has_untrusted=True)  # A reply may quote it.
    cards.mark_not_latest(db, conversation.place)
    tell(db, conversation.place, Message(spans))
    listed = [f"id: {mail.id}\nFrom: {mail.sender}\nSubject: {mail.subject}" for mail in mails]
    told = Passage(
        PassageKind.WATCHED, "\n\n".join(listed + [f"And {more} more."] * bool(more)), resource=MAIL
    )
    details: turns.Details = {"trusted": True, "zone": reminder.zone}
    turns.add(db, conversation.id, TurnKind.NOTICE, reminder.author, "", [told], **details)
