"""The layout and the script, in Chromium."""

import pytest
from yarl import URL

from tests.console import sample_page
from tests.console.visitors import PHONE


@pytest.fixture(autouse=True)
def with_sample_page(monkeypatch):
    sample_page.install(monkeypatch)


async def test_signing_in_on_a_phone_over_plain_http(unstarted_console, open_tab, member):
    console = unstarted_console
    home = str(URL(console.url).with_host("home.test"))
    await console.start(SAYSO_CONSOLE_URL=home)
    await console.world.app.store.write(sample_page.put, "Milk")
    tab = await open_tab(**PHONE, color_scheme="dark")
    await tab.page.goto((await console.link(member, "/notes")).replace(console.url, home))
    assert await tab.flaws() == []
    await tab.button("Sign in").click()
    await tab.sees("Milk")
    assert await tab.flaws() == []
    await tab.button("Menu").click()
    await tab.button("Sign out").click()
    await tab.sees("There are no passwords here")
    assert await tab.flaws() == []


async def test_all_works_without_the_script(console, open_tab, member):
    tab, link = await open_tab(java_script_enabled=False), await console.link(member, "/notes")
    await tab.page.goto(link)
    await tab.page.get_by_label("Your link").fill(link)
    await tab.button("Sign in").click()
    await tab.page.get_by_label("Text").fill("Milk")
    await tab.button("Add").click()
    await tab.sees("Added Milk.")
    await tab.button("Remove").click()
    await tab.page.get_by_role("alertdialog").get_by_role("button", name="Remove").click()
    await tab.sees("No notes yet")


async def test_live_updates_disturb_neither_typing_nor_the_pointer(console, open_tab, member):
    async def put(*notes):
        await console.world.app.store.write(sample_page.put, *notes)
        await page.locator("#menu-count-list", has_text=str(len(notes))).wait_for()

    async def shown():
        return await page.locator("#notes h2").all_inner_texts()

    tab = await open_tab(member, "/notes")
    page = tab.page
    await put("Milk", "Eggs")
    assert await tab.flaws() == []
    reason = page.locator("#remove-Eggs-why")
    await reason.fill("Half a th")
    await put("Tea", "Milk", "Eggs")
    await page.keyboard.type("ought")
    assert await reason.input_value() == "Half a thought"

    finish = page.locator("#note-Milk").get_by_role("button", name="Finish")
    await finish.hover()
    place = await finish.bounding_box()
    await put("Oil", "Milk", "Eggs", "Rice")
    assert await finish.bounding_box() == place
    assert await shown() == ["Tea", "Milk", "Eggs", "Rice"]
    assert await page.locator("#note-Tea").get_by_role("button", name="Finish").is_disabled()
    await page.mouse.move(5, 5)
    await tab.sees("Oil")
    assert await shown() == ["Oil", "Milk", "Eggs", "Rice"]

    await page.evaluate("window.isSamePage = true")
    await page.get_by_label("Text").fill("wrong")
    await page.keyboard.press("Enter")
    await tab.sees("That is wrong.")
    await page.get_by_label("Text").fill("Jam")
    await page.keyboard.press("Enter")
    await tab.sees("Added Jam.")
    assert await page.get_by_label("Text").input_value() == ""
    assert not await page.get_by_text("That is wrong.").count()
    await finish.click()
    await page.locator("#note-Milk").wait_for(state="detached")
    assert await reason.input_value() == "Half a thought"
    assert await page.evaluate("window.isSamePage")

    await member.says("/forget")
    await member.says("/forget yes")
    await tab.sees("There are no passwords here")
    assert tab.errors == []
