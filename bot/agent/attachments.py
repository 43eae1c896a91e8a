"""Takes in what came with a message. Each attachment ends as content or as an explanation."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any

from bot.agent.presence import Presence
from bot.agent.prompt import quoted
from bot.events import Attachment
from bot.messages import tell
from bot.words import N_, _, speaking
from storage import Db, Store, files, turns
from storage.turns import Due
from tools import OutcomeUnknown, ToolError, isolated
from tools.secrets import scrub
from tools.text import part_of

log = logging.getLogger(__name__)

LARGEST = 20 << 20  # Telegram gives a bot no more.
SECONDS = 120
TOO_LARGE = N_("It is larger than 20 MB, which is all that Telegram lets me download.")


@dataclass(frozen=True)
class Taken:
    content: bytes | None = None
    reading: Any = None
    fault: str = ""


@dataclass(frozen=True)
class Attachments:
    store: Store
    presence: Presence

    async def take_next(self, due: Due) -> None:
        assert due.turn.attachments
        attachment = Attachment(*due.turn.attachments[0])
        with self.presence.working(due.conversation.address):
            taken = await self._read(due, attachment)
        await self.store.write(_record, due, attachment, taken)

    async def _read(self, due: Due, attachment: Attachment) -> Taken:
        if attachment.size > LARGEST:
            return Taken(fault=TOO_LARGE)
        content = None
        try:
            content = await self.presence.download(attachment.handle)
            kept = await self.store.read(files.listing, due.conversation.id)
            tables = [table for names in kept.values() for table in names]
            arguments = attachment.name, attachment.media_type, content, tables
            return Taken(
                content, await isolated.run("tools.files.reading:read", *arguments, seconds=SECONDS)
            )
        except (ToolError, OutcomeUnknown) as error:
            return Taken(content, fault=str(error))


def _record(db: Db, due: Due, attachment: Attachment, taken: Taken) -> None:
    turn, reading, name = due.turn, taken.reading, attachment.name
    if not turns.pop_attachment(db, turn):
        return
    if reading:
        text = scrub(reading.text)
        parsed = {"text": text, "database": reading.database, "tables": reading.tables}
        name = files.add(db, due.conversation.id, name, taken.content or b"", **parsed)
        how = "query_files runs SQL on it" if reading.tables else "read_file reads its parts"
        turns.add_context(db, turn, quoted(f"The file {name}; {how}", part_of(text, 1)))
        notice = "\n".join(reading.doubts[:10])
    else:
        if taken.content is not None:  # It can still be attached to a mail.
            name = files.add(db, due.conversation.id, name, taken.content)
        turns.add_context(db, turn, quoted("A file that cannot be read", f"{name}: {taken.fault}"))
        with speaking(due.requester.language):
            notice = _("I cannot read {name}. {reason}", name=name, reason=_(taken.fault))
        if not (turn.text or turn.context or turn.attachments[1:]):  # type: ignore[index]
            turns.end(db, dataclasses.replace(turn, rounds=turn.rounds + 1))
    if notice:
        tell(db, due.conversation.address, scrub(notice))
