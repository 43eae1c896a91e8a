"""Ends a turn that cannot be answered, and says why to whoever can do something about it."""

import logging

from bot.agent.turn_view import Situation
from bot.chat.messages import tell
from bot.model import ModelError, Trouble
from storage import Db, marks, people, turns
from storage.conversations import TELEGRAM, Address
from storage.turns import Due
from tools.support.i18n import N_, _, speaking

log = logging.getLogger(__name__)

EXPLANATIONS = {
    Trouble.KEY: N_("The model server refused my API key. An admin must correct OPENAI_API_KEY."),
    Trouble.QUOTA: N_("The model account's quota is spent. An admin must add credit."),
    Trouble.NO_SUCH_MODEL: N_(
        "The model server does not have my model. An admin must check OPENAI_MODEL and "
        "OPENAI_BASE_URL."
    ),
    Trouble.TOO_LONG: N_("That is too long for the model. Please send less at once."),
    Trouble.REFUSED: N_("The model server refused that request. The reason is in my log."),
    Trouble.UNAVAILABLE: N_("The model is not answering just now. Please try again in a while."),
}
FOR_ADMINS = (Trouble.KEY, Trouble.QUOTA, Trouble.NO_SUCH_MODEL)


def explain(db: Db, now: Situation, error: ModelError) -> None:
    log.warning("The model failed (%s): %s", error.trouble.name, error)
    if error.trouble == Trouble.BLIND:
        _go_on_without_pictures(db, now)
    else:
        end(db, now.due, EXPLANATIONS[error.trouble])
        if now.due.conversation.platform == TELEGRAM:
            alert_if_lasting(db, error.trouble, told=now.due.conversation.chat)


def alert_if_lasting(db: Db, trouble: Trouble, told: int | None = None) -> None:
    if trouble in FOR_ADMINS:
        alert_admins(db, trouble.name, EXPLANATIONS[trouble], told)


def _go_on_without_pictures(db: Db, now: Situation) -> None:
    turns.drop_pictures(db, [turn.id for turn in now.history if turn.pictures])
    if now.turn.pictures and turns.extend(db, now.turn, context="(You cannot see pictures.)"):
        with speaking(now.due.requester.language):
            tell(db, now.due.conversation.address, _("This model cannot see pictures."))
        if not now.turn.text:
            turns.end(db, turns.get(db, now.turn.id))


def give_up(db: Db, due: Due) -> None:
    end(db, due, N_("I stopped, because I was getting nowhere. Please put it another way."))


def set_aside(db: Db, due: Due) -> None:
    end(db, due, N_("Something went wrong with that message, so I have set it aside."))


def end(db: Db, due: Due, words: str) -> None:
    if turns.end(db, due.turn, "failed"):
        with speaking(due.requester.language):
            tell(db, due.conversation.address, _(words))


def alert_admins(
    db: Db, subject: str, words: str, told: int | None = None, within: float = 86400
) -> None:
    """Once for each subject in `within` seconds."""
    if marks.once(db, f"alert {subject}", within):
        for admin in people.admins(db):
            if admin.id != told:
                with speaking(admin.language):
                    tell(db, Address(TELEGRAM, admin.id), _(words))
