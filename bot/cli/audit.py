"""`sayso audit`: the whole record, as CSV or JSON."""

import dataclasses
import datetime
import json
from typing import TextIO

from storage import Store, audit
from tools.support import csv_file


async def export(url: str, format: str, file: TextIO) -> None:
    if format == "csv":
        csv_file.write(file, [[field.name for field in dataclasses.fields(audit.Entry)]])
    last = 0
    async with Store.open(url, migrate=False) as store:
        while entries := await store.read(audit.after, last):
            for entry in entries:
                at = datetime.datetime.fromtimestamp(entry.at, datetime.UTC)
                row = dataclasses.asdict(entry) | {"at": at.isoformat(timespec="seconds")}
                if format == "json":
                    file.write((",\n" if last else "[\n") + json.dumps(row, ensure_ascii=False))
                else:
                    if entry.arguments is not None:
                        row["arguments"] = json.dumps(entry.arguments, ensure_ascii=False)
                    csv_file.write(file, [row.values()])
                last = entry.id
    if format == "json":
        file.write("\n]\n" if last else "[]\n")
