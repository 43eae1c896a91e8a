"""The Chat page, as plain forms and in a browser."""

import asyncio
import io
import re

import pytest
from PIL import Image
from sqlalchemy import select

from bot.chat.platform import Refused
from bot.services import sign_ins
from bot.settings import SettingsError
from storage import blobs, people, retention, tables, web_messages
from storage.ids import External, Place
from storage.values import Role
from tests import databases
from tests.console.visitors import PHONE
from tests.doubles.model import Raw, call, chunk, mail, never, say
from tests.doubles.plain import Plain
from tests.servers.ports import free_port
from tests.world import PATIENCE, until

LOG = "//*[@role='log']"


def picture():
    file = io.BytesIO()
    Image.new("RGB", (60, 40), "teal").save(file, "PNG")
    return file.getvalue()


async def page_with(client, path, words, place=LOG):
    """Load a page until it shows these words."""
    async with asyncio.timeout(PATIENCE):
        while words not in (page := await client.get(path)).words(place):
            await asyncio.sleep(0.02)
    return page


async def write(console, client, text, path="/chat", **fields):
    """Send a message, and return the page as it is once Sayso is done."""
    sent = await client.submit(path, "chat-composer", text=text, **fields)
    assert (sent.status, sent.problem) == (200, "")
    await console.world.settled()
    return await client.get(path)


async def press(console, client, page, word):
    """Press the last button with this word, on a page that was loaded earlier."""
    button = page.find(f"{LOG}//form//button[contains(., '{word}')]")[-1]
    form = next(button.iterancestors("form")).get("id")
    answer = await client.submit(page, form, button=button.get("value"))
    await console.world.settled()
    return answer


async def new_conversation(client):
    return (await client.get("/chat/new")).url.path


def halting(first, rest, go_on):
    """An answer that stops halfway until `go_on` is set."""
    return Raw([chunk(content=first), go_on.wait, chunk(content=rest), chunk("stop")])


async def test_conversations_are_kept_apart_and_outlive_a_restart(console, member, model):
    mia = await console.sign_in(member)
    await member.says("/timezone Asia/Tokyo")
    unsafe = "[Lisbon](javascript:go()) ![map](https://example.net/a.png) <script>go()</script>"
    model.script(say("Noted, <b>4471</b>."), say(unsafe))
    form = await mia.get("/chat")
    for _ in range(2):  # The browser sends its form again.
        await mia.submit(form, "chat-composer", text="My locker is 4471")
    await console.world.settled()
    assert len(model.requests) == 1
    assert "Tokyo" in model.last.text

    trip = await new_conversation(mia)
    planned = await write(console, mia, "Plan a trip", trip)
    assert "Lisbon" in planned.words(LOG)
    assert not planned.find(f"{LOG}//*[self::script or self::img or contains(@href, 'script:')]")
    assert "4471" not in model.last.text

    await console.start()
    page = await mia.get("/chat")
    shown = [one.text_content() for one in page.find(f"{LOG}//*[@class='prose']")]
    assert shown == ["My locker is 4471", "Noted, <b>4471</b>."]
    assert page.words(f"//a[@href='{trip}']") == "Plan a trip"
    assert len(page.find("//button[@value='/why']")) == 1
    assert (await mia.submit("/chat", "chat-composer", text=" ")).problem.startswith("Write a")


async def test_a_press_counts_only_for_the_card_that_was_shown(
    console, member, admin, model, mails
):
    mia, ada = await console.sign_in(member), await console.sign_in(admin)
    model.script(mail(), mail(body="At one?"), say("It went."))
    first = await write(console, mia, "Mail kim@example.org")
    (form,) = first.find(f"{LOG}//form")
    named = {name: form.fields[name] for name in ("message", "version")}
    assert "has changed" in (await ada.post("/chat/press", **named, button=0)).notice

    await press(console, mia, first, "Edit")
    (question,) = (await mia.get("/chat")).find("//*[@data-asks-reply]/@data-number")
    second = await write(console, mia, "Make it one", f"/chat?reply={question}")
    assert "has changed" in (await press(console, mia, first, "Approve")).notice
    assert not mails

    for _ in range(2):
        await press(console, mia, second, "Approve")
    assert [sent.get_content().strip() for sent in mails] == ["At one?"]
    page = await mia.get("/chat")
    assert "It went." in page.words(LOG)
    assert not page.find(f"{LOG}//button[contains(., 'Approve')]")


