"""An upgrade or a restore keeps a copy of the store. /forget names it, and it expires."""

import contextlib
import shutil
import time

import pytest

from storage import Store, flags
from storage.engine import postgres, safety_copies, schema, sqlite
from tests import databases
from tests.world import until

LIFE = safety_copies.DAYS * 86400


async def test_forget_names_the_copies_until_they_expire(bot, member):
    upgraded = bot.home / "sayso.db.format-0001"
    folder = bot.home / f"{time.strftime(safety_copies.REPLACED)}abcd1234"
    folder.mkdir()
    (bot.home / "replaced-by-hand").mkdir()
    kept = [bot.home / n for n in ("sayso.db.format-0001.mine", "replaced-by-hand/sayso.db")]
    for file in (upgraded, folder / "sayso.db", folder / "sayso.db-wal", *kept):
        file.write_text("Old words")

    await safety_copies.expire(bot.app.store, bot.home)
    await member.uploads("note.txt", "Words")
    assert upgraded.name in (await member.says("/files delete all")).text
    question = await member.says("/forget")
    assert await member.taps(question, "Approve") == "This conversation is erased."
    assert upgraded.name in question.text
    assert folder.name in question.text

    bot.later = LIFE + 1
    await bot.start()
    await until(lambda: not upgraded.exists() and not folder.exists())
    assert all(file.exists() for file in kept)
    assert "copy" not in (await member.says("/forget")).text


async def test_replaced_settings_outlast_the_replaced_store(tmp_path):
    folder = tmp_path / "replaced-20200101-120000-abcd1234"
    folder.mkdir()
    for name in ("sayso.db", ".env"):
        (folder / name).touch()
    async with Store.open(f"sqlite:///{tmp_path}/sayso.db") as store:
        await store.read(lambda db: sqlite.keep_copy(db.connection, "0002"))
        await safety_copies.expire(store, tmp_path)
        left = await store.read(safety_copies.find, tmp_path)
    assert [file.name for file in folder.iterdir()] == [".env"]
    assert [copy.name for copy in left] == ["sayso.db.format-0002"]


async def test_a_schema_on_postgresql_expires(tmp_path):
    with databases.fresh("postgresql") as url:
        async with Store.open(url) as store:
            await store.write(lambda db: postgres.keep_copy(db.connection, "0002"))
            await safety_copies.expire(store, tmp_path)
            [copy] = await store.read(safety_copies.find, tmp_path)
            assert copy.name == "sayso_format_0002"
            store.clock = lambda: copy.expires_at
            await safety_copies.expire(store, tmp_path)
            assert await store.read(safety_copies.find, tmp_path) == []


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
async def test_a_copy_is_made_before_a_migration(tmp_path, monkeypatch, kind):
    with (
        contextlib.nullcontext(f"sqlite:///{tmp_path}/s.db")
        if kind == "sqlite"
        else databases.fresh(kind) as url
    ):
        async with Store.open(url) as store:
            await store.write(flags.put, "kept", 1)
        shutil.copytree(schema.SCRIPTS, tmp_path / "scripts")
        code = f'from alembic import op\nrevision, down_revision = "next", "{schema.HEAD}"\n'
        (tmp_path / "scripts/versions/next.py").write_text(
            code + 'def upgrade(): op.execute("delete from marks")'
        )
        copy = (
            f"sqlite:///{tmp_path}/s.db.format-{schema.HEAD}",
            f"sayso_format_{schema.HEAD}.marks",
        )
        monkeypatch.setattr(schema, "SCRIPTS", tmp_path / "scripts")
        monkeypatch.setattr(schema, "HEAD", "next")
        async with Store.open(url) as store:
            assert await store.read(flags.get, "kept") is None
        where, table = (copy[0], "marks") if kind == "sqlite" else (url, copy[1])
        assert databases.run(where, f"select name from {table} where name != 'backup'") == [
            ("kept",)
        ]
