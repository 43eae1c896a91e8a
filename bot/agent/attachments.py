"""Takes in what came with a message. Each attachment ends as content or as an explanation."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

from bot.agent.presence import Download, Presence
from bot.chat import file_quota
from bot.chat.events import Attachment
from bot.chat.outgoing import tell
from bot.guard import origins
from bot.model import Model, ModelError
from storage import Db, NoRoom, Store, blobs, conversations, files, people, turns
from storage.files import Ready
from storage.turns import NextTurn
from storage.values import AttachmentKind, Passage, PassageKind
from tools import OutcomeUnknown, ToolError
from tools.documents import recordings
from tools.documents.pictures import is_picture, needs_converting
from tools.documents.reader import Reading, read
from tools.i18n import _, speaking
from tools.support.redaction import scrub
from tools.support.text import part_of
from tools.workers import worker

log = logging.getLogger(__name__)

SECONDS = 120


@dataclass(frozen=True)
class Taken:
    content: bytes | None = None
    reading: Reading | str | None = None  # A string is a transcript. A photo needs neither.
    fault: str = ""


@dataclass(frozen=True)
class Attachments:
    store: Store
    presence: Presence
    download: Download
    model: Model

    async def take_next(self, due: NextTurn) -> None:
        assert due.turn.attachments
        attachment = due.turn.attachments[0]
        with speaking(due.requester.language):
            status = _("Reading the file…") if attachment.kind == AttachmentKind.FILE else ""
            with self.presence.working(due.here, status):
                taken = await self._take(due, attachment)
        try:
            async with blobs.writing(self.store, due.here.id) as writer:
                ready = await _prepare(writer, attachment, taken)
                await self.store.write(_record, due, attachment, taken, ready)
        except NoRoom:
            await self.store.write(_record, due, attachment, Taken(fault=file_quota.NO_ROOM))

    async def _take(self, due: NextTurn, attachment: Attachment) -> Taken:
        content = None
        try:
            content = await self.download(
                attachment.platform or due.conversation.chat.platform, attachment
            )
            return Taken(content, await self._read(due, attachment, content))
        except (ToolError, OutcomeUnknown) as error:
            return Taken(content, fault=_(str(error)))
        except ModelError as error:
            log.warning("A transcription failed: %s", error)
            words = _("The transcription service did not take it. Please write instead.")
            return Taken(content, fault=words)

    async def _read(
        self, due: NextTurn, attachment: Attachment, content: bytes
    ) -> Reading | str | None:
        if attachment.kind == AttachmentKind.PHOTO and not needs_converting(content):
            return None
        if attachment.kind in (AttachmentKind.VOICE, AttachmentKind.RECORDING):
            return await self._transcribe(recordings.name_for(attachment.name, content), content)
        kept = await self.store.read(files.listing, due.here.id)
        tables = [table for names in kept.values() for table in names]
        arguments = attachment.name, attachment.media_type, content, tables
        reading = await worker.run(read, *arguments, seconds=SECONDS)
        if reading.recording:
            return Reading(await self._transcribe(reading.recording, content))
        return reading._replace(text=await asyncio.to_thread(scrub, reading.text))

    async def _transcribe(self, name: str, content: bytes) -> str:
        if transcript := scrub(await self.model.transcribe(name, content)).strip():
            return transcript
        raise ToolError(_("I heard no words in it."))


async def _prepare(writer: blobs.Writer, attachment: Attachment, taken: Taken) -> list[Ready]:
    """The file, if it is to be kept, and then the pictures of its pages."""
    name, reading = _name_of(attachment), taken.reading
    may_be_mailed = taken.content and attachment.kind == AttachmentKind.FILE
    if taken.content is None or isinstance(reading, str) or (taken.fault and not may_be_mailed):
        return []
    if reading is None:
        failure = files.Reading(f"{files.NOT_READ} {scrub(taken.fault)}") if taken.fault else None
        return [await files.prepare(writer, name, taken.content, failure)]
    stored = files.Reading(reading.text, reading.database, list(reading.tables))
    file = await files.prepare(writer, name, taken.content, stored)
    return [file, *[Ready(f"page-{n}.jpg", await writer.write(p)) for n, p in reading.pictures]]


def _record(
    db: Db, due: NextTurn, attachment: Attachment, taken: Taken, ready: Sequence[Ready] = ()
) -> None:
    if not conversations.if_any(db, due.conversation.id) or turns.get(db, due.turn.id) != due.turn:
        return
    with speaking(due.requester.language):
        try:
            notice = _add_to_turn(db, due, attachment, taken, ready)
        except ToolError as error:
            notice = _add_to_turn(db, due, attachment, Taken(fault=str(error)), ())
    if notice:
        tell(db, due.here.place, scrub(notice))


def _name_of(attachment: Attachment) -> str:
    """The name to keep it under. A picture needs a suffix, by which it is known again later."""
    if attachment.kind != AttachmentKind.PHOTO or is_picture(attachment.name):
        return attachment.name
    return f"{attachment.name}.{attachment.media_type.partition('/')[2] or 'jpg'}"


def _add_to_turn(
    db: Db, due: NextTurn, attachment: Attachment, taken: Taken, ready: Sequence[Ready]
) -> str:
    """Returns what the sender is to be told."""
    turn, kind, reading = due.turn, attachment.kind, taken.reading
    rest = (turn.attachments or [])[1:] or None
    extend = partial(turns.extend, db, turn, attachments=rest)
    keep = partial(file_quota.keep, db, due.here.id, people.get(db, turn.author))
    if taken.fault:
        name = keep(ready[0]) if ready else attachment.name
        extend(passages=[Passage(PassageKind.UNREADABLE, taken.fault, name)])
        if not (turn.text or turn.has_passages or rest):
            turns.end(db, turns.get(db, turn.id))
        return _("I cannot read {name}. {reason}", name=name, reason=_(taken.fault))
    if reading is None:
        name = keep(ready[0])
        extend(
            passages=[Passage(PassageKind.PICTURE, "", name)],
            pictures=[*(turn.pictures or ()), name],
        )
        return ""
    if isinstance(reading, Reading):
        text, name = reading.text, keep(ready[0])
        stem = PurePath(name).stem
        pages = [keep(page._replace(name=f"{stem}-{page.name}")) for page in ready[1:]]
        as_what = PassageKind.SPREADSHEET if reading.tables else PassageKind.DOCUMENT
        passages = [Passage(as_what, part_of(text, 1), name)] if text else []
        passages += [Passage(PassageKind.PICTURE, "", one) for one in (pages if text else [name])]
        extend(passages=passages, pictures=[*(turn.pictures or ()), *pages] or None)
        return "\n".join(reading.doubts[:10])
    if kind == AttachmentKind.VOICE:
        extend(text=reading)
        origins.index_typed(db, due.conversation.id, turns.get(db, turn.id))
    else:
        extend(passages=[Passage(PassageKind.RECORDING, reading)])
    return f"🎤 {reading}"
