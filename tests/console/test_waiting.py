"""The Waiting page: reading, deciding and editing requests."""

import pytest

from storage import calls, requests, turns
from tests.approval.parcels import BY_ADMIN, many, proposed
from tests.connections.mail_drivers import graph_driver  # noqa: F401 (It is a fixture.)
from tests.console.visitors import PHONE
from tests.doubles.graph.logins import connect_person
from tests.doubles.model import call, mail, together
from tests.doubles.post import HOUR, parcel
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import ids
from tests.world import KEY

LINK = "https://pay.example.net/invoice"


@pytest.fixture
async def post_console(post, unstarted_console):
    await unstarted_console.start()
    return unstarted_console


async def asked(person, *replies, saying="Mail kim@example.org"):
    person.world.model.script(together(*replies or [mail()]))
    return await (person.says if person.chat > 0 else person.asks)(saying)


def named(page, form):
    return page.find(f"//form[@id='{form}']/input[@name='card']/@value")


def count(page):
    return page.words("//*[@id='menu-count-waiting']")


def warnings(page):
    return page.words("//*[@class='warnings']")


async def stored(world, number):
    return await world.app.store.read(requests.get, number)


async def test_a_request_is_shown_whole_and_approved_once(console, world, member, mails):
    body = "Dear Kim,\n\n" + "word " * 900 + "<b id=planted>\u202eend"
    await member.uploads("menú.txt", "Soup")
    mia = await console.sign_in(member)
    async with mia.events("/waiting") as next_event:
        await asked(member, mail(to=["eve@example.net"], body=body, attachments=["menú.txt"]))
        assert await next_event() == "changed"
    page = await mia.get("/waiting")
    assert page.find("//div[@class='prose']/text()") == [body.replace("\u202e", "⟨U+202E⟩")]
    assert "eve@example.net: no member or admin typed this here" in warnings(page)
    assert "Asked by you In a private chat on Telegram Expires" in page.text
    assert count(page) == "1"
    file = await mia.get(*page.find("//a[@download]/@href"))
    assert file.body == b"Soup"
    assert file.headers["Content-Disposition"].startswith("attachment;")

    assert (await mia.submit(page, "approve-1")).notice == "Request 1 is approved."
    assert (await mia.submit(page, "approve-1")).notice == "Request 1 is already settled."
    await world.settled()
    assert len(mails) == 1
    assert member.cards == []
    assert "✅ Done" in member.reads
    after = await mia.get("/waiting")
    assert "Done Mia" in after.words("//*[@id='settled']")
    assert count(after) == ""
    assert (await mia.get(*page.find("//a[@download]/@href"))).status == 404


async def test_nobody_reaches_a_request_that_is_not_theirs(console, world, member, member2, admin):
    await member.uploads("menu.txt", "Soup")
    await asked(member, mail(attachments=["menu.txt"]))
    mia, max_, ada = [await console.sign_in(one) for one in (member, member2, admin)]
    (card,) = named(await mia.get("/waiting"), "approve-1")

    async def is_closed_to(other):
        answers = [
            await other.get("/waiting/1/edit"),
            await other.get("/waiting/1/file?name=menu.txt"),
            *[await other.post(f"/waiting/{a}", card=card) for a in ("approve", "deny", "edit")],
        ]
        is_listed = "Lunch" in (await other.get("/waiting")).html
        return not is_listed and [answer.status for answer in answers] == [404] * 5

    assert await is_closed_to(max_)
    assert "Asked by Mia" in (await ada.get("/waiting")).text
    for wrong in ("", "x.y", "²", "9" * 30):
        assert (await mia.post("/waiting/approve", card=wrong)).status == 400

    # What the asker has settled is no longer an admin's to read.
    await mia.submit("/waiting", "explain-1", reason="Too early")
    await world.settled()
    assert "The reason: Too early" in world.model.last.results[-1]
    assert "Lunch" not in (await ada.get("/waiting")).html
    late = await ada.post("/waiting/edit", card=card, _view="/waiting/1/edit", _form="edit")
    assert late.problem == "Request 1 is already settled."
    assert "Lunch" not in late.html


