"""Takes each event in, within the transaction that records its arrival.

What must not be kept (a stranger's words, group talk that is not for Sayso) is dropped here, before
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
    Exposed,
    Garbled,
    Left,
    Membership,
    Moved,
    Pressed,
    Reachable,
    Reacted,
    Said,
    Sender,
)
from bot.chat.messages import Verb
from bot.chat.outgoing import tell
from bot.commands import messages
from bot.commands.accounts import redeem_link_code
from bot.commands.catalogue import BUTTONS, COMMANDS
from bot.commands.context import CommandContext, IsNew, Press, RunningBot, stale
from bot.commands.corrections import pending_edit, take_correction
from bot.commands.people import redeem_start_code
from bot.commands.rate_limit import MINUTE, RateLimit
from bot.services import codes, groups, relocation, strangers
from bot.services.errors import Refusal
from storage import (
    Db,
    Lane,
    cards,
    chats,
    conversations,
    group_members,
    people,
    quotas,
    seen_events,
    turns,
)
from storage.chats import Chat
from storage.conversations import Conversation
from storage.ids import Place
from storage.people import Person
from storage.turns import NextTurn
from storage.values import ADMITTED, TRUSTED, Role
from tools.i18n import _, nearest, speaking

# Piped input may hold anybody's words. So it gets no command that decides a request, that gives
# somebody a right which could lead to a yes, or that changes what a later card or answer says.
WHEN_PIPED = frozenset(
    {
        *("help", "new", "ask", "use", "tools", "whoami", "stop", "retry", "pending", "usage"),
        *("export", "people", "rules", "reload", "pause", "status", "audit", "why"),
    }
)


class Router:
    """Hands each event to the command, button or service that deals with it."""

    def __init__(self, bot: RunningBot, messages_per_minute: int) -> None:
        self.bot = bot
        self._rate_limit = RateLimit(messages_per_minute)

    def receive(self, db: Db, platform: str, event_id: str | None, event: Event) -> str:
        """Take an event in. For a button's press, return the text of the presser's pop-up."""
        is_new = cache(partial(_is_new, db, platform, event_id))
        match event:
            case Moved():
                groups.move(db, event.old, event.new)
            case Left():
                if (group := chats.find(db, event.chat)) and is_new():
                    group_members.remove(db, group.id, event.account)
            case Edited():
                _on_edit(db, event.said, is_new)
            case Garbled():
                _on_garbled(db, event.address, is_new)
            case Reachable():
                _on_reachable(db, event)
            case _:
                person = people.find(db, event.sender.account)
                of_app = event.sender.language
                language = person.language_with(of_app) if person else of_app
                with speaking(language), signs.on(platform):
                    if isinstance(event, Pressed):
                        return self._on_press(db, person, event, is_new)
                    if isinstance(event, Said):
                        self._on_message(db, person, event, is_new)
                    elif isinstance(event, Reacted):
                        self._on_reaction(db, person, event, is_new)
                    elif isinstance(event, Membership):
                        self._on_membership(db, person, event, is_new)
        return ""

    async def look_up(self, due: NextTurn) -> Any:
        """Do the slow work of a queued command whose turn has come, outside any transaction."""
        name, _space, text = due.turn.text.partition(" ")
        if (command := COMMANDS.get(name)) and command.look_up:
            return await command.look_up(self.bot, due, text)
        return None

    def obey(self, db: Db, due: NextTurn, found: Any) -> None:
        """Run a queued command whose turn has come, with what its `look_up` found."""
        if not turns.end(db, due.turn):
            return
        name, _space, text = due.turn.text.partition(" ")
        person = people.get(db, due.requester.id)
        here = conversations.get(db, due.conversation.id)
        role = role_of(db, person, here.chat)
        context = CommandContext(
            db,
            self.bot,
            person,
            role,
            here.chat,
            here.topic,
            here,
            name,
            text,
            turn_id=due.turn.id,
            found=found,
        )
        with speaking(person.language), signs.on(here.chat.platform):
            _run(context)

    def _on_press(self, db: Db, person: Person | None, pressed: Pressed, is_new: IsNew) -> str:
        verb, _colon, payload = pressed.data.partition(":")
        chat = chats.find(db, pressed.address.chat)
        if not chat or verb not in BUTTONS or pressed.is_genuine is False:
            return stale()
        may_press = (person and person.role in TRUSTED) or role_of(db, person, chat) in ADMITTED
        if not may_press or not is_new():
            return stale()
        person, chat = self._meet(db, person, chat, pressed.sender, pressed.address)
        press = Press(db, self.bot, person, chat, pressed, Verb(verb), payload)
        try:
            return BUTTONS[press.verb](press)
        except Refusal as refusal:
            return str(refusal)

    def _on_reaction(self, db: Db, person: Person | None, reacted: Reacted, is_new: IsNew) -> None:
        """Treat a reaction to a card as the command for that card's yes or no."""
        chat = chats.find(db, reacted.address.chat)
        card = cards.shown_as(db, chat.id, reacted.to) if chat else None
        if not chat or not card or card.is_prompt or card.list_id:
            return
        if card.stranger is None:
            name = "approve" if reacted.is_yes else "deny"
        elif people.get(db, card.stranger).role:
            return  # An admin has already decided about this stranger.
        else:
            name = "allow" if reacted.is_yes else "block"
        address = dataclasses.replace(reacted.address, topic=card.topic)
        role = role_of(db, person, chat)
        if role == Role.STRANGER:
            _turn_away(db, person, reacted.sender, address, addressed=True)
        elif role in ADMITTED and is_new():
            person, chat = self._meet(db, person, chat, reacted.sender, address)
            here = conversations.find(db, card.place)
            text = "all" if card.step_id else ""
            _run(
                CommandContext(
                    db, self.bot, person, role, chat, card.topic, here, name, text, reacted
                )
            )

    def _on_membership(self, db: Db, by: Person | None, change: Membership, is_new: IsNew) -> None:
        address = change.address
        if isinstance(change, Exposed):
            relocation.leave_exposed(db, address.chat, change.past)
        elif not change.inside:
            if (group := chats.find(db, address.chat)) and is_new():
                groups.on_removed(db, group)
        elif by and by.role == Role.ADMIN and is_new():
            platform = self.bot.platforms[address.chat.platform]
            groups.on_added(db, platform, address, change.chat_name, by)

    def _on_message(self, db: Db, person: Person | None, said: Said, is_new: IsNew) -> None:
        address = said.address
        if address.is_group and said.command and said.command not in COMMANDS:
            return  # It may be another bot's.
        chat, conversation = conversations.locate(db, address.chat, address.topic)
        if not person and said.sender.is_chat and chat and chat.role == Role.MEMBER:
            person = people.meet(db, said.sender.account, chats.meet(db, said.sender.account).id)
        role = _role_at(db, person, chat, address)
        if said.command == "allow" and person and person.role == Role.ADMIN:
            role = Role.ADMIN  # /allow must work in a group that is not yet allowed.
        policy = self.bot.policy
        if not said.is_piped and (
            redeem_start_code(db, person, said, is_new)
            or redeem_link_code(db, policy, person, said, is_new)
        ):
            is_new()  # Record the event, so that it is not answered if it comes again.
        elif role == Role.STRANGER:
            _turn_away(db, person, said.sender, address, said.addressed)
        elif role not in ADMITTED:
            return
        elif not _is_for_us(db, chat, conversation, person, said):
            if conversation and conversation.listening and is_new():
                said = codes.hide_in_message(db, said, person.id if person else None)
                groups.overhear(db, conversation, said)
        elif not self._rate_limit.allows(said):
            person, chat = self._meet(db, person, chat, said.sender, address)
            if quotas.take(db, f"rate limit {person.id}", within=MINUTE):
                words = _("That is too many messages at once, so I skip them. Wait a minute.")
                tell(db, Place(chat.id, address.topic), words)
        elif is_new():
            person, chat = self._meet(db, person, chat, said.sender, address)
            if chat.is_group and said.chat_name not in ("", chat.name):
                chats.change(db, chat.id, name=said.chat_name)
            if chat.is_group and role in TRUSTED:
                group_members.add(db, chat.id, said.sender.account)
            elif not chat.is_group and self.bot.connector.take_pasted(db, person, chat, said):
                return
            said = codes.hide_in_message(db, said, person.id)
            _hear(
                CommandContext(
                    db,
                    self.bot,
                    person,
                    role,
                    chat,
                    address.topic,
                    conversation,
                    said.command,
                    said.text,
                    said,
                )
            )

    def _meet(
        self, db: Db, person: Person | None, chat: Chat | None, sender: Sender, address: Address
    ) -> tuple[Person, Chat]:
        """Store the present name, language and chat of a sender who has been let in."""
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
        usual = self.bot.platforms[chat.platform].limits.menu_languages
        spoken = {nearest(person.language) or "en", nearest(language) or "en"}
        has_own_menu = person.role == Role.ADMIN or (usual is not None and spoken - set(usual))
        if has_own_menu and not chat.is_group:
            db.wake(Lane.MENU, person.id)
        person = dataclasses.replace(person, name=sender.name, language=language)
        return person, dataclasses.replace(chat, reachable=chat.reachable or is_first)


