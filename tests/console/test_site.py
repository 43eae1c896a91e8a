"""What all pages share: the checks of each request, forms, errors, languages and events."""

import pytest
from yarl import URL

from bot.console.pages import PAGES
from storage import people
from storage.values import Role
from tests.console import sample_page
from tools.i18n import _, speaking


@pytest.fixture(autouse=True)
def with_sample_page(monkeypatch):
    sample_page.install(monkeypatch)


async def notes(console):
    return await console.world.app.store.read(sample_page.notes)


async def test_each_page_needs_a_sign_in_a_role_and_our_host(console, admin, member):
    ada, mia, nobody = (
        await console.sign_in(admin),
        await console.sign_in(member),
        console.visitor(),
    )
    for page in PAGES:
        assert (await ada.get(page.path)).status == 200
        assert (await mia.get(page.path)).status == (403 if page.for_admins else 200)
        assert (await nobody.get(page.path)).status == 403
    assert not (await mia.get("/notes")).find("//a[@href='/people' or @href='/audit']")
    assert (await mia.get("/notes/secret", params={"role": "admin"})).status == 403
    assert (await nobody.get("/notes?live=1")).status == 403
    for host in ("rebind.example", "127.0.0.1.example:80", "x:y", "[", ""):
        refused = await ada.get("/notes", headers={"Host": host})
        assert refused.status in (400, 421)
    assert "SAYSO_CONSOLE_URL" in (await ada.get("/notes", headers={"Host": "a.example"})).text

    for path, status in {
        "/none": 404,
        "/static/console.js": 200,
        "/static/..%2Fsite.py": 404,
        "/notes/broken/x": 404,
        "/notes/broken/0": 500,
    }.items():
        answer = await ada.get(path)
        assert answer.status == status
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert "ZeroDivisionError" not in answer.html


async def test_a_post_needs_our_origin_and_its_own_token(console, member, member2):
    mia, max_ = await console.sign_in(member), await console.sign_in(member2)
    fields = dict((await mia.get("/notes")).form("add").form_values()) | {"text": "Milk"}
    for origin in (
        "null",
        "http://127.0.0.1:1",
        console.url.replace("http", "https"),
        console.url + "/",
    ):
        assert (await mia.send("/notes/add", fields, headers={"Origin": origin})).status == 403
    assert (await mia.request("POST", "/notes/add", data=fields)).status == 403
    assert (await mia.send("/notes/add", fields | {"_token": "é"})).status == 403
    assert (await max_.send("/notes/add", fields)).status == 403
    assert (await mia.get("/notes/add", params=fields)).status == 404
    link = {"link": await console.link(member)}
    assert (await console.visitor().request("POST", "/sign-in", data=link)).status == 403
    for path in ("/notes/add", "/sign-in"):
        malformed = await mia.send(path, b"x", headers={"Content-Type": "multipart/form-data"})
        assert malformed.status == 400
    assert await notes(console) == []

    for view in (
        "//elsewhere.example/",
        "/\\elsewhere.example",
        "https://elsewhere.example",
        "/\t/x",
        "/.//x",
    ):
        sent = await mia.send(
            "/notes/add", fields | {"_view": view, "text": repr(view)}, allow_redirects=False
        )
        assert sent.headers["Location"] == "/notes"


async def test_behind_a_proxy_the_public_address_counts(unstarted_console, member):
    console, public = unstarted_console, "https://sayso.example.org"
    await console.start(SAYSO_CONSOLE_URL=public)
    for host in ("sayso.example.org", console.address):  # A proxy may pass on either.
        answer = await member.says("/console")
        assert "must set" not in answer.text
        link = URL(answer.text.split()[-1])
        assert str(link.origin()) == public
        proxy, data = console.visitor(Host=host), {"link": link.fragment}
        assert (await proxy.get("/notes")).status == 403
        assert (
            await proxy.send("/sign-in", data, headers={"Origin": "http://sayso.example.org"})
        ).status == 403
        done = await proxy.send("/sign-in", data, headers={"Origin": public}, allow_redirects=False)
        assert "Secure" in done.headers["Set-Cookie"]


async def test_forms_show_notices_and_keep_what_was_typed(console, member):
    mia, markup = await console.sign_in(member), "<img id=planted>"
    done = await mia.submit("/notes?all=1", "add", text=markup, file=("a.bin", bytes(2 << 20)))
    assert done.url.query_string == "all=1"
    assert done.notice == f"Added {markup}. [{2 << 20}]"
    assert not done.find("//*[@id='planted']")
    assert not (await mia.get("/notes")).notice

    typed = {"text": markup, "kind": "a", "more": "\nTwo", "urgent": "on"}
    refused = await mia.submit("/notes", "add", secret="hunter2", **typed)
    assert (refused.status, refused.problem) == (422, "An admin must decide.")
    assert dict(refused.form("add").form_values()).items() >= (typed | {"more": "\n\nTwo"}).items()
    assert "hunter2" not in refused.html
    refused = await mia.submit(refused, "add", text="wrong")
    assert refused.find("//input[@aria-invalid]/@name") == ["text"]
    assert refused.problem == "That is wrong."

    page = await mia.get("/notes")
    await mia.submit(page, f"remove-{markup}")
    assert (await mia.submit(page, f"remove-{markup}")).notice == "That note is gone."
    assert "3 MB" in (await mia.submit(page, "add", text="Big", file=("a", bytes(4 << 20)))).text
    assert (await mia.post("/notes/remove", note="x" * (2 << 20))).status == 413
    mia.session.cookie_jar.update_cookies({"sayso_notice": "good.UGF5.00"}, URL(console.url))
    assert not (await mia.get("/notes")).notice


async def test_pages_are_in_the_person_s_language_or_else_the_browser_s(console, member):
    outside = await console.visitor().get(
        "/notes", headers={"Accept-Language": "de, zh-TW;q=0.8, en;q=0.5"}
    )
    assert outside.find("/html/@lang") == ["zh-Hant"]
    member.language = "es"
    mia = await console.sign_in(member)
    await mia.submit("/notes", "add", text="Milk")
    refused = await mia.submit("/notes", "add", text="Milk")
    assert refused.problem == "Debe decidir un administrador."
    with speaking("es"):
        assert _("Settings") in refused.words("//nav")
    assert (await mia.get("/none")).find("/html/@lang") == ["es"]


async def test_a_stream_tells_of_changes_until_its_reader_loses_the_right(console, admin, member):
    ada, mia, store = (
        await console.sign_in(admin),
        await console.sign_in(member),
        console.world.app.store,
    )
    async with mia.events("/notes") as for_mia, ada.events("/notes/secret") as for_ada:
        await store.write(people.change, admin.id, role=Role.MEMBER)
        assert await for_ada() == "ended"
        await store.write(sample_page.put, "Milk")
        assert await for_mia() == "changed"
        await mia.submit("/notes", "sign-out")
        assert await for_mia() == "ended"
        assert await for_mia() is None