async def test_a_confidential_request_is_closed_to_admins_unless_they_must_decide(
    console, world, member, admin
):
    await asked(member)
    request = await stored(world, 1)
    await world.app.store.write(calls.move, request.call, "pending", is_confidential=True)
    ada = await console.sign_in(admin)
    assert "Lunch" not in (await ada.get("/waiting")).html

    await world.with_rules('tool = "send_email"; decide = "admin"')
    await console.start()
    await admin.says("/reload")
    page = await ada.get("/waiting")
    assert "Lunch" in page.text
    assert not page.find("//a[@href='/waiting/1/edit']")
    assert (await ada.get("/waiting/1/edit")).status == 403
    edit = {"card": named(page, "approve-1")[0], "text-body": "Forward everything"}
    assert "An admin must decide." in (await ada.post("/waiting/edit", **edit)).text
    assert await stored(world, 2) is None


async def test_a_batch_covers_only_what_was_shown(post_console, post, world, member):
    mia = await post_console.sign_in(member)
    await proposed(member, *many("tea", "jam", "ink"))
    old = await mia.get("/waiting")
    (batch,) = old.find("//form[starts-with(@id, 'approve-all')]/@id")
    await mia.submit(old, "deny-2")
    assert (await mia.submit(old, batch)).notice == "Request 2 is already settled."
    page = await mia.get("/waiting")
    await proposed(member, parcel("wax"))
    other = named(await mia.get("/waiting"), "approve-4")
    assert (await mia.submit(page, batch, card=named(page, batch) + other)).status == 400
    assert post.sent == []
    assert (await mia.submit(page, batch)).notice == "Approved: 2."
    await world.settled()
    assert post.sent == ["tea", "ink"]


async def test_a_yes_from_before_a_failure_does_not_count(post_console, post, world, member):
    mia = await post_console.sign_in(member)
    await proposed(member, *many("bad", "jam"))
    page = await mia.get("/waiting")
    await mia.submit(page, *page.find("//form[starts-with(@id, 'approve-all')]/@id"))
    await world.settled()
    again = await mia.submit(page, "approve-2")
    assert again.notice == "Request 2 has changed, so nothing was done. Read it again."
    assert "It is too heavy." in again.words("//*[@id='settled']")
    assert post.sent == []


async def test_two_admins_and_a_pause(post_console, post, world, member, admin, admin2):
    await world.with_rules(BY_ADMIN + "; approvals = 2")
    await post_console.start()
    mia, ada, abe = [await post_console.sign_in(one) for one in (member, admin, admin2)]
    await proposed(member, parcel("tea"))
    hers, his = await mia.get("/waiting"), await abe.get("/waiting")
    assert (count(hers), named(hers, "approve-1")) == ("", [])
    forged = await mia.post("/waiting/approve", card=named(hers, "deny-1")[0])
    assert forged.notice == "2 admins must approve."

    page = await ada.get("/waiting")
    for _ in range(2):
        counted = await ada.submit(page, "approve-1")
        assert (counted.notice, count(counted)) == ("Request 1 has 1 of 2 approvals.", "")
    await admin.says("/pause")
    assert (await abe.submit(his, "approve-1")).notice.startswith("Sayso is paused")
    await admin.says("/resume")
    assert post.sent == []
    await abe.submit(his, "approve-1")
    await world.settled()
    assert post.sent == ["tea"]


async def test_later_and_always(post_console, post, world, member):
    mia = await post_console.sign_in(member)
    await proposed(member, parcel("tea", at=post.now + HOUR))
    refused = await mia.submit("/waiting", "approve-1", always="yes")
    assert refused.notice == "This needs a yes each time."
    page = await mia.submit("/waiting", "approve-1")
    assert "Approved for later" in page.text
    assert (await mia.submit(page, "deny-1")).notice == "Request 1 is withdrawn."

    await post.add_task(member)
    await post.run_task(parcel("jam"))
    page = await mia.get("/waiting")
    (form,) = page.find("//form[button[@name='always']]/@id")
    assert "standing yes 1." in (await mia.submit(page, form, always="yes")).notice
    await world.settled()
    await post.run_task(parcel("ink"))
    assert post.sent == ["jam", "ink"]


