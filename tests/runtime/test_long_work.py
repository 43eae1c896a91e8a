"""Erasing, large files and pruning come in pieces, and may be cut off between any two."""

import asyncio
import io
import random

import pytest
from PIL import Image
from sqlalchemy import func, select
from sqlalchemy.util import await_

from bot.chat import file_quota
from storage import audit, blobs, erasure, files, retention, tables, work
from storage.engine.db import Lane
from tests.doubles.model import call, mail, never
from tests.world import until
from tools import File, Result, tool

TEXT = "".join(f"Zeile {n}: größer, xyzzy.\n" for n in range(400))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(blobs, "PIECE", 1000)
    monkeypatch.setattr(erasure, "TURNS_AT_ONCE", 2)


async def count(bot, table):
    return await bot.app.store.read(lambda db: db.value(select(func.count()).select_from(table)))


async def swept(bot):
    """Until the bot itself has swept every blob away."""
    async with asyncio.timeout(60):
        while await count(bot, tables.blobs):
            await asyncio.sleep(0.01)
    assert not await count(bot, tables.blob_pieces)


async def test_a_large_file_is_kept_in_pieces_and_comes_back_whole(bot, model, member, mails):
    await member.uploads("a.txt", TEXT)
    lengths = select(func.length(tables.blob_pieces.c.content))
    lengths = await bot.app.store.read(lambda db: db.column(lengths))
    assert max(lengths) == blobs.PIECE
    assert sum(lengths) == len(TEXT.encode())  # Its text is its content, which is kept once.
    assert await member.gets(call("read_file", name="a.txt")) == TEXT.strip()
    model.script(mail(attachments=["a.txt"]))
    card = await member.says("Mail it to kim@example.org")
    await member.taps(card, "Open")
    assert member.sees[-1].file == ("a.txt", TEXT.encode())
    await erasure.sweep(bot.app.store)
    await member.taps(card, "Approve")
    assert next(mails[0].iter_attachments()).get_payload(decode=True) == TEXT.encode()


async def test_a_large_table_can_be_queried(bot, member):
    await member.uploads("a.csv", "n\n" + "\n".join(map(str, range(1000))))
    assert "499500" in await member.gets(call("query_files", sql="select sum(n) from a"))


@pytest.mark.parametrize("content", [b"small", TEXT.encode()], ids=["small", "large"])
async def test_a_file_is_known_by_its_content(bot, member, content):
    await member.uploads("a.txt", content)
    assert await files.name_of(bot.app.store, 1, content) == "a.txt"
    assert await files.name_of(bot.app.store, 1, content[::-1]) is None


async def test_a_tool_s_file_is_written_once_to_be_sent_and_kept(world, member):
    made = Result(files=[File("a.bin", TEXT.encode())])
    world.tools = [tool(name="make", read_only=True)(lambda: made)]
    await world.start()
    await member.gets(call("make"))
    assert [message.file for message in member.sees if message.file] == [("a.bin", TEXT.encode())]
    await erasure.sweep(world.app.store)
    assert await count(world, tables.blobs) == 1
    await member.says("/files delete a.bin")
    await swept(world)


async def test_a_file_over_the_quota_leaves_no_pieces(bot, member, monkeypatch):
    monkeypatch.setattr(file_quota, "QUOTA", 100)
    await member.uploads("a.txt", TEXT)
    assert "Your files would take more" in member.reads
    await swept(bot)


async def test_an_export_is_written_in_pieces_which_go_once_it_is_sent(bot, member, monkeypatch):
    written, append = [], blobs._append
    monkeypatch.setattr(blobs, "_append", lambda *a: (written.append(a[2]), append(*a)))
    await member.says(TEXT[:2000].strip())
    content = (await member.says("/export")).file[1]
    assert TEXT[:2000].strip().encode() in content
    assert written == [content[:1000], content[1000:2000], content[2000:]]
    await swept(bot)


async def half_stored(bot):
    """What a kill leaves of a file that was being written."""
    blob = await bot.app.store.write(blobs._begin, 1, 2000)
    await bot.app.store.write(blobs._append, blob, b"xyzzy" * 200)
    return blob


async def test_a_half_stored_file_cannot_be_added_and_is_cleared_away(bot, member):
    await member.says("Hello")
    file = files.Ready("a.txt", await half_stored(bot))
    with pytest.raises(blobs.Gone):
        await bot.app.store.write(files.add, 1, file, member.id, 10**6)
    with pytest.raises(blobs.Gone):
        await blobs.read(bot.app.store, file.content)
    assert await bot.app.store.read(files.listing, 1) == {}
    await erasure.sweep(bot.app.store)
    assert await count(bot, tables.blob_pieces) == 1  # Another process may still be writing it.
    bot.later = blobs.HELD + 60
    await bot.start()
    await swept(bot)


async def test_forget_takes_a_half_stored_file_too(bot, member):
    await member.says("Hello")
    await half_stored(bot)
    await member.taps(await member.says("/forget"), "Approve")
    await swept(bot)


