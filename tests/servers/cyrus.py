"""A real Cyrus on loopback: IMAP, CalDAV with its own scheduling, and CardDAV.

A test process starts one server, and each test gets a new user on it. The fixture `cyrus` is that
user's mailbox, and `cyrus_dav` is their calendars and address books. TEST_CYRUS_ROOT names the
folder into which Debian's packages were unpacked, as .ci/servers does it.
"""

import contextlib
import itertools
import os
import pwd
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import aiohttp
import pytest
from aiosmtpd.controller import Controller
from imapclient import IMAPClient
from yarl import URL

from tests.servers.ports import free_port, wait_until_free
from tests.servers.radicale import NEW_COLLECTION
from tools.connections.login import Login
from tools.support.http import Http

INSTALLED = Path(os.environ.get("TEST_CYRUS_ROOT", "/"))
PROGRAMS = INSTALLED / "usr/lib/cyrus/bin"
SET_PASSWORD = INSTALLED / "usr/sbin/saslpasswd2"
DOMAIN = "example.com"
PASSWORD = "cyrus-secret-7730"
START_SECONDS = 60

SETTINGS = """
servername: {domain}
configdirectory: {root}/state
defaultpartition: default
partition-default: {root}/mail
sievedir: {root}/sieve
allowplaintext: yes
sasl_mech_list: PLAIN
sasl_pwcheck_method: auxprop
sasl_auxprop_plugin: sasldb
sasl_sasldb_path: {root}/passwords
failedloginpause: 0
imapidlepoll: 1
autocreate_quota: 0
autocreate_inbox_folders: Sent | Drafts | Archive | Trash
xlist-sent: Sent
xlist-drafts: Drafts
xlist-archive: Archive
xlist-trash: Trash
httpmodules: caldav carddav
caldav_allowscheduling: on
calendar_user_address_set: {domain}
smtp_backend: host
smtp_host: 127.0.0.1:{smtp_port}
"""
SERVICES = """
START {{
  recover cmd="{programs}/ctl_cyrusdb -C {root}/settings -r"
}}
SERVICES {{
  imap cmd="{programs}/imapd -C {root}/settings" listen="127.0.0.1:{imap_port}" proto="tcp4"
  http cmd="{programs}/httpd -C {root}/settings" listen="127.0.0.1:{http_port}" proto="tcp4"
}}
"""


class Cyrus:
    """The server. `sent` holds the (recipients, content) of each mail that it sent to attendees."""

    def __init__(self, root):
        self.imap_port, self.http_port, self.smtp_port = free_port(), free_port(), free_port()
        self.sent = []
        self._root = root
        self._process = None
        self._numbers = itertools.count()
        # Cyrus refuses to run as root.
        self._owner = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self._configure()

    def add_user(self):
        """Make a user with an empty mailbox, and return their name."""
        name = f"user{next(self._numbers)}"
        command = [SET_PASSWORD, "-p", "-c", "-f", self._root / "passwords", "-u", DOMAIN, name]
        subprocess.run(command, input=PASSWORD, text=True, check=True, **self._as_owner())
        self.client(name).logout()  # The first login creates the folders.
        return name

    def client(self, user):
        """A logged-in IMAP client, for a `with` block."""
        client = IMAPClient("127.0.0.1", self.imap_port, ssl=False, timeout=60)
        client.login(user, PASSWORD)
        return client

    def start(self):
        """Start the server, unless it is running."""
        if self._process:
            return
        root = self._root
        command = [PROGRAMS / "master", "-C", root / "settings", "-M", root / "services"]
        with (root / "output").open("w") as output:
            self._process = subprocess.Popen(
                [*command, "-p", root / "pid"],
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self._as_owner(),
            )
        deadline = time.monotonic() + START_SECONDS
        address = ("127.0.0.1", self.http_port)  # The last one that it opens.
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(address):
                return
            time.sleep(0.02)
        self.stop()
        raise RuntimeError(f"Cyrus did not start: {(root / 'output').read_text()}")

    def stop(self):
        """Cut every connection. The data stays."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            for port in (self.imap_port, self.http_port):
                wait_until_free(port)

    async def handle_DATA(self, server, session, envelope):
        """Take a mail from Cyrus, as the handler of an aiosmtpd server."""
        self.sent.append((envelope.rcpt_tos, envelope.content))
        return "250 OK"

    def _configure(self):
        values = {
            "root": self._root,
            "programs": PROGRAMS,
            "domain": DOMAIN,
            "imap_port": self.imap_port,
            "http_port": self.http_port,
            "smtp_port": self.smtp_port,
        }
        (self._root / "settings").write_text(SETTINGS.format(**values))
        (self._root / "services").write_text(SERVICES.format(**values))
        for folder in ("state", "state/db", "state/socket", "mail", "sieve"):
            (self._root / folder).mkdir()
        for path in (self._root, *self._root.rglob("*")):
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _as_owner(self):
        """The arguments with which `subprocess` runs one of Cyrus's programs."""
        libraries = {str(one.parent) for one in INSTALLED.glob("usr/lib/*/libcyrus.so.*")}
        env = {"CYRUS_USER": self._owner.pw_name, "LD_LIBRARY_PATH": ":".join(libraries)}
        ids = {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []}
        return {"env": env, "cwd": self._root, **({} if os.getuid() else ids)}