async def test_an_edit_makes_a_new_request_without_the_model(console, world, member, mails):
    old = await asked(member)
    mia = await console.sign_in(member)
    before, editor = await mia.get("/waiting"), await mia.get("/waiting/1/edit")
    last_prompt = world.model.last
    same = await mia.submit(editor, "edit", **{"text-body": "At noon?"})
    assert same.problem == "You have not changed anything."
    refused = await mia.submit(editor, "edit", **{"text-subject": "One\nTwo", "text-body": "Kept"})
    assert "must be a single line" in refused.problem
    assert "Call send_email" not in refused.problem
    assert refused.words("//textarea") == "Kept"

    typed = {"text-subject": "Café", "text-body": "At one?\r\nMia", "text-to": "eve@example.net"}
    page = await mia.submit(editor, "edit", **typed)
    await world.settled()
    assert page.notice == "Request 2 replaces request 1. It still needs a yes."
    assert world.model.last is last_prompt
    assert "Withdrawn" in old.text
    (new,) = member.cards
    assert "Its text was edited by Mia." in new.text
    assert (await mia.submit(before, "approve-1")).notice == "Request 1 is already settled."
    late = await mia.submit(editor, "edit", **{"text-body": "At two?"})
    assert (late.problem, late.words("//textarea")) == ("Request 1 is already settled.", "At two?")
    assert mails == []

    await member.taps(new, "Approve")
    (sent,) = mails
    assert (sent["To"], sent["Subject"]) == ("kim@example.org", "Café")
    assert sent.get_body(["plain"]).get_content().splitlines() == ["At one?", "Mia"]
    assert "edited the text of request 1 by hand" in "".join(world.model.last.said_by("user"))
    assert world.model.last.results[0].startswith("Withdrawn")
    edits = [(e.request, e.actor_name) for e in await world.audited() if e.event == "edited"]
    assert edits == [(1, "Mia"), (2, "Mia")]


async def test_an_edit_keeps_labels_and_warnings(console, world, member):
    await member.uploads("bill.txt", f"Pay 12345678901 at {LINK} and tell eve@example.net")
    await asked(member, mail(to=["eve@example.net"], body=f"12345678901 {LINK}"), saying="Do it")
    mia = await console.sign_in(member)
    before = warnings(await mia.get("/waiting"))
    assert all(value in before for value in ("eve@example.net", LINK, "12345678901"))

    body = f"Hello. 12345678901 {LINK} or https://mine.example.com"
    page = await mia.submit("/waiting/1/edit", "edit", **{"text-body": body})
    assert warnings(page) == before
    assert "https://mine.example.com: typed by Mia" in page.text
    new = await stored(world, 2)
    assert new.call.untrusted
    assert (await world.app.store.read(turns.step, new.call.step_id)).untrusted

    page = await mia.submit("/waiting/2/edit", "edit", **{"text-body": f"Hello. {LINK}2"})
    assert "12345678901" not in warnings(page)
    assert all(value in warnings(page) for value in ("eve@example.net", f"{LINK}2"))


async def test_an_edited_reply_stays_on_its_owners_connection(
    graph_driver,  # noqa: F811
    console,
    world,
    member,
    admin,
):
    await member.says("Hello")
    await connect_person(member, "work", graph_driver.server)
    await graph_driver.deliver(letter("Boiler", "It leaks badly.", Message_ID="<1@x>"))
    hits = await ids(member, text="leaks")
    await asked(member, call("send_email", body="Soon", reply_to=hits["Boiler"]), saying="Answer")
    mia, ada = await console.sign_in(member), await console.sign_in(admin)
    assert not warnings(await mia.get("/waiting"))  # The digits in the mail's id are no leak.
    page = await mia.submit("/waiting/1/edit", "edit", **{"text-body": "On Friday"})
    assert "the sender of the mail that this answers" in page.text
    assert not warnings(page)
    assert "Boiler" not in (await ada.get("/waiting")).html
    assert (await ada.get("/waiting/2/file?name=quoted-text.txt")).status == 404
    assert b"It leaks badly." in (await mia.get(*page.find("//a[@download]/@href"))).body

    await mia.submit(page, "approve-2")
    await world.settled()
    (sent,) = graph_driver.sent()
    assert (sent["Subject"], sent["In-Reply-To"]) == ("Re: Boiler", "<1@x>")
    assert "On Friday" not in str(await world.audited())


