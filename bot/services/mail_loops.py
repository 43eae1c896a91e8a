"""Tells when a watch and a robot keep answering each other, with no person to stop them."""

import hashlib
import re
from collections import Counter

from storage import Db, quotas, watches
from storage.reminders import Reminder
from tools.builtin.mail.arrivals import Arrival, Correspondent
from tools.builtin.mail.senders import untagged
from tools.interface import Arguments

HOUR, DAY = 3600, 86400
MOST_ANSWERS = {HOUR: 5, DAY: 10}  # To one address, without a yes, within so many seconds.


def would_continue_one(db: Db, watch: Reminder, mail: Arrival) -> bool:
    """Whether the watch has already answered this mail's sender as often as it may unasked.

    Call it once for each mail, since it also counts how often the sender has written.
    """
    correspondent = mail.correspondent
    name = hashlib.sha256(f"{watch.id} {correspondent.address}".encode()).hexdigest()[:16]
    keeps_writing = not quotas.take(db, f"watch sender {name}", DAY, MOST_ANSWERS[HOUR])
    sent = watches.unasked_calls(db, watch, "send_email", since=db.now - DAY)
    for seconds, most in MOST_ANSWERS.items():
        answers: Counter[str] = Counter()
        for arguments in (arguments for at, arguments in sent if at > db.now - seconds):
            to = {untagged(address) for address in arguments["to"]}
            copied = {untagged(a) for key in ("cc", "bcc") for a in arguments.get(key, ())}
            answered = (to | copied) & {correspondent.address, *correspondent.reply_addresses}
            if keeps_writing:
                answered |= {a for a in to if _may_speak_for(a, correspondent, mail, arguments)}
            answers.update(answered)
        if any(count >= most for count in answers.values()):
            return True
    return False


def _may_speak_for(address: str, sender: Correspondent, mail: Arrival, sent: Arguments) -> bool:
    """Whether a sender seems to be the robot behind another address, to which `sent` went.

    Otherwise the watch only passes that sender's mail on to somebody else, which is no loop.
    """
    subject = re.escape(sent["subject"].strip())
    if sender.answers_sayso or (subject and re.search(rf"(?i)\bre:.*{subject}", mail.subject)):
        return True
    if sent.get("forward"):
        return False
    theirs, written_to = ("." + one.rpartition("@")[2] for one in (sender.address, address))
    is_one_firm = theirs.endswith(written_to) or written_to.endswith(theirs)
    return bool(sent.get("reply_to")) or (is_one_firm and not sender.is_colleague)
