"""Replies, signatures and new folders, on IMAP and on the stand-in for Microsoft Graph."""

import html
import re

import pytest

from tests.connections.mail_drivers import graph_driver  # noqa: F401 (It is a fixture.)
from tests.doubles.graph.logins import log_in_main
from tests.doubles.model import call, mail, never
from tests.servers.dovecot import letter
from tests.tools.test_mail_plans import move_by_hand
from tests.tools.test_mailbox import card_for, ids
from tests.world import until
from tools import ToolError
from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.mailbox import MailFlag, Query


@pytest.fixture
def driver(request):
    return request.getfixturevalue("graph_driver")


def plain(sent):
    return sent.get_body(["plain"]).get_content().replace("\r\n", "\n")


async def reply_card(person, subject, tool="send_email", **more):
    id = (await ids(person))[subject]
    return await card_for(person, call(tool, reply_to=id, body="Gladly.", **more))


@pytest.fixture
async def imap(world, dovecot):
    world.env["SAYSO_IMAP_URL"] = dovecot.url()
    await world.start()
    return dovecot


async def test_a_reply_is_addressed_signed_quoted_and_marked(imap, admin, mails):
    subject = "Order 44719 of the ten oak boxes"
    imap.deliver(letter(subject, "Noon?\nOr one?", Message_ID="<1@x>"))
    await admin.says("/signature Ada Byron\nEngines Ltd")
    card = await reply_card(admin, subject)
    for part in ("kim@example.org", f"Re: {subject}", "Engines Ltd", "original is quoted"):
        assert part in card.text
    assert "⚠ kim@example.org" not in card.text
    await admin.says("/signature Somebody else")
    move_by_hand(imap, "Archive")
    await admin.taps(card, "Approve")
    (sent,) = mails
    assert (sent.recipients, sent["Subject"]) == (["kim@example.org"], f"Re: {subject}")
    assert plain(sent).startswith("Gladly.\n\nAda Byron\nEngines Ltd\n\n")
    assert plain(sent).endswith(":\n> Noon?\n> Or one?\n")
    await until(lambda: r"\Answered" in imap.mails("Archive")[0].flags)


async def test_a_reply_follows_reply_to_and_shows_what_it_quotes(imap, admin, mails):
    imap.deliver(letter("RE: Form", "The code is blue.", Reply_To="desk@example.net"))
    card = await reply_card(admin, "RE: Form")
    assert "⚠" in card.text
    assert "The code is blue." in card.text
    await admin.taps(card, "Approve")
    assert (mails[0].recipients, mails[0]["Subject"]) == (["desk@example.net"], "RE: Form")
    assert "> The code is blue." in plain(mails[0])


async def test_a_rule_sends_no_quotation_to_others(imap, world, admin, mails):
    imap.deliver(letter("Lunch", "The code is blue."))
    await world.with_rules('tool = "send_email"; decide = "none"')
    id = (await ids(admin))["Lunch"]
    await admin.gets(mail(reply_to=id, bcc=["lee@example.net"]))
    await admin.gets(mail(reply_to=id))
    assert ["blue" in plain(sent) for sent in mails] == [False, True]


async def test_a_failure_to_mark_is_no_failure_to_send(imap, admin, mails, monkeypatch):
    async def refuse(*arguments):
        raise ToolError("No.")

    monkeypatch.setattr(ImapMailbox, "mark", refuse)
    imap.deliver(letter("Lunch"))
    await admin.taps(card := await reply_card(admin, "Lunch"), "Approve")
    assert "✅" in card.text
    assert len(mails) == 1


async def test_a_draft_is_signed_and_marks_nothing(imap, admin):
    imap.deliver(letter("Lunch", "Noon?"))
    await admin.says("/signature Ada")
    await admin.taps(await reply_card(admin, "Lunch", "save_draft"), "Approve")
    assert plain(imap.mails("Drafts")[0]).startswith("Gladly.\n\nAda\n\n")
    assert imap.mails("INBOX")[0].flags == set()


async def test_a_reply_that_is_settled_later_marks_its_original(world, driver, admin):
    await log_in_main(world, driver.server)
    await world.start()
    await driver.deliver(letter("Lunch"))

    async def never_answer(request, handler):
        answer = await handler(request)
        return await never() if request.path.endswith("/send") else answer

    driver.server.hooks.append(never_answer)
    admin.presses(await reply_card(admin, "Lunch"), "Approve")
    await until(driver.sent)
    await world.kill()
    await world.start()
    await world.settled()
    (original,) = (await driver.mailbox().search(Query(), 5)).mails
    assert MailFlag.ANSWERED in original.flags


async def test_the_html_twin_has_the_same_words_and_no_markup_of_theirs(imap, admin, mails):
    body = '<img src="https://example.net/a"> & <b>счёт</b>\n  &amp; two'
    imap.deliver(letter("Lunch", "Is 1 < 2?"))
    id = (await ids(admin))["Lunch"]
    await admin.taps(await card_for(admin, call("send_email", reply_to=id, body=body)), "Approve")
    assert plain(mails[0]).startswith(body)
    twin = mails[0].get_body(["html"]).get_content().strip()
    assert set(re.findall(r"<(\w+)", twin)) == {"html", "body", "div", "br"}
    assert html.unescape(re.sub("<.*?>", "", twin.replace("<br>", "\n"))) == plain(mails[0]).strip()


@pytest.mark.parametrize("missing", ["to", "subject"])
async def test_a_new_mail_needs_an_address_and_a_subject(imap, admin, missing):
    assert f"`{missing}`, unless" in await admin.gets(mail(**{missing: None}))


async def test_a_signature_is_shown_removed_and_not_set_by_a_forward(imap, admin):
    await admin.says("/signature\nAda\n*Engines*")
    origin = {"type": "hidden_user", "sender_user_name": "Eve", "date": 1}
    await admin.says("/signature Eve", forward_origin=origin)
    assert "at most 1000" in (await admin.says("/signature " + "x" * 1001)).text
    assert (await admin.says("/signature")).text.endswith("\n\nAda\n*Engines*")
    await admin.says("/signature off")
    assert "no signature" in (await admin.says("/signature")).text


async def test_a_missing_folder_is_made_only_on_the_yes(imap, admin):
    imap.deliver(letter("Bill"))
    move = call("move_mail", ids=(await ids(admin))["Bill"], folder="Счета")
    card = await card_for(admin, move)
    assert "new folder" in card.text
    with imap.client() as client:
        assert not client.folder_exists("Счета")
    await admin.taps(card, "Approve")
    assert imap.subjects("Счета") == ["Bill"]


async def test_a_reply_without_a_subject_logs_no_error(imap, admin, caplog):
    imap.deliver(letter("Lunch"))
    assert "Re: Lunch" in (await reply_card(admin, "Lunch")).text
    assert "could not lay out" not in caplog.text
