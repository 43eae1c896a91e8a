"""Finds the mails of a plan again, though they have moved and so have other ids."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from imapclient import DELETED, IMAPClient

from tools.builtin.mail import fetching, searching
from tools.builtin.mail.fetching import Filed
from tools.builtin.mail.folders import Folders, NoSuchMail
from tools.builtin.mail.imap import Mailbox
from tools.interface import ToolError

LATEST = 100  # A mail that has just moved is among so many at the end of its new folder.


class Tracked(NamedTuple):
    """A mail as a plan remembers it. It is stored as a list."""

    id: str
    digest: str = ""  # Of what a move leaves as it is. Without one, only the id finds the mail.
    message_id: str = ""

    @classmethod
    def of(cls, filed: Filed) -> "Tracked":
        headers = [filed.mail.header(name) for name in fetching.HEADERS.split()]
        digest = hashlib.sha256(ascii([filed.arrived, filed.size, headers]).encode()).hexdigest()
        return cls(filed.id, digest[:32], filed.mail.message_id)


def find(client: IMAPClient, mailbox: Mailbox, mails: Sequence[Tracked]) -> list[Filed]:
    """Where each mail is now. Raises `ToolError` unless all of them are found beyond doubt."""
    folders = Folders(client)
    mails = [mail._replace(id=mailbox.present_id(mail.id)) for mail in mails]
    found: list[Filed] = []
    for name in dict.fromkeys(folders.locate(mail.id)[0] for mail in mails):
        uids = {m: folders.locate(m.id)[1] for m in mails if folders.locate(m.id)[0] == name}
        opened = folders.open(name)
        here = {filed.id: filed for filed in fetching.heads(client, opened, [*uids.values()])}
        moved = []
        for mail, uid in uids.items():
            # A server that cannot move leaves the original behind, marked as deleted.
            if mail.id in here and DELETED not in here[mail.id].flags:
                found.append(here[mail.id])
            elif mail.digest and opened.id_of(uid) == mail.id:
                moved.append(mail)
            else:
                raise NoSuchMail(mail.id)
        found += _elsewhere(client, name, moved) if moved else []
    return list({filed.id: filed for filed in found}.values())


def note_move(client: IMAPClient, mailbox: Mailbox, mails: Sequence[Filed], target: str) -> None:
    """Lets the old ids of mails that were just moved stand for their new ones."""
    tracked = [Tracked.of(mail) for mail in sorted(mails, key=lambda mail: -mail.uid)]
    copies = _copies_in(client, target, tracked)
    for mail in tracked:
        if copy := next((c for c in copies if Tracked.of(c).digest == mail.digest), None):
            copies.remove(copy)
            mailbox.note_new_id(mail.id, copy.id)


def _elsewhere(client: IMAPClient, origin: str, mails: Sequence[Tracked]) -> list[Filed]:
    """Looks in every other folder, for mails that another program moved or we did before a stop."""
    folders = Folders(client)
    # Gmail's "All Mail" shows the other folders' mail again, so it counts only if they have none.
    others = [name for name in folders.every_name if name not in (origin, folders.all_mail)]
    copies = [copy for name in others for copy in _copies_in(client, name, mails)]
    seen = {Tracked.of(copy).digest for copy in copies}
    if folders.all_mail and (missing := [mail for mail in mails if mail.digest not in seen]):
        copies += _copies_in(client, folders.all_mail, missing)
    wanted = Counter(mail.digest for mail in mails)
    counted = Counter(Tracked.of(copy).digest for copy in copies)
    for mail in mails:
        if counted[mail.digest] < wanted[mail.digest]:
            raise NoSuchMail(mail.id)
        if counted[mail.digest] > wanted[mail.digest]:
            raise ToolError(f"The mail {mail.id} has moved, and has several copies. Search again.")
    return copies


def _copies_in(client: IMAPClient, folder: str, mails: Sequence[Tracked]) -> list[Filed]:
    """The mails in a folder that have the digest of one of these. The latest come first."""
    opened = Folders(client).open(folder)
    digests = {mail.digest for mail in mails}

    def among(uids: Sequence[int]) -> list[Filed]:
        heads = fetching.heads(client, opened, uids) if uids else []
        return [filed for filed in heads if Tracked.of(filed).digest in digests]

    copies = among(searching.newest(client, opened.total, ["UNDELETED"], LATEST))
    seen = {Tracked.of(copy).digest for copy in copies}
    missing = [mail.message_id for mail in mails if mail.message_id and mail.digest not in seen]
    if missing and opened.total > LATEST:
        keys = ["UNDELETED", *searching.in_any_header(["Message-ID"], missing)]
        copies += among(searching.newest(client, opened.total, keys, LATEST))
    return copies