def _is_for_us(
    db: Db, chat: Chat | None, conversation: Conversation | None, person: Person | None, said: Said
) -> bool:
    """Whether a message is meant for Sayso.

    In a group, the rest of a long paste and the answer to Edit's question need no mention.
    """
    if said.addressed or messages.continues(db, conversation, person, said):
        return True
    if not chat or not person:
        return False
    return pending_edit(db, Place(chat.id, said.address.topic), person, said) is not None


def _turn_away(
    db: Db, person: Person | None, sender: Sender, address: Address, addressed: bool
) -> None:
    """Answer a stranger in private, or a member who speaks to Sayso in a group not yet allowed."""
    if not address.is_group:
        strangers.knock(db, person, sender, address)
    elif addressed and person and person.role in TRUSTED:
        groups.ask_for_allow(db, address)


def _hear(context: CommandContext) -> None:
    """Deal with a typed message as a command, a correction of a request, or a new turn."""
    if context.said.unreadable:
        context.reply(_("I cannot read that kind of message. Please write it as text."))
    elif context.said.is_piped and context.command in COMMANDS.keys() - WHEN_PIPED:
        context.reply(_("Piped input cannot use that command. Type it in a terminal or a chat."))
    elif context.command:
        _run(context)
    elif context.said.is_piped or not take_correction(context):
        messages.begin_turn(context, context.text)


def _run(context: CommandContext) -> None:
    """Run or queue a command, if the person may use it here."""
    command = COMMANDS.get(context.command)
    if command is None:
        context.reply(_("I do not know that command. /help lists those that I do."))
    elif not command.allows(context.role, context.chat.is_group):
        context.reply(_("You may not use that command here."))
    elif command.queued and not context.turn_id:
        context.run_in_turn(context.text)
    else:
        try:
            command.run(context)
        except Refusal as refusal:
            context.reply(str(refusal))


def _role_at(db: Db, person: Person | None, chat: Chat | None, address: Address) -> Role:
    """Return a sender's role in a chat, even if the sender or the chat is not on record."""
    if chat:
        return role_of(db, person, chat)
    return Role.STRANGER if address.is_group or not person else person.role or Role.STRANGER


def _on_edit(db: Db, said: Said, is_new: IsNew) -> None:
    person = people.find(db, said.sender.account)
    _chat, conversation = conversations.locate(db, said.address.chat, said.address.topic)
    if person and conversation:
        role = role_of(db, person, conversation.chat)
        if role in ADMITTED and is_new():
            messages.correct(
                db, conversation, person, role, codes.hide_in_message(db, said, person.id)
            )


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
