"""Daily budgets, checked before each request to a model."""

from dataclasses import dataclass

from bot.agent import failures
from bot.agent.turn_view import TurnView
from bot.chat.outgoing import alert_admins
from storage import Db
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
        if view.due.spent_by_all + more >= self.total:
            return ALL_SPENT
        return OWN_SPENT if view.role != Role.ADMIN and view.due.spent + more >= self.each else None

    def refuse(self, db: Db, view: TurnView, words: str) -> None:
        failures.end(db, view.due, words)
        if words == ALL_SPENT:
            alert_admins(db, "budget", words, told=view.conversation.chat.person_id)
