"""Takes each event in, within the transaction that records its arrival.

What must not be kept (a stranger's words, group talk that is not for us) is dropped here, before
anything is written.
"""

import dataclasses
from functools import cache, partial
from typing import Any

from bot.agent.failures import SET_ASIDE
from bot.approval.roles import role_of
from bot.chat import signs
from bot.chat.events import (
    Address,
    Edited,
    Event,
    Garbled,
    Membership,
    Moved,
    Pressed,
    Reachable,
    Reacted,
    Said,
    Sender,
)
from bot.chat.messages import Verb
from bot.chat.outgoing import address_of, tell
from bot.commands import (
    access,
    accounts,
    card_buttons,
    code_hiding,
    cost,
    deciding,
    filing,
    groups,
    inviting,
    oversight,
    preferences,
    privacy,
    record,
    reminding,
    revising,
    ruling,
    standing_yeses,
    strangers,
    talking,
    turning,
    undoing,
)
from bot.commands.context import CommandContext, IsNew, Press, Services, collect, stale
from bot.commands.rate_limit import MINUTE, RateLimit
from storage import Db, Lane, cards, chats, conversations, people, quotas, seen_events, turns
from storage.chats import Chat
from storage.conversations import Conversation
from storage.ids import External, MessageId, MessageRef, Place
from storage.people import Person
from storage.turns import NextTurn
from storage.values import ADMITTED, TRUSTED, Role
from tools.i18n import _, nearest, speaking

COMMANDS = collect(
    [
        talking,
        turning,
        deciding,
        standing_yeses,
        undoing,
        reminding,
        preferences,
        accounts,
        filing,
        card_buttons,
        cost,
        revising,
        privacy,
        access,
        inviting,
        ruling,
        groups,
        record,
        oversight,
    ]
)
BUTTONS = (
    card_buttons.BUTTONS | access.BUTTONS | privacy.BUTTONS | reminding.BUTTONS | undoing.BUTTONS
)


class Router:
    def __init__(self, services: Services, messages_per_minute: int) -> None:
        self.services, self._rate_limit = services, RateLimit(messages_per_minute)

    def receive(self, db: Db, platform: str, event_id: str | None, event: Event) -> str:
        """Returns, for a press, the words that only the presser sees."""
        is_new = cache(partial(_is_new, db, platform, event_id))
        match event:
            case Moved():
                groups.move(db, event.old, event.new)
            case Edited():
                _on_edit(db, event.said, is_new)
            case Garbled():
                _on_garbled(db, event.address, is_new)
            case Reachable():
                _on_reachable(db, event)
            case Reacted():
                if said := _as_command(db, event):
                    self.receive(db, platform, event_id, said)
            case _:
                person = people.find(db, event.sender.account)
                of_app = event.sender.language
                language = person.language_with(of_app) if person else of_app
                with speaking(language), signs.on(platform):
                    if isinstance(event, Pressed):
                        return self._on_press(db, person, event, is_new)
                    if isinstance(event, Said):
                        self._on_message(db, person, event, is_new)
                    elif isinstance(event, Membership):
                        groups.on_membership(db, self.services, person, event, is_new)
        return ""

    async def look_up(self, due: NextTurn) -> Any:
        """What a command whose turn has come needs from outside."""
        name, _space, text = due.turn.text.partition(" ")
        if (command := COMMANDS.get(name)) and command.look_up:
            return await command.look_up(self.services, due, text)
        return None

    def obey(self, db: Db, due: NextTurn, found: Any) -> None:
        """Carry out a command whose turn has come."""
        if not turns.end(db, due.turn):
            return
        name, _space, text = due.turn.text.partition(" ")
        person, here = people.get(db, due.requester.id), conversations.get(db, due.conversation.id)
        chat, role = here.chat, role_of(db, person, here.chat)
        account = External(chat.platform, people.accounts(db, person.id).get(chat.platform, ""))
        address, sender = address_of(chat, here.topic), Sender(account, person.name)
        said = Said(address, sender, MessageRef(MessageId(""), 0), text, name)
        with speaking(person.language), signs.on(chat.platform):
            _hear(
                CommandContext(
                    db, self.services, person, role, chat, said, here, due.turn.id, found
                )
            )

    def _on_press(self, db: Db, person: Person | None, pressed: Pressed, is_new: IsNew) -> str:
        verb, _colon, payload = pressed.data.partition(":")
        chat = chats.find(db, pressed.address.chat)
        if not chat or verb not in BUTTONS or pressed.is_genuine is False:
            return stale()
        may_press = (person and person.role in TRUSTED) or role_of(db, person, chat) in ADMITTED
        if not may_press or not is_new():
            return stale()
        person, chat = self._meet(db, person, chat, pressed.sender, pressed.address)
        return BUTTONS[Verb(verb)](
            Press(db, self.services, person, chat, pressed, Verb(verb), payload)
        )

    def _on_message(self, db: Db, person: Person | None, said: Said, is_new: IsNew) -> None:
        address, own_role = said.address, person and person.role
        if address.is_group and said.command and said.command not in COMMANDS:
            return  # It may be another bot's.
        chat, conversation = conversations.locate(db, address.chat, address.topic)
        if not person and said.sender.is_chat and chat and chat.role == Role.MEMBER:
            person = people.meet(db, said.sender.account, chats.meet(db, said.sender.account).id)
        role = _role_at(db, person, chat, address)
        if said.command == "allow" and own_role == Role.ADMIN:
            role = Role.ADMIN  # Even in a group that is not yet allowed.
        if (
            strangers.claim_admin(db, said)
            or accounts.redeem(db, self.services, person, said, is_new)
            or inviting.redeem(db, person, said, is_new)
        ):
            is_new()  # Records it, so that it is not answered if it comes again.
        elif role == Role.STRANGER and not address.is_group:
            strangers.knock(db, person, said)
        elif role == Role.STRANGER and said.addressed and own_role in TRUSTED:
            groups.ask_for_allow(db, address)
        elif role not in ADMITTED:
            return
        elif not _is_for_us(db, chat, conversation, person, said):
            if conversation and conversation.listening and is_new():
                groups.overhear(db, conversation, code_hiding.in_message(db, said))
        elif not self._rate_limit.allows(said):
            person, chat = self._meet(db, person, chat, said.sender, address)
            if quotas.take(db, f"rate limit {person.id}", within=MINUTE):
                words = _("That is too many messages at once, so I skip them. Wait a minute.")
                tell(db, Place(chat.id, address.topic), words)
        elif is_new():
            person, chat = self._meet(db, person, chat, said.sender, address)
            if chat.is_group and said.chat_name not in ("", chat.name):
                chats.change(db, chat.id, name=said.chat_name)
            said = code_hiding.in_message(db, said)
            _hear(CommandContext(db, self.services, person, role, chat, said, conversation))

    def _meet(
        self, db: Db, person: Person | None, chat: Chat | None, sender: Sender, address: Address
    ) -> tuple[Person, Chat]:
        """Bring what is known of somebody who has been let in up to date."""
        person = person or people.meet(db, sender.account)
        people.note_username(db, sender.account, sender.username)
        chat = chat or chats.meet(db, address.chat, None if address.is_group else person.id)
        language = person.language_with(sender.language)
        is_first = chat.person_id == person.id and not chat.reachable
        if not is_first and (person.name, person.language) == (sender.name, language):
            return person, chat
        people.change(db, person.id, name=sender.name, language=language)
        if is_first:
            chats.change(db, chat.id, reachable=True)
        usual = self.services.platforms[chat.platform].limits.menu_languages
        spoken = {nearest(person.language) or "en", nearest(language) or "en"}
        has_own_menu = person.role == Role.ADMIN or (usual is not None and spoken - set(usual))
        if has_own_menu and not chat.is_group:
            db.wake(Lane.MENU, person.id)
        person = dataclasses.replace(person, name=sender.name, language=language)
        return person, dataclasses.replace(chat, reachable=chat.reachable or is_first)


