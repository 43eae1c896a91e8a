"""Takes each event in, within the transaction that records its arrival.

What must not be kept (a stranger's words, group talk that is not for us) is dropped here, before
anything is written.
"""

from collections.abc import Callable
from functools import partial

from bot.approval.decisions import NotEntitled
from bot.approval.roles import ADMITTED, TRUSTED, role_of
from bot.chat.events import Edited, Event, Membership, Migrated, Pressed, Reachable, Said, Sender
from bot.chat.messages import tell
from bot.commands import (
    access,
    cost,
    deciding,
    filing,
    groups,
    oversight,
    preferences,
    privacy,
    strangers,
    talking,
    turning,
)
from bot.commands.context import CommandContext, Press, Services, collect, stale
from bot.commands.rate_limit import MINUTE, RateLimit
from storage import Db, Lane, conversations, inbox, marks, people, turns
from storage.conversations import Conversation
from storage.people import Person, Role
from storage.turns import Kind, NextTurn
from tools.support.i18n import _, nearest, speaking

COMMANDS = collect(
    [talking, turning, deciding, preferences, filing, cost, privacy, access, groups, oversight]
)
BUTTONS = deciding.BUTTONS | access.BUTTONS | privacy.BUTTONS | preferences.BUTTONS


class Router:
    def __init__(self, services: Services, messages_per_minute: int) -> None:
        self.services, self._rate_limit = services, RateLimit(messages_per_minute)

    def receive(self, db: Db, event: Event, update_id: int | None = None) -> str:
        """Returns, for a press, the words that only the presser sees."""
        if isinstance(event, Migrated):
            groups.migrate(db, event.old_chat, event.new_chat)
            return ""
        if isinstance(event, Edited):
            said = event.said
            role = role_of(db, people.get(db, said.sender.id), said.address)
            if role in ADMITTED and _is_new(db, update_id):
                turning.correct(db, said, role)
            return ""
        person, is_new = people.get(db, event.sender.id), partial(_is_new, db, update_id)
        with speaking(person.language if person.language_chosen else event.sender.language):
            match event:
                case Said():
                    self._admit(db, person, event, is_new)
                case Pressed():
                    verb, _colon, payload = event.data.partition(":")
                    known = verb in BUTTONS and event.is_genuine is not False
                    if not known or not _may_press(db, person, event) or not is_new():
                        return stale()
                    person = _met(db, person, event.sender, not event.address.is_group)
                    return BUTTONS[verb](Press(db, self.services, person, event, payload))
                case Reachable() if person.role:
                    people.change(db, person.id, reachable=event.reachable)
                case Membership() if (person.role == Role.ADMIN or not event.inside) and is_new():
                    groups.on_membership(db, person, event)
        return ""

    def obey(self, db: Db, due: NextTurn) -> None:
        """Carry out a command whose turn has come."""
        if turns.end(db, due.turn):
            name, _space, text = due.turn.text.partition(" ")
            person, address = people.get(db, due.requester.id), due.conversation.address
            said = Said(address, Sender(person.id, person.name), 0, text, name)
            with speaking(person.language):
                _hear(
                    CommandContext(
                        db, self.services, person, role_of(db, person, address), said, due.turn.id
                    )
                )

    def _admit(self, db: Db, person: Person, said: Said, is_new: Callable[[], bool]) -> None:
        in_group, role = said.address.is_group, role_of(db, person, said.address)
        if said.command == "allow" and person.role == Role.ADMIN:
            role = Role.ADMIN  # Even in a group that is not yet allowed.
        if in_group and said.command and said.command not in COMMANDS:
            return  # It may be another bot's.
        if strangers.claim_admin(db, said):
            is_new()
        elif role == Role.STRANGER and not in_group:
            strangers.knock(db, person, said)
        elif role == Role.STRANGER and said.addressed and person.role in TRUSTED:
            if marks.within_quota(db, "closed groups", 10, within=3600):
                tell(db, said.address, _("An admin of mine must say /allow here first."))
        elif role not in ADMITTED:
            return
        elif not said.addressed and not _continues(
            db, heard_in := conversations.find(db, said.address), said
        ):
            if heard_in and heard_in.listening and is_new():
                groups.overhear(db, heard_in, said)
        elif not self._rate_limit.allows(said):
            if marks.once(db, f"pace {person.id}", within=MINUTE):
                words = _("That is too many messages at once, so I skip them. Wait a minute.")
                tell(db, said.address, words)
        elif is_new():
            _hear(
                CommandContext(
                    db, self.services, _met(db, person, said.sender, not in_group), role, said
                )
            )


def _hear(context: CommandContext) -> None:
    said, command = context.said, COMMANDS.get(context.said.command)
    if said.unreadable:
        context.reply(_("I cannot read that kind of message. Please write it as text."))
    elif not said.command:
        if not deciding.on_reply(context):
            turning.begin_turn(context, said.text)
    elif command is None:
        context.reply(_("I do not know that command. /help lists those that I do."))
    elif not command.allows(context.role, said.address.is_group):
        context.reply(_("You may not use that command here."))
    elif command.queued and not context.turn_id:
        text = f"{said.command} {said.text}"
        turns.add(context.db, context.conversation.id, Kind.COMMAND, context.person.id, text)
    else:
        try:
            command.run(context)
        except NotEntitled as refusal:
            context.reply_privately(str(refusal))


def _continues(db: Db, conversation: Conversation | None, said: Said) -> bool:
    """Only the first piece of a long paste or an album has the mention in it."""
    return conversation is not None and turning.continues(db, conversation, said)


def _is_new(db: Db, update_id: int | None) -> bool:
    return update_id is None or inbox.add(db, update_id)


def _may_press(db: Db, person: Person, pressed: Pressed) -> bool:
    return person.role in TRUSTED or role_of(db, person, pressed.address) in ADMITTED


def _met(db: Db, person: Person, sender: Sender, in_private: bool) -> Person:
    now = {
        "name": sender.name,
        "language": person.language if person.language_chosen else sender.language,
        "reachable": person.reachable or in_private,
    }
    if person.name and all(getattr(person, name) == value for name, value in now.items()):
        return person
    people.change(db, person.id, **now)
    if in_private and (
        person.role == Role.ADMIN or "zh-Hant" in map(nearest, (person.language, sender.language))
    ):
        db.wake(Lane.MENU, person.id)
    return people.get(db, person.id)
