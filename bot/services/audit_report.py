"""Presents the audit to people, in a chat, a page or a spreadsheet: one entry a request."""

import asyncio
import datetime
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bot.approval.card_content import literal
from bot.chat.messages import Span
from storage import Db, Store, audit, people
from storage.audit import Row
from storage.ids import PersonId
from storage.values import DetailKind
from tools import File, OutcomeUnknown, ToolError
from tools.documents import report_file
from tools.i18n import N_, _, spelt
from tools.support.times import moment, zone
from tools.workers import worker

MOST_ROWS = 100_000  # For one spreadsheet.
# An entry in a list is shortened to these limits.
LONGEST_VALUE = 150
MOST_ARGUMENTS = 8
EVENTS = {
    "requested": N_("requested"),
    "allowed": N_("allowed"),
    "refused": N_("refused"),
    "approved": N_("approved"),
    "reopened": N_("reopened"),
    "standing": N_("standing yes given"),
    "revoked": N_("revoked"),
    "admitted": N_("let in"),
    "promoted": N_("made an admin"),
    "demoted": N_("role lowered"),
    "blocked": N_("blocked"),
    "linked": N_("accounts linked"),
    "unlinked": N_("accounts separated"),
    "invited": N_("invitation made"),
    "uninvited": N_("invitation revoked"),
    "connected": N_("connection added"),
    "disconnected": N_("connection removed"),
    "shared": N_("connection shared"),
    "shared to read": N_("connection shared for reading"),
    "unshared": N_("share ended"),
    "busy on": N_("busy times shown"),
    "busy off": N_("busy times hidden"),
    "reloaded": N_("rules and plugins reloaded"),
    "settings changed": N_("settings changed"),
    "paused": N_("paused"),
    "resumed": N_("resumed"),
    "listen on": N_("listening turned on"),
    "listen off": N_("listening turned off"),
    "erased": N_("conversation erased"),
    "restored": N_("restored"),
    "filtered": N_("mail moved"),
    "document added": N_("added to the library"),
    "document replaced": N_("replaced in the library"),
    "document removed": N_("removed from the library"),
    "key added": N_("API key made"),
    "key revoked": N_("API key revoked"),
    "edited": N_("text edited"),
    "invalid": N_("invalid"),
    "done": N_("done"),
    "failed": N_("failed"),
    "unknown": N_("outcome unknown"),
    "denied": N_("denied"),
    "expired": N_("expired"),
    "withdrawn": N_("withdrawn"),
}
# The wording of `storage.audit.ENGLISH` again, because only this package's messages are translated.
DETAILS = {
    DetailKind.BY_RULE: N_("by a rule"),
    DetailKind.BY_FIRST_RUN_LINK: N_("by the first-run link"),
    DetailKind.BY_STANDING_YES: N_("by standing yes {0}"),
    DetailKind.STANDING_YES: N_("standing yes {0}"),
    DetailKind.APPROVALS: N_("{0} of {1}"),
    DetailKind.STANDING_YES_FOR_TASK: N_("{0}, for task {1}"),
    DetailKind.STANDING_YES_FOR_HOOK: N_("{0}, for the hook {1}"),
    DetailKind.FROM_BACKUP: N_("from a backup of {0}"),
    DetailKind.INVITATION: N_("invitation {0}"),
    DetailKind.INVITATION_FOR: N_("invitation {0}, for {1}"),
    DetailKind.BY_INVITATION: N_("{0}, by invitation {1}"),
    DetailKind.RULES_AND_PLUGINS: N_("rules: {0}, plugins: {1}"),
    DetailKind.MOVED_BY_FILTER: N_("filter {0}, mails: {1}"),
    DetailKind.REASON: N_("The reason: {0}"),
    DetailKind.REVISED: N_("A revised request replaces it."),
    DetailKind.SIMILAR_APPROVED: N_("A request much like it was approved."),
    DetailKind.POSTPONED: N_("It was put off until later."),
    DetailKind.WITHDRAWN_BY_MODEL: N_("The assistant withdrew it."),
    DetailKind.CHAT_RESTARTED: N_("The chat began afresh."),
    DetailKind.CHAT_ERASED: N_("The chat was erased."),
    DetailKind.RIGHT_LOST: N_("The requester lost the right."),
    DetailKind.REQUESTER_BLOCKED: N_("The requester was blocked."),
    DetailKind.TOOL_CHANGED: N_("The tool was changed or removed."),
}


