"""The audit record for people: the rows of one request as one entry, in a chat or a spreadsheet."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.approval.card_content import literal
from bot.chat.messages import Span
from storage.audit import Row
from tools.i18n import N_, _, spelt
from tools.support.times import moment

LONGEST_VALUE, MOST_ARGUMENTS = 150, 8  # In a list of entries.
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
    "reloaded": N_("rules and plugins reloaded"),
    "paused": N_("paused"),
    "resumed": N_("resumed"),
    "listen on": N_("listening turned on"),
    "listen off": N_("listening turned off"),
    "erased": N_("conversation erased"),
    "restored": N_("restored"),
    "invalid": N_("invalid"),
    "done": N_("done"),
    "failed": N_("failed"),
    "unknown": N_("outcome unknown"),
    "denied": N_("denied"),
    "expired": N_("expired"),
    "withdrawn": N_("withdrawn"),
}
# The details that Sayso itself writes. The record keeps them in English.
DETAILS = (
    N_("by a rule"),
    N_("by the first-run link"),
    N_("by standing yes {0}"),
    N_("standing yes {0}"),
    N_("{0} of {1}"),
    N_("{0}, for task {1}"),
    N_("from a backup of {0}"),
    N_("invitation {0}"),
    N_("invitation {0}, for {1}"),
    N_("{text}, by invitation {0}"),
    N_("rules: {0}, plugins: {1}"),
    N_("The reason: {text}"),
    N_("A revised request replaces it."),
    N_("A request much like it was approved."),
    N_("It was put off until later."),
    N_("The chat began afresh."),
    N_("The chat was erased."),
    N_("The requester lost the right."),
    N_("The requester was blocked."),
    N_("The tool was changed or removed."),
)
# {0} and {1} stand for a number or a time, and {text} for any words.
_PATTERNS = {
    words: words.replace(".", r"\.").format(
        r"(?P<a>\d[-\d :UTC]*)", r"(?P<b>\d+)", text="(?P<text>(?s:.*))"
    )
    for words in DETAILS
}


def grouped(rows: Iterable[Row]) -> list[list[Row]]:
    """The rows of each request or call together, in the order in which they began."""
    groups: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in rows:
        of_call = ("call", row.call_id) if row.call_id else ("row", row.id)
        groups[("request", row.request) if row.request else of_call].append(row)
    return list(groups.values())


@dataclass(frozen=True)
class Writer:
    zone: str
    handles: Mapping[int, str]  # People's ids, as they are typed.

    def entry(self, rows: Sequence[Row], in_full: bool) -> list[Span]:
        first, longest = rows[0], None if in_full else LONGEST_VALUE
        if not first.tool:
            return [Span(_event(first), "bold"), Span(f"\n{self._step(first, longest, '')}\n\n")]
        name = f"#{first.request} {first.tool}" if first.request else first.tool
        spans = [Span(f"{literal(name)} · {_event(rows[-1])}", "bold")]
        spans.append(Span("\n" + _("Asked by {name}:", name=literal(self._asker(first))) + "\n"))
        arguments = _arguments(rows)
        shown = [(key, _cut(value, longest)) for key, value in arguments]
        shown = shown if in_full else shown[:MOST_ARGUMENTS]
        for key, value in shown:
            spans += [Span(f"{literal(key)}: "), Span(_one_line(value), "code"), Span("\n")]
        if shown != arguments:
            whole = spelt(f"/audit {first.request}") if first.request else "sayso audit"
            spans.append(Span(_("In full: {command}", command=whole) + "\n"))
        steps = "\n".join(self._step(row, longest, _event(row)) for row in rows)
        return [*spans, Span(f"{steps}\n\n")]

    def table(self, entries: Iterable[Sequence[Row]]) -> list[list[Any]]:
        """The headings, and a row for each entry."""
        table: list[list[Any]] = [
            [_("When"), _("Request"), _("Tool"), _("Asked by"), _("Decided by"), _("Outcome")]
        ]
        table[0] += [_("Arguments"), _("History")]
        for rows in entries:
            first = rows[0]
            actors = dict.fromkeys(filter(None, map(self._actor, rows)))
            table.append(
                [
                    moment(first.at, self.zone),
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


def _event(row: Row) -> str:
    return _(EVENTS.get(row.event, row.event))


def _detail(row: Row) -> str:
    if row.detail == "1 of 1":
        return ""
    for words, pattern in _PATTERNS.items():
        if found := re.fullmatch(pattern, row.detail):
            gaps = found.groupdict()
            return _(words).format(gaps.get("a"), gaps.get("b"), text=gaps.get("text"))
    return row.detail


def _arguments(rows: Sequence[Row]) -> list[tuple[str, str]]:
    given = next((row.arguments for row in reversed(rows) if row.arguments is not None), {})
    looked_up = [(_(label), value) for row in rows for label, value in row.looked_up or ()]
    return looked_up + [(k, _text(v)) for k, v in given.items() if v not in (None, "", [])]


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cut(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else f"{text[:longest]}…"


def _one_line(text: str) -> str:
    """So that somebody's words cannot pass for a line of the record."""
    return literal(text.replace("\n", " ↵ "))
