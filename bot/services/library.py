"""Changes to the library: by an admin, by the folder in the home, and when indexing ends."""

import asyncio
import hashlib
import logging
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from bot.chat.outgoing import alert_admins, tell
from bot.services.errors import Refusal, require_admin
from storage import Db, Store, audit, conversations, library, people
from storage.conversations import Conversation
from storage.library import Document
from storage.people import Person
from storage.values import Attachment, DocumentState
from tools import ToolError
from tools.builtin.library.passages import Contents
from tools.i18n import N_, _, speaking
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

FOLDER = "library"
LARGEST_FILE = 100 << 20
CANNOT_READ = N_("I cannot read {name} for the library. {reason}")


def add(db: Db, by: Person, conversation: Conversation, attachment: Attachment) -> str:
    """Queue a file that was sent in a chat, and return its name in the library."""
    require_admin(by)
    name = _tidy(attachment.name) or "file"
    located = attachment._replace(platform=attachment.platform or conversation.chat.platform)
    library.queue(db, name, located, by.id, conversation.id)
    return name


def remove(db: Db, by: Person, wanted: str) -> str:
    """Remove a document, and return its name. Case matters only where it tells two apart."""
    require_admin(by)
    wanted = _tidy(wanted)
    names = {document.name for document in library.documents(db)}
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    if wanted not in names and len(alike) != 1:
        raise Refusal(_("The library has no document with that name. /library lists them."))
    name = wanted if wanted in names else alike[0]
    _retire(db, library.documents(db, name), by)
    return name


def finish(db: Db, document: Document, contents: Contents, language: str) -> None:
    """Put a fully indexed version to use, and tell whoever sent it."""
    replaces = _any_ready(library.documents(db, document.name))
    description = scrub(contents.description)
    if library.finish(db, document, len(contents.passages), contents.tables, description):
        by = None if document.author is None else people.get(db, document.author)
        event: audit.Event = "document replaced" if replaces else "document added"
        audit.add(db, event, None, by, document.name)
        with speaking(language):
            words = _("{name} is in the library now.", name=document.name)
        _tell_sender(db, document, "\n".join([words, *contents.doubts[:10]]))


def fail(db: Db, document: Document, reason: str, language: str) -> None:
    """Name a file that cannot be read: to its sender, or to the admins if it is the folder's."""
    if not library.fail(db, document, reason):
        return
    if not document.is_from_folder:
        with speaking(language):
            _tell_sender(db, document, _(CANNOT_READ, name=document.name, reason=reason))
    elif reason != document.fault:  # The admins are not told again at every start.
        subject = f"library {document.id}"
        alert_admins(db, subject, CANNOT_READ, name=document.name, reason=reason)


async def read_folder(store: Store, home: Path) -> None:
    """Queue the folder's new and changed files, and remove the documents whose files are gone.

    A folder that is missing changes nothing, since the store may have been moved without it.
    """
    if not (home / FOLDER).is_dir():
        return
    try:
        digests = await asyncio.to_thread(_digests, home)
    except OSError as error:
        log.error("The library's folder cannot be read, so the library stays as it is: %s", error)
        return
    known = await store.read(library.folder_digests)
    failed = {
        document.name
        for document in await store.read(library.documents)
        if document.state == DocumentState.FAILED
    }
    for name in sorted(digests.keys() | known.keys()):
        if digests.get(name) != known.get(name) or name in failed:
            await store.write(_take_file, name, digests.get(name))


def content_of(home: Path, name: str) -> bytes:
    """Read a file of the folder, or raise `ToolError` with the reason."""
    folder = (home / FOLDER).resolve()
    path = Path(os.path.realpath(folder / name))
    try:
        if not path.is_relative_to(folder) or not path.is_file():
            raise ToolError(_("It is not a file inside the library's folder."))
        if path.stat().st_size > LARGEST_FILE:
            raise ToolError(_("It is larger than {count} MB.", count=LARGEST_FILE >> 20))
        return path.read_bytes()
    except OSError as error:
        raise ToolError(f"{error.strerror}.") from None


def _digests(home: Path) -> dict[str, str]:
    """Hash each file, by its path within the folder. One that cannot be read has an empty hash."""

    def stop(error: OSError) -> None:
        raise error  # Otherwise an unreadable subfolder's documents would count as removed.

    digests = {}
    for parent, folders, files in os.walk(home / FOLDER, onerror=stop):
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for file in [*files, *links]:
            if file.startswith((".", "~$")):  # A hidden file, or the lock of an open document.
                continue
            name = scrub(Path(parent, file).relative_to(home / FOLDER).as_posix())
            try:
                digests[name] = hashlib.sha256(content_of(home, name)).hexdigest()
            except ToolError:
                digests[name] = ""
    return digests


def _take_file(db: Db, name: str, digest: str | None) -> None:
    """Deal with a file that is new, changed or gone, or that could not be read last time."""
    versions = [one for one in library.documents(db, name) if one.is_from_folder]
    if digest is None:
        _retire(db, versions, None)
    elif digest != library.folder_digest(db, name):
        library.queue(db, name)
    elif faults := [one.fault for one in versions if one.state == DocumentState.FAILED]:
        library.queue(db, name, fault=faults[0])  # The cause may have passed.
    library.note_file(db, name, digest)


def _retire(db: Db, versions: Sequence[Document], by: Person | None) -> None:
    library.retire(db, versions)
    if _any_ready(versions):
        audit.add(db, "document removed", None, by, versions[0].name)


def _any_ready(versions: Sequence[Document]) -> bool:
    return any(version.state == DocumentState.READY for version in versions)


def _tell_sender(db: Db, document: Document, words: str) -> None:
    if document.conversation_id and (
        conversation := conversations.if_any(db, document.conversation_id)
    ):
        tell(db, conversation.place, scrub(words))


def _tidy(name: str) -> str:
    """Make a name one line of visible characters, since it is shown under answers."""
    visible = (c if unicodedata.category(c)[0] != "C" else " " for c in scrub(name))
    return "".join(visible).strip()[:255]