def grouped(rows: Iterable[Row]) -> list[list[Row]]:
    """Group the rows by request or call, in the order in which those began."""
    groups: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in rows:
        of_call = ("call", row.call_id) if row.call_id else ("row", row.id)
        groups[("request", row.request) if row.request else of_call].append(row)
    return list(groups.values())


class Step(NamedTuple):
    at: float
    event: str
    actor: str
    detail: str


class Summary(NamedTuple):
    """All that people are shown of one entry. No text in it can hide or disguise anything."""

    first: Row
    last: Row
    outcome: str
    asker: str
    arguments: list[tuple[str, str]]
    steps: list[Step]
    is_shortened: bool


@dataclass(frozen=True)
class Writer:
    """Writes entries in the current language, with times in one zone."""

    zone: str
    handles: Mapping[int, str]  # People's ids, as they are typed.

    def summary(self, rows: Sequence[Row], in_full: bool) -> Summary:
        """Gather one request's rows for a page, which has room for line breaks."""
        longest = None if in_full else LONGEST_VALUE
        arguments, is_shortened = _shown_arguments(rows, in_full)
        steps = [
            Step(
                row.at,
                _event(row),
                literal(self._actor(row)),
                _one_line(_cut(_detail(row), longest)),
            )
            for row in rows
        ]
        return Summary(
            rows[0],
            rows[-1],
            _event(rows[-1]),
            literal(self._asker(rows[0])),
            [(literal(key), literal(value, block=True)) for key, value in arguments],
            steps,
            is_shortened,
        )

    def entry(self, rows: Sequence[Row], in_full: bool) -> list[Span]:
        """Write one request's rows for a chat: who asked, the arguments, and each step."""
        first = rows[0]
        longest = None if in_full else LONGEST_VALUE
        if not first.tool:
            return [Span(_event(first), "bold"), Span(f"\n{self._step(first, longest, '')}\n\n")]
        name = f"#{first.request} {first.tool}" if first.request else first.tool
        spans = [Span(f"{literal(name)} · {_event(rows[-1])}", "bold")]
        spans.append(Span("\n" + _("Asked by {name}:", name=literal(self._asker(first))) + "\n"))
        shown, is_shortened = _shown_arguments(rows, in_full)
        for key, value in shown:
            spans += [Span(f"{literal(key)}: "), Span(_one_line(value), "code"), Span("\n")]
        if is_shortened:
            whole = spelt(f"/audit {first.request}") if first.request else "sayso audit"
            spans.append(Span(_("In full: {command}", command=whole) + "\n"))
        steps = "\n".join(self._step(row, longest, _event(row)) for row in rows)
        return [*spans, Span(f"{steps}\n\n")]

    def table(self, entries: Iterable[Sequence[Row]]) -> list[list[Any]]:
        """Return a spreadsheet's cells: the headings, and then a row for each entry."""
        table: list[list[Any]] = [
            [_("When"), _("Request"), _("Tool"), _("Asked by"), _("Decided by"), _("Outcome")]
        ]
        table[0] += [_("Arguments"), _("History")]
        for rows in entries:
            first = rows[0]
            actors = dict.fromkeys(filter(None, map(self._actor, rows)))
            table.append(
                [
                    # In this form it becomes a date cell.
                    datetime.datetime.fromtimestamp(first.at, zone(self.zone)).isoformat(
                        " ", "minutes"
                    ),
                    first.request or "",
                    first.tool or "",
                    self._asker(first),
                    ", ".join(actors),
                    _event(rows[-1]),
                    "\n".join(f"{key}: {value}" for key, value in _arguments(rows)),
                    "\n".join(self._step(row, None, _event(row)) for row in rows),
                ]
            )
        return table

    def _step(self, row: Row, longest: int | None, event: str) -> str:
        facts = [moment(row.at, self.zone), event, self._actor(row), _cut(_detail(row), longest)]
        return _one_line(" · ".join(filter(None, facts)))

    def _asker(self, row: Row) -> str:
        return self._who(row.requester, row.requester_name)

    def _actor(self, row: Row) -> str:
        return self._who(row.actor, row.actor_name)

    def _who(self, id: int | None, name: str | None) -> str:
        return "" if id is None else f"{name or ''} ({self.handles.get(id, id)})".strip()


