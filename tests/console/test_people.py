"""The People page, and each person's own sign-ins and keys."""

import asyncio
import json
import re
import shlex

from storage import chats, invitations, keys, people, sign_ins
from storage.ids import External
from storage.values import Role
from tests.console.test_serving import link_in
from tests.world import GROUP, PATIENCE

VIEWS = ["", "/person/11", "/invitations", "/groups", "/access", "/rules"]


async def role_of(world, person):
    return (await world.app.store.read(people.get, person.id)).role


def secrets_in(page):
    return page.find("//*[@id='shown-once']//pre/text()")


async def test_an_admin_lets_people_in_and_changes_roles(console, world, admin, member, outsider):
    await member.says("Hello")
    await outsider.says("Let me in")
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    page = await ada.get("/people")
    assert "Mia member Telegram 11 · in the settings" in page.words("//*[@id='everyone']")
    assert "Oz" in page.words("//*[@id='strangers']")

    done = await ada.submit(page, f"stranger-{outsider.id}", role="member")
    assert done.notice == "Oz is now: member."
    assert not done.find("//*[@id='strangers']")
    await world.settled()
    assert outsider.sees[-1].text == "You have been let in. Ask me anything."
    stale = await ada.submit(page, f"stranger-{outsider.id}", role="blocked")
    assert stale.notice == "That has changed meanwhile. Look again."
    assert await role_of(world, outsider) == Role.MEMBER

    await ada.submit("/people/person/11", "set-role", role="blocked")
    assert await role_of(world, member) == Role.BLOCKED
    assert not await mia.is_signed_in()

    refused = await ada.submit("/people", "allow", ids="501, nobody")
    assert refused.problem == "I do not know who nobody is, so nothing has changed."
    assert not await world.app.store.read(people.find, External("telegram", "501"))
    done = await ada.submit("/people", "allow", ids=f"501 -502 {admin.id}")
    assert "501 member Telegram 501" in done.text
    assert await role_of(world, admin) == Role.ADMIN
    await ada.submit("/people/groups", "group--502", role="blocked")
    assert (await world.app.store.read(chats.get, -502)).role == Role.BLOCKED
    refused = await ada.submit("/people/groups", f"group-{GROUP}", role="admin")
    assert refused.problem == "Only a person can be an admin."
    assert (await world.app.store.read(chats.get, GROUP)).role == Role.MEMBER

    for wrong in ({"person": 0, "was": "admin"}, {"person": 999, "was": "stranger"}):
        assert (await ada.post("/people/role", role="member", **wrong)).status == 422
    assert (await ada.post("/people/role", person=501, was="member", role="guest")).status == 400
    assert (await ada.get("/people/person/999")).status == 404


async def test_an_admin_steps_down_only_once_another_has_shown_up(console, world, admin, admin2):
    ada, own_page = await console.sign_in(admin), f"/people/person/{admin.id}"
    for role in ("member", "stranger", "blocked"):
        refused = await ada.submit(own_page, "set-role", role=role)
        assert refused.problem == "You stay an admin until another admin has written to Sayso."
    await admin2.says("Hello")
    await ada.submit(own_page, "set-role", role="member")
    assert await role_of(world, admin) == Role.MEMBER
    assert (await ada.get("/people")).status == 403


async def test_many_people_come_in_pages_and_can_be_searched(console, world, admin):
    def add(db):
        accounts = [External("slack", f"U{number:03}") for number in range(60)]
        for account, id in zip(accounts, people.add(db, accounts), strict=True):
            people.change(db, id, role=Role.MEMBER, name=f"Ёлка {account.id[1:]}")

    await world.app.store.write(add)
    ada, names = await console.sign_in(admin), "//*[@id='everyone']//bdi/text()"
    first = await ada.get("/people?q=ёлка")
    second = await ada.get(first.find("//a[@rel='next']/@href")[0])
    assert first.find(names) + second.find(names) == [f"Ёлка {n:03}" for n in range(60)]
    assert not second.find("//a[@rel='next']")
    assert (await ada.get("/people?q=slack:u007")).find(names) == ["Ёлка 007"]
    assert "Nobody matches" in (await ada.get("/people?q=%25")).text


async def test_an_invitation_is_shown_once_and_can_be_revoked(console, world, admin, outsider):
    ada = await console.sign_in(admin)
    refused = await ada.submit("/people/invitations", "invite", places="many")
    assert refused.problem == "An invitation is for 1 to 500 people."
    (link,) = secrets_in(await ada.submit("/people/invitations", "invite", places=2))
    code = link.rpartition("=")[2]
    assert (await console.visitor().send("/sign-in", {"link": code})).status == 403
    await outsider.says(f"/start {code}")
    assert await role_of(world, outsider) == Role.MEMBER
    page = await ada.get("/people/invitations")
    assert "Invitation 1, by Ada Places left: 1" in page.text
    assert code not in page.html
    assert (await ada.submit(page, "uninvite-1")).notice == "Invitation 1 lets nobody else in."
    assert not await world.app.store.read(invitations.still_open)


