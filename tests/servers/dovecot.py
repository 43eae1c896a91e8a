"""A real IMAP server on loopback, for the tests that ask for the fixture `dovecot`."""

import contextlib
import email.policy
import email.utils
import grp
import http.server
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import parse_qs

import pytest
import trustme
from imapclient import IMAPClient
from yarl import URL

from tests.servers.ports import free_port, release, wait_until_free
from tools.connections.login import Login

PROGRAM = shutil.which("dovecot", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
USER, PASSWORD = "office", "imap-secret-5521"
SPECIAL = {"Sent": "Sent", "Drafts": "Drafts", "Archive": "Archive", "Trash": "Trash"}

SETTINGS = """
protocols = imap
listen = 127.0.0.1
base_dir = {root}/run
state_dir = {root}/run
log_path = {root}/log
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
default_internal_user = {owner}
default_internal_group = {group}
default_login_user = {owner}
first_valid_uid = 1
mail_location = maildir:{root}/mail
mail_fsync = never
{extra}
userdb {{
  driver = static
  args = uid={owner} gid={group} home={root}
}}
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {root}/oauth2
}}
passdb {{
  driver = passwd-file
  mechanisms = plain
  args = {root}/passwords
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
namespace inbox {{
  inbox = yes
  {folders}
}}
"""


class Dovecot:
    """One account. To change `capabilities` or `special`, set them and call `restart`."""

    def __init__(self, root):
        self.root = root
        self.tokens = set()  # The access tokens that XOAUTH2 accepts.
        self.capabilities = ""  # If set, announced in place of the real ones.
        self.special = dict(SPECIAL)  # Each special use, and its folder's name.
        self.authority = root / "authority.pem"  # For SSL_CERT_FILE.
        self.port, self.tls_port = self._own_ports = free_port(), free_port()
        self._process = None
        self._token_server = _token_server(self.tokens)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        certificate = authority.issue_cert("127.0.0.1", "localhost")
        certificate.private_key_and_cert_chain_pem.write_to_path(root / "server.pem")

    def url(self, tls=False):
        scheme, port = ("imaps", self.tls_port) if tls else ("imap", self.port)
        return f"{scheme}://{USER}:{PASSWORD}@127.0.0.1:{port}"

    def login(self, tls=False, tokens=None):
        url = URL(self.url(tls))
        return Login("SAYSO_IMAP_URL", url.with_password(None) if tokens else url, tokens)

    def client(self):
        """A logged-in client, for a `with` block."""
        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=60)
        client.login(USER, PASSWORD)
        return client

    def deliver(self, raw, folder="INBOX", flags=(), at=None):
        with self.client() as client:
            if not client.folder_exists(folder):
                client.create_folder(folder)
            client.append(folder, raw, flags, at)

    def mails(self, folder="INBOX"):
        """Oldest first. Each has its `flags` as an attribute."""
        with self.client() as client:
            client.select_folder(folder, readonly=True)
            fetched = client.fetch(client.search(), ["FLAGS", "BODY.PEEK[]"])
        mails = []
        for data in fetched.values():
            mails.append(email.message_from_bytes(data[b"BODY[]"], policy=email.policy.default))
            mails[-1].flags = {flag.decode() for flag in data[b"FLAGS"]} - {r"\Recent"}
        return mails

    def subjects(self, folder="INBOX"):
        return [mail["Subject"] for mail in self.mails(folder)]

    def renumber(self):
        """Give the inbox a new UIDVALIDITY and number its mails from 1, as a migration does."""
        self.stop()
        for path in (self.root / "mail").glob("dovecot*"):
            if "index" in path.name or path.name == "dovecot-uidlist":
                path.unlink()
        self.start()

    def number_from(self, validity):
        """Give a new inbox this UIDVALIDITY. Left alone, Dovecot takes the present second."""
        (self.root / "mail").mkdir()
        (self.root / "mail" / "dovecot-uidlist").write_text(f"3 V{validity} N1\n")
        for path in (self.root / "mail", *(self.root / "mail").iterdir()):
            os.chown(path, self.root.stat().st_uid, self.root.stat().st_gid)

    def start(self):
        # A process that `stop` cut off may have left its lock, which Dovecot heeds for two minutes.
        for lock in self.root.rglob("dovecot*.lock"):
            lock.unlink()
        # Dovecot refuses to keep mail as root.
        owner = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self._configure(owner)
        ids = {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        with (self.root / "output").open("w") as output:
            self._process = subprocess.Popen(
                [PROGRAM, "-F", "-c", self.root / "settings"],
                stdout=output,
                stderr=output,
                start_new_session=True,
                **({} if os.getuid() else ids),
            )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError(f"Dovecot did not start: {(self.root / 'output').read_text()}")

    def stop(self):
        """Cuts every connection. The mail stays."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            (self.root / "run" / "master.pid").unlink(missing_ok=True)
            for port in (self.port, self.tls_port):
                wait_until_free(port)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        self._token_server.shutdown()
        self._token_server.server_close()
        for port in self._own_ports:
            release(port)

    def _configure(self, owner):
        folders = (
            f'mailbox "{name}" {{\n auto = create\n special_use = \\{use}\n}}'
            for use, name in self.special.items()
        )
        settings = SETTINGS.format(
            root=self.root,
            owner=owner.pw_name,
            group=grp.getgrgid(owner.pw_gid).gr_name,
            port=self.port,
            tls_port=self.tls_port,
            folders="\n".join(folders),
            extra=f"imap_capability = {self.capabilities}" if self.capabilities else "",
        )
        (self.root / "settings").write_text(settings, encoding="utf-8")
        (self.root / "passwords").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
        (self.root / "oauth2").write_text(
            f"introspection_url = http://127.0.0.1:{self._token_server.server_port}/\n"
            "introspection_mode = post\nusername_attribute = user\n"
        )
        for path in (self.root, *self.root.iterdir()):
            os.chown(path, owner.pw_uid, owner.pw_gid)


def _token_server(tokens):
    """Where Dovecot asks whose a token is."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            known = form.get("token", [""])[0] in tokens
            body = json.dumps({"user": USER} if known else {"error": "invalid_token"}).encode()
            self.send_response(200 if known else 401)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    return server


@contextlib.contextmanager
def running():
    # Directly under /tmp, since a socket's path must be short and open to Dovecot's user.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as root,
        contextlib.closing(Dovecot(Path(root))) as server,
    ):
        server.start()
        yield server


@pytest.fixture
def dovecot():
    if not PROGRAM:
        pytest.skip("Dovecot is not installed (on Debian: apt-get install dovecot-imapd)")
    version = subprocess.run([PROGRAM, "--version"], capture_output=True, text=True).stdout
    if not version.startswith("2.3."):
        pytest.skip(f"The settings here are for Dovecot 2.3, not {version.strip()}")
    with running() as server:
        yield server


def letter(subject, body="Hello.", sender="Kim Lee <kim@example.org>", files=(), **headers):
    """A well-formed mail. `files` maps names to bytes. In a header's name, _ stands for -."""
    mail = EmailMessage(email.policy.SMTP)
    headers = {
        "From": sender,
        "To": "office@example.com",
        "Subject": subject,
        "Date": email.utils.formatdate(),
        "Message_ID": email.utils.make_msgid(domain="example.org"),
    } | headers
    for name, value in headers.items():
        mail[name.replace("_", "-")] = value
    mail.set_content(body, "html" if body.startswith("<") else "plain", cte="quoted-printable")
    for name, content in dict(files).items():
        mail.add_attachment(content, "application", "octet-stream", filename=name)
    return mail.as_bytes()
