"""Ends a turn that cannot be answered, and says why to whoever can do something about it."""

import logging

from bot.agent.turn_view import TurnView
from bot.chat.outgoing import alert_admins, tell
from bot.model import Failure, ModelError
from storage import Db, people, turns
from storage.ids import PersonId
from storage.turns import NextTurn
from storage.values import Passage, PassageKind, TurnState
from tools.support.i18n import N_, _, speaking

log = logging.getLogger(__name__)

EXPLANATIONS = {
    Failure.KEY: N_("The model server refused my API key. An admin must correct OPENAI_API_KEY."),
    Failure.QUOTA: N_("The model account's quota is spent. An admin must add credit."),
    Failure.NO_SUCH_MODEL: N_(
        "The model server does not have my model. An admin must check OPENAI_MODEL and "
        "OPENAI_BASE_URL."
    ),
    Failure.TOO_LONG: N_("That is too long for the model. Please send less at once."),
    Failure.REFUSED: N_("The model server refused that request. The reason is in my log."),
    Failure.UNAVAILABLE: N_("The model is not answering just now. Please try again in a while."),
}
SET_ASIDE = N_("Something went wrong with that message, so I have set it aside.")
FOR_ADMINS = (Failure.KEY, Failure.QUOTA, Failure.NO_SUCH_MODEL)


def explain(db: Db, view: TurnView, error: ModelError) -> None:
    log.warning("The model failed (%s): %s", error.failure.name, error)
    if error.failure == Failure.BLIND:
        _go_on_without_pictures(db, view)
    else:
        end(db, view.due, EXPLANATIONS[error.failure])
        if view.due.requester.id != people.OPERATOR:  # The terminal may have settings of its own.
            alert_if_lasting(db, error.failure, told=view.due.conversation.chat.person_id)


def alert_if_lasting(db: Db, failure: Failure, told: PersonId | None = None) -> None:
    if failure in FOR_ADMINS:
        alert_admins(db, failure.name, EXPLANATIONS[failure], told)


def _go_on_without_pictures(db: Db, view: TurnView) -> None:
    turns.drop_pictures(db, [turn.id for turn in view.history if turn.pictures])
    if view.turn.pictures and turns.extend(
        db, view.turn, passages=[Passage(PassageKind.UNSEEN_PICTURE)]
    ):
        with speaking(view.due.requester.language):
            tell(db, view.due.conversation.place, _("This model cannot see pictures."))
        if not view.turn.text:
            turns.end(db, turns.get(db, view.turn.id))


def give_up(db: Db, due: NextTurn) -> None:
    end(db, due, N_("I stopped, because I was getting nowhere. Please put it another way."))


def set_aside(db: Db, due: NextTurn) -> None:
    end(db, due, SET_ASIDE)


def end(db: Db, due: NextTurn, words: str) -> None:
    if turns.end(db, due.turn, TurnState.FAILED):
        with speaking(due.requester.language):
            tell(db, due.conversation.place, _(words))
