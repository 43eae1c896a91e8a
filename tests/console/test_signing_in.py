"""One-time links, and all that ends a sign-in."""

import logging
import re

import pytest
from yarl import URL

from bot.services import restore, sign_ins
from bot.services.errors import Refusal
from storage import flags, people
from storage.flags import Flag
from tests.doubles.plain import Plain
from tests.world import until


def link_in(text):
    return next(iter(re.findall(r"http://\S+/sign-in#\w+", text)), None)


async def test_a_link_signs_in_once_and_leads_to_its_page(console, member):
    answer = await member.says("/connect")
    assert "an admin must set SAYSO_CONSOLE and SAYSO_CONSOLE_URL" in answer.text
    link = link_in(answer.text)
    mia = console.visitor(**{"User-Agent": "Mozilla/5.0 (Android 15; Linux) Firefox/140.0"})
    assert (await mia.get("/sign-in")).status == 200  # As a link's preview does.
    outside = await mia.get("/settings")
    assert outside.status == 403
    assert "/console" in outside.text

    # Nothing in the address or the form can choose where the browser goes with its new cookie.
    elsewhere = dict.fromkeys(("next", "page", "_view"), "/usage")
    arrived = await mia.send("/sign-in", elsewhere | {"link": link}, params=elsewhere)
    assert arrived.url == URL(console.url) / "connections"
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    assert (await mia.get("/chat", headers=upgrade)).status == 200  # There is no WebSocket.
    again = await console.visitor().follow(link)
    assert again.status == 403
    assert "has been used" in again.text
    store = console.world.app.store
    (listed,) = await store.read(sign_ins.visible_to, await store.read(people.get, member.id))
    assert listed.sign_in.browser == "Firefox, Android"

    (cookie,) = mia.session.cookie_jar
    assert (cookie["httponly"], cookie["samesite"], bool(cookie["secure"])) == (True, "Lax", False)
    assert cookie.value not in (await mia.get("/settings")).html
    assert cookie.value.encode() not in console.world.stored()
    await mia.submit("/settings", "sign-out")
    assert not await console.visitor(Cookie=f"{cookie.key}={cookie.value}").is_signed_in()


async def test_a_link_reaches_no_prompt_log_or_store(console, member, model, caplog):
    caplog.set_level(logging.DEBUG, "bot")
    answer = await member.says("/console")
    token = URL(link := link_in(answer.text)).fragment
    await until(lambda: token.encode() not in console.world.stored())
    await member.replies(answer, "What is this?")
    await console.visitor().follow(link)
    await member.says(f"And the spent one, {link}?")
    assert "spent one" in str(model.last.messages)
    assert token not in str(model.last.messages)
    assert token not in caplog.text
    assert token.encode() not in console.world.stored()


async def test_groups_guests_and_strangers_get_no_link(console, group, guest, outsider):
    assert "in a private chat" in (await group.says("/console")).text
    assert "may not use" in (await guest.says("/connect")).text
    assert "must let you in" in (await outsider.says("/console")).text
    assert not link_in(group.reads + outsider.reads)


async def test_links_and_sign_ins_expire(console, member):
    mia, link = await console.sign_in(member), await console.link(member)
    console.world.later = 601
    assert (await console.visitor().follow(link)).status == 403
    assert await mia.is_signed_in()
    console.world.later = 31 * 86400
    assert not await mia.is_signed_in()


async def test_block_forget_revoking_and_a_restore_end_sign_ins(console, admin, member, member2):
    app = console.world.app
    ada, mia, max_ = [await console.sign_in(one) for one in (admin, member, member2)]
    unused = await console.link(member)
    await admin.says(f"/block {member.id}")
    await admin.says(f"/allow {member.id}")
    assert not await mia.is_signed_in()
    assert (await mia.follow(unused)).status == 403

    await member2.says("/forget")
    await member2.says("/forget yes")
    assert not await max_.is_signed_in()

    mia = await console.sign_in(member)
    as_admin, as_member = [await app.store.read(people.get, one.id) for one in (admin, member)]
    ids = {
        one.person.id: one.sign_in.id for one in await app.store.read(sign_ins.visible_to, as_admin)
    }
    assert len(await app.store.read(sign_ins.visible_to, as_member)) == 1
    with pytest.raises(Refusal):
        await app.store.write(sign_ins.revoke, ids[admin.id], as_member)
    await app.store.write(sign_ins.revoke, ids[member.id], as_admin)
    assert not await mia.is_signed_in()

    assert await ada.is_signed_in()
    await app.store.write(flags.put, Flag.BACKUP, 1.0)
    await app.store.write(restore.take_up, app.policy)
    assert not await ada.is_signed_in()


async def test_link_off_ends_the_sign_ins_of_the_account_that_leaves(
    unstarted_console, world, member
):
    console, world.platforms = unstarted_console, [plain := Plain()]
    await console.start()
    code = re.search(r"[0-9a-f]{20}", (await member.says("/link")).text)[0]
    await plain.answer("eve", f"/link {code}")
    mia, eve = await console.sign_in(member), console.visitor()
    await eve.follow(link_in((await plain.answer("eve", "/console")).text))
    unused = link_in((await plain.answer("eve", "/console")).text)
    assert await eve.is_signed_in()
    await member.says("/link off")
    assert not await eve.is_signed_in()
    assert (await eve.follow(unused)).status == 403
    assert await mia.is_signed_in()
