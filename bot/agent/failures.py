"""Ends a turn that cannot be answered, and says why to whoever can do something about it."""

import hashlib
import logging
from collections.abc import Sequence

from bot.agent.turn_view import TurnView
from bot.agent.turn_writer import Fit
from bot.chat.outgoing import alert_admins, tell
from bot.guard.labels import hook_of
from bot.model import Answer, Failure, ModelError
from storage import Db, calls, hook_deliveries, people, pictures, quotas, turns, usage
from storage.ids import PersonId
from storage.turns import NextTurn, Turn
from storage.values import Passage, PassageKind, TurnState
from tools import Tool
from tools.i18n import N_, _, speaking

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
BLIND = N_("This model cannot see pictures.")
SET_ASIDE = N_("Something went wrong with that message, so I have set it aside.")
TOOLS_ASIDE = N_(
    "The model server refuses these tools, so I have set them aside until they change or I am "
    "started again: {names}"
)
NOTHING_FITS = N_(
    "The model cannot take even a greeting together with my tools. An admin must give it a larger "
    "context, or remove plugins."
)
ALL_REFUSED = N_("The model server refuses even a greeting. The reason is in my log.")
HOOK_WAITS = N_(
    "The model has failed, so what was sent to the hook {name} waits. I will try again."
)
FOR_ADMINS = (Failure.KEY, Failure.QUOTA, Failure.NO_SUCH_MODEL)
HOOK_RETRIES, HOOK_PAUSE = 12, 300  # A hook's run is tried again so often, so many seconds apart.
DAY = 86400


def explain(db: Db, view: TurnView, error: ModelError, is_the_cause: bool) -> None:
    """Tell the person why the model failed. A turn that caused it stays out of later prompts."""
    log.warning("The model failed (%s): %s", error.failure.name, error)
    if error.failure == Failure.BLIND:
        _go_on_without_pictures(db, view)
    elif hook_of(view.turn):
        _put_delivery_back(db, view, is_the_cause)
        alert_if_lasting(db, error.failure)
    else:
        state = TurnState.REFUSED if is_the_cause else TurnState.FAILED
        end(db, view.due, EXPLANATIONS[error.failure], state)
        if view.due.requester.id != people.OPERATOR:  # The terminal's model may be another.
            alert_if_lasting(db, error.failure, told=view.conversation.chat.person_id)


def _put_delivery_back(db: Db, view: TurnView, is_the_cause: bool) -> None:
    """A hook's sender will not post again, so its delivery is tried later, or else shown.

    A run in which the model has answered once may have acted, and is never begun again.
    """
    turn = view.turn
    body = next(passage for passage in turn.passages if passage.kind == PassageKind.HOOK)
    digest = hashlib.sha256(body.text.encode()).hexdigest()
    may_pass = not (turn.steps or is_the_cause)
    if may_pass and quotas.take(db, f"retries of hook {body.source} {digest}", DAY, HOOK_RETRIES):
        if not turns.take_back(db, turn):
            return
        hook_deliveries.put_back(db, body.source, body.text, db.now + HOOK_PAUSE)
        if quotas.take(db, f"notice of hook {body.source}", HOOK_RETRIES * HOOK_PAUSE):
            with speaking(view.due.requester.language):
                tell(db, view.due.here.place, _(HOOK_WAITS, name=body.source))
    elif turns.end(db, turn, TurnState.REFUSED if is_the_cause else TurnState.FAILED):
        hook_deliveries.put_back(db, body.source, body.text, None)


def alert_if_lasting(db: Db, failure: Failure, told: PersonId | None = None) -> None:
    if failure in FOR_ADMINS:
        alert_admins(db, failure.name, EXPLANATIONS[failure], told)


def keep_out(db: Db, view: TurnView, fit: Fit, refusal: ModelError, unused: Answer | None) -> None:
    """The server accepted a prompt of this smaller fit, so later prompts leave out the same."""
    if unused:
        usage.add(db, view.due.requester.id, unused.model, **vars(unused.usage))
    present = view.present if fit.pictures else []
    _drop_pictures(db, [turn for turn in view.turns if turn not in present])
    if fit.longest_result is not None:
        # What the server took in an earlier round is not the cause.
        steps = [step for turn in view.present for step in turn.steps if step.calls]
        chosen = (
            steps
            if fit.longest_result or any(c.shown_length == 0 for c in steps[-1].calls)
            else steps[-1:]
        )
        calls.shorten(db, [call.id for step in chosen for call in step.calls], fit.longest_result)
    with speaking(view.due.requester.language):
        if view.turn.pictures and not fit.pictures:
            too_large = refusal.failure == Failure.TOO_LONG
            words = _("That picture is too large for the model.") if too_large else _(BLIND)
            tell(db, view.due.here.place, words)


def tell_of_tools(db: Db, refused: Sequence[Tool]) -> None:
    names = ", ".join(tool.name for tool in refused)
    log.warning("The model server refuses these tools, which are set aside: %s", names)
    alert_admins(db, f"tools {names[:200]}", TOOLS_ASIDE, names=names)


def tell_of_server(db: Db, view: TurnView, refusal: ModelError) -> None:
    if view.due.requester.id != people.OPERATOR:
        words = NOTHING_FITS if refusal.failure == Failure.TOO_LONG else ALL_REFUSED
        alert_admins(db, refusal.failure.name, words)


def _drop_pictures(db: Db, past: Sequence[Turn]) -> None:
    turns.drop_pictures(db, [turn.id for turn in past if turn.pictures])
    pictures.drop(db, [call.id for turn in past for call in turn.calls if call.has_pictures])


def _go_on_without_pictures(db: Db, view: TurnView) -> None:
    _drop_pictures(db, view.turns)
    if view.turn.pictures and turns.extend(
        db, view.turn, passages=[Passage(PassageKind.UNSEEN_PICTURE)]
    ):
        with speaking(view.due.requester.language):
            tell(db, view.due.here.place, _(BLIND))
        if not view.turn.text:
            turns.end(db, turns.get(db, view.turn.id))


def give_up(db: Db, due: NextTurn) -> None:
    end(db, due, N_("I stopped, because I was getting nowhere. Please put it another way."))


def set_aside(db: Db, due: NextTurn) -> None:
    end(db, due, SET_ASIDE)


def end(db: Db, due: NextTurn, words: str, state: TurnState = TurnState.FAILED) -> None:
    if turns.end(db, due.turn, state):
        with speaking(due.requester.language):
            tell(db, due.here.place, _(words))
