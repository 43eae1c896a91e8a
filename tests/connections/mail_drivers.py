"""A driver for each mail back end, through which the contract suite plays the outside world.

To add a back end, write a fixture that yields an object like `ImapDriver`, and add the fixture's
name to `DRIVERS`. Its mailbox has folders for sent mail, drafts, the archive and the trash.
"""

import dataclasses

import pytest
from yarl import URL

from tests.doubles.graph.contacts import Contacts
from tests.doubles.graph.mail import Mail
from tests.doubles.graph.server import GraphServer
from tools.connections.graph import client as graph_client
from tools.connections.graph import mailbox as graph_mailbox
from tools.connections.graph import sender as graph_sender
from tools.connections.imap import mailbox as imap
from tools.connections.login import Login
from tools.connections.smtp import SmtpSender
from tools.support.http import Http

DRIVERS = ["imap_driver", "bare_imap_driver", "cyrus_imap_driver", "graph_driver"]


class ImapDriver:
    """An account on Dovecot or Cyrus, with an SMTP server beside it."""

    def __init__(self, account, smtp_server, smtp_url):
        self._account = account
        self._smtp_server = smtp_server
        self._smtp_login = Login("SAYSO_SMTP_URL", URL(smtp_url))

    def mailbox(self, wrong_password=False):
        """Make a new `Mailbox` for the same login, as a restart does."""
        login = self._account.login()
        url = login.url.with_password("wrong") if wrong_password else login.url
        return imap.ImapMailbox(Login(login.setting, url))

    def sender(self):
        """Make the `MailSender` that belongs to the mailbox."""
        return SmtpSender(self._smtp_login, self.mailbox())

    async def deliver(self, raw, folder="INBOX", at=None):
        """Put an unread mail in a folder, which is created if need be."""
        self._account.deliver(raw, folder, at=at)

    async def stop(self):
        """Make the mailbox's server unreachable."""
        self._account.stop()

    def sent(self):
        """List the mails that have left. Each has its envelope's `recipients` as an attribute."""
        return self._smtp_server.mails


@pytest.fixture
def quick_imap(monkeypatch):
    monkeypatch.setattr(imap, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(imap, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(imap, "CHANGES_PAGE", 2)


@pytest.fixture
def imap_driver(dovecot, world, quick_imap):
    return ImapDriver(dovecot, world.mailbox, world.env["SAYSO_SMTP_URL"])


@pytest.fixture
def bare_imap_driver(dovecot, imap_driver):
    """The server has no IDLE, MOVE or UIDPLUS."""
    dovecot.capabilities = "IMAP4rev1"
    dovecot.restart()
    return imap_driver


@pytest.fixture
def cyrus_imap_driver(cyrus, world, quick_imap):
    return ImapDriver(cyrus, world.mailbox, world.env["SAYSO_SMTP_URL"])


class GraphDriver:
    """A mailbox on the stand-in for Microsoft Graph."""

    def __init__(self, server, mail, http):
        self.server, self.mail, self._http = server, mail, http

    def graph(self, mailbox=""):
        return graph_client.Graph(self.server.login(mailbox=mailbox), self._http)

    def mailbox(self, wrong_password=False):
        server = dataclasses.replace(self.server, tokens={}) if wrong_password else self.server
        return graph_mailbox.GraphMailbox(graph_client.Graph(server.login(), self._http))

    def sender(self):
        return graph_sender.GraphSender(self.graph())

    async def deliver(self, raw, folder="INBOX", at=None):
        self.mail.deliver(raw, folder, at)

    async def stop(self):
        async def hang_up(request, handler):
            request.transport.abort()
            return await handler(request)

        self.server.hooks.append(hang_up)

    def sent(self):
        return self.mail.sent


@pytest.fixture
async def graph_driver(world, monkeypatch):
    monkeypatch.setattr(graph_mailbox, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(graph_mailbox, "CHANGES_PAGE", 2)
    monkeypatch.setattr(graph_sender, "SETTLING_PAUSES", [0.01])
    server, http = GraphServer(), Http()
    mail = Mail(server)
    Contacts(server)
    server.url = await world.serve(server.app)
    yield GraphDriver(server, mail, http)
    await http.aclose()
