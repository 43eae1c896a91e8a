"""Tells which mails have been answered.

A received mail is answered if it has the flag, or if the mailbox's owner has replied to it. A sent
mail is answered if somebody else has replied. Drafts, forwards and automatic mail are no replies.
Headers are compared here, since many servers cannot search for them.
"""

import re
from collections.abc import Sequence

from tools.builtin.mail import finder, senders
from tools.connections.mail_folders import INBOX, Folders, FolderUse
from tools.connections.mailbox import Mailbox, MailFlag, Page, Query, Summary

MOST_CHECKED = 300  # How many of the newest hits are checked for an answer.
MOST_REPLIES = 1000  # How many mails of each folder are looked at for replies.
MOST_REPLIES_FOR_MARKS = 100  # The same, for the marks of an ordinary search.
CLOCK_ERROR = 86400  # A reply may seem to be so many seconds older than its original.
FORWARD = re.compile(r"(?i)(fwd?|wg|rv|tr|转发|轉寄)\s*[:\uff1a]")


class Answers:
    """Looks for replies in one mailbox, whose owner writes from `address`."""

    def __init__(self, mailbox: Mailbox, folders: Folders, address: str) -> None:
        self._mailbox = mailbox
        self._folders = folders
        self._sent = folders.used_for(FolderUse.SENT)
        self._drafts = folders.used_for(FolderUse.DRAFTS)
        self._own = {senders.untagged(one) for one in (address, mailbox.user) if "@" in one}

    def is_outgoing(self, mail: Summary) -> bool:
        is_own = senders.untagged(mail.headers.sender_address) in self._own
        return mail.folder in (self._sent, self._drafts) or (is_own and mail.folder != INBOX)

    async def answered(self, mails: Sequence[Summary]) -> set[str]:
        """Return the ids of the mails that a quick look in the usual folders shows as answered."""
        names = [self._sent, self._folders.used_for(FolderUse.ARCHIVE)]
        if any(map(self.is_outgoing, mails)):
            names.append(INBOX)
        ids, _is_sure = await self._answered(mails, [*filter(None, names)], MOST_REPLIES_FOR_MARKS)
        return ids

    async def unanswered(
        self, query: Query, names: Sequence[str], limit: int, skip: int
    ) -> finder.Found:
        """Do what `finder.find` does, but keep only the mails that have no answer in any folder."""
        if len(names) > 1:  # The question is then what the owner has still to answer.
            aside = (self._sent, self._drafts, self._folders.used_for(FolderUse.JUNK))
            names = [n for n in names if n not in aside and not self._folders.is_trash(n)]
        hits, notes = await finder.find(self._mailbox, query, names, MOST_CHECKED)
        mails = [m for m in hits.mails if m.folder == self._sent or not self.is_outgoing(m)]
        answered, is_sure = await self._answered(mails, self._folders.names, MOST_REPLIES)
        waiting = [mail for mail in mails if mail.id not in answered]
        if hits.has_more:
            notes.append(f"I checked the newest {MOST_CHECKED}. Use `before` for older ones.")
        if not is_sure:
            notes.append(f"I looked for replies among each folder's last {MOST_REPLIES} mails.")
        end = skip + limit
        is_exact = hits.is_total_exact and not hits.has_more
        page = Page(waiting[skip:end], len(waiting) > end, hits.unreadable, len(waiting), is_exact)
        return finder.Found(page, notes)

    async def _answered(
        self, mails: Sequence[Summary], names: Sequence[str], most: int
    ) -> tuple[set[str], bool]:
        """Return the answered mails' ids, and whether every possible reply was looked at."""
        # On a sent mail, the flag shows only that its own writer has followed it up.
        ids = {m.id for m in mails if MailFlag.ANSWERED in m.flags and not self.is_outgoing(m)}
        if not (doubtful := [m for m in mails if m.id not in ids and m.headers.message_id]):
            return ids, True
        since = max(min(mail.arrived for mail in doubtful) - CLOCK_ERROR, 0)
        pages = {
            name: await self._mailbox.search(Query(name, since=since), most)
            for name in names
            if name != self._drafts
        }
        others = [mail for page in pages.values() for mail in page.mails]
        # A mail in Sent is the owner's, whichever address it is from and wherever a copy lies.
        sent = {mail.headers.message_id for mail in others if mail.folder == self._sent} - {""}
        named: dict[bool, set[str]] = {True: set(), False: set()}  # By whether the owner replied.
        for reply in filter(_may_be_a_reply, others):
            headers = reply.headers
            is_own = (
                self.is_outgoing(reply)
                or headers.message_id in sent
                or senders.untagged(headers.sender_address) in self._own
            )
            if is_own or not senders.is_automatic(headers):
                named[is_own].update(*map(headers.message_ids, ("In-Reply-To", "References")))
        ids |= {m.id for m in doubtful if m.headers.message_id in named[not self.is_outgoing(m)]}
        return ids, not any(page.has_more for page in pages.values())


def _may_be_a_reply(mail: Summary) -> bool:
    return not FORWARD.match(mail.headers.subject)