def _is_for_us(
    db: Db, chat: Chat | None, conversation: Conversation | None, person: Person | None, said: Said
) -> bool:
    """In a group, the rest of a long paste and the correction after Edit need no mention."""
    if said.addressed or turning.continues(db, conversation, person, said):
        return True
    if not chat or not person:
        return False
    return revising.awaiting(db, Place(chat.id, said.address.topic), person, said) is not None


def _hear(context: CommandContext) -> None:
    said, command = context.said, COMMANDS.get(context.said.command)
    if said.unreadable:
        context.reply(_("I cannot read that kind of message. Please write it as text."))
    elif not said.command:
        if not revising.on_message(context):
            turning.begin_turn(context, said.text)
    elif command is None:
        context.reply(_("I do not know that command. /help lists those that I do."))
    elif not command.allows(context.role, context.chat.is_group):
        context.reply(_("You may not use that command here."))
    elif command.queued and not context.turn_id:
        context.run_in_turn(said.text)
    else:
        command.run(context)


def _as_command(db: Db, event: Reacted) -> Said | None:
    """A reaction to a card is the command for its yes or its no, in reply to it."""
    chat = chats.find(db, event.address.chat)
    card = chat and cards.shown_as(db, chat.id, event.to)
    if not card or card.is_prompt:
        return None
    address = dataclasses.replace(event.address, topic=card.topic)
    words, verb = "all" if card.step_id else "", "approve" if event.is_yes else "deny"
    if card.stranger is not None:
        if people.get(db, card.stranger).role:
            return None  # It has been decided.
        verb = "allow" if event.is_yes else "block"
    return Said(address, event.sender, event.message, words, verb, answers=event.to)


def _role_at(db: Db, person: Person | None, chat: Chat | None, address: Address) -> Role:
    if chat:
        return role_of(db, person, chat)
    return Role.STRANGER if address.is_group or not person else person.role or Role.STRANGER


def _on_edit(db: Db, said: Said, is_new: IsNew) -> None:
    person = people.find(db, said.sender.account)
    _chat, conversation = conversations.locate(db, said.address.chat, said.address.topic)
    if person and conversation:
        role = role_of(db, person, conversation.chat)
        if role in ADMITTED and is_new():
            turning.correct(db, conversation, person, role, code_hiding.in_message(db, said))


def _on_garbled(db: Db, address: Address, is_new: IsNew) -> None:
    if chat := chats.find(db, address.chat):
        reader = None if chat.person_id is None else people.get(db, chat.person_id)
        if role_of(db, reader, chat) in ADMITTED and is_new():
            with speaking(reader.language if reader else ""):
                tell(db, Place(chat.id, address.topic), _(SET_ASIDE))


def _on_reachable(db: Db, event: Reachable) -> None:
    if (person := people.find(db, event.sender.account)) and person.role:
        chats.change(
            db, chats.meet(db, event.address.chat, person.id).id, reachable=event.reachable
        )


def _is_new(db: Db, platform: str, event_id: str | None) -> bool:
    return event_id is None or seen_events.add(db, platform, event_id)
