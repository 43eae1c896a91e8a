"""The Library page: reading and searching for members, and changes for admins."""

import asyncio

import pytest

from bot.console.pages import library as page
from bot.runtime import indexer
from bot.services import library as service
from storage import library, tables
from tests import samples
from tests.console.test_schedules import always, schedule
from tests.console.visitors import PHONE
from tests.tools import test_lists
from tests.tools.test_library import HANDBOOK, add, changes, found, put, rows_in
from tests.world import GROUP, KEY, until
from tools.builtin.library.terms import marked


async def upload(console, client, *files):
    await client.submit("/library", "upload", files=list(files))
    await console.world.settled()
    return await client.get("/library")


async def test_an_admin_uploads_and_a_member_finds_reads_and_downloads(
    console, admin, member, monkeypatch
):
    monkeypatch.setattr(page, "PASSAGES", 1)
    monkeypatch.setattr(library, "PIECE", 100)
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    assert "Once an admin has added" in (await mia.get("/library")).text
    lease, handbook = samples.pdf("The rent is 900"), HANDBOOK + " <i>Mind</i> it."
    files = ("Руководство.md", handbook.encode()), ("lease.pdf", lease), ("bad.pdf", b"%PDF-1.4 x")
    shown = await upload(console, ada, *files)
    assert "lease.pdf 1 kB 1 page" in shown.text
    assert "I cannot read it." in shown.words("//*[@id='document-3']")
    assert "lease.pdf" in (await member.says("/library")).text

    assert "lease.pdf page 1 The rent is 900" in (await mia.get("/library/search?q=rent")).text
    hits = await mia.get("/library/search?q=gates")
    assert hits.words("//article/h2") == "Руководство.md Parking"
    assert hits.words("//mark") == "gate"
    text = await mia.get(hits.find("//article//a/@href")[0])
    assert text.words("//article") == "Parking Use gate 5. <i>Mind</i> it."
    before = await mia.get(text.find("//a[@rel='prev']/@href")[0])
    assert before.words("//article") == "Handbook / Holidays Everybody has 28 days."
    file = await mia.get("/library/documents/2/file")
    assert file.body == lease and file.headers["Content-Disposition"].startswith("attachment")
    assert "Nothing was found" in (await mia.get("/library/search?q=zebra")).text
    for missing in ("3", "3/file", "99", "x", "1?part=9"):
        assert (await mia.get(f"/library/documents/{missing}")).status == 404

    assert not (await mia.get("/library")).find("//main//form[@method='post']")
    for action in ("upload", "replace", "remove"):
        assert (await mia.post(f"/library/{action}", id=1)).status == 403


async def test_replacing_and_removing_leave_nothing_behind(console, admin, monkeypatch):
    world, ada = console.world, await console.sign_in(admin)
    await add(admin, "a.txt", "Oak costs 10.")
    assert (await ada.get("/library/documents/1/file")).body == b"Oak costs 10."
    wrong = await ada.submit("/library/documents/1", "replace", files=("b.pdf", b"x"))
    assert wrong.problem == "Choose a file of the same type as a.txt."
    await ada.submit("/library/documents/1", "replace", files=("b.TXT", b"Oak costs 20."))
    await world.settled()
    await ada.submit(await upload(console, ada, ("a.txt", b"")), "remove-3")
    assert await found(world, "oak") == ["Oak costs 20."]

    twice = await ada.submit("/library", "upload", files=[("c.txt", b"1"), ("c.txt", b"2")])
    assert twice.problem == "Two of the files are named c.txt. Rename one."
    assert (await ada.submit("/library", "upload")).problem == "Choose a file first."
    monkeypatch.setattr(service, "LARGEST_FILE", 1 << 20)
    large = await ada.submit("/library", "upload", files=[("d.txt", b"x" * (1 + (1 << 20)))])
    assert "d.txt for the library. It is larger than 1 MB." in large.problem

    assert (await ada.submit("/library/documents/2", "remove-2")).notice == "Deleted: a.txt"
    await world.settled()
    events = "document added", "document replaced", "document removed"
    assert await changes(world) == [(event, "a.txt", admin.id) for event in events]
    assert await rows_in(world, tables.library_originals) == 0


