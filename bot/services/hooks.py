"""Accepts hooks' deliveries, and hands them to their chats one after another.

An accepted delivery is a row in a queue. It leaves the queue in the commit that shows it or makes
its turn, so it runs once whatever is killed. A chat gets the next one only when it has dealt with
the last, so a person's own message never waits behind a flood.

A hook with an instruction runs as a task that has no schedule. Its standing yeses and its last
answers belong to that task, and end with it when the hook is changed or removed.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from bot.agent import tasks
from bot.agent.budgets import Budgets
from bot.approval import decisions
from bot.approval.hook_entries import Hook
from bot.approval.policy import Policy
from bot.chat.messages import Message, Span
from bot.chat.outgoing import tell
from bot.services import hook_bodies, pause_switch
from bot.services.errors import Refusal
from storage import (
    Db,
    audit,
    cards,
    chats,
    conversations,
    hook_deliveries,
    outbox,
    people,
    quotas,
    reminders,
    seen_events,
    standings,
    usage,
)
from storage.audit import Detail
from storage.chats import Chat
from storage.conversations import Conversation
from storage.hook_deliveries import HookDelivery
from storage.people import Person
from storage.reminders import Reminder
from storage.values import TRUSTED, DetailKind, Passage, PassageKind, Role
from tools import resources
from tools.i18n import _, speaking
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

RATE, RATE_SECONDS = 120, 60  # A hook accepts so many deliveries in so many seconds.
MOST_WAITING = 1000  # For each hook.
MOST_UNSENT = 3  # A chat with so many unsent messages gets no further delivery yet.
BUDGET_SHARE = 0.8  # Hooks stop at this share of a daily budget, which leaves the rest for talk.
LONGEST_SHOWN = 3000  # Characters.


class Acceptance(Enum):
    """What became of a delivery that had a valid proof."""

    ACCEPTED = auto()
    REPEAT = auto()
    TOO_MANY = auto()


class Recipient(NamedTuple):
    """Whom a hook runs for, and the chat that hears of it."""

    person: Person
    chat: Chat | None  # None for the person's private chat, which may be still to open.


def recipient_of(db: Db, hook: Hook) -> Recipient:
    """Look up a hook's person and chat. Raises `Refusal` if either is not allowed."""
    person = people.find(db, hook.person)
    if not person or person.role not in TRUSTED:
        raise Refusal(_("Its person, {id}, is no member or admin.", id=hook.person.handle))
    if hook.chat in (None, hook.person):
        return Recipient(person, None)
    assert hook.chat
    chat = chats.find(db, hook.chat)
    while chat and chat.moved_to and chat.is_group:
        chat = chats.get(db, chat.moved_to)
    if chat and chat.person_id == person.id:
        return Recipient(person, None)
    if not (chat and chat.is_group and chat.role == Role.MEMBER):
        words = _("Its chat, {id}, is neither an allowed group nor its person's private chat.")
        raise Refusal(words.format(id=hook.chat.handle))
    return Recipient(person, chat)


def fault_of(db: Db, hook: Hook) -> str:
    """Say why a hook takes no deliveries. The text is empty if it takes them."""
    try:
        recipient_of(db, hook)
    except Refusal as refusal:
        return str(refusal)
    if _platform_of(hook) not in db.platforms:
        return _("Its platform, {name}, is not set up.", name=_platform_of(hook))
    return ""


def faults(db: Db, hooks: Iterable[Hook]) -> list[str]:
    """Return a line for the operator about each hook whose person or chat is not allowed."""
    lines = []
    for hook in hooks:
        try:
            recipient_of(db, hook)
        except Refusal as refusal:
            lines.append(f"sayso.toml, hook {hook.name}: {refusal}")
    return lines


def accept(db: Db, hook: Hook, ids: Collection[str], text: str) -> Acceptance:
    """Queue a delivery, unless one of its `ids` is known. Raises `Refusal` for a faulty hook."""
    source = seen_events.HOOK + hook.name
    if seen_events.has_any(db, source, ids):
        return Acceptance.REPEAT
    if fault := fault_of(db, hook):
        raise Refusal(fault)
    is_full = hook_deliveries.counts(db).get(hook.name, 0) >= MOST_WAITING
    if is_full or not quotas.take(db, source, RATE_SECONDS, RATE):
        return Acceptance.TOO_MANY
    for one in ids:
        seen_events.add(db, source, one)
    hook_deliveries.add(db, hook.name, text)
    return Acceptance.ACCEPTED


def hand_over(db: Db, policy: Policy, budgets: Budgets) -> bool:
    """Show or start each hook's oldest delivery, if its chat is ready for it.

    Returns whether it is worth trying again in a moment. That is not so if all that wait are held
    by a pause, a budget, a failing model or a hook's fault.
    """
    waiting = hook_deliveries.counts(db)
    is_moving = False
    # The shortest queue goes first, so that one hook's flood does not hold up another hook.
    for name in sorted(waiting, key=lambda name: waiting[name]):
        hook = policy.hooks.get(name)
        if hook and not fault_of(db, hook):
            with outbox.unhurried(db):
                is_moving |= _hand_over_oldest(db, policy, budgets, hook)
    return is_moving


