"""The commands for requests, and which request a typed one means."""

from bot.approval import card_delivery, card_text, decisions
from bot.commands import actions, privacy
from bot.commands.context import CommandContext, command, number_in
from storage import requests, turns
from storage.requests import Request
from storage.values import CallState, TurnKind
from tools.i18n import N_, _, ngettext
from tools.i18n.punctuation import listed

MOST_SHOWN = 20


@command(N_("Requests that wait for a decision"))
def pending(context: CommandContext) -> None:
    db, (number, _rest) = context.db, number_in(context.said.text)
    if number is not None:
        if (named := _named(context, number)) and (refusal := actions.one_by_one(context, named)):
            context.reply(refusal)
        return
    waiting = requests.waiting(db, context.conversation.id if context.chat.is_group else None)
    mine = [request for request in waiting if decisions.may_decide(db, request, context.person)]
    for request in mine[:MOST_SHOWN]:
        card_delivery.show(db, request, context.place, context.person.language)
    if (more := len(mine) - MOST_SHOWN) > 0:
        context.reply(
            ngettext("{count} more waits after these.", "{count} more wait after these.", more)
        )
    if not mine:
        context.reply(_("Nothing is waiting for your decision."))


@command(N_("Say yes to a request"))
def approve(context: CommandContext) -> None:
    db, person, said = context.db, context.person, context.said
    scope, number, rest = _parsed(said.text, "always all", "all", "always")
    for_all = scope.endswith("all")
    if rest:  # "/approve but not to Kim" is no yes to what the card shows.
        context.reply(_("Write it like this: /approve <number>"))
    elif _answers_question(context, number, yes=True) or not (
        request := _named(context, number, for_all)
    ):
        return
    elif not actions.is_shown_above(context, request, said.message):
        context.reply(_("Read the card of request {number} first.", number=request.id))
    elif not decisions.may_decide(db, request, person):
        context.reply_privately(card_text.who_decides(db, request))
    elif not _is_meant(context, request, number):
        words = _("Nothing is approved yet. If you mean request {number}, here it is again.")
        context.reply(words.format(number=request.id))
        card_delivery.show(db, request, context.place, person.language, together=for_all)
    else:
        shown = actions.shown_up_to(context, request, said.message) if for_all else [request]
        say_yes = actions.approve_always if scope.startswith("always") else actions.approve_all
        context.reply(say_yes(context, shown))


@command(N_("Say no to a request, with a reason if you like"))
def deny(context: CommandContext) -> None:
    db, person = context.db, context.person
    scope, number, reason = _parsed(context.said.text, "all")
    if _answers_question(context, number, yes=False) or not (
        request := _named(context, number, bool(scope))
    ):
        return
    if not decisions.may_revise(db, request, person):
        context.reply_privately(card_text.who_decides(db, request))
    elif scope:
        context.reply(actions.deny_all(context, request, reason))
    else:
        context.reply(actions.worded(db, decisions.deny(db, request, person, reason)))


def _parsed(text: str, *scopes: str) -> tuple[str, int | None, str]:
    """A leading word such as "all", a number, and the rest."""
    scope = next((s for s in scopes if f"{text} ".lower().startswith(f"{s} ")), "")
    return scope, *number_in(text[len(scope) :].strip())


@command(N_("Ask for a change to a request"))
def edit(context: CommandContext) -> None:
    if (request := _named(context, number_in(context.said.text)[0])) and (
        refusal := actions.ask_for_changes(context, request)
    ):
        context.reply(refusal)


@command(N_("Get a request's attachments"))
def open_(context: CommandContext) -> None:
    if request := _named(context, number_in(context.said.text)[0]):
        words = actions.send_attachments(context, request)
        if words or not (request.content.files or request.content.has_planned_files):
            context.reply(words or _("Request {number} has no attachments.", number=request.id))


def _is_meant(context: CommandContext, request: Request, number: int | None) -> bool:
    """Whether a typed yes can only be to this request, and not to words that look like a card."""
    db, said = context.db, context.said
    if said.answers or said.regarding or said.passages:
        answered = context.answered_card
        return answered is not None and actions.shows(answered, request) and not answered.is_prompt
    if number is not None:
        return True
    # An answer that is still being written shows in the chat too.
    writing = (turn for _here, turn in turns.open_in(db, context.conversation.id))
    if any(turn.kind != TurnKind.COMMAND and turn.id != request.call.turn_id for turn in writing):
        return False
    here = (c for c in actions.cards_here(context, request) if c.place == context.place)
    return any(card.is_latest and card.is_above(said.message) for card in here)


def _answers_question(context: CommandContext, number: int | None, yes: bool) -> bool:
    """Whether the command replied to /forget's question, and was dealt with as that."""
    card = context.answered_card
    if number is not None or not (card and card.question_id and card.message_id):
        return False
    context.reply(privacy.answer(context, context.place, card.message_id, yes))
    return True


def _named(context: CommandContext, number: int | None, for_all: bool = False) -> Request | None:
    """The pending request that a command means. If there is no such one, says so."""
    if number is None and (card := context.answered_card) and not card.step_id:
        number = card.request_id
    meant = [r for r in requests.waiting_at(context.db, context.place) if number in (None, r.id)]
    if for_all and (card := context.answered_card):
        meant = [request for request in meant if actions.shows(card, request)]
    meant = [request for request in meant if request.call.state == CallState.PENDING] or meant
    if for_all and len({request.call.step_id for request in meant}) == 1:
        return meant[-1]
    if len(meant) == 1:
        return meant[0]
    if meant:
        numbers = listed(request.id for request in meant)
        context.reply(_("Which one? Add its number: {numbers}", numbers=numbers))
    elif number is None:
        context.reply(_("No request is waiting here."))
    else:
        words = _("Request {number} is not waiting here. /pending shows what is.", number=number)
        context.reply(words)
    return None
