"""Every view, filled, under axe in Chromium: light on a desktop, and dark on a phone."""

from bot.console.pages import PAGES
from tests.connected import connect, share
from tests.console.test_chat import picture, write
from tests.console.test_library import upload
from tests.console.test_schedules import always, schedule
from tests.console.test_usage import spend
from tests.console.visitors import DESKTOP, PHONE
from tests.doubles.model import mail, say, together
from tests.servers.ports import free_port
from tests.tools import test_lists
from tests.tools.test_library import HANDBOOK
from tests.world import GROUP

# Both looks have the same markup, so the second needs only the rules about colour and size.
LOOKS = [
    ("dark", PHONE["viewport"], []),
    ("light", DESKTOP["viewport"], ["color-contrast", "link-in-text-block", "target-size"]),
]

# The views that need more than their route's address. All others are found through `PAGES`.
EXAMPLES = {
    "/waiting/{number}/edit": "/waiting/2/edit",
    "/schedules/lists/{list}": "/schedules/lists/1",
    "/library/search": "/library/search?q=gate",
    "/library/documents/{document}": "/library/documents/1",
    "/people/person/{id}": "/people/person/11",
    "/audit/entry/{id}": "/audit/entry/1",
    "/settings/model/{provider}": "/settings/model/openai",
    "/settings/platforms/{platform}": "/settings/platforms/slack",
}
# These give a file, or lead to a view that is visited anyway.
LEFT_OUT = {"/audit/export", "/chat/new", "/connections/new", "/settings/restart"}


def views():
    routes = [route.path for page in PAGES for route in page.routes if route.method == "GET"]
    paths = [EXAMPLES.get(path, path) for path in routes if path not in LEFT_OUT]
    return [path for path in paths if "{" not in path]


async def fill(console, admin, member, outsider):
    """Give each page something to show, and leave three requests waiting."""
    world, long_word = console.world, "w" * 200
    world.model.script(mail(body="word " * 60))
    await member.taps(await member.says("Mail Kim"), "Approve")
    await outsider.says("Let me in")
    await admin.says("/invite 3")
    await test_lists.add(admin.at(GROUP), "shopping", "milk", long_word)
    await always(admin, await schedule(admin, "Report", is_task=True, cron="0 8 * * 1-5"))
    await schedule(member, "Bins", GROUP)
    await schedule(member, "Private")
    await world.app.store.write(spend, admin.id, "gpt-4o", 2, input=12_345_678, cached=9_000_000)
    await console.sign_in(member)

    ada = await console.sign_in(admin)
    await upload(console, ada, ("handbook.md", HANDBOOK.encode()), ("bad.pdf", b"%PDF-1.4 x"))
    world.model.script(say(f"| Part | Price |\n|---|---|\n| Top | 420 |\n\n```\n{long_word}\n```"))
    await write(console, ada, "What is this?", files=("teal.png", picture()))
    world.model.script(mail(body=long_word))
    await write(console, ada, "Mail kim@example.org")
    world.model.script(together(mail(subject="Van"), mail(to=["eve@example.net"])))
    await admin.says("Mail kim@example.org")
    office = await connect(admin, "office", SAYSO_IMAP_URL=f"imap://a:word@127.0.0.1:{free_port()}")
    await share(world, office, person=member.id)


async def test_every_view_is_accessible(unstarted_console, open_tab, admin, member, outsider):
    console, flaws = unstarted_console, {}
    (console.world.home / "sayso.toml").write_text('[[rules]]\ntool = "weather"\npeople = [11]\n')
    await console.start()
    await fill(console, admin, member, outsider)
    tab = await open_tab(admin, "/settings/access")
    page = tab.page

    async def inspect(name):
        await page.locator(".chat:not(.is-live)").wait_for(state="detached")
        await page.locator("main details").evaluate_all("all => all.forEach(d => d.open = true)")
        for scheme, size, rules in LOOKS:
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size(size)
            if found := await tab.flaws(*rules):
                flaws[name, scheme] = found

    await page.get_by_label("Name of the new key").fill("laptop")
    await tab.button("Make a key").click()
    await tab.sees("Copy it now.")
    await inspect("a new key")
    for path in views():
        assert (await page.goto(path)).status == 200, path
        await inspect(path)
        assert await page.locator("#menu-count-waiting").is_visible(), path
    assert (await page.goto("/nowhere")).status == 404
    await inspect("an error")
    assert flaws == {}

    await page.goto("/people/rules")
    await tab.sees("When asked by: Mia (11)")
    await page.goto("/people/access")
    await tab.button("Revoke").click()
    await page.get_by_role("alertdialog").get_by_role("button", name="Revoke").click()
    await tab.sees("The key laptop is revoked.")
