"""Who may read the library, and its changes: by an admin, by the folder, and by indexing."""

import asyncio
import hashlib
import logging
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePath

from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.chat.file_quota import NO_ROOM
from bot.chat.outgoing import alert_admins, tell
from bot.services.errors import Refusal, require_admin
from storage import Db, NoRoom, Store, audit, conversations, library, people
from storage.conversations import Conversation
from storage.library import Document
from storage.people import Person
from storage.values import Attachment, DocumentState, Role
from tools import ToolError, resources
from tools.builtin.library.passages import Contents
from tools.i18n import N_, _, speaking
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

FOLDER = "library"
LARGEST_FILE = 100 << 20
CANNOT_READ = N_("I cannot read {name} for the library. {reason}")
UNFINISHED = N_("Its upload has not finished.")
UPLOAD_SECONDS = 300  # An upload that is still unfinished after this long was interrupted.
MOST_DOUBTS = 10


def may_read(policy: Policy, seat: Seat) -> bool:
    """A rule that takes the library's tool from somebody takes its text from them everywhere."""
    return resources.LIBRARY in policy.resources(seat)


def may_list(policy: Policy, seat: Seat) -> bool:
    """Admins look after the library, so they see its documents' names whatever the rules say."""
    return seat.role == Role.ADMIN or may_read(policy, seat)


def add(db: Db, by: Person, conversation: Conversation, attachment: Attachment) -> str:
    """Queue a file that was sent in a chat, and return its name in the library."""
    require_admin(by)
    name = _tidy(attachment.name) or "file"
    located = attachment._replace(platform=attachment.platform or conversation.chat.platform)
    library.queue(db, name, located, by.id, conversation.id)
    return name


def check_uploads(by: Person, files: Sequence[tuple[str, bytes]]) -> None:
    """Raise `Refusal` unless each of these named files may be uploaded."""
    require_admin(by)
    names = [_tidy(name) for name, _content in files]
    for name, (_given, content) in zip(names, files, strict=True):
        if len(content) > LARGEST_FILE:
            reason = _("It is larger than {count} MB.", count=LARGEST_FILE >> 20)
            raise Refusal(_(CANNOT_READ, name=name, reason=reason))
        if names.count(name) > 1:
            raise Refusal(_("Two of the files are named {name}. Rename one.", name=name))


def check_replacement(document: Document, file_name: str) -> None:
    """The new file takes the document's name, whose ending says how the file is to be read."""
    if PurePath(file_name).suffix.casefold() != PurePath(document.name).suffix.casefold():
        raise Refusal(_("Choose a file of the same type as {name}.", name=document.name))


async def upload(store: Store, by: Person, name: str, content: bytes) -> str:
    """Store a file and queue it, and return its name in the library."""
    check_uploads(by, [(name, content)])
    name = _tidy(name) or "file"
    try:
        document = await store.write(library.begin_upload, name, len(content), by.id, UNFINISHED)
        await library.keep_original(store, document, content)
    except NoRoom:
        raise Refusal(_(CANNOT_READ, name=name, reason=_(NO_ROOM))) from None
    await store.write(library.end_upload, document)
    return name


def is_arriving(document: Document, now: float) -> bool:
    """Whether a version's file is being uploaded at this moment."""
    return document.fault == UNFINISHED and now < document.at + UPLOAD_SECONDS


def remove_version(db: Db, by: Person, document_id: int) -> str:
    """Remove a document, and return its name. An unfinished version leaves the ready one in use."""
    require_admin(by)
    if not (version := library.get(db, document_id)):
        raise Refusal(_("That document was removed or replaced meanwhile."))
    is_ready = version.state == DocumentState.READY
    _retire(db, library.documents(db, version.name) if is_ready else [version], by)
    return version.name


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


async def put_to_use(
    store: Store, document: Document, content: bytes, contents: Contents, language: str
) -> None:
    """Keep the file of a fully indexed version, and put the version to use. May raise `NoRoom`.

    A secret is taken out of the passages but cannot be taken out of the file, so a file that holds
    one is not kept.
    """
    is_kept = not await asyncio.to_thread(_has_secret, contents)
    is_stored = document.platform == library.UPLOADED
    if is_kept and not is_stored:
        await library.keep_original(store, document, content)
    await store.write(
        library.describe,
        document,
        size=len(content),
        pages=contents.passages[-1].page,
        doubts=[scrub(doubt) for doubt in contents.doubts[:MOST_DOUBTS]],
        has_original=is_kept,
    )
    await store.write(_finish, document, contents, language)
    if is_stored and not is_kept:
        await library.drop_original(store, document)


def _has_secret(contents: Contents) -> bool:
    return any(scrub(one.text) != one.text.replace("\0", "") for one in contents.passages)


def _finish(db: Db, document: Document, contents: Contents, language: str) -> None:
    """Make a version the ready one, and tell whoever sent it."""
    replaces = _any_ready(library.documents(db, document.name))
    description = scrub(contents.description)
    if library.finish(db, document, len(contents.passages), contents.tables, description):
        by = None if document.author is None else people.get(db, document.author)
        event: audit.Event = "document replaced" if replaces else "document added"
        audit.add(db, event, None, by, document.name)
        with speaking(language):
            words = _("{name} is in the library now.", name=document.name)
        _tell_sender(db, document, "\n".join([words, *contents.doubts[:MOST_DOUBTS]]))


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