def _hand_over_oldest(db: Db, policy: Policy, budgets: Budgets, hook: Hook) -> bool:
    """Returns False if the delivery is held, and True if it has gone or only waits for its chat."""
    person, group = recipient_of(db, hook)
    chat = group or chats.private(db, person.id, _platform_of(hook))
    here = conversations.meet(db, chat)
    if hook_deliveries.unsent_messages(db, chat.id) >= MOST_UNSENT:
        return True
    delivery = hook_deliveries.oldest(db, hook.name)
    with speaking(person.language):
        if not hook.instruction or delivery.restored or delivery.given_up:
            _show(db, hook, here, delivery)
        elif pause_switch.is_paused(db) or db.now < (delivery.retry_at or 0):
            return False
        elif budgets.spent_for(db, person, BUDGET_SHARE):
            _tell_of_budget(db, hook, here)
            return False
        elif hook_deliveries.has_unattended_turn(db, here.id):
            return True
        else:
            _start_run(db, policy, hook, person, here, delivery)
    hook_deliveries.remove(db, delivery)
    return True


def _platform_of(hook: Hook) -> str:
    return (hook.chat or hook.person).platform


def _show(db: Db, hook: Hook, here: Conversation, delivery: HookDelivery) -> None:
    """Show a body as the model's words are shown. It stays out of the history."""
    spans = [
        Span(_("📨 From the hook {name}:", name=hook.name), "bold"),
        Span("\n"),
        Span(hook_bodies.cut(delivery.text, LONGEST_SHOWN), "markdown"),
    ]
    if delivery.restored:
        why = _("This comes from a backup, and may have been dealt with. I have done nothing.")
        spans.append(Span(f"\n\n{why}", "italic"))
    elif delivery.given_up:
        why = _("The model failed, so I could not finish the hook's instruction for this.")
        spans.append(Span(f"\n\n{why}", "italic"))
    conversations.change(db, here.id, has_untrusted=True)  # A reply may quote it.
    cards.mark_not_latest(db, here.place)
    tell(db, here.place, Message(spans))


def _start_run(
    db: Db, policy: Policy, hook: Hook, person: Person, here: Conversation, delivery: HookDelivery
) -> None:
    end_outdated_tasks(db, policy)
    task = next((task for task in reminders.of_hooks(db) if task.hook == hook.name), None)
    task = task or reminders.add(
        db,
        here.id,
        person.id,
        text=scrub(hook.instruction),
        is_task=True,
        trusted=True,
        cron="",
        zone=person.zone,
        due_at=None,
        hook=hook.name,
    )
    body = Passage(PassageKind.HOOK, delivery.text, hook.name, resource=resources.MEMBERS)
    assert person.role
    tasks.start_task(db, replace(task, zone=person.zone), here, person, person.role, body)


def _tell_of_budget(db: Db, hook: Hook, here: Conversation) -> None:
    if quotas.take(db, f"budget of hook {hook.name} on day {usage.today(db)}", usage.DAY):
        words = _(
            "Most of today's budget is used up, so what is sent to the hook {name} waits until "
            "midnight UTC."
        )
        tell(db, here.place, words.format(name=hook.name))


def apply(db: Db, policy: Policy) -> None:
    """Bring the rows into line with the hooks that have just been read."""
    end_outdated_tasks(db, policy)
    for name, count in hook_deliveries.counts(db).items():
        if name not in policy.hooks:
            hook_deliveries.remove_all(db, name)
            log.warning("The hook %s was removed. Deliveries dropped with it: %d.", name, count)


def end_outdated_tasks(db: Db, policy: Policy) -> None:
    """End the tasks of hooks that were changed or removed, and with them their standing yeses."""
    for task in reminders.of_hooks(db):
        hook = policy.hooks.get(task.hook or "")
        if hook and _stands_for(db, task, hook):
            continue
        for standing in standings.of_task(db, task.id):
            audit.add(db, "revoked", None, detail=Detail(DetailKind.STANDING_YES, (standing.id,)))
        reminders.move(db, task, None)
        decisions.reopen_uncovered(db, policy)


def _stands_for(db: Db, task: Reminder, hook: Hook) -> bool:
    """Whether a task still has its hook's instruction, person and chat."""
    try:
        person, group = recipient_of(db, hook)
    except Refusal:
        return False
    chat = conversations.get(db, task.conversation_id).chat
    is_same_chat = chat.id == group.id if group else chat.person_id == person.id
    is_there = is_same_chat and chat.platform == _platform_of(hook)
    return is_there and task.author == person.id and task.text == scrub(hook.instruction)
