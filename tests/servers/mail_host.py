"""A Dovecot with a mailbox for each of many people, and a server that never answers."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from imapclient import IMAPClient

from tests.servers.dovecot import PASSWORD, Dovecot


class MailHost(Dovecot):
    """Apart from its users it has Dovecot's usual limits, such as 100 connections with TLS."""

    def __init__(self, root, users):
        super().__init__(root)
        self.users = users

    def url_of(self, user, tls=False, password=PASSWORD):
        scheme, port = ("imaps", self.tls_port) if tls else ("imap", self.port)
        return f"{scheme}://{user}:{password}@127.0.0.1:{port}"

    def deliver_to(self, user, raw):
        with IMAPClient("127.0.0.1", self.port, ssl=False, timeout=60) as client:
            client.login(user, PASSWORD)
            client.append("INBOX", raw)

    def _configure(self, owner):
        super()._configure(owner)
        with (self.root / "settings").open("a") as settings:
            settings.write(f"mail_location = maildir:{self.root}/mail-%u\n")
        lines = (f"{user}:{{PLAIN}}{PASSWORD}\n" for user in self.users)
        (self.root / "passwords").write_text("".join(lines))


@contextlib.contextmanager
def hosting(users):
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as root,
        contextlib.closing(MailHost(Path(root), users)) as host,
    ):
        host.start()
        yield host


class SilentServer:
    """Accepts connections and says nothing."""

    def __init__(self):
        self.callers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *failure):
        self._server.close()
        for caller in self.callers:
            caller.close()

    def _accept(self, _reader, writer):
        self.callers.append(writer)