class MailUser:
    """A user's mailbox, with the methods of `Dovecot` that the contract suite needs."""

    def __init__(self, server, name):
        self.name = name
        self._server = server

    def login(self):
        url = f"imap://{self.name}:{PASSWORD}@127.0.0.1:{self._server.imap_port}"
        return Login("SAYSO_IMAP_URL", URL(url))

    def deliver(self, raw, folder="INBOX", flags=(), at=None):
        with self._server.client(self.name) as client:
            if not client.folder_exists(folder):
                client.create_folder(folder)
            client.append(folder, raw, flags, at)

    def stop(self):
        """Stop the whole server. The next test starts it again."""
        self._server.stop()


class DavUser:
    """A user's calendars and address books, with the methods of Radicale's `User`."""

    def __init__(self, server, name, http):
        root = URL(f"http://{name}:{PASSWORD}@127.0.0.1:{server.http_port}/")
        self.login = Login("SAYSO_CALDAV_URL", root)
        self.http = http
        self.address = f"{name}@{DOMAIN}"
        self.sent = server.sent
        self._calendars = root / "dav/calendars/user" / name
        self._address_books = root / "dav/addressbooks/user" / name

    async def add_calendar(self, name):
        body = NEW_COLLECTION.format(name=name, kind="calendar", protocol="caldav")
        await _request("MKCOL", self._calendars / f"{name}/", body, "application/xml")

    async def add_address_book(self, name):
        body = NEW_COLLECTION.format(name=name, kind="addressbook", protocol="carddav")
        await _request("MKCOL", self._address_books / f"{name}/", body, "application/xml")

    async def put(self, path, *lines):
        """The collections `calendar` and `contacts` stand for those that Cyrus makes itself."""
        collection, name = path.split("/")
        if collection in ("calendar", "contacts"):
            collection = "Default"
        is_event = name.endswith(".ics")
        url = (self._calendars if is_event else self._address_books) / collection / name
        body = "".join(f"{line}\r\n" for line in lines)
        await _request("PUT", url, body, "text/calendar" if is_event else "text/vcard")


async def _request(method, url, body, content_type):
    headers = {"Content-Type": content_type}
    async with aiohttp.request(method, url, data=body.encode(), headers=headers) as response:
        assert response.status < 300, await response.text()


@pytest.fixture(scope="session")
def cyrus_server():
    needed = [PROGRAMS / "master", PROGRAMS / "imapd", PROGRAMS / "httpd", SET_PASSWORD]
    if not all(program.exists() for program in needed):
        pytest.skip("Cyrus is not installed (.ci/servers unpacks it, and sets TEST_CYRUS_ROOT)")
    with contextlib.ExitStack() as stack:
        # Directly under /tmp, since a socket's path must be short and open to Cyrus's user.
        root = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        server = Cyrus(Path(stack.enter_context(root)))
        relay = Controller(server, "127.0.0.1", server.smtp_port, server_hostname=DOMAIN)
        relay.start()
        stack.callback(relay.stop)
        stack.callback(server.stop)
        yield server


@pytest.fixture
def cyrus(cyrus_server):
    cyrus_server.start()
    cyrus_server.sent.clear()
    return MailUser(cyrus_server, cyrus_server.add_user())


@pytest.fixture
async def cyrus_dav(cyrus_server, cyrus):
    user = DavUser(cyrus_server, cyrus.name, Http())
    yield user
    await user.http.aclose()
