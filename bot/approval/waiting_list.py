"""The requests that wait for a person: as one message, and as a tool for the model."""

from collections.abc import Sequence

from bot.approval import card_text, deciders
from bot.chat.messages import Button, Message, Span, Verb
from storage import Db, connection_uses, conversations, people, requests
from storage.conversations import Conversation
from storage.people import Person
from storage.requests import Request
from storage.values import CallState
from tools import Context, Internal, Result, resources, tool
from tools.i18n import _, ngettext, speaking
from tools.support.times import moment

MOST_LISTED = 20
BUTTONS_IN_A_ROW = 4


def of(db: Db, conversation: Conversation, person: Person) -> list[Request]:
    """Those that a person may decide. A group is told only of its own, whose cards it has seen."""
    waiting = requests.waiting(db, conversation.id if conversation.chat.is_group else None)
    if not conversation.chat.is_group:
        waiting = [
            request for request in waiting if deciders.may_see_in_private(db, request, person)
        ]
    return [request for request in waiting if deciders.may_decide(db, request, person)]


def message(db: Db, waiting: Sequence[Request], reader: Person) -> Message:
    """A line for each request, and a button that shows its card."""
    listed = waiting[:MOST_LISTED]
    lines = [_line(db, request, reader) for request in listed]
    if more := len(waiting) - len(listed):
        lines.append(
            ngettext("{count} more waits after these.", "{count} more wait after these.", more)
        )
    buttons = [Button.of(f"#{r.id}", Verb.SHOW, r.token, f"/pending {r.id}") for r in listed]
    rows = [buttons[at : at + BUTTONS_IN_A_ROW] for at in range(0, len(buttons), BUTTONS_IN_A_ROW)]
    how = _("To decide one, open its card: /pending <number>")
    return Message([Span("\n".join(lines))], [Span(f"\n\n{how}")], rows)


def _line(db: Db, request: Request, reader: Person) -> str:
    marks = ["⚠"] if card_text.warns(request) else []
    if request.call.state == CallState.SCHEDULED:
        marks.append(_(card_text.OUTCOMES[CallState.SCHEDULED]))
    if request.call.requester != reader.id:
        marks.append(f"({people.get(db, request.call.requester).label})")
    return " ".join([card_text.one_line(request), *marks])


def _quoted(db: Db, request: Request, context: Context) -> set[str] | None:
    """What a request may quote of people's connections. None if the requester lacks any of it."""
    call = request.call
    quoted = set(resources.confidential(connection_uses.prompt_resources(db, call)))
    if call.connection_id is not None:
        held = context.all_resources
        used = {one for one in held if call.connection_id in resources.connection_ids([one])}
        if not used or call.requester != context.requester.id:
            return None
        quoted |= used
    return quoted if quoted <= set(context.all_resources) else None


# Requests may repeat strangers' words, so the result stays untrusted.
@tool(read_only=True, inside=True, personal=True, internal=Internal(rare=True))
async def list_requests(context: Context) -> Result:
    """List the requests that wait for the user's decision. Only the user can decide one, in
    /pending.
    """

    @speaking(context.requester.language)
    def listing(db: Db) -> Result:
        person = people.get(db, context.requester.id)
        waiting = of(db, conversations.get(db, context.conversation), person)
        lines = [f"{len(waiting)} waiting."]
        quotes: set[str] = set()
        for request in waiting[:MOST_LISTED]:
            if (quoted := _quoted(db, request, context)) is None:
                line = f"#{request.id} {card_text.action(request)} (confidential)"
            else:
                line = _line(db, request, person)
                quotes |= quoted
            if request.call.state == CallState.PENDING:
                line += f" (expires {moment(request.expires_at, person.zone)})"
            lines.append(line)
        return Result("\n".join(lines), is_listing=True, quotes=sorted(quotes))

    return await context.store.read(listing)
