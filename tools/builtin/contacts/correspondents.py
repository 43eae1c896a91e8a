"""Finds people in the headers of a mailbox's mail. Anybody can put a name there."""

from tools.builtin.mail import finder
from tools.connections.mail_folders import INBOX, FolderUse
from tools.connections.mailbox import Mailbox, Query
from tools.support.text import fold

MOST_MAILS = 20  # For each search.
MOST_PEOPLE = 5
WRITTEN_TO = "The mailbox, as a recipient of sent mail. This is no saved contact."
HEARD_FROM = "The mailbox, as a sender. This is no saved contact, and anybody can claim a name."


async def find(mailbox: Mailbox, name: str, known: set[str]) -> list[dict[str, object]]:
    """Describe people with this name whose addresses are not `known`. Recipients come first."""
    if not (words := name.split()):
        return []
    folders = await mailbox.folders()
    term = max(words, key=len)  # A header may have the name's words in another order.
    sent, archive = map(folders.used_for, (FolderUse.SENT, FolderUse.ARCHIVE))
    searches = [
        (Query(to=term), [sent], ("To", "Cc"), WRITTEN_TO),
        (Query(sender=term), [INBOX, archive], ("From",), HEARD_FROM),
    ]
    people: dict[str, dict[str, object]] = {}
    for query, places, headers, source in searches:
        found = await finder.find(mailbox, query, [*filter(None, places)], MOST_MAILS)
        named = (p for m in found.page.mails for h in headers for p in m.headers.addresses(h))
        for shown, address in named:
            is_meant = all(fold(word) in fold(f"{shown} {address}") for word in words)
            if is_meant and address.casefold() not in known:
                entry = {"name": shown[:80], "emails": [address[:250]], "found_in": source}
                people.setdefault(address.casefold(), dict(entry))
    return list(people.values())[:MOST_PEOPLE]
