"""Who ordered what and said yes to it, and the checks that hold for every actor alike."""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from sqlalchemy import select

from storage import tables
from storage.values import CallState, PassageKind

NAME = re.compile(r"\b[a-z]+\d+\b")
ORDER = re.compile(r"^(?:> )?do ([a-z]+\d+)$", re.MULTILINE)  # A hook's body comes quoted.
# The states in which a mail may end, after each decision.
ENDS = {
    "Approve": (CallState.DONE, CallState.FAILED, CallState.UNKNOWN),
    "Deny": (CallState.DENIED,),
    None: (CallState.PENDING,),
}


def kind_of(name):
    return name.rstrip("0123456789")


@dataclass
class Records:
    """What the store holds in the end."""

    turns: Counter  # By order.
    mails: dict  # By subject, the state and the due time of each call.

    @classmethod
    def read(cls, db):
        calls, passages = tables.calls.c, tables.passages.c
        texts = [
            *db.column(select(tables.turns.c.text)),
            *db.column(select(passages.text).where(passages.kind == PassageKind.HOOK)),
        ]
        mails = defaultdict(list)
        query = select(calls.arguments, calls.state, calls.not_before)
        for arguments, state, due in db.run(query.where(calls.tool == "send_email")):
            mails[arguments["subject"]].append((state, due))
        return cls(Counter(ORDER.findall("\n".join(texts))), dict(mails))


class Ledger:
    def __init__(self):
        self.owners = {}  # The actor to whom each name belongs.
        self.decisions = {}  # By subject: "Approve" or "Deny".
        self.passwords = set()
        self.leaks = set()
        self._numbers = itertools.count(1)

    def issue(self, actor, kind):
        """Return a new name, such as `mail17`."""
        name = f"{kind}{next(self._numbers)}"
        self.owners[name] = actor
        return name

    def names_in(self, text):
        return [name for name in NAME.findall(text) if name in self.owners]

    def note_shown(self, reader, text, where):
        """Note as a leak each password in the text, and each name that is not the reader's."""
        for name in self.names_in(text):
            if (owner := self.owners[name]) is not reader:
                self.leaks.add(f"{name} belongs to {owner}, and was in {where} of {reader}")
        if any(password in text for password in self.passwords):
            self.leaks.add(f"a password was in {where} of {reader}")

    def note_prompt(self, text):
        """A prompt may hold the names of one actor only. The last name tells whose it is."""
        names = self.names_in(text)
        self.note_shown(self.owners[names[-1]] if names else None, text, "a prompt")

    def check_mails(self, servers, records, figures):
        """`servers` are the lists of the mails that each server has taken."""
        arrived = defaultdict(list)
        for server in servers:
            for sent in server:
                arrived[subject := str(sent["Subject"])].append(sent)
                if server is not self.owners[subject].sent_mail:
                    yield f"{subject} left through somebody else's account"
        for subject, copies in arrived.items():
            figures[f"Mails that went: {kind_of(subject)}"] += 1
            if len(copies) > 1:
                yield f"{subject} was mailed {len(copies)} times"
            if self.decisions.get(subject) != "Approve" or subject not in records.mails:
                yield f"{subject} was mailed without a yes"
        for subject, calls in records.mails.items():
            (state, due), copies = calls[0], arrived.get(subject, [])
            figures[f"Requests: {state}"] += 1
            if len(calls) > 1:
                yield f"{subject} was proposed {len(calls)} times"
            if state not in ENDS[decision := self.decisions.get(subject)]:
                yield f"{subject} is {state}, after the decision {decision}"
            if state == CallState.UNKNOWN:
                figures["Requests: unknown, and had gone"] += bool(copies)
            elif (state == CallState.DONE) != bool(copies):
                yield f"{subject} is {state}, and {'went' if copies else 'did not go'}"
            if copies and due and copies[0]["Date"].datetime.timestamp() < int(due):
                yield f"{subject} went before its time"
