"""`sayso audit`: prints the audit as CSV or JSON."""

import dataclasses
import datetime
import json
from collections.abc import Mapping
from typing import Any, TextIO

from bot.approval.card_content import literal
from bot.services import audit_filters
from storage import Store, audit
from tools.documents import csv_file

COLUMNS = [field.name for field in dataclasses.fields(audit.Entry)]


async def export(url: str, format: str, file: TextIO, words: str, named: Mapping[str, str]) -> None:
    """Write the entries that match the filters, with times and months in UTC.

    A bad filter raises `Unclear` before anything is written.
    """
    async with Store.open(url, migrate=False) as store:
        filters = await store.read(audit_filters.read, words, "", named=named)
        ids = await store.read(audit.ids, filters.selection(""))
        if format == "csv":
            csv_file.write(file, [COLUMNS])
        for start in range(0, len(ids), audit.AT_ONCE):
            for entry in await store.read(audit.rows, ids[start : start + audit.AT_ONCE]):
                if format == "json":
                    file.write("[\n" if entry.id == ids[0] else ",\n")
                    file.write(_json(_values(entry)))
                else:
                    csv_file.write(file, [map(_cell, _values(entry).values())])
    if format == "json":
        file.write("\n]\n" if ids else "[]\n")


def _values(entry: audit.Row) -> dict[str, Any]:
    values = {name: getattr(entry, name) for name in COLUMNS}
    at = datetime.datetime.fromtimestamp(entry.at, datetime.UTC)
    values["at"] = at.isoformat(timespec="seconds")
    if entry.looked_up:
        lines = [f"{label}: {value}" for label, value in entry.looked_up]
        values["arguments"] = {**(entry.arguments or {}), "on the card": lines}
    return values


def _cell(value: Any) -> Any:
    """Format a CSV cell. Control characters are spelt out, since a terminal would obey them."""
    if isinstance(value, dict):
        return _json(value)
    return literal(value, block=True) if isinstance(value, str) else value


def _json(value: Any) -> str:
    """Write JSON in which only the characters that cannot be printed are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else json.dumps(one)[1:-1] for one in text)
