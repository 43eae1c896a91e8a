"""/audit: who asked for what, who decided, and what came of it."""

import asyncio
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field

from bot.approval.card_content import literal
from bot.chat.messages import Span
from bot.commands import record_filters
from bot.commands.context import CommandContext, Services, command
from bot.commands.record_filters import Filters, Unclear
from bot.commands.record_words import Writer, grouped
from storage import Db, audit, conversations, people
from storage.ids import PersonId
from storage.people import Person
from storage.values import Role
from tools import File
from tools.support.i18n import N_, _, speaking

LATEST_ROWS, MOST_ROWS = 20, 100_000
MOST_IN_CHAT = 10  # More entries than this come as a spreadsheet, if filters chose them.
HOW = N_(
    "To filter, add a month, a person or a tool, in any order: /audit last month. "
    "One request: /audit 12. Everything: /audit all"
)


@dataclass(frozen=True)
class Found:
    filters: Filters
    writer: Writer
    entries: list[list[audit.Row]] = field(default_factory=list)
    too_many: bool = False
    sheet: File | None = None


def _find(db: Db, text: str, zone: str, tools: Iterable[str]) -> Found | Unclear:
    try:
        filters = record_filters.read(db, text, zone, tools)
    except Unclear as unclear:
        return unclear
    selection = audit.Selection(latest=LATEST_ROWS)
    ids = audit.ids(
        db, selection if filters == Filters() else filters.selection(zone), MOST_ROWS + 1
    )
    if len(ids) > MOST_ROWS:
        return Found(filters, Writer(zone, {}), too_many=True)
    rows = audit.rows(db, ids)
    named = {id for row in rows for id in (row.requester, row.actor) if id is not None}
    handles = {id: people.get(db, PersonId(id)).handle for id in named}
    return Found(filters, Writer(zone, handles), grouped(rows))


async def _look_up(services: Services, reader: Person, text: str) -> Found | Unclear:
    found = await services.store.read(_find, text, reader.zone, list(services.policy.tools))
    if isinstance(found, Unclear) or found.filters == Filters():
        return found
    if len(found.entries) <= MOST_IN_CHAT:
        return found
    stem = f"audit-{found.filters.month:%Y-%m}" if found.filters.month else "audit"
    with speaking(reader.language):
        sheet = await asyncio.to_thread(found.writer.sheet, stem, found.entries)
    return dataclasses.replace(found, sheet=sheet)


@command(N_("The latest requests and decisions"), Role.ADMIN, queued=True, look_up=_look_up)
def audit_(context: CommandContext) -> None:
    found: Found | Unclear = context.found
    # It quotes other people, and a reply can bring that into a prompt.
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
    """What the typed words were taken to mean."""
    parts = [
        f"{filters.month:%Y-%m}" if filters.month else "",
        f"{filters.person.name} ({filters.person.handle})".strip() if filters.person else "",
        filters.tool,
        f"#{filters.request}" if filters.request else "",
    ]
    return literal(" · ".join(filter(None, parts)))
