"""Replicas and TLS, on real servers of the tests' own."""

import contextlib
import gc
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pymysql
import pytest
import trustme

from tests import databases
from tests.servers.ports import free_port
from tests.tools.test_database_types import MOOD, POSTGRES_VALUES, row
from tools import ToolError

REFUSED = (psycopg.OperationalError, pymysql.OperationalError)


@pytest.fixture(scope="module")
def folder():
    """Holds a certificate for 127.0.0.1, its authority, and an unrelated authority."""
    with tempfile.TemporaryDirectory() as name:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(f"{name}/ca.pem")
        trustme.CA().cert_pem.write_to_path(f"{name}/other.pem")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(f"{name}/server.pem")
        Path(name, "server.pem").chmod(0o600)
        yield Path(name)


@pytest.fixture(scope="module")
def replica(folder):
    if not (programs := os.environ.get("TEST_POSTGRES_BIN")):
        pytest.skip("needs PostgreSQL's programs in TEST_POSTGRES_BIN")
    user = "postgres" if os.getuid() == 0 else None  # The server will not run as root.
    if user:
        shutil.chown(folder, user)
        shutil.chown(folder / "server.pem", user)

    def run(program, *arguments):
        subprocess.run([f"{programs}/{program}", *arguments], check=True, cwd=folder, user=user)

    def start(name):
        port, pem = free_port(), folder / "server.pem"
        options = f"-h 127.0.0.1 -p {port} -k '' -l --ssl_cert_file={pem} --ssl_key_file={pem}"
        run("pg_ctl", "start", "-D", name, "-l", f"{name}.log", "-o", f"{options} -F")
        stack.callback(run, "pg_ctl", "stop", "-D", name, "-m", "immediate")
        return f"postgresql://postgres@127.0.0.1:{port}/postgres"

    with contextlib.ExitStack() as stack:
        run("initdb", "-N", "-U", "postgres", "-E", "UTF8", "--no-locale", "primary")
        databases.run(primary := start("primary"), MOOD, "create schema shop")
        run("pg_basebackup", "-d", primary, "-D", "replica", "-R", "-N", "-c", "fast")
        yield start("replica")


@pytest.fixture(scope="module")
def mariadb(folder):
    if not shutil.which("mariadbd"):
        pytest.skip("needs mariadbd")
    common = ["--no-defaults", f"--datadir={folder}/maria", "--innodb-log-file-size=4M"]
    subprocess.run(["mariadb-install-db", *common, "--skip-test-db"], check=True)
    (folder / "maria" / "shop").mkdir()
    port, pem = free_port(), folder / "server.pem"
    options = "--user=root --skip-grant-tables"
    options += f" --bind-address=127.0.0.1 --port={port} --socket={folder}/maria/socket"
    options += f" --ssl-cert={pem} --ssl-key={pem}"
    with subprocess.Popen(["mariadbd", *common, *options.split()]) as server:
        url = f"mysql://root@127.0.0.1:{port}/shop"
        try:
            while server.poll() is None and not (folder / "maria" / "socket").exists():
                time.sleep(0.05)
            yield url
        finally:
            gc.collect()  # Closes the connections, which a worker leaves to the end of its process.
            server.kill()


def test_a_superuser_reads_a_replica_without_its_powers(replica):
    assert databases.run(replica, "select pg_is_in_recovery()") == [(True,)]
    assert row(replica, "current_user") == '"pg_read_all_data"'
    assert {sql: row(replica, sql) for sql in POSTGRES_VALUES} == POSTGRES_VALUES
    for sql in ("set_config('role', 'none', true)", "pg_read_file('PG_VERSION')"):
        with pytest.raises(ToolError, match="may not use"):
            row(replica, sql)


def test_other_clients_options_are_understood(replica):
    assert row(f"{replica}?schema=shop&pgbouncer=true", "current_schema") == '"shop"'


@pytest.mark.parametrize("server", ["replica", "mariadb"])
def test_tls_is_verified_as_the_url_asks(server, request, folder, monkeypatch):
    url = request.getfixturevalue(server)
    misnamed = url.replace("127.0.0.1", "localhost")
    ours, other = folder / "ca.pem", folder / "other.pem"
    for address in (
        f"{url}?ssl-mode=REQUIRED",
        f"{url}?sslmode=disable",
        f"{url}?sslMode=VERIFY_IDENTITY&ssl-ca={ours}",
        f"{misnamed}?ssl-mode=VERIFY_CA&ssl_ca={ours}",
        f'{url}?ssl={{"rejectUnauthorized":false}}',
    ):
        assert row(address, "1") == "1"
    for address in (
        f"{url}?ssl-mode=VERIFY_CA&ssl-ca={other}",
        f"{url}?sslmode=require&sslrootcert={other}",
        f"{misnamed}?ssl-mode=VERIFY_IDENTITY&ssl-ca={ours}",
        f"{url}?sslaccept=strict",
        f'{url}?ssl={{"rejectUnauthorized":true}}',
    ):
        with pytest.raises(REFUSED, match="certificate"):
            row(address, "1")
    with pytest.raises(ToolError, match="unknown value for ssl-mode"):
        row(f"{url}?ssl-mode=VERIFY", "1")
    monkeypatch.setenv("SSL_CERT_FILE", str(ours))
    assert row(f"{url}?sslmode=verify-full", "1") == "1"


@pytest.mark.parametrize("kind", ["postgresql", "mysql"])
def test_required_tls_never_falls_back_to_plain_text(kind):
    with databases.fresh(kind) as url, pytest.raises(REFUSED, match="SSL"):
        row(f"{url}?ssl-mode=REQUIRED", "1")