async def test_with_only_the_console_people_get_in_by_a_link(unstarted_console, world):
    console, unset = unstarted_console, ("TELEGRAM_BOT_TOKEN", "SAYSO_ADMINS", "SAYSO_MEMBERS")
    world.env |= dict.fromkeys((*unset, "SAYSO_GROUPS"), "")
    process = await world.spawn("run")
    async with asyncio.timeout(2 * PATIENCE):
        while not (link := link_in((line := await process.stdout.readline()).decode())):
            assert line
    ada, kim = console.visitor(), console.visitor()
    await ada.follow(link)
    assert not (await ada.get("/people/invitations")).find("//form[@id='invite']")
    (link,) = secrets_in(await ada.submit("/people/invitations", "invite-to-console"))
    assert "is for a newcomer" in (await ada.follow(link)).text
    welcome = await kim.follow(link)
    assert (await console.visitor().follow(link)).status == 403
    assert (await kim.get("/people")).status == 403
    assert (await kim.submit(welcome, "choose-name", name="K\u202eim")).status == 422
    await kim.submit(welcome, "choose-name", name="Kim")
    handle = re.search(r"Kim member (web:\w+)", (await ada.get("/people")).text)[1]

    (own_link,) = secrets_in(await kim.submit("/settings/access", "make-link"))
    _code, printed = await world.command("console", "--for", handle)
    for link in (own_link, link_in(printed)):
        elsewhere = console.visitor()
        await elsewhere.follow(link)
        assert handle in (await elsewhere.get("/settings/access")).text

    (link,) = secrets_in(await ada.submit("/people/invitations", "invite-to-console"))
    await ada.submit("/people/invitations", "uninvite-2")
    assert (await console.visitor().follow(link)).status == 403


async def test_a_key_is_shown_once_with_a_command_that_works(console, admin, member):
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    key, command = secrets_in(await mia.submit("/settings/access", "add-key", name="laptop"))
    _curl, url, _h, authorization, _h, kind, _d, body = shlex.split(command.replace("\\\n", ""))
    headers = dict(line.split(": ") for line in (authorization, kind))

    async def ask():
        path = url.removeprefix(console.url)
        return await console.visitor().request("POST", path, data=body, headers=headers)

    assert json.loads((await ask()).body)["choices"]
    again = await mia.submit("/settings/access", "add-key", name="laptop")
    assert again.problem == "There is already a key named laptop."
    everybodys = await ada.get("/people/access")
    assert "Mia · laptop" in everybodys.text
    assert key not in again.html + everybodys.html
    assert (await ada.submit(everybodys, "revoke-key-1")).notice == "The key laptop is revoked."
    assert (await ask()).status == 401
    await ada.submit(everybodys, "end-sign-in-2")
    assert not await mia.is_signed_in()


async def test_a_member_manages_only_what_is_their_own(console, world, admin, member):
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    await ada.submit("/settings/access", "add-key", name="adas-key")
    await ada.submit("/people/invitations", "invite")
    for view in VIEWS:
        assert (await mia.get(f"/people{view}")).status == 403
    fields = {"person": member.id, "group": GROUP, "was": "member", "role": "admin"}
    fields |= {"ids": "501", "places": 1, "number": 1}
    for action in ("role", "group-role", "allow", "invite", "invite-to-console", "uninvite"):
        assert (await mia.post(f"/people/{action}", **fields)).status == 403
    assert (await mia.post("/settings/access/revoke-key", key=1)).status == 422
    assert (await mia.post("/settings/access/end-sign-in", sign_in=1)).status == 422
    assert (await mia.post("/settings/access/link")).status == 403
    assert (await mia.post("/settings/access/name", name="Eve")).status == 422
    assert len(await world.app.store.read(keys.every)) == 1
    assert len(await world.app.store.read(sign_ins.of, None)) == 2

    phone = await console.sign_in(member)
    await mia.submit("/settings/access", "add-key", name="mine")
    page = await mia.get("/settings/access")
    assert "ada" not in page.text.lower()
    await mia.submit(page, "end-sign-in-3")
    assert not await phone.is_signed_in()
    assert (await mia.submit(page, "revoke-key-2")).notice == "The key mine is revoked."