def summaries(db: Db, ids: Sequence[int], zone: str, in_full: bool = False) -> list[Summary]:
    """Return the entries that these rows belong to, the newest first."""
    rows = audit.entries_at(db, ids)
    writer = Writer(zone, _handles(db, rows))
    return [writer.summary(entry, in_full) for entry in reversed(grouped(rows))]


async def collect(store: Store, ids: Sequence[int], zone: str) -> tuple[Writer, list[list[Row]]]:
    """Read rows and group them. It goes in batches, so that a long audit holds up no chat."""
    rows: list[Row] = []
    handles: dict[int, str] = {}
    for start in range(0, len(ids), audit.AT_ONCE):
        some = await store.read(audit.rows, ids[start : start + audit.AT_ONCE])
        handles |= await store.read(_handles, some)
        rows += some
    return Writer(zone, handles), await asyncio.to_thread(grouped, rows)


async def spreadsheet(
    writer: Writer, entries: Iterable[Sequence[Row]], month: datetime.date | None
) -> File:
    """Write the entries to a file in the current language. It is named after the month, if any."""
    stem = f"audit-{month:%Y-%m}" if month else "audit"
    table = await asyncio.to_thread(writer.table, entries)
    try:
        return await worker.run(report_file.of, f"{stem}.xlsx", table, seconds=120)
    except (ToolError, OutcomeUnknown):  # It is too big for Excel's format.
        return await asyncio.to_thread(report_file.of, f"{stem}.csv", table)


def _handles(db: Db, rows: Iterable[Row]) -> dict[int, str]:
    named = {id for row in rows for id in (row.requester, row.actor) if id is not None}
    return {id: people.get(db, PersonId(id)).handle for id in named}


def _event(row: Row) -> str:
    return _(EVENTS.get(row.event, row.event))


def _detail(row: Row) -> str:
    """Translate a row's detail. Plain text, such as a tool's result, is shown as it is."""
    if row.detail_kind is None:
        return row.detail
    values = row.detail_values or []
    if row.detail_kind == DetailKind.APPROVALS and values == [1, 1]:
        return ""  # The usual single yes needs no count.
    return _(DETAILS[row.detail_kind]).format(*values)


def _arguments(rows: Sequence[Row]) -> list[tuple[str, str]]:
    given = next((row.arguments for row in reversed(rows) if row.arguments is not None), {})
    looked_up = [(_(label), value) for row in rows for label, value in row.looked_up or ()]
    return looked_up + [(k, _text(v)) for k, v in given.items() if v not in (None, "", [])]


def _shown_arguments(rows: Sequence[Row], in_full: bool) -> tuple[list[tuple[str, str]], bool]:
    """Return the arguments to show, and whether anything was left out of them."""
    whole = _arguments(rows)
    if in_full:
        return whole, False
    shown = [(key, _cut(value, LONGEST_VALUE)) for key, value in whole[:MOST_ARGUMENTS]]
    return shown, shown != whole


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cut(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else f"{text[:longest]}…"


def _one_line(text: str) -> str:
    """Put text on one line, so that it cannot pass for a further line of the audit."""
    return literal(text.replace("\n", " ↵ "))