async def test_a_secret_is_not_downloaded_and_a_rule_closes_the_library(
    unstarted_console, admin, member
):
    console, world = unstarted_console, unstarted_console.world
    put(world, "hr/plain.txt", "Oak costs 10.")
    await console.start()
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    await upload(console, ada, ("keys.txt", f"The key is {KEY}".encode()))
    assert "The key is [hidden]" in (await mia.get("/library/documents/2")).text
    assert (await mia.get("/library/documents/2/file")).status == 404
    assert await rows_in(world, tables.library_originals) == 1
    assert (await mia.get("/library/documents/1/file")).body == b"Oak costs 10."

    (world.home / "sayso.toml").write_text('[[rules]]\ntool = "search_library"\ndecide = "never"')
    await console.start()
    assert "plain.txt" not in (await mia.get("/library")).html
    assert "plain.txt" in (await ada.get("/library")).text
    for client in (ada, mia):
        for path in ("search?q=oak", "documents/1", "documents/1/file"):
            answer = await client.get(f"/library/{path}")
            assert "A rule keeps the library from you" in answer.text and "costs" not in answer.html


@pytest.mark.parametrize("is_cut_anew", [False, True])
async def test_progress_is_live_and_an_upload_outlasts_a_kill(
    console, admin, monkeypatch, is_cut_anew
):
    world, ada = console.world, await console.sign_in(admin)
    store_passages, go_on = indexer.Indexer._store_passages, asyncio.Semaphore(0)
    held = []

    async def one_at_a_time(self, document, start, part):
        held.append(start)
        await go_on.acquire()
        return await store_passages(self, document, start, part)

    monkeypatch.setattr(indexer, "PASSAGES_PER_JOB", 1)
    monkeypatch.setattr(indexer.Indexer, "_store_passages", one_at_a_time)
    await ada.submit("/library", "upload", files=("a.md", HANDBOOK.encode()))
    await until(lambda: held)
    async with ada.events("/library") as next_event:
        go_on.release()
        assert await next_event() == "changed"
    await until(lambda: held == [0, 1])
    assert "Being read: 50%" in (await ada.get("/library")).text

    if is_cut_anew:  # As when a newer Sayso cuts the same file into other passages.
        changed = tables.library_documents.update().values(fingerprint="older")
        await world.app.store.write(lambda db: db.run(changed))
    await world.app.store.write(library.begin_upload, "b.md", 9, admin.id, service.UNFINISHED)
    monkeypatch.setattr(indexer.Indexer, "_store_passages", store_passages)
    world.later += service.UPLOAD_SECONDS
    await console.start()
    await world.settled()
    shown = await ada.get("/library")
    assert "Its upload has not finished." in shown.words("//*[@id='document-2']")
    assert (await ada.get(shown.find("//a[@download]/@href")[0])).body == HANDBOOK.encode()
    assert await rows_in(world, tables.library_passages) == 2


@pytest.mark.parametrize(
    ("text", "query", "words"),
    [
        ("Holidays, not holes.", "holiday", ["Holidays"]),
        ("Дни отпуска", "отпуск", ["отпуска"]),
        ("每年有假期。", "假期", ["假", "期"]),
    ],
)
def test_found_words_are_marked_and_no_text_is_lost(text, query, words):
    parts = list(marked(text, query))
    assert [part for part, is_found in parts if is_found] == words
    assert "".join(part for part, _is_found in parts) == text


async def test_the_library_and_the_schedules_work_on_a_phone(
    console, open_tab, admin, member, group
):
    await admin.at(GROUP).asks("Hello")
    await test_lists.add(group, "shopping", "milk", "w" * 200)
    await always(admin, await schedule(admin, "Report", is_task=True, cron="0 8 * * 1-5"))
    await schedule(member, "Bins", GROUP)
    await schedule(member, "Private")
    tab = await open_tab(admin, "/library", **PHONE)
    files = {"handbook.md": HANDBOOK.encode(), "bad.pdf": b"%PDF-1.4 x"}
    await tab.page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": one} for name, one in files.items()]
    )
    await tab.button("Upload").click()
    await tab.sees("I cannot read it.")
    await tab.page.get_by_role("searchbox").fill("gate")
    await tab.button("Search").click()
    await tab.sees("Use gate 5.")
    await tab.page.get_by_role("link", name="handbook.md").click()
    await tab.sees("28 days")

    await tab.page.goto("/schedules")
    await tab.page.get_by_label("Add to shopping").fill("rye")
    await tab.page.keyboard.press("Enter")
    await tab.button("Tick off: rye").click()
    await tab.sees("Ticked off.")
    await tab.page.get_by_role("group", name="Task 1").get_by_role("button").click()
    await tab.page.get_by_role("alertdialog").get_by_role("button", name="Cancel").click()
    await tab.sees("Nothing is scheduled")
    await tab.page.get_by_role("link", name="shopping").click()
    await tab.sees("Ticked off lately")
    assert await tab.flaws() == []
