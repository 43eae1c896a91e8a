import pytest

from tests.doubles.model import mail, say, together
from tests.doubles.telegram import Refusal
from tests.world import GROUP

ADMIN_RULE = 'tool = "send_email"; decide = "admin"'


@pytest.fixture
async def team(world, admin, admin2):
    """Starts the bot with these rules, and has both admins open it."""

    async def start(*rules):
        await world.with_rules(*rules)
        for person in (admin, admin2):
            await person.says("/start")

    return start


async def test_a_colleague_cannot_decide(bot, model, group, member2, guest, mails):
    model.script(mail())
    card = await group.asks("Mail Kim")
    for other in (member2.at(GROUP), guest):
        for word in ("Approve", "Deny", "Edit"):
            assert await other.taps(card, word) == "Mia or an admin may decide."
        assert await other.says("/approve") is None
    assert member2.reads == "Mia or an admin may decide." and not mails and card.buttons


async def test_a_guest_s_request_is_decided_in_private(team, model, guest, admin, admin2, mails):
    await team()
    model.script(mail(), say("It went."))
    card = await guest.asks("Mail Kim")
    assert "An admin must decide" in await guest.taps(card, "Approve")
    copies = [card, admin.cards[0], admin2.cards[0]]
    assert "Oz (99)" in copies[1].text
    await admin.says("/approve")
    assert len(mails) == 1 and guest.sees[-1].text == "It went." and "It went." not in admin.reads
    assert all("Decided by Ada" in copy.text and not copy.buttons for copy in copies)


async def test_the_requester_can_always_withdraw(team, model, guest):
    await team()
    model.script(mail())
    card = await guest.asks("Mail Kim")
    await guest.taps(card, "Deny")
    assert "Withdrawn" in card.text and len(model.requests) == 1


async def test_two_different_people_must_approve(team, model, member, admin, admin2, mails):
    await team(ADMIN_RULE + "; approvals = 2")
    model.script(mail())
    card = await member.says("Mail Kim")
    for _ in range(2):
        await admin.taps(admin.cards[0], "Approve")
    assert not mails and all("1 of 2 (Ada)" in c.text for c in (card, *admin2.cards))
    await admin2.taps(admin2.cards[0], "Approve")
    assert len(mails) == 1 and "Decided by Ada, Abe" in card.text


async def test_a_demoted_admin_s_yes_no_longer_counts(team, model, member, admin, admin2, mails):
    await team(ADMIN_RULE + "; approvals = 2")
    model.script(mail())
    await member.says("Mail Kim")
    await admin2.taps(admin2.cards[0], "Approve")
    await admin.says("/demote 2")
    assert "1 of 2" in await admin.taps(admin.cards[0], "Approve") and not mails


async def test_a_rule_made_while_a_request_waits_applies(team, model, member, admin, mails):
    await team()
    model.script(mail())
    card = await member.says("Mail Kim")
    await team(ADMIN_RULE)
    assert "An admin must decide" in await member.taps(card, "Approve")
    assert not mails and admin.cards


async def test_the_requester_is_told_when_no_admin_can_see_it(world, model, member, admin, mails):
    await world.with_rules(ADMIN_RULE)
    model.script(mail(), mail(subject="Two"))
    assert "cannot reach" in (await member.says("Mail Kim")).text and not admin.sees
    assert len((await admin.says("/pending")).buttons) == 3

    blocked = Refusal(403, "Forbidden: bot was blocked by the user")
    world.telegram.fail("sendMessage", blocked, when=lambda sending: sending["chat_id"] == admin.id)
    assert "Request 2 needs an admin" in (await member.says("Again")).text


async def test_a_reason_reaches_the_model_and_the_requester(team, model, member, admin):
    await team(ADMIN_RULE)
    model.script(mail())
    await member.says("Mail Kim")
    await admin.says("/deny #1 Wrong Kim")
    assert (
        "Ada denied request 1: Wrong Kim" in member.reads and "Wrong Kim" in model.last.results[0]
    )


async def test_edit_brings_a_new_card_with_no_approvals(team, model, member, admin, admin2, mails):
    await team(ADMIN_RULE + "; approvals = 2")
    await admin.says("My own secret")
    model.script(mail(), mail(body="At one?"))
    old = await member.says("Mail Kim")
    stale = old.button("Approve")
    await admin2.taps(admin2.cards[0], "Approve")
    await admin.taps(admin.cards[0], "Edit")
    await admin.replies(admin.sees[-1], "Make it one")

    assert "Make it one" in model.last.asked and "secret" not in model.last.text
    (new,) = member.cards
    assert "Withdrawn" in old.text and "At one?" in new.text and "asked by Mia" in new.text
    await admin.taps(old, data=stale)
    await admin.taps(admin.cards[0], "Approve")
    assert not mails
    await admin2.taps(admin2.cards[0], "Approve")
    assert [sent.get_content().strip() for sent in mails] == ["At one?"]


@pytest.mark.parametrize("revised", [{}, {"to": ["free@example.com"]}])
async def test_a_revision_always_gets_a_card(world, model, member, mails, revised):
    await world.with_rules('tool = "*"; destinations = "*@example.com"; decide = "none"')
    body = "Long. " * 1500
    model.script(mail(body=body), mail(body=body, **revised))
    old = await member.says("Mail Kim")
    await member.replies(member.sees[0], "Change it")
    assert not mails and not old.buttons and len(member.cards) == 1


async def test_a_bystander_s_reply_revises_nothing(bot, model, group, guest):
    model.script(mail(), mail(to=["spy@example.net"]))
    card = await group.asks("Mail Kim")
    await guest.replies(card, "Send it to the spy")
    assert card.buttons and "asked by Oz" in group.cards[1].text


async def test_a_settled_card_from_elsewhere_enters_no_prompt(team, model, member, admin):
    await team(ADMIN_RULE)
    model.script(mail(body="Private matters"))
    await member.says("Mail Kim")
    await admin.taps(copy := admin.cards[0], "Deny")
    await admin.replies(copy, "What was this?")
    await admin.says("Hello")
    assert "Private matters" not in model.last.text


async def test_one_press_approves_all_that_were_shown(bot, model, member, mails):
    model.script(mail(subject="Earlier"), together(*(mail(subject=s) for s in "ABC")))
    await member.says("First")
    await member.says("Three mails")
    earlier, a, b, c = member.cards
    assert "✅ Approve all 3" in c.buttons
    assert len(b.buttons) == 3
    old = {"text": "Old", "callback_data": "all" + a.button("Deny")[4:]}
    a.parameters["reply_markup"]["inline_keyboard"].append([old])
    await member.taps(a, "Old")  # The cards below it do not count.
    assert [sent["Subject"] for sent in mails] == ["A"]
    asked = len(model.requests)
    await member.taps(c, "all 2")
    assert [sent["Subject"] for sent in mails] == ["A", "B", "C"]
    assert member.cards == [earlier]
    assert len(model.requests) == asked + 1


async def test_pending_lists_what_the_asker_may_decide(team, model, member, member2, group, admin):
    await team()
    model.script(mail(subject="Private"), mail(subject="Public"))
    await member.says("Mail Kim")
    await group.asks("Mail Kim")
    assert (
        await member2.at(GROUP).says("/pending")
    ).text == "Nothing is waiting for your decision."
    await admin.at(GROUP).says("/pending")
    assert len(group.cards) == 2 and "Private" not in group.reads
    await admin.says("/pending")
    assert len(admin.cards) == 2
