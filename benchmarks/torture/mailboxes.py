"""People with mailboxes of their own, on a real Dovecot or on the stand-in for Graph."""

import asyncio
import re
from collections import Counter

from aiosmtpd.smtp import SMTP
from sqlalchemy import select

from benchmarks.torture.actor import Actor
from benchmarks.torture.chats import Talker
from benchmarks.torture.ledger import kind_of
from storage import tables
from storage.values import CallState, PassageKind
from tests.connected import connect
from tests.doubles.graph.contacts import Contacts
from tests.doubles.graph.logins import connect_person
from tests.doubles.graph.mail import Mail
from tests.doubles.graph.server import TOKEN, GraphServer
from tests.doubles.model import call, say
from tests.doubles.services import Mailbox
from tests.servers.dovecot import PASSWORD, letter


class Owner(Talker):
    """Searches a mailbox that holds a secret word, and sends through an account of their own."""

    kinds = ("search", *["mail"] * 5)  # A search has to start a worker, which takes long.

    def obey(self, order):
        if kind_of(order) == "search":
            return call("search_mail", text="password")
        return super().obey(order)

    def report(self, order, result):
        if kind_of(order) != "search":
            return super().report(order, result)
        if "interrupted too often" in result:  # Sayso gives a lookup up after five kills.
            return say(f"Answer {order} was given up")
        return say(" ".join([f"Answer {order} found", *re.findall(r"secret\d+", result)]))

    def secret_letter(self):
        self.secret = self.issue("secret")
        return letter(f"Your password is {self.secret}")

    def check(self, records):
        yield from super().check(records)
        text = self.person.reads
        for order in self.orders:
            if f"Answer {order} found {self.secret}" in text:
                self.figures["Searches that found the secret word"] += 1
            elif f"Answer {order} was given up" in text:
                self.figures["Searches given up after five kills"] += 1
            elif kind_of(order) == "search":
                yield f"{order} did not find the person's own mail"


class ImapOwner(Owner):
    async def set_up(self):
        host, smtp = self.trial.mail_host, Mailbox()
        self.trial.faults.spoil(smtp)
        self.sent_mail = smtp.mails
        port = await self.world.listen(lambda: SMTP(smtp, hostname="test"))
        host.deliver_to(self.mail_user, self.secret_letter())
        self.ledger.passwords.add(PASSWORD)
        await self.person.says("/help")
        await connect(
            self.person,
            self.mail_user,
            SAYSO_IMAP_URL=host.url_of(self.mail_user),
            SAYSO_SMTP_URL=f"smtp://127.0.0.1:{port}",
        )


class GraphOwner(Owner):
    """Graph can be asked whether a mail has left, so none that has may end as unknown."""

    async def set_up(self):
        self.server = GraphServer(hooks=[self.trial.faults.graph])
        mailbox = Mail(self.server)
        Contacts(self.server)  # A card looks its recipient up there.
        self.sent_mail = mailbox.sent
        self.server.url = await self.world.serve(self.server.app)
        mailbox.deliver(self.secret_letter())
        self.ledger.passwords.add(TOKEN)
        await self.person.says("/help")
        await connect_person(self.person, "work", self.server)

    def check(self, records):
        yield from super().check(records)
        went = {str(sent["Subject"]) for sent in self.sent_mail}
        self.figures["Graph: mails that went"] += len(went)
        for order in self.cards:
            if records.mails[order][0][0] == CallState.UNKNOWN:
                self.figures["Graph: unknown"] += 1
                if order in went:
                    yield f"{order} went, and was left as unknown"


class Watcher(Actor):
    """Gets mail all the time, and has watches on their own mailbox that must tell of each once."""

    pause = 2.0
    WORDS = ("invoice", "claim")

    async def set_up(self):
        self.letters, self.watches = [], {self.issue("watch"): word for word in self.WORDS}
        await self.person.says("/help")
        url = self.trial.mail_host.url_of(self.mail_user)
        await connect(self.person, self.mail_user, SAYSO_IMAP_URL=url)
        for order, word in self.watches.items():
            await self.person.says(f"For any {word}:\ndo {order}")

    def obey(self, order):
        return call("watch_mail", text=self.watches[order])

    async def act(self):
        self.letters.append(name := self.issue("letter"))
        raw = letter(f"{self.random.choice(self.WORDS)} {name}")
        await asyncio.to_thread(self.trial.mail_host.deliver_to, self.mail_user, raw)

    async def finish(self):
        async def has_heard_of_all():
            await self.look_back()
            return self.named.total() + self.counted >= len(self.letters)

        await self.trial.come_to_rest()
        if not await has_heard_of_all():
            self.world.later += 400  # A watch that has told too often may then tell again.
            await self.trial.console.start()
            await self.trial.eventually(has_heard_of_all)

    async def look_back(self):
        """Telegram may repeat a notice, so they are counted in the store."""
        passages, turns = tables.passages.c, tables.turns.c
        first_order = turns.text.endswith(f"do {next(iter(self.watches))}")
        own_chat = select(turns.conversation_id).where(first_order)
        own_turns = select(turns.id).where(turns.conversation_id.in_(own_chat.correlate(None)))
        query = select(passages.text).where(
            passages.kind == PassageKind.WATCHED, passages.turn_id.in_(own_turns)
        )
        notices = "\n".join(await self.world.app.store.read(lambda db: db.column(query)))
        self.named = Counter(re.findall(r"Subject: \w+ (letter\d+)", notices))
        self.counted = sum(map(int, re.findall(r"And (\d+) more", notices)))

    def check(self, records):
        self.figures["Watched mails"] += len(self.letters)
        told = self.named.total() + self.counted
        if told != len(self.letters) or self.named.total() > len(self.named):
            yield f"{len(self.letters)} mails came, and the watches told of {told}"
        if lost := self.named.keys() - set(self.ledger.names_in(self.person.reads)):
            yield f"the notices of {lost} were lost"


class AdminWatcher(Watcher):
    """An admin is there so that the ledger sees what admins are shown of other people's."""

    async def prepare(self):
        self.world.env["SAYSO_ADMINS"] += f",{self.person.id}"
