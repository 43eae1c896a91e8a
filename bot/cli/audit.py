"""`sayso audit`: the record, as CSV or JSON."""

import dataclasses
import datetime
import json
from collections.abc import Mapping
from typing import TextIO

from bot.commands import record_filters
from storage import Store, audit
from tools.support import csv_file

COLUMNS = [field.name for field in dataclasses.fields(audit.Entry)]


async def export(url: str, format: str, file: TextIO, words: str, named: Mapping[str, str]) -> None:
    """Times and months are in UTC. Raises `Unclear`, with nothing written, for a bad filter."""
    async with Store.open(url, migrate=False) as store:
        filters = await store.read(record_filters.read, words, "", named=named)
        ids = await store.read(audit.ids, filters.selection(""))
        if format == "csv":
            csv_file.write(file, [COLUMNS])
        for start in range(0, len(ids), audit.AT_ONCE):
            for entry in await store.read(audit.rows, ids[start : start + audit.AT_ONCE]):
                at = datetime.datetime.fromtimestamp(entry.at, datetime.UTC)
                row = {name: getattr(entry, name) for name in COLUMNS}
                row["at"] = at.isoformat(timespec="seconds")
                if format == "json":
                    file.write("[\n" if entry.id == ids[0] else ",\n")
                    file.write(json.dumps(row, ensure_ascii=False))
                else:
                    if entry.arguments is not None:
                        row["arguments"] = json.dumps(entry.arguments, ensure_ascii=False)
                    csv_file.write(file, [row.values()])
    if format == "json":
        file.write("\n]\n" if ids else "[]\n")
