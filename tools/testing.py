"""Makes a `Context` without a running Sayso, for a plugin's tests and `sayso plugins call`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from tools.interface import Context, File, Requester, ToolError

if TYPE_CHECKING:
    from storage import Store
    from storage.ids import ConversationId, PersonId


@dataclass
class _StandaloneContext(Context):
    """A context whose conversation holds nothing but the given files."""

    files: Sequence[File] = ()

    async def file_names(self) -> list[str]:
        return [file.name for file in self.files]

    async def file(self, name: str) -> File:
        for file in self.files:
            if file.name == name:
                return file
        names = ", ".join(await self.file_names()) or "none"
        raise ToolError(f"There is no file {name!r}. This chat's files are: {names}.")


def make_context(
    name: str = "Tester",
    *,
    id: int = 1,
    role: str = "member",
    language: str = "",
    zone: str = "",
    files: Sequence[File] = (),
) -> Context:
    """Return the context of a call that this person has asked for in private, and approved.

    Its other fields, such as `in_group` and `planned`, can be set afterwards.
    """
    return _StandaloneContext(
        Requester(cast("PersonId", id), name, role, language, zone),
        cast("ConversationId", 0),  # No real conversation has this number.
        cast("Store", None),  # Only built-in tools use the store.
        asked_at=time.time(),
        trusted=True,
        approved=True,
        files=files,
    )
