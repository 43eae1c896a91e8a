"""What a command is written with."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from bot.approval.decisions import Approvals
from bot.approval.policy import Policy
from bot.chat.events import Pressed, Said
from bot.chat.messages import Message, Span, send_file, tell
from storage import Db, conversations
from storage.conversations import Address, Conversation
from storage.people import Person, Role
from tools import File
from tools.support.i18n import _

RANKS = [Role.GUEST, Role.MEMBER, Role.ADMIN]


@dataclass(frozen=True)
class Services:
    """The parts of the bot that commands work with."""

    policy: Policy
    approvals: Approvals
    commands: "dict[str, Command]"
    models: list[str]  # The first is the usual one.
    model_url: str
    daily_tokens: int
    started_at: float


@dataclass(frozen=True)
class CommandContext:
    db: Db
    services: Services
    person: Person
    role: Role
    said: Said
    turn_id: int = 0  # Of a command that waited its turn.

    @cached_property
    def conversation(self) -> Conversation:
        return conversations.at(self.db, self.said.address)

    def reply(self, message: str | Message) -> None:
        tell(self.db, self.said.address, message)

    def reply_privately(self, answer: str | list[Span] | File) -> None:
        here = self.said.address
        if here.is_group and self.person.id < 0:
            return  # An anonymous sender has no private chat.
        address = Address(here.platform, self.person.id) if here.is_group else here
        asked_in = [here.chat, here.topic] if here.is_group else []
        if isinstance(answer, File):
            send_file(self.db, address, answer, asked_in)
        else:
            spans = [Span(answer)] if isinstance(answer, str) else answer
            tell(self.db, address, Message(spans, asked_in=asked_in))


@dataclass(frozen=True)
class Press:
    db: Db
    services: Services
    person: Person
    pressed: Pressed
    payload: str  # What follows the verb in the button's data. Anybody can forge it.


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    run: Callable[[CommandContext], None]
    needs: Role | None  # In a private chat; None if it is for groups only.
    in_group: Role
    queued: bool  # It waits for the turns before it.

    def allows(self, role: Role, in_group: bool) -> bool:
        needs = self.in_group if in_group else self.needs
        return needs is not None and role in RANKS[RANKS.index(needs) :]


def command(
    summary: str,
    needs: Role | None = Role.GUEST,
    in_group: Role | None = None,
    queued: bool = False,
) -> Callable[[Callable[[CommandContext], None]], Command]:
    """The function's name is the command's. It runs in the transaction that takes the update in."""
    in_group = in_group or needs or Role.ADMIN
    return lambda run: Command(run.__name__.rstrip("_"), summary, run, needs, in_group, queued)


def stale() -> str:
    return _("That button no longer works.")


def collect(modules: Iterable[object]) -> dict[str, Command]:
    found = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in found if isinstance(value, Command)}
