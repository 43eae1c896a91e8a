"""The folder that holds the Matrix login and the encryption keys. Only its owner can read it."""

import asyncio
import json
import os
from pathlib import Path
from typing import Any

import filelock


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def lock(self) -> filelock.AsyncFileLock:
        """Return a lock against other processes that use this folder, such as `sayso doctor`."""
        return filelock.AsyncFileLock(self.file("lock"), mode=0o600)

    def file(self, name: str) -> Path:
        """Return a file's path. The file and the folder are created, private, if missing."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        (file := self.path / name).touch(mode=0o600)
        return file

    async def read(self, name: str) -> dict[str, Any]:
        """Read a JSON file. A missing one counts as empty."""

        def read() -> dict[str, Any]:
            file = self.path / f"{name}.json"
            return dict(json.loads(file.read_bytes())) if file.exists() else {}

        return await asyncio.to_thread(read)

    async def write(self, name: str, value: dict[str, Any]) -> None:
        """Replace a JSON file atomically."""

        def write() -> None:
            with (draft := self.file(f"{name}.new")).open("w") as file:
                json.dump(value, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path / f"{name}.json")

        await asyncio.to_thread(write)
