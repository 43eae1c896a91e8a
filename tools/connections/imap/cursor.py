"""The IMAP back end's cursor, which tells new mail in the inbox from old mail."""

import hashlib
import json
import time
from typing import NamedTuple

from tools.connections.mailbox import Summary

MOST_KNOWN = 100  # How many mails a cursor can recognise under other UIDs.


class Cursor(NamedTuple):
    """How far somebody has read the inbox. Watches store it as a JSON list.

    A high UID does not prove that a mail is new: an old mail gets one when it is moved back to the
    inbox, or when the server renumbers it. So the cursor also remembers the latest mails.
    """

    numbering: str  # Names the login and the UIDVALIDITY under which `uid` holds.
    uid: int  # The last UID that was read.
    since: float  # Mail that arrived before this time is old.
    known: dict[str, float]  # The digest and the arrival time of each later mail that was read.

    @classmethod
    def load(cls, stored: str) -> "Cursor":
        return cls(*json.loads(stored))

    def stored(self) -> str:
        return json.dumps(self)

    def is_new(self, mail: Summary, numbering: str) -> bool:
        """Tell whether a mail whose UID has not been read is really new."""
        # After a renumbering every mail is read again, including the one that set `since`.
        if mail.arrived == self.since and numbering != self.numbering:
            return False
        return mail.arrived >= self.since and _digest(mail) not in self.known

    def knowing(self, mail: Summary) -> "Cursor":
        """Remember one more mail. The oldest makes room, and is then told by its time alone."""
        known = self.known | {_digest(mail): mail.arrived}
        since = self.since
        if len(known) > MOST_KNOWN:
            oldest_arrival = known.pop(min(known, key=known.__getitem__))
            since = max(since, min(oldest_arrival, time.time()))
        return self._replace(since=since, known=known)


def _digest(mail: Summary) -> str:
    unchanging = [mail.arrived, *map(mail.headers.header, ("Message-ID", "From", "Subject"))]
    return hashlib.sha256(ascii(unchanging).encode()).hexdigest()[:16]