async def test_files_go_in_and_out_and_nobody_else_gets_them(console, member, admin, model):
    mia, ada = await console.sign_in(member), await console.sign_in(admin)
    path, large = await new_conversation(mia), b"Quince jam. " * (blobs.PIECE // 10)
    files = [("jam.html", large), ("teal.png", picture())]
    await write(console, mia, "Look", path, files=files)
    assert "Quince jam." in model.last.text
    assert "data:image/" in str(model.last.messages)
    page = await write(console, mia, "/export", path)

    links = page.find(f"{LOG}//a[starts-with(@href, '/chat/files/')]/@href")
    jam, teal, export = [await mia.get(link) for link in links]
    assert (jam.body, jam.headers["Content-Type"]) == (large, "application/octet-stream")
    assert (teal.body, teal.headers["Content-Type"]) == (picture(), "image/png")
    assert export.headers["Content-Disposition"] == "attachment; filename*=UTF-8''conversation.txt"
    assert page.find(f"{LOG}//img/@src") == [links[1]]

    assert [(await ada.get(link)).status for link in links] == [404] * 3
    assert (await ada.get(path)).words(LOG) == ""
    number = page.find(f"{LOG}/*/@data-number")[0]
    await write(console, ada, "What is this?", path, reply_to=number)
    assert "Quince" not in model.last.text
    too_many = await mia.submit(path, "chat-composer", files=[("a.txt", b"a")] * 11)
    assert too_many.problem.startswith("One message can carry 10 files")


@pytest.mark.parametrize("way", ["button", "forget", "retention"])
async def test_erased_messages_leave_nothing_in_the_store(console, member, model, way, monkeypatch):
    monkeypatch.setattr(web_messages, "AT_ONCE", 1)
    world, mia = console.world, await console.sign_in(member)
    path = await new_conversation(mia)
    await member.says("/signature Yours, Mia")
    model.script(say("Medlar noted."))
    large = b"Medlar " * (blobs.PIECE // 5)
    await write(console, mia, "Medlar", path, files=("medlar.txt", large))
    assert b"Medlar" in world.stored()

    if way == "button":
        model.script(mail())  # The receipt of a withdrawn request must not bring it back.
        await write(console, mia, "Mail Kim", path)
        assert (await mia.submit(path, "chat-delete")).notice == "This conversation is erased."
        assert "Yours, Mia" in (await member.says("/signature")).text
    elif way == "forget":
        await press(console, mia, await write(console, mia, "/forget", path), "Approve")
    else:
        world.later = 2 * 86400
        await retention.prune(world.app.store, 1)
    await until(lambda: b"Medlar" not in world.stored(), pause=0.1)
    await world.settled()
    page = await mia.get(path)
    assert page.words(LOG) == ""
    assert page.words("//*[@id='chat-topics']") == "Main conversation"


async def test_codes_and_links_are_shown_but_never_stored(console, admin):
    ada = await console.sign_in(admin)
    (code,) = re.findall(r"start=(\w+)", (await write(console, ada, "/invite")).words(LOG))
    token = (await console.link(admin)).partition("#")[2]
    await write(console, ada, f"Keep {code} and {token}")
    await until(lambda: not re.search(f"{code}|{token}".encode(), console.world.stored()))

    await console.start()
    page = await ada.get("/chat")
    assert "start=•••" in page.words(LOG)
    assert not page.find(f"{LOG}//a[contains(@href, 'start=')]")


async def test_earlier_messages_come_on_demand(console, member):
    mia = await console.sign_in(member)
    await write(console, mia, "first")

    def fill(db):
        (chat,) = db.column(select(tables.web_topics.c.chat))
        (row,) = web_messages.latest(db, web_messages.topic_at(db, Place(chat)), 1)
        for number in range(240):
            web_messages.add(db, Place(chat), str(number), row.body, is_own=False)

    await console.world.app.store.write(fill)
    page, counts = await mia.get("/chat"), []
    while links := page.find("//*[@id='chat-earlier']/a/@href"):
        counts.append(len(page.find(f"{LOG}/*")))
        page = await mia.get(links[0])
    assert counts == [30, 80, 130, 180, 230]
    assert len(page.find(f"{LOG}/*")) == 12
    assert "first" in page.words(LOG)


async def test_a_reminder_comes_to_the_conversation_that_set_it(console, member, model):
    mia = await console.sign_in(member)
    path = await new_conversation(mia)
    model.script(call("set_reminder", text="Stretch", at="in 5 minutes"))
    await write(console, mia, "Remind me", path)
    console.world.later = 600
    await page_with(mia, path, "Done", f"{LOG}//form")
    assert not member.sees


async def test_linked_accounts_share_their_conversations_until_they_part(
    unstarted_console, world, member, model
):
    console, world.platforms = unstarted_console, [plain := Plain()]
    await console.start()
    eve, store = console.visitor(), world.app.store
    person = await store.write(people.meet, External(plain.name, "u-eve"))
    await store.write(people.change, person.id, role=Role.MEMBER)
    # The command line gives such a link, which belongs to no platform.
    await eve.follow(
        await store.write(lambda db: sign_ins.new_link(db, console.url, people.get(db, person.id)))
    )
    model.script(call("set_reminder", text="Stretch", at="in 5 minutes"))
    await write(console, eve, "Remind me")
    await write(console, eve, "Keep this", files=("a.txt", b"Quince"))
    mia = await console.sign_in(member)
    code = re.search(r"[0-9a-f]{20}", (await member.says("/link")).text)[0]
    assert "now one person" in (await plain.answer("eve", f"/link {code}")).text

    world.later = 600
    (path,) = (await mia.get("/chat")).find("//a[contains(., 'Remind me')]/@href")
    page = await page_with(mia, path, "Done", f"{LOG}//form")
    (file,) = page.find(f"{LOG}//a[starts-with(@href, '/chat/files/')]/@href")
    assert (await mia.get(file)).body == b"Quince"
    await press(console, mia, page, "Done")
    assert not (await write(console, mia, "And now?", path)).find(f"{LOG}//button[.='Done']")
    assert "Remind me" in str(model.last.messages)

    await member.says("/link off")
    assert "Keep this" not in (await mia.get(path)).html
    assert (await mia.get(file)).status == 404
    assert not await eve.is_signed_in()


async def test_the_web_chat_does_not_hide_that_the_only_platform_is_out(unstarted_console, world):
    listen = f"127.0.0.1:{free_port()}"
    await unstarted_console.start(SAYSO_LISTEN=listen)
    monitor = unstarted_console.visitor(f"http://{listen}")
    assert (await monitor.get("/healthz")).html == "ok"

    channel = world.app.channels["telegram"]
    channel.may_stop_sayso = True  # As when the console is on only by default.
    with pytest.raises(SettingsError, match=r"^A wrong token\.$"):
        channel.give_up(Refused("A wrong token."))
    assert (await monitor.get("/healthz")).status == 503


@pytest.mark.own_store
async def test_a_process_that_does_not_lead_serves_the_whole_chat(
    unstarted_console, world, member, model, mails, monkeypatch
):
    monkeypatch.setattr("bot.runtime.previews.FIRST_WORDS", 0)
    with databases.fresh("postgresql") as url:
        try:
            await unstarted_console.start(SAYSO_DATABASE_URL=url)
            address = f"127.0.0.1:{free_port()}"
            second = await world.spawn("run", SAYSO_CONSOLE=address)
            while b"The console is at" not in (line := await second.stdout.readline()):
                assert line
            mia = await unstarted_console.sign_in(member)
            mia.url = f"http://{address}"

            go_on = asyncio.Event()
            model.script(halting("Half an", " answer.", go_on), mail(), say("It went."))
            await mia.submit("/chat", "chat-composer", text="Hello")
            await page_with(mia, "/chat", "Half an", "//*[@id='chat-work']")
            go_on.set()
            await page_with(mia, "/chat", "Half an answer.")
            await mia.submit("/chat", "chat-composer", text="Mail Kim")
            await press(unstarted_console, mia, await page_with(mia, "/chat", "Approve"), "Approve")
            await page_with(mia, "/chat", "It went.")
            assert len(mails) == 1
        finally:
            await world.kill()


async def test_in_a_browser_answers_stream_and_cards_become_receipts(
    console, open_tab, member, model, mails, monkeypatch
):
    monkeypatch.setattr("bot.runtime.previews.FIRST_WORDS", 0)
    tab = await open_tab(member, "/chat")
    await tab.page.locator(".is-live").wait_for()
    box, log = tab.page.get_by_role("textbox", name="Message"), tab.page.get_by_role("log")

    async def send(text):
        await tab.page.wait_for_function("box => !box.value", arg=await box.element_handle())
        await box.fill(text)
        await box.press("Enter")

    go_on = asyncio.Event()
    model.script(halting("Half an", " answer.", go_on), never, mail(), say("It went."))
    await tab.page.get_by_label("Attach files").set_input_files(
        {"name": "teal.png", "mimeType": "image/png", "buffer": picture()}
    )
    await send("Hello")
    await tab.sees("Half an")
    assert "Half an" not in await log.inner_text()
    go_on.set()
    await log.get_by_text("Half an answer.").wait_for()
    assert (
        await log.get_by_alt_text("teal.png").evaluate("i => i.decode().then(() => i.naturalWidth)")
        == 60
    )

    await send("Think hard")
    await until(lambda: len(model.requests) == 2)
    await tab.button("Stop").click()
    await tab.button("Stop").wait_for(state="hidden")

    await send("Mail Kim")
    await tab.button("Approve").wait_for()
    await box.fill("/rem")
    await tab.page.get_by_role("option", name="/reminders").wait_for()
    assert await tab.flaws() == []
    await box.press("Tab")
    assert await box.input_value() == "/reminders "

    await tab.page.set_viewport_size(PHONE["viewport"])
    await tab.page.emulate_media(color_scheme="dark")
    assert await tab.flaws() == []
    await tab.button("Approve").click()
    await tab.sees("It went.")
    await tab.button("Approve").wait_for(state="detached")
    assert len(mails) == 1
    assert await box.input_value() == "/reminders "
