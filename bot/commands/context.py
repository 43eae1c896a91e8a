"""The `@command` decorator, and the context that a command or a button's handler is given."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.approval.policy import Policy
from bot.approval.roles import Seat, seat_of
from bot.chat.events import Pressed, Reacted, Said
from bot.chat.messages import Message, Span, Verb
from bot.chat.outgoing import send_file, tell
from bot.chat.platform import Named, Platform
from bot.services.connector import Connector
from bot.services.skills import Skills
from bot.settings.missing import Missing
from storage import Db, Store, cards, chats, conversations, turns
from storage.cards import Card
from storage.chats import Chat
from storage.conversations import Conversation
from storage.files import Ready
from storage.ids import External, MessageId, MessageRef, Place, TurnId
from storage.people import Person
from storage.turns import NextTurn
from storage.values import Role, TurnKind
from tools import File
from tools.builtin.weather import OpenMeteo
from tools.i18n import N_, _

RANKS = [Role.GUEST, Role.MEMBER, Role.ADMIN]


@dataclass(frozen=True)
class RunningBot:
    """The parts of the running bot that commands work with."""

    policy: Policy
    commands: "dict[str, Command]"
    platforms: Mapping[str, Platform]
    identify: Callable[[str], Named | None]  # Reads an id that somebody typed.
    models: list[str]  # The first is the default.
    model_url: str
    daily_tokens: int
    started_at: float
    store: Store  # For a `look_up` to read from.
    geocoder: OpenMeteo
    not_set_up: list[Missing]
    listed: Mapping[External, Role]  # The accounts that the settings give a role.
    reload: Callable[[Person], Awaitable[str]]  # Returns the error, or an empty string.
    home: Path
    skills: Skills
    connector: Connector


@dataclass(frozen=True)
class CommandContext:
    """Who gave a command or wrote a message, where they did, and how to answer them."""

    db: Db
    bot: RunningBot
    person: Person
    role: Role  # The person's role in this chat.
    chat: Chat
    topic: str
    known_conversation: Conversation | None  # None if there is none here yet.
    command: str  # The command's name, or empty for a plain message.
    text: str  # The command's arguments, or the plain message's text.
    # The message or reaction that gave the command. It is None for a command from the queue.
    event: Said | Reacted | None = None
    turn_id: TurnId | None = None  # Only a command from the queue has one.
    found: Any = None  # What the command's `look_up` returned.

    @property
    def said(self) -> Said:
        """The typed message. A command that is queued or given by a reaction has none."""
        assert isinstance(self.event, Said)
        return self.event

    @property
    def message(self) -> MessageRef:
        """Where the typed message or the reaction stands in the chat."""
        assert self.event
        return self.event.message

    @property
    def answers(self) -> MessageId | None:
        """The message of Sayso's that the person replied or reacted to."""
        if isinstance(self.event, Reacted):
            return self.event.to
        return self.event.answers if self.event else None

    @property
    def place(self) -> Place:
        return Place(self.chat.id, self.topic)

    @property
    def seat(self) -> Seat:
        return seat_of(self.db, self.person, self.chat)

    @property
    def platform(self) -> Platform:
        return self.bot.platforms[self.chat.platform]

    @cached_property
    def conversation(self) -> Conversation:
        return self.known_conversation or conversations.begin(self.db, self.chat, self.place.topic)

    @property
    def answered_card(self) -> Card | None:
        """The card that the person replied or reacted to."""
        answers = self.answers
        return cards.shown_as(self.db, self.chat.id, answers) if answers else None

    def run_in_turn(self, text: str = "") -> None:
        """Queue the command, to run again after the earlier turns and its own `look_up`."""
        typed = f"{self.command} {text}"
        turns.add(self.db, self.conversation.id, TurnKind.COMMAND, self.person.id, typed)

    def reply(self, message: str | Message) -> None:
        tell(self.db, self.place, message)

    def reply_privately(self, answer: str | list[Span] | File | Ready) -> None:
        """Answer in the person's private chat, even if they asked in a group."""
        place = self.place
        asked_in = None
        if self.chat.is_group:
            if self.person.speaks_for is not None:
                return  # An anonymous sender has no private chat.
            private = chats.private(self.db, self.person.id, self.chat.platform)
            place = Place(private.id)
            asked_in = self.place
        if isinstance(answer, File | Ready):
            send_file(self.db, place, answer, asked_in)
        else:
            spans = [Span(answer)] if isinstance(answer, str) else answer
            tell(self.db, place, Message(spans, asked_in=asked_in))


@dataclass(frozen=True)
class Press:
    """Who pressed which button, and where."""

    db: Db
    bot: RunningBot
    person: Person
    chat: Chat
    pressed: Pressed
    verb: Verb
    payload: str  # What follows the verb in the button's data. Anybody can forge it.

    @property
    def place(self) -> Place:
        return Place(self.chat.id, self.pressed.address.topic)


# The context of an action that either a command or a button can ask for.
Asking = CommandContext | Press
# Records an event's id and returns whether it is new. Call it only if the event has an effect.
IsNew = Callable[[], bool]
# The handlers of buttons. Each returns the text of a pop-up that only the presser sees.
Buttons = dict[Verb, Callable[[Press], str]]
# A queued command's slow work, which runs outside any transaction. It gets the command's arguments.
LookUp = Callable[[RunningBot, NextTurn, str], Awaitable[Any]]


class Heading(StrEnum):
    """The sections of /help, in their order."""

    CONVERSATION = N_("Talking with me")
    REQUESTS = N_("Requests and approvals")
    REMINDERS = N_("Reminders and files")
    SETTINGS = N_("Your settings and data")
    ADMIN = N_("Administration")


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    heading: Heading
    run: Callable[[CommandContext], None]
    needs: Role | None  # The lowest role for a private chat. None if it is for groups only.
    in_group: Role  # The lowest role for a group.
    queued: bool  # It waits for the turns before it.
    look_up: LookUp | None = None

    def allows(self, role: Role, in_group: bool) -> bool:
        needs = self.in_group if in_group else self.needs
        return needs is not None and role in RANKS[RANKS.index(needs) :]


def command(
    summary: str,
    heading: Heading,
    needs: Role | None = Role.GUEST,
    in_group: Role | None = None,
    queued: bool = False,
    look_up: LookUp | None = None,
) -> Callable[[Callable[[CommandContext], None]], Command]:
    """Declare a command, which is named after its function without any trailing underscore.

    The function runs in the transaction that stores the event, so it must not wait for anything.
    A `Refusal` that it raises becomes its answer.
    """
    in_group = in_group or needs or Role.ADMIN
    return lambda run: Command(
        run.__name__.rstrip("_"), summary, heading, run, needs, in_group, queued, look_up
    )


def number_in(text: str) -> tuple[int | None, str]:
    """Split a command's arguments into their leading number, if any, and the rest."""
    match = re.fullmatch(r"#?(\d{1,15})\b[.,:]?\s*(.*)", text, re.DOTALL)
    return (int(match[1]), match[2]) if match else (None, text)


def stale() -> str:
    """Return the pop-up for a button that is outdated or forged."""
    return _("That button no longer works.")


def collect(modules: Iterable[object]) -> dict[str, Command]:
    """Return the commands that these modules declare, by name and in their order."""
    found = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in found if isinstance(value, Command)}
