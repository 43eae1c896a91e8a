"""/audit, which shows who asked for what, who decided, and what came of it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field

from bot.approval.card_content import literal
from bot.chat.messages import Span
from bot.commands.context import CommandContext, Heading, RunningBot, command
from bot.services import audit_filters, audit_report
from bot.services.audit_filters import Filters, Unclear
from bot.services.audit_report import MOST_ROWS, Writer
from storage import Db, audit, blobs, conversations
from storage.files import Ready
from storage.turns import NextTurn
from storage.values import Role
from tools.i18n import N_, _, speaking

LATEST_ROWS = 20  # What /audit shows without a filter.
MOST_IN_CHAT = 10  # More entries than this come as a spreadsheet, if filters chose them.
HOW = N_(
    "To filter, add a month, a person or a tool, in any order: /audit last month. "
    "One request: /audit 12. Everything: /audit all"
)


@dataclass(frozen=True)
class Found:
    """The entries that match the filters, or a spreadsheet of them if they are many."""

    filters: Filters
    writer: Writer
    entries: list[list[audit.Row]] = field(default_factory=list)
    too_many: bool = False
    sheet: Ready | None = None


def _choose(db: Db, text: str, zone: str, tools: Iterable[str]) -> tuple[Filters, list[int]]:
    """Parse the filters, and return them with the ids of the rows that they select."""
    filters = audit_filters.read(db, text, zone, tools)
    usual = audit.Selection(latest=LATEST_ROWS)
    wanted = usual if filters == Filters() else filters.selection(zone)
    return filters, audit.ids(db, wanted, MOST_ROWS + 1)


async def _look_up(bot: RunningBot, due: NextTurn, text: str) -> Found | Unclear:
    """Read the entries that the typed filters select."""
    store = bot.store
    zone = due.requester.zone
    try:
        filters, ids = await store.read_long(_choose, text, zone, list(bot.policy.tools))
    except Unclear as unclear:
        return unclear
    if len(ids) > MOST_ROWS:
        return Found(filters, Writer(zone, {}), too_many=True)
    found = Found(filters, *await audit_report.collect(store, ids, zone))
    if filters == Filters() or len(found.entries) <= MOST_IN_CHAT:
        return found
    with speaking(due.requester.language):
        sheet = await audit_report.spreadsheet(found.writer, found.entries, filters.month)
    content = await blobs.Writer(store, due.conversation.id).write(sheet.content)
    return dataclasses.replace(found, sheet=Ready(sheet.name, content))


@command(
    N_("The latest requests and decisions"),
    Heading.ADMIN,
    Role.ADMIN,
    queued=True,
    look_up=_look_up,
)
def audit_(context: CommandContext) -> None:
    found: Found | Unclear = context.found
    # The answer quotes other people, and a reply to it would bring their words into a prompt.
    conversations.change(context.db, context.conversation.id, has_untrusted=True)
    if isinstance(found, Unclear):
        context.reply_privately(f"{found}\n\n{_(HOW)}")
        return
    chosen = _described(found.filters)
    heading = _(
        "{filters}. Entries: {count}.", filters=chosen or _("all"), count=len(found.entries)
    )
    if found.too_many:
        context.reply_privately(_("That is too much for a chat. Add a filter, or use sayso audit."))
    elif not found.entries:
        words = _("No entry matches: {filters}.", filters=chosen)
        context.reply_privately(words if chosen else _("Nothing is on record."))
    elif found.sheet:
        context.reply_privately(heading)
        context.reply_privately(found.sheet)
    else:
        in_full = found.filters.request is not None
        spans = [span for rows in found.entries for span in found.writer.entry(rows, in_full)]
        if found.filters == Filters():
            spans.append(Span(_(HOW)))
        elif not in_full:
            spans.insert(0, Span(f"{heading}\n\n"))
        context.reply_privately(spans)


def _described(filters: Filters) -> str:
    """Say what the typed filters were taken to mean."""
    parts = [
        f"{filters.month:%Y-%m}" if filters.month else "",
        f"{filters.person.name} ({filters.person.handle})".strip() if filters.person else "",
        filters.tool,
        f"#{filters.request}" if filters.request else "",
    ]
    return literal(" · ".join(filter(None, parts)))