async def test_a_picture_that_is_too_large_for_a_prompt_is_converted(bot, member, monkeypatch):
    monkeypatch.setattr("tools.documents.pictures.LARGEST_PICTURE", 20_000)
    noise = Image.frombytes("RGB", (100, 100), random.Random(0).randbytes(30_000))
    noise.save(png := io.BytesIO(), "PNG")
    await member.says(
        document=member.file(png.getvalue(), file_name="a.png", mime_type="image/png")
    )
    assert "data:image/jpeg" in str(bot.model.last.body)
    assert "data:image/png" not in str(bot.model.last.body)
    assert await files.contents(bot.app.store, 1, ["a.png"]) == {"a.png": png.getvalue()}


async def test_a_forget_that_is_cut_off_hides_all_and_ends_after_a_restart(
    bot, model, member, monkeypatch
):
    for n in range(3):
        await member.says(f"Line {n}: xyzzy")
    for name in ("a.txt", "b.txt"):
        await member.uploads(name, TEXT)
    await member.gets(call("set_reminder", text="xyzzy", at="2090-01-01T08:00Z"))
    model.script(mail(subject="xyzzy"))
    card = await member.says("Mail Kim")
    approve = card.button("Approve")
    question = await member.says("/forget")
    with monkeypatch.context() as stuck:
        stuck.setattr(erasure, "sweep", lambda store, key: never())
        unfinished = work.unfinished
        stuck.setattr(work, "unfinished", lambda db: [j for j in unfinished(db) if j[0] != "sweep"])
        await bot.start()
        assert await member.taps(question, "Approve") == "This conversation is erased."
        assert await count(bot, tables.turns) and await count(bot, tables.files)
        assert await bot.app.store.read(unfinished) == [(Lane.SWEEP, 0)]
        before = len(member.sees)
        assert await member.taps(card, data=approve) == "That button no longer works."
        for command in ("/files", "/reminders", "/pending", "/undo"):
            await member.says(command)
        assert (await member.says("/export")).text == "There is nothing to export."
        assert "Nothing was found" in await member.gets(call("search_history", query="xyzzy"))
        assert "xyzzy" not in model.last.said_by("user")[0] + str(await bot.audited())
        assert not any("xyzzy" in m.text or ".txt" in m.text for m in member.sees[before:])
        assert not await count(bot, tables.reminders)
        await bot.kill()
    await bot.start()
    await bot.settled()
    await swept(bot)
    await bot.settled()
    assert await count(bot, tables.conversations) == 1  # The one that began after it.
    assert not await count(bot, tables.files)
    assert b"Line 2" not in bot.stored()


async def test_erasing_deletes_a_batch_at_a_time(bot, member, member2, monkeypatch):
    left, delete_some = [], erasure._delete_some

    def counting(db, conversation_id):
        delete_some(db, conversation_id)
        left.append(db.value(select(func.count()).where(tables.turns.c.conversation_id == 1)))

    monkeypatch.setattr(erasure, "_delete_some", counting)
    for n in range(4):
        await member.says(f"Line {n}")
    await member2.says("Mine stays")
    await member.taps(await member.says("/forget"), "Approve")
    assert left == [3, 1, 0]
    assert await count(bot, tables.turns) == 1


async def test_retention_prunes_a_batch_at_a_time(bot, model, member, monkeypatch):
    batches, prune_turns = [], retention._prune_turns
    monkeypatch.setattr(retention, "AT_ONCE", 2)
    monkeypatch.setattr(
        retention, "_prune_turns", lambda *a: batches.append(a[2:]) or prune_turns(*a)
    )
    for name in ("a.txt", "b.txt"):
        await member.uploads(name, TEXT)
    model.script(mail())
    await member.replies(await member.says("Mail Kim"), "/deny too rude")
    assert "too rude" in str(await bot.audited())
    bot.later = 31 * 86400
    await member.says("New words")
    await retention.prune(bot.app.store, 30)
    assert batches == [(1, 2), (3, 4), (5, 5)]
    assert await count(bot, tables.turns) == 1
    assert "too rude" not in str(await bot.audited())
    await swept(bot)


async def test_audit_reads_its_rows_a_batch_at_a_time(bot, admin, monkeypatch):
    sizes, rows = [], audit.rows
    monkeypatch.setattr(audit, "AT_ONCE", 5)
    monkeypatch.setattr(audit, "IDS_AT_ONCE", 4)
    monkeypatch.setattr(audit, "rows", lambda db, ids: sizes.append(len(ids)) or rows(db, ids))
    for _ in range(12):
        await bot.app.store.write(audit.add, "paused", None)
    name, content = (await admin.says("/audit all")).file
    assert (name, content[:2]) == ("audit.xlsx", b"PK")
    assert sizes == [5, 5, 2]


async def test_a_long_read_holds_up_no_other(bot):
    store, began, ended = bot.app.store, asyncio.Event(), asyncio.Event()

    def slow(db):
        began.set()
        await_(ended.wait())
        return "slow"

    reading = asyncio.create_task(store.read_long(slow))
    await until(began.is_set)
    assert await store.is_well(60)
    ended.set()
    assert await reading == "slow"
