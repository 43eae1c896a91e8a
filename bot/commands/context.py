"""What a command or a button's handler is written with."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.approval.policy import Policy
from bot.approval.roles import Seat, seat_of
from bot.chat.events import Pressed, Said
from bot.chat.messages import Message, Span, Verb
from bot.chat.outgoing import send_file, tell
from bot.chat.platform import Named, Platform
from bot.settings.missing import Missing
from storage import Db, Store, cards, chats, conversations, turns
from storage.cards import Card
from storage.chats import Chat
from storage.conversations import Conversation
from storage.files import Ready
from storage.ids import External, Place, TurnId
from storage.people import Person
from storage.turns import NextTurn
from storage.values import Role, TurnKind
from tools import File
from tools.builtin.weather import OpenMeteo
from tools.i18n import _

RANKS = [Role.GUEST, Role.MEMBER, Role.ADMIN]


@dataclass(frozen=True)
class Services:
    """The parts of the bot that commands work with."""

    policy: Policy
    commands: "dict[str, Command]"
    platforms: Mapping[str, Platform]
    identify: Callable[[str], Named | None]  # Reads an id that somebody typed.
    models: list[str]  # The first is the usual one.
    model_url: str
    daily_tokens: int
    started_at: float
    store: Store  # For a `look_up` to read from.
    geocoder: OpenMeteo
    not_set_up: list[Missing]
    listed: Mapping[External, Role]  # The accounts that the settings give a role.
    reload: Callable[[Person], Awaitable[str]]  # Returns why it failed, or nothing.
    home: Path


@dataclass(frozen=True)
class CommandContext:
    db: Db
    services: Services
    person: Person
    role: Role  # The person's, in this chat.
    chat: Chat
    said: Said
    known_conversation: Conversation | None  # None if there is none here yet.
    turn_id: TurnId | None = None  # Of a command that waited its turn.
    found: Any = None  # What its `look_up` returned.

    @property
    def place(self) -> Place:
        return Place(self.chat.id, self.said.address.topic)

    @property
    def seat(self) -> Seat:
        return seat_of(self.db, self.person, self.chat)

    @property
    def platform(self) -> Platform:
        return self.services.platforms[self.chat.platform]

    @cached_property
    def conversation(self) -> Conversation:
        return self.known_conversation or conversations.begin(self.db, self.chat, self.place.topic)

    @property
    def answered_card(self) -> Card | None:
        """The card that the message replies to."""
        answers = self.said.answers
        return cards.shown_as(self.db, self.chat.id, answers) if answers else None

    def run_in_turn(self, text: str = "") -> None:
        """Run the command again after the turns before it, and after its `look_up`."""
        typed = f"{self.said.command} {text}"
        turns.add(self.db, self.conversation.id, TurnKind.COMMAND, self.person.id, typed)

    def reply(self, message: str | Message) -> None:
        tell(self.db, self.place, message)

    def reply_privately(self, answer: str | list[Span] | File | Ready) -> None:
        place, asked_in = self.place, None
        if self.chat.is_group:
            if self.person.speaks_for is not None:
                return  # An anonymous sender has no private chat.
            private = chats.private(self.db, self.person.id, self.chat.platform)
            place, asked_in = Place(private.id), self.place
        if isinstance(answer, File | Ready):
            send_file(self.db, place, answer, asked_in)
        else:
            spans = [Span(answer)] if isinstance(answer, str) else answer
            tell(self.db, place, Message(spans, asked_in=asked_in))


@dataclass(frozen=True)
class Press:
    db: Db
    services: Services
    person: Person
    chat: Chat
    pressed: Pressed
    verb: Verb
    payload: str  # What follows the verb in the button's data. Anybody can forge it.

    @property
    def place(self) -> Place:
        return Place(self.chat.id, self.pressed.address.topic)


Asking = CommandContext | Press  # For what can be done by a command or by a button.
# Records an event's id, and says whether it is new. Only an event with an effect is recorded.
IsNew = Callable[[], bool]
# Each returns words that only the presser sees.
Buttons = dict[Verb, Callable[[Press], str]]
# Slow work for a command that waited its turn, done outside any transaction. It gets the text.
LookUp = Callable[[Services, NextTurn, str], Awaitable[Any]]


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    run: Callable[[CommandContext], None]
    needs: Role | None  # In a private chat; None if it is for groups only.
    in_group: Role
    queued: bool  # It waits for the turns before it.
    look_up: LookUp | None = None

    def allows(self, role: Role, in_group: bool) -> bool:
        needs = self.in_group if in_group else self.needs
        return needs is not None and role in RANKS[RANKS.index(needs) :]


def command(
    summary: str,
    needs: Role | None = Role.GUEST,
    in_group: Role | None = None,
    queued: bool = False,
    look_up: LookUp | None = None,
) -> Callable[[Callable[[CommandContext], None]], Command]:
    """The function's name is the command's. It runs in the transaction that takes the event in."""
    in_group = in_group or needs or Role.ADMIN
    return lambda run: Command(
        run.__name__.rstrip("_"), summary, run, needs, in_group, queued, look_up
    )


def number_in(text: str) -> tuple[int | None, str]:
    """The number that a command's arguments begin with, and the rest of them."""
    match = re.fullmatch(r"#?(\d{1,15})\b[.,:]?\s*(.*)", text, re.DOTALL)
    return (int(match[1]), match[2]) if match else (None, text)


def stale() -> str:
    return _("That button no longer works.")


def collect(modules: Iterable[object]) -> dict[str, Command]:
    found = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in found if isinstance(value, Command)}
