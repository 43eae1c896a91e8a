"""Daily budgets, checked before each request to a model."""

from dataclasses import dataclass

from bot.agent import failures
from bot.agent.turn_view import TurnView
from bot.chat.outgoing import alert_admins
from storage import Db, usage
from storage.ids import PersonId
from storage.people import Person
from storage.values import Role
from tools.i18n import N_

OWN_SPENT = N_("You have used up today's budget. It starts again at midnight UTC.")
ALL_SPENT = N_(
    "My budget for today (SAYSO_DAILY_TOTAL_TOKENS) is used up. It starts again at midnight UTC."
)


@dataclass(frozen=True)
class Budgets:
    each: int  # For a person who is not an admin.
    total: int

    def spent(self, view: TurnView, more: int = 0) -> str | None:
        """Words for the budget that is used up, if one is."""
        return self._spent(view.role, view.due.spent + more, view.due.spent_by_all + more)

    def spent_for(self, db: Db, person: Person, share: float = 1) -> str | None:
        """The same outside a turn. With a `share`, only so much of each budget may be used."""
        own, by_all = _tokens_today(db, person.id), _tokens_today(db, usage.EVERYONE)
        return self._spent(person.role, own, by_all, share)

    def _spent(self, role: Role | None, own: int, by_all: int, share: float = 1) -> str | None:
        if by_all >= share * self.total:
            return ALL_SPENT
        return OWN_SPENT if role != Role.ADMIN and own >= share * self.each else None

    def refuse(self, db: Db, view: TurnView, words: str) -> None:
        failures.end(db, view.due, words)
        if words == ALL_SPENT:
            alert_admins(db, "budget", words, told=view.conversation.chat.person_id)


def _tokens_today(db: Db, person_id: PersonId) -> int:
    return sum(row.input + row.output for row in usage.since(db, usage.today(db), person_id))
