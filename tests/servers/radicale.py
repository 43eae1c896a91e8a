"""A real CalDAV and CardDAV server on loopback. Import both fixtures to use `radicale`."""

import contextlib
import importlib.util
import itertools
import socket
import subprocess
import sys
import time

import aiohttp
import pytest
from yarl import URL

from tests.servers.ports import free_port
from tools.connections.login import Login
from tools.support.http import Http

PASSWORD = "dav/secret-0123456789"
MOST_USERS = 500
START_SECONDS = 60
NEW_COLLECTION = """<mkcol xmlns="DAV:"><set><prop><displayname>{name}</displayname>
<resourcetype><collection/><{kind} xmlns="urn:ietf:params:xml:ns:{protocol}"/></resourcetype>
</prop></set></mkcol>"""


class User:
    """A user of the server. The fixture starts each with the collections `calendar` and `contacts`."""

    def __init__(self, root, folder, user, http):
        self.url = str(root.with_user(user).with_password(PASSWORD))
        self.login = Login("SAYSO_CALDAV_URL", URL(self.url))
        self.http = http
        self._home = URL(self.url) / user
        self._folder = folder / "collection-root" / user

    async def request(self, method, path, body=""):
        url = self._home / path
        async with aiohttp.request(method, url, data=body.encode()) as response:
            assert response.status < 300, await response.text()

    async def add_calendar(self, name):
        body = NEW_COLLECTION.format(name=name, kind="calendar", protocol="caldav")
        await self.request("MKCOL", f"{name}/", body)

    async def add_address_book(self, name):
        body = NEW_COLLECTION.format(name=name, kind="addressbook", protocol="carddav")
        await self.request("MKCOL", f"{name}/", body)

    async def put(self, path, *lines):
        await self.request("PUT", path, "".join(f"{line}\r\n" for line in lines))

    def stored(self, collection):
        """The text of each file, with its long lines unfolded."""
        files = sorted((self._folder / collection).glob("[!.]*"))
        return [file.read_text().replace("\n ", "") for file in files]


@pytest.fixture(scope="session")
def radicale_server(tmp_path_factory):
    if not importlib.util.find_spec("radicale"):
        pytest.skip("Radicale is not installed")
    with running(folder := tmp_path_factory.mktemp("radicale")) as root:
        yield root, folder, itertools.count()


@contextlib.contextmanager
def running(folder):
    """Yields the server's root. Its users are user0, user1 and so on."""
    (folder / "users").write_text("".join(f"user{n}:{PASSWORD}\n" for n in range(MOST_USERS)))
    port = free_port()
    options = {
        "server-hosts": f"127.0.0.1:{port}",
        "auth-type": "htpasswd",
        "auth-htpasswd-filename": folder / "users",
        "auth-htpasswd-encryption": "plain",
        "auth-delay": 0,
        "storage-filesystem-folder": folder,
        "storage-filesystem-fsync": False,
        "logging-level": "warning",
    }
    command = [sys.executable, "-I", "-m", "radicale", "--config", ""]
    command += [f"--{name}={value}" for name, value in options.items()]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            if not _listens(port, process):
                pytest.skip(f"Radicale did not start: {(folder / 'log').read_text()[-300:]}")
            yield URL(f"http://127.0.0.1:{port}/")
        finally:
            process.kill()


@pytest.fixture
async def radicale(radicale_server):
    root, folder, numbers = radicale_server
    user = User(root, folder, f"user{next(numbers)}", Http())
    await user.add_calendar("calendar")
    await user.add_address_book("contacts")
    yield user
    await user.http.aclose()


def _listens(port, process):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.05)
    return False
