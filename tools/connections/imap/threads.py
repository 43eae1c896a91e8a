"""Finds the other mails of a thread."""

from collections.abc import Callable, Iterable, Sequence

from tools.connections.imap import fetch, search
from tools.connections.imap.search_checks import UNRELIABLE
from tools.connections.imap.session import Session, uid_in
from tools.connections.mail_folders import INBOX, FolderUse
from tools.connections.mailbox import LONGEST_THREAD, SearchUnsupported, Summary, ThreadIncomplete
from tools.documents.mail import Mail

THREAD_HEADERS = ("Message-ID", "In-Reply-To", "References")
MOST_ROUNDS = 6  # Searches for a thread. One is enough if its mails have References headers.
MOST_SCANNED = 200  # How many of a folder's mails are looked at if the server cannot search.


def thread(session: Session, start: Summary) -> list[Summary]:
    """Do what `Mailbox.thread` describes."""
    sent, archive = map(session.folders.used_for, (FolderUse.SENT, FolderUse.ARCHIVE))
    places = [name for name in dict.fromkeys([start.folder, INBOX, sent, archive]) if name]
    if session.client.has_capability(search.GMAIL):
        return _in_order(start, _gmail_thread(session, start, places))
    try:
        return _follow(start, lambda ids: _search(session, start, places, ids))
    except SearchUnsupported:
        return _scan(session, start, places)


def _gmail_thread(session: Session, start: Summary, places: Sequence[str]) -> list[Summary]:
    """Gmail numbers its threads, so one search in each folder is enough."""
    session.open(start.folder)
    uid = uid_in(start.id)
    number = session.client.fetch([uid], ["X-GM-THRID"]).get(uid, {}).get(b"X-GM-THRID")
    keys = ["UNDELETED", "X-GM-THRID", number]
    return [mail for name in places for mail in _found_in(session, name, keys)] if number else []


def _found_in(session: Session, name: str, keys: Sequence[object]) -> Sequence[Summary]:
    folder = session.open(name)
    uids = search.newest(session.client, folder.total, keys, LONGEST_THREAD)
    return fetch.summaries(session, folder, uids)


def _search(session: Session, start: Summary, places: list[str], ids: list[str]) -> list[Summary]:
    """Have the server find the mails that name one of the Message-IDs, and check its answer."""
    keys = ["UNDELETED", *search.in_any_header(THREAD_HEADERS, ids)]
    found = [mail for name in places for mail in _found_in(session, name, keys)]
    has_missed_start = not found and _names_any(start, ids)
    if has_missed_start or not all(_names_any(mail, ids) for mail in found):
        raise SearchUnsupported(UNRELIABLE)
    return found


def _scan(session: Session, start: Summary, places: Sequence[str]) -> list[Summary]:
    """Look for the thread among the latest mails of each folder."""
    recent: list[Summary] = []
    is_complete = True
    for name in places:
        folder = session.open(name)
        recent += fetch.latest(session, folder, MOST_SCANNED)
        is_complete = is_complete and folder.total <= MOST_SCANNED
    mails = _follow(start, lambda ids: [mail for mail in recent if _names_any(mail, ids)])
    if not is_complete:
        raise ThreadIncomplete(mails)
    return mails


def _follow(start: Summary, naming: Callable[[list[str]], list[Summary]]) -> list[Summary]:
    """Follow the references to and from a mail, and then those of each mail that is found."""
    found = {_same_mail_key(start): start}
    searched: set[str] = set()
    for _round in range(MOST_ROUNDS):
        known = dict.fromkeys(id for mail in found.values() for id in _relatives(mail.headers))
        wanted = [id for id in known if id not in searched][:LONGEST_THREAD]
        if not wanted or len(found) >= LONGEST_THREAD:
            break
        searched.update(wanted)
        for mail in naming(wanted):
            found.setdefault(_same_mail_key(mail), mail)
    return _in_order(start, found.values())


def _in_order(start: Summary, mails: Iterable[Summary]) -> list[Summary]:
    """List `start` and the latest of the others, each once and oldest first."""
    unique = {_same_mail_key(start): start}
    for mail in mails:
        unique.setdefault(_same_mail_key(mail), mail)
    others = sorted((mail for mail in unique.values() if mail is not start), key=_place_in_thread)
    return sorted([start, *others[-(LONGEST_THREAD - 1) :]], key=_place_in_thread)


def _names_any(mail: Summary, ids: Sequence[str]) -> bool:
    named = {id.casefold() for name in THREAD_HEADERS for id in mail.headers.message_ids(name)}
    return any(id.casefold() in named for id in ids)


def _same_mail_key(mail: Summary) -> tuple[str, int]:
    """Gmail shows one mail in several folders. Its size tells it from others with its id."""
    return mail.headers.message_id or mail.id, mail.size


def _place_in_thread(mail: Summary) -> tuple[float, int]:
    return mail.arrived, sum(len(mail.headers.message_ids(name)) for name in THREAD_HEADERS)


def _relatives(headers: Mail) -> list[str]:
    """Return the Message-IDs of a mail, of its parent and of its thread's first mail."""
    earlier = headers.message_ids("References")
    parent = headers.message_ids("In-Reply-To")[:1]
    own = headers.message_ids("Message-ID")[:1]
    return [*earlier[:1], *earlier[-1:], *parent, *own]