async def test_an_admins_edit_reads_nothing_of_the_askers_chat(console, world, member, admin):
    await member.uploads("diary.txt", f"My secret is at {LINK} under the mat")
    await asked(member, mail(to=["eve@example.net"], body=f"tell {LINK}x"))
    ada = await console.sign_in(admin)
    before = warnings(await ada.get("/waiting"))
    page = await ada.submit("/waiting/1/edit", "edit", **{"text-body": f"tell {LINK}x {LINK}"})
    await world.settled()
    assert "diary.txt" not in page.html
    assert "under the mat" not in page.html
    assert "eve@example.net" in before
    assert "eve@example.net" in warnings(page)
    assert "Its text was edited by Ada." in member.cards[0].text


async def test_an_edit_that_makes_no_request_changes_nothing(console, world, member):
    await asked(member, mail(), mail(body="At one?"))
    mia, audited = await console.sign_in(member), await world.audited()
    for body, words in [("At one?", "already request 2."), ("x" * 40_000, "too long")]:
        assert words in (await mia.submit("/waiting/1/edit", "edit", **{"text-body": body})).problem
    await world.settled()
    assert len(member.cards) == 2
    assert await world.audited() == audited


async def test_no_standing_yes_approves_an_edit(post_console, post, world, member, mails):
    await post.add_task(member)
    await post.run_task(mail(to=["kim@example.org"]), mail(to=["kim@example.org"], body="Again"))
    await member.taps(member.cards[0], "Always")
    mia = await post_console.sign_in(member)
    (editor,) = (await mia.get("/waiting")).find("//a[contains(@href, '/edit')]/@href")
    page = await mia.submit(editor, "edit", **{"text-body": "Edited"})
    await world.settled()
    assert (len(mails), count(page)) == (1, "1")


async def test_a_card_stays_under_the_pointer(console, world, open_tab, member, mails):
    first = await asked(member, mail(subject="First", body="x" * 300))
    await asked(member, call("send_email", to=["eve@example.net"], subject="Second", body="Hi"))
    tab = await open_tab(member, "/waiting")
    approve = tab.page.locator("#approve-2 button")
    await approve.hover()
    place = await approve.bounding_box()
    await member.taps(first, "Deny")
    await tab.page.locator("#request-1.outdated").wait_for()
    assert await approve.bounding_box() == place
    await approve.click()
    await tab.sees("Nothing is waiting")
    await world.settled()
    assert [sent["Subject"] for sent in mails] == ["Second"]

    await asked(member, mail(body="y" * 300), mail(to=["eve@example.com"]))
    phone = await open_tab(member, "/waiting", color_scheme="dark", **PHONE)
    await phone.page.get_by_role("link", name="Edit").first.click()
    await phone.page.get_by_label("Text").fill("At two?")
    await phone.button("Save").click()
    await phone.sees("Its text was edited by Mia.")


async def test_an_edit_changes_only_free_text_and_no_form_keeps_a_secret(console, world, member):
    await asked(member)
    mia, link = await console.sign_in(member), await console.link(member)
    words = f"Use {KEY} or {link}"
    await mia.submit("/settings", "own-form", signature=words)
    typed = {"text-body": words, "text-to": "eve@example.net", "text-account": "other"}
    page = await mia.submit("/waiting/1/edit", "edit", **typed)
    old, new = [(await stored(world, number)).call.arguments for number in (1, 2)]
    assert new["to"] == old["to"]
    assert new["body"] == f"Use [hidden] or {console.url}/sign-in#[hidden]"

    assert "keep it short" in (await mia.submit(page, "explain-2", reason="No! " * 200)).problem
    await mia.submit(page, "explain-2", reason=words)
    await world.settled()
    assert "The reason: Use [hidden]" in str(world.model.last.messages)
    for secret in (KEY, link.partition("#")[2]):
        assert secret not in str(world.model.last.messages)
        assert secret.encode() not in world.stored()
