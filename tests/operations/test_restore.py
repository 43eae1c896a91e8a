"""`sayso backup --all` and `sayso restore`."""

import asyncio
import contextlib
import os
import sqlite3
import stat
import zipfile
from importlib import metadata

import pytest
from typer.testing import CliRunner

from bot.cli.main import cli
from bot.runtime import process
from storage import Store, StoreError
from storage.engine.schema import VERSION_TABLE
from tests import databases

pytestmark = pytest.mark.own_store
PARTS = {
    ".env": "OPENAI_MODEL=old\n",
    "plugins/a/b.py": "x = 1\n",
    "tokens/mcp/crm.json": "{}",
    "skills/quotes/SKILL.md": "Add 15%.",
}


def sayso(home, *arguments):
    before = dict(os.environ)
    os.environ["SAYSO_HOME"] = str(home)
    try:
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).output
    finally:
        os.environ.clear()
        os.environ.update(before)


def sql(file, statement):
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement).fetchall()


def content(home):
    files = (f for f in home.rglob("*") if f.is_file() and f.suffix != ".lock")
    return {file: file.read_bytes() for file in files}


@pytest.fixture
def home(tmp_path):
    async def make_store():
        async with Store.open(f"sqlite:///{home / 'sayso.db'}"):
            pass

    home = tmp_path / "home"
    for name, text in PARTS.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    asyncio.run(make_store())
    return home


@pytest.fixture
def archive(home, tmp_path):
    assert "holds secrets" in sayso(home, "backup", "--all", tmp_path / "all.zip")
    return tmp_path / "all.zip"


def test_a_whole_home_is_restored_privately_elsewhere(home, tmp_path):
    (home / "matrix").mkdir()
    with contextlib.closing(sqlite3.connect(home / "matrix/keys.db")) as in_use:
        in_use.executescript("PRAGMA journal_mode=WAL; CREATE TABLE keys AS SELECT 7")
        sayso(home, "backup", "--all", archive := tmp_path / "all.zip")
    sayso(new := tmp_path / "new", "restore", archive)
    assert {name: (new / name).read_text() for name in PARTS} == PARTS
    assert {stat.S_IMODE(file.stat().st_mode) for file in [archive, *content(new)]} == {0o600}
    assert sql(new / "matrix/keys.db", "SELECT * FROM keys") == [(7,)]
    assert sql(new / "sayso.db", "SELECT name FROM marks") == [("backup",)]


def test_what_is_replaced_is_kept(home, archive):
    (home / ".env").write_text("OPENAI_MODEL=new\n")
    said = sayso(home, "restore", archive)
    [kept] = home.glob("replaced-*")
    assert str(kept) in said
    assert (kept / ".env").read_text() == "OPENAI_MODEL=new\n"
    assert sql(kept / "sayso.db", "SELECT name FROM marks") == []
    assert (home / ".env").read_text() == PARTS[".env"]


def test_a_plain_copy_is_stamped_and_leaves_the_settings(home, tmp_path):
    (tmp_path / "copy.db").write_bytes((home / "sayso.db").read_bytes())
    sayso(home, "restore", tmp_path / "copy.db")
    assert sql(home / "sayso.db", "SELECT name FROM marks") == [("backup",)]
    assert (home / ".env").read_text() == PARTS[".env"]


def refused(home, file, words):
    before = content(home)
    with pytest.raises(StoreError, match=words):
        sayso(home, "restore", file)
    assert content(home) == before


@pytest.mark.parametrize("command", ["run", "chat"])
def test_nothing_is_restored_under_a_running_bot(home, archive, command):
    with process.alone(home / "sayso.db", command):
        refused(home, archive, "already using")


def test_an_archive_cannot_choose_where_its_files_go(home, archive, tmp_path):
    for name in ("../out", "plugins/../../../out", str(tmp_path / "out"), "other.txt"):
        (bad := tmp_path / "bad.zip").write_bytes(archive.read_bytes())
        with zipfile.ZipFile(bad, "a") as opened:
            opened.writestr(name, "x")
        refused(home, bad, "it holds")
    assert not (tmp_path / "out").exists()


def test_an_archive_cannot_choose_the_database(home, archive, tmp_path):
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("sayso.toml", f'database_url = "sqlite:///{tmp_path}/other.db"')
    refused(home, archive, "another database")


def test_a_damaged_or_newer_file_changes_nothing(home, archive, tmp_path):
    bad, store = tmp_path / "bad", (home / "sayso.db").read_bytes()
    for damaged in (b"", b"words", store[:9000], archive.read_bytes()[:-200]):
        bad.write_bytes(damaged)
        refused(home, bad, "not a sound backup|not restored")
    bad.write_bytes(store)
    sql(bad, f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    refused(home, bad, "newer Sayso")


def test_only_an_empty_postgresql_database_is_restored_into(archive, tmp_path, monkeypatch):
    with databases.fresh("postgresql") as url:
        monkeypatch.setenv("SAYSO_DATABASE_URL", url)
        sayso(new := tmp_path / "new", "restore", archive)
        assert databases.run(url, "SELECT name FROM marks") == [("backup",)]
        assert (new / ".env").read_text() == PARTS[".env"]
        refused(new, archive, "holds a store already")


def test_the_version(tmp_path):
    assert sayso(tmp_path, "--version") == f"sayso {metadata.version('sayso')}\n"
