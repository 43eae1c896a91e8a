"""What a command is written with."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bot.agent.approvals import Approvals
from bot.agent.policy import Policy
from bot.agent.roles import role_of
from bot.events import Said
from bot.messages import Message, tell
from storage import Db
from storage.conversations import Conversation
from storage.people import Person, Role

RANKS = [Role.GUEST, Role.MEMBER, Role.ADMIN]


@dataclass(frozen=True)
class Desk:
    """The parts of the bot that commands work with."""

    policy: Policy
    approvals: Approvals
    commands: "dict[str, Command]"


@dataclass(frozen=True)
class Scene:
    db: Db
    desk: Desk
    conversation: Conversation
    person: Person
    said: Said
    turn_id: int = 0  # Of a command that waited its turn.

    @property
    def role(self) -> Role:
        return role_of(self.person, self.said.address)

    def reply(self, message: str | Message) -> None:
        tell(self.db, self.said.address, message)


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    run: Callable[[Scene], None]
    needs: Role
    queued: bool  # It waits for the turns before it.

    def allows(self, role: Role) -> bool:
        return role in RANKS[RANKS.index(self.needs) :]


def command(
    summary: str, needs: Role = Role.GUEST, queued: bool = False
) -> Callable[[Callable[[Scene], None]], Command]:
    """The function's name is the command's. It runs in the transaction that takes the update in."""
    return lambda run: Command(run.__name__.rstrip("_"), summary, run, needs, queued)


def collect(modules: Iterable[object]) -> dict[str, Command]:
    found = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in found if isinstance(value, Command)}
