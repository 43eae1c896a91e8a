"""The People, Audit and Usage pages in Chromium, with something in each of their lists."""

from tests.console.test_people import VIEWS
from tests.console.test_usage import spend
from tests.console.visitors import PHONE
from tests.doubles.model import mail


async def test_filled_pages_are_accessible_on_a_phone(
    unstarted_console, open_tab, world, model, admin, member, outsider
):
    (world.home / "sayso.toml").write_text('[[rules]]\ntool = "weather"\npeople = [11]\n')
    await unstarted_console.start()
    model.script(mail(body="word " * 60))
    await member.taps(await member.says("Mail Kim"), "Approve")
    await outsider.says("Let me in")
    await admin.says("/invite 3")
    await world.app.store.write(spend, member.id, "gpt-4o", 2, input=12_345_678, cached=9_000_000)
    await unstarted_console.sign_in(member)

    tab = await open_tab(admin, "/settings/access", **PHONE)
    await tab.page.get_by_label("Name of the new key").fill("laptop")
    await tab.button("Make a key").click()
    await tab.sees("Copy it now.")
    flaws = {"a new key": await tab.flaws()}
    for path in [*(f"/people{view}" for view in VIEWS), "/audit", "/usage/everyone"]:
        await tab.page.goto(path)
        for summary in await tab.page.locator("main summary").all():
            await summary.click()
        flaws[path] = await tab.flaws()
    assert {path: found for path, found in flaws.items() if found} == {}

    await tab.page.goto("/people/rules")
    await tab.sees("When asked by: Mia (11)")
    await tab.page.goto("/people/access")
    await tab.button("Revoke").click()
    await tab.page.get_by_role("alertdialog").get_by_role("button", name="Revoke").click()
    await tab.sees("The key laptop is revoked.")
