"""The keyboard, the clipboard and dropped files in Chromium, on plain HTTP as in a home network."""

from yarl import URL

from tests.doubles.model import mail, never, say
from tests.world import until

# A browser's driver cannot reach the desktop's files, so the page is sent the event itself.
GIVE_FILE = """(box, kind) => {
    const data = new DataTransfer();
    data.items.add(new File(["Oak"], `${kind}.txt`, {type: "text/plain"}));
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    box.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


async def press(target, key="Tab"):
    """Move the focus with this key until it is on the target, and press Enter there."""
    await target.wait_for()
    for _ in range(40):
        if await target.evaluate("element => element === document.activeElement"):
            return await target.page.keyboard.press("Enter")
        await target.page.keyboard.press(key)
    raise AssertionError(f"The keyboard does not reach {target}.")


async def test_from_signing_in_to_an_approval(unstarted_console, open_tab, member, model, mails):
    console = unstarted_console
    home = str(URL(console.url).with_host("home.test"))
    await console.start(SAYSO_CONSOLE_URL=home)
    tab = await open_tab()
    page, keyboard = tab.page, tab.page.keyboard
    box, log = page.get_by_role("textbox", name="Message"), page.get_by_role("log")
    await page.goto((await console.link(member, "/chat")).replace(console.url, home))
    await page.locator("#link-field").wait_for(state="hidden")
    await press(tab.button("Sign in"))
    await page.locator(".is-live").wait_for()

    model.script(say("Both are about oak."))
    for kind in ("paste", "drop"):
        await box.evaluate(GIVE_FILE, kind)
    await keyboard.type("Read these")
    await keyboard.press("Enter")
    await log.get_by_text("Both are about oak.").wait_for()
    await page.locator(".chat-working").wait_for(state="detached")
    assert await log.locator(".chat-file bdi").all_inner_texts() == ["paste.txt", "drop.txt"]

    await press(tab.button("Copy").last, "Shift+Tab")
    await press(tab.button("Why"))
    await log.get_by_text("scripted").wait_for()
    await page.locator("#chat-box:focus").wait_for()
    await keyboard.press("Control+V")
    assert (await box.input_value()).strip() == "Both are about oak."

    model.script(never, mail(), say("It went."))
    await keyboard.press("Enter")
    await until(lambda: len(model.requests) == 2)
    await press(tab.button("Stop"))
    await tab.button("Stop").wait_for(state="hidden")
    await page.locator("#chat-box:focus").wait_for()
    await page.wait_for_function("box => !box.value", arg=await box.element_handle())

    await keyboard.type("Mail Kim")
    await keyboard.press("Enter")
    await tab.button("Approve").wait_for()
    await press(page.locator("#menu a[href='/waiting']"), "Shift+Tab")
    await page.wait_for_url("**/waiting")
    await press(page.get_by_role("link", name="Skip to the content"))
    await press(tab.button("Approve"))
    await tab.sees("Nothing is waiting")
    await console.world.settled()
    assert len(mails) == 1
    assert tab.errors == []
