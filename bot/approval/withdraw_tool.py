"""The tool with which the model withdraws a request that its asker no longer wants."""

from bot.approval import outcomes
from storage import Db, people, requests
from storage.audit import Detail
from storage.requests import Request
from storage.values import CallState, DetailKind
from tools import Context, Field, Internal, Plan, Result, ToolError, tool
from tools.i18n import N_, _
from tools.interface import Arguments


def _own(db: Db, context: Context, number: int) -> Request:
    """The asker's waiting request in this conversation. The error tells nothing of any other."""
    waiting = requests.waiting(db, context.conversation)
    own = {int(r.id): r for r in waiting if r.call.requester == context.requester.id}
    if number not in own:
        numbers = ", ".join(map(str, own)) or "none"
        raise ToolError(
            f"The user has no waiting request {number} in this conversation. Theirs are: {numbers}."
        )
    return own[number]


async def _plan(context: Context, arguments: Arguments) -> Plan:
    """If the withdrawal needs a yes, its card shows what the number stands for."""
    request = await context.store.read(_own, context, arguments["number"])
    heading = Field(N_("Request"), f"{request.id} ({request.call.tool})")
    lines = [Field(**field._asdict()) for field in request.content.fields]
    return Plan(fields=[heading, *lines], worded=["number"])


# With `plants` and no `words`, any untrusted content in the prompt makes it ask.
@tool(
    internal=Internal(local=True, rare=True),
    plants=True,
    untrusted=False,
    guests=True,
    plan=_plan,
    title=N_("Withdraw this request?"),
)
def withdraw_request(context: Context, number: int) -> Result:
    """Withdraw one of the user's requests in this conversation, so that it never runs. It must
    still be waiting, for a yes or for its time. Use this too when you propose a corrected one.
    """

    def withdraw(db: Db) -> Result:
        request, asker = _own(db, context, number), people.get(db, context.requester.id)
        outcomes.close(
            db, request, CallState.WITHDRAWN, asker, Detail(DetailKind.WITHDRAWN_BY_MODEL)
        )
        words = _("Request {number} is withdrawn.", number=number)
        return Result(words, receipt=words)

    return Result(commit=withdraw)
