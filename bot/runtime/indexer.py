"""Indexes the library's new documents one after another, and deletes the old versions.

Files are parsed in workers, and each transaction is small, so no chat is held up. After a crash, a
document is read again and its indexing goes on from the first passage that was not stored.
"""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path, PurePath

from bot.agent.presence import Download
from bot.chat import file_quota
from bot.services import library as service
from storage import NoRoom, Store, blobs, library, people
from storage.library import PASSAGES_AT_ONCE, Document, Passage
from storage.values import DocumentState
from tools import OutcomeUnknown, ToolError
from tools.builtin.library import passages
from tools.i18n import _, speaking
from tools.support.redaction import scrub
from tools.workers import worker

log = logging.getLogger(__name__)

SECONDS = 300  # A worker may take this long to read a file.
PASSAGES_PER_JOB = 400  # A worker counts the terms of this many.


@dataclass(frozen=True)
class Indexer:
    store: Store
    home: Path
    download: Download

    async def run(self, _key: int) -> None:
        """Work until no document is waiting and no retired version is left."""
        while True:
            if document := await self.store.read(library.next_to_index):
                await self._attempt(document)
            elif not await self.store.write(library.sweep):
                return

    async def _attempt(self, document: Document) -> None:
        """Index a document in its sender's language, or record why that failed."""
        language = ""
        if document.author is not None:
            language = (await self.store.read(people.get, document.author)).language
        with speaking(language):
            try:
                await self._index(document, language)
                return
            except (ToolError, OutcomeUnknown) as error:
                reason = scrub(_(str(error)))
            except NoRoom:
                reason = _(file_quota.NO_ROOM)
        log.warning("The library cannot read %s. %s", document.name, reason)
        await self.store.write(service.fail, document, reason, language)

    async def _index(self, document: Document, language: str) -> None:
        content = await self._fetch(document)
        contents = await self._read(document, content)
        count = len(contents.passages)
        if not await self.store.write(library.begin, document, contents.fingerprint, count):
            return
        for start in range(document.indexed, count, PASSAGES_PER_JOB):
            part = contents.passages[start : start + PASSAGES_PER_JOB]
            if not await self._store_passages(document, start, part):
                return
        for position, start in enumerate(range(0, len(contents.database), blobs.PIECE)):
            piece = contents.database[start : start + blobs.PIECE]
            await self.store.write(library.add_piece, document, position, piece)
        await service.put_to_use(self.store, document, content, contents, language)

    async def _fetch(self, document: Document) -> bytes:
        if document.attachment:
            return await self.download(document.platform, document.attachment)
        if document.is_from_folder:
            return await asyncio.to_thread(service.content_of, self.home, document.name)
        return await library.original(self.store, document) or b""

    async def _read(self, document: Document, content: bytes) -> passages.Contents:
        attachment = document.attachment
        taken = [
            table
            for other in await self.store.read(library.documents)
            if other.state == DocumentState.READY and other.name != document.name
            for table in other.tables
        ]
        arguments = document.name, attachment.media_type if attachment else "", content, taken
        return await worker.run(passages.read, *arguments, seconds=SECONDS)

    async def _store_passages(self, document: Document, start: int, part: list[Passage]) -> bool:
        """Index consecutive passages. Return False if this version is no longer ours to index."""
        from tools.builtin.library.terms import count_terms

        part = await asyncio.to_thread(_without_secrets, part)
        title = PurePath(document.name).stem
        texts = [f"{title}\n{passage.heading}\n{passage.text}" for passage in part]
        terms = await worker.run(count_terms, texts, seconds=SECONDS)
        counted = list(zip(part, terms, strict=True))
        for offset in range(0, len(counted), PASSAGES_AT_ONCE):
            few = counted[offset : offset + PASSAGES_AT_ONCE]
            if not await self.store.write(library.add_passages, document, start + offset, few):
                return False
        return True


def _without_secrets(part: list[Passage]) -> list[Passage]:
    return [Passage(page, scrub(heading), scrub(text)) for page, heading, text in part]
