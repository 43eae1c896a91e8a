import contextlib

import pytest

from tests.console import chromium
from tests.console.visitors import DESKTOP, Console, Tab


@pytest.fixture
async def unstarted_console(world):
    async with contextlib.AsyncExitStack() as stack:
        yield Console(world, stack)


@pytest.fixture
async def console(unstarted_console):
    """The running bot, with its console."""
    await unstarted_console.start()
    return unstarted_console


@pytest.fixture(scope="session")
def chromium_url(tmp_path_factory):
    if not chromium.program():
        pytest.skip("The console's tests in a browser need chromium on PATH.")
    with chromium.running(tmp_path_factory.mktemp("chromium")) as url:
        yield url


@pytest.fixture
async def open_tab(chromium_url, unstarted_console):
    """Open a tab at a page, signed in as a person. Options are those of Playwright's contexts."""
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright, contextlib.AsyncExitStack() as stack:
        browser = await playwright.chromium.connect_over_cdp(chromium_url, timeout=0)

        async def opening(person=None, path="/settings", **options):
            usual = {
                "base_url": unstarted_console.url,
                "locale": "en-GB",
                "reduced_motion": "reduce",
            }
            context = await browser.new_context(**usual | DESKTOP | options)
            stack.push_async_callback(context.close)
            tab = Tab(await context.new_page())
            if person:
                client = await unstarted_console.sign_in(person)
                jar = client.session.cookie_jar
                await context.add_cookies(
                    [{"name": c.key, "value": c.value, "url": client.url} for c in jar]
                )
                await tab.page.goto(path)
            return tab

        yield opening
