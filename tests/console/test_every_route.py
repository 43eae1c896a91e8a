"""Walks all the routes that the pages declare, so that a new one is tried without being listed."""

import inspect
import re
import sys

from yarl import URL

from bot.console import signing_in
from bot.console.pages import PAGES
from bot.services import keys
from storage import people
from storage.values import Role
from tests import connected
from tests.doubles.model import call, mail
from tests.world import KEY, TOKEN

ROUTES = [route for page in (*PAGES, signing_in.page) for route in page.routes]
PASSWORD = "walnut-and-quince"
# A member gets 403 from these, even if a page forgets to declare them as being for admins.
FOR_ADMINS = re.compile(
    "/people|/audit|/usage/everyone|/connections/everybody|/library/(upload|replace|remove)"
    "|/settings/(?!own|access)"
)
# These read no field. They would end the walk, or look for servers on this machine.
LEFT_ALONE = ("/sign-out", "/settings/local-servers", "/settings/doctor")


def path_of(route, value="1"):
    """Fill in the route's placeholders. One with a pattern is a conversation's name."""
    path = re.sub(r"\{topic:.*\}", "0" * 12, route.path)
    return re.sub(r"\{\w+\}", lambda _found: value, path)


def names_read_by(route):
    """The names of the fields and parameters that the route's module reads."""
    source = inspect.getsource(sys.modules[route.handler.__module__])
    return set(re.findall(r'(?:visit\.[\w.]+[(\[]|query\.get\(|visit, |url, )"(\w+)"', source))


async def token_of(client):
    return (await client.get("/settings")).form("sign-out").fields["_token"]


async def visit(client, route, token, value="1", **headers):
    """Use a route with one value in its placeholders and in all of its fields."""
    fields = dict.fromkeys(names_read_by(route), value)
    path = path_of(route, URL.build(path=value).raw_path or "-")
    if route.method == "GET":
        return await client.get(path, params=fields, headers=headers)
    return await client.send(path, fields | {"_token": token}, headers=headers)


async def test_every_route_needs_a_sign_in_the_role_and_our_own_form(
    console, world, admin, admin2, member, member2
):
    store = world.app.store
    await admin.says(f"/promote {admin2.id}")
    ada, demoted, blocked = [await console.sign_in(one) for one in (admin, admin2, member2)]
    tokens = {client: await token_of(client) for client in (ada, demoted, blocked)}
    key = await store.write(lambda db: keys.add(db, people.get(db, admin.id), "script", None))
    await admin.says(f"/demote {admin2.id}")
    await store.write(people.change, member2.id, role=Role.BLOCKED)
    with_key = console.visitor(Authorization=f"Bearer {key}", Cookie=f"sayso_sign_in={key}")
    # Neither coming from loopback nor what a client says of itself gives any right.
    claiming = console.visitor(**{"X-Forwarded-For": "127.0.0.1", "Remote-User": str(admin.id)})
    before = await world.audited()

    for route in ROUTES:
        refused = [
            await visit(with_key, route, tokens[ada]),
            await visit(claiming, route, tokens[ada]),
            await visit(blocked, route, tokens[blocked]),
        ]
        if FOR_ADMINS.match(route.path):
            refused.append(await visit(demoted, route, tokens[demoted]))
        if route.method == "POST":
            refused += [
                await visit(ada, route, tokens[ada], Origin="http://127.0.0.1:1"),
                await ada.request("POST", path_of(route), data={"_token": tokens[ada]}),
                await visit(ada, route, tokens[demoted]),
            ]
        assert {answer.status for answer in refused} == {403}, route.path
        foreign = await visit(ada, route, tokens[ada], Host="rebind.example")
        assert foreign.status == 421, route.path
        assert "default-src 'none'" in foreign.headers["Content-Security-Policy"]
    assert await world.audited() == before


async def test_no_route_shows_a_secret_or_what_is_another_s(
    console, world, admin, member, member2, mails
):
    """The first of each kind of thing is Mia's, so the number 1 names it in every route."""
    mia = await console.sign_in(member)
    await mia.submit("/chat", "chat-composer", text="Medlar", files=("medlar.txt", b"Medlar"))
    await world.settled()
    await mia.submit("/settings/access", "add-key", name="laptop")
    for asked in (
        call("set_reminder", text="Medlar", at="in 5 minutes"),
        call("add_to_list", list="Medlar", items=["Medlar"]),
    ):
        world.model.script(asked)
        await member.says("Please do")
    smtp = str(URL(world.env["SAYSO_SMTP_URL"]).with_user("mia").with_password(PASSWORD))
    await connected.connect(member, "yard", SAYSO_SMTP_URL=smtp)
    await member.uploads("medlar.txt", "Medlar")
    world.model.script(mail(body="Medlar", attachments=["medlar.txt"], account="yard"))
    await member.says("Mail kim@example.org")
    own = [page.path for page in PAGES if not page.for_admins] + ["/settings/access"]

    async def what_mia_has():
        return [(await mia.get(path)).find("//main//form/@id") for path in own]

    before = await what_mia_has()
    assert "Medlar" in (await mia.get("/waiting")).text
    assert "Medlar" in (await mia.get("/schedules")).text

    ada, max_ = await console.sign_in(admin), await console.sign_in(member2)
    token = await token_of(max_)
    for route in (route for route in ROUTES if route.path not in LEFT_ALONE):
        answers = [await visit(max_, route, token)]
        if route.method == "GET":
            answers += [await ada.get(path_of(route)), await visit(ada, route, "")]
        for answer in answers:
            shown = (answer.html + str(answer.headers)).lower()
            kept = [one for one in ("medlar", PASSWORD, KEY, TOKEN) if one.lower() in shown]
            assert not kept, route.path
    assert await what_mia_has() == before
    assert not mails


async def test_no_route_fails_on_a_strange_value(console, admin):
    ada = await console.sign_in(admin)
    token = await token_of(ada)
    for value in ("9" * 18, "-1", "²<b id=planted>\u202e", "0001-01"):
        for route in (route for route in ROUTES if route.path not in LEFT_ALONE):
            answer = await visit(ada, route, token, value)
            assert answer.status < 500, (route.path, value)
            assert "<b id=planted>" not in answer.html or "attachment" in str(answer.headers)


def part(disposition, more=b""):
    head = b"--x\r\nContent-Disposition: form-data; " + disposition + b"\r\n" + more
    return head + b"\r\nwords\r\n--x--\r\n"


async def test_a_broken_request_is_refused_and_logs_nothing(console, member, caplog):
    mia = await console.sign_in(member)
    multipart, plain = "multipart/form-data; boundary=x", "application/x-www-form-urlencoded"
    for kind, body in (
        (multipart, part(b'name="text"', b"Content-Transfer-Encoding: unheard-of\r\n")),
        (multipart, part(b'name="text"', b"No header at all\r\n")),
        (multipart, part(b'name="files"; filename="\xff.txt"')),
        (multipart, part(b'name="text"')[:-9]),
        (f"{plain}; charset=unheard-of", b"link=a"),
        (f"{plain}; charset=utf-7", b"link=+2AA-"),  # This is half of a surrogate pair.
    ):
        for path in ("/sign-in", "/chat/send"):
            assert (await mia.send(path, body, headers={"Content-Type": kind})).status == 400, body
    assert (await mia.get("/library/search", params={"q": "\0"})).status == 400
    assert "failed" not in caplog.text
