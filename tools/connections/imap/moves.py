"""Moves mails, and finds them again afterwards. IMAP gives a mail a new id when it is moved."""

import contextlib
from collections import Counter
from collections.abc import Sequence

from imapclient import DELETED, IMAPClient

from tools.connections.imap import fetch, search
from tools.connections.imap.session import Session, uid_in
from tools.connections.mail_folders import FolderUse
from tools.connections.mailbox import MailRef, NoSuchMail, SearchUnsupported, Summary
from tools.interface import ToolError

LATEST = 100  # A mail that has just moved is among this many at the end of its new folder.
REMEMBERED_MOVES = 2000


class NewIds:
    """Remembers the new ids of the mails that Sayso has moved lately."""

    def __init__(self) -> None:
        self._by_old_id: dict[str, str] = {}

    def current(self, id: str) -> str:
        """Return the id that a mail has now, as far as is known."""
        while (newer := self._by_old_id.get(id, id)) != id:
            id = newer
        return id

    def note(self, old: str, new: str) -> None:
        self._by_old_id.pop(new, None)  # Gmail gives a mail its earlier id again in "All Mail".
        self._by_old_id[old] = new
        for forgotten in list(self._by_old_id)[:-REMEMBERED_MOVES]:
            del self._by_old_id[forgotten]


def move(client: IMAPClient, uids: list[int], target: str) -> None:
    """Move mails out of the open folder."""
    if client.has_capability("MOVE"):
        client.move(uids, target)
        return
    client.copy(uids, target)
    remove(client, uids)


def half_moved(session: Session, mails: Sequence[Summary], target: str) -> list[Summary]:
    """Pick the mails that an interrupted move has copied, but has not yet removed."""
    if session.client.has_capability("MOVE"):
        return []
    copied = ids_after_move(session, mails, target)
    return [mail for mail in mails if mail.id in copied]


def remove(client: IMAPClient, uids: list[int]) -> None:
    """Remove mails from the open folder, once they have been copied to another."""
    client.add_flags(uids, [DELETED], silent=True)
    # A plain EXPUNGE would also destroy what another program has only marked as deleted.
    if client.has_capability("UIDPLUS"):
        client.uid_expunge(uids)


def ids_after_move(session: Session, mails: Sequence[Summary], target: str) -> dict[str, str]:
    """Map the old ids of mails that were just moved to their new ones."""
    refs = sorted(map(MailRef.of, mails), key=lambda ref: uid_in(ref.id), reverse=True)
    copies = _copies_in(session, target, refs)
    new_ids = {}
    for ref in refs:
        if copy := next((copy for copy in copies if _digest(copy) == ref.digest), None):
            copies.remove(copy)
            new_ids[ref.id] = copy.id
    return new_ids


def locate(session: Session, refs: Sequence[MailRef]) -> list[Summary]:
    """Find where each mail is now. Raises `ToolError` unless all are found beyond doubt."""
    by_folder: dict[str, list[MailRef]] = {}
    for ref in dict.fromkeys(refs):
        by_folder.setdefault(session.folder_in(ref.id), []).append(ref)
    found: list[Summary] = []
    for name, wanted in by_folder.items():
        folder = session.open(name)
        fetched = fetch.summaries(session, folder, [uid_in(ref.id) for ref in wanted])
        # A server that lacks MOVE leaves the original behind, marked as deleted.
        here = {mail.id: mail for mail in fetched if not mail.is_deleted}
        moved = []
        for ref in wanted:
            is_renumbered = folder.id_of(uid_in(ref.id)) != ref.id
            if ref.id in here:
                found.append(here[ref.id])
            elif ref.digest and not is_renumbered:
                moved.append(ref)
            else:
                raise NoSuchMail(ref.id)
        if moved:
            found += _elsewhere(session, name, moved)
    return list({mail.id: mail for mail in found}.values())


def _elsewhere(session: Session, origin: str, refs: Sequence[MailRef]) -> list[Summary]:
    """Search the other folders, for mail that another program moved, or Sayso before a restart."""
    # Gmail's "All Mail" shows the other folders' mail again, so it counts only if they have none.
    all_mail = session.folders.used_for(FolderUse.ALL)
    others = [name for name in session.folders.names if name not in (origin, all_mail)]
    copies = [copy for name in others for copy in _copies_in(session, name, refs)]
    if all_mail and (missing := _not_among(refs, copies)):
        copies += _copies_in(session, all_mail, missing)
    wanted = Counter(ref.digest for ref in refs)
    counted = Counter(map(_digest, copies))
    for ref in refs:
        if counted[ref.digest] < wanted[ref.digest]:
            raise NoSuchMail(ref.id)
        if counted[ref.digest] > wanted[ref.digest]:
            raise ToolError(f"The mail {ref.id} has moved, and has several copies. Search again.")
    return copies


def _copies_in(session: Session, name: str, refs: Sequence[MailRef]) -> list[Summary]:
    """Find the mails in a folder that have the digest of one of these. The latest come first."""
    folder = session.open(name)
    digests = {ref.digest for ref in refs}

    def found_by(*keys: object) -> list[Summary]:
        uids = search.newest(session.client, folder.total, ["UNDELETED", *keys], LATEST)
        return [mail for mail in fetch.summaries(session, folder, uids) if _digest(mail) in digests]

    copies = found_by()
    message_ids = [ref.message_id for ref in _not_among(refs, copies) if ref.message_id]
    if message_ids and folder.total > LATEST:
        with contextlib.suppress(SearchUnsupported):  # Then only the latest can be found.
            copies += found_by(*search.in_any_header(["Message-ID"], message_ids))
    return copies


def _not_among(refs: Sequence[MailRef], mails: Sequence[Summary]) -> list[MailRef]:
    present = set(map(_digest, mails))
    return [ref for ref in refs if ref.digest not in present]


def _digest(mail: Summary) -> str:
    return MailRef.of(mail).digest
