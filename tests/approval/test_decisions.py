"""Who may approve, deny or edit a request, and which presses and words count as doing so."""

import pytest

from tests.doubles.model import mail, never, say, together
from tests.doubles.telegram import Refusal
from tests.world import GROUP, until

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


async def test_nobody_else_can_use_a_button(bot, model, member, member2, outsider, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    elsewhere = await member2.says("/approve 1")
    await member2.taps(elsewhere, data=card.button("Approve"))
    await outsider.taps(card, "Approve")
    await member.taps(card, data="approve:1")
    assert not mails and card.buttons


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


async def test_a_removed_member_s_request_cannot_run(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    await bot.start(SAYSO_MEMBERS="")
    await member.taps(card, "Approve")
    assert not mails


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


@pytest.mark.parametrize(
    ("to", "cc", "needs"),
    [
        ("kim@example.com", "bo@example.com", "nothing"),
        ("kim@example.com", "bo@example.org", "Mia or an admin may decide."),
        ("kim@example.com", "ceo@partner.example", "2 admins must approve."),
        ("ceo@rival.example", "kim@example.com", "forbids"),
        ("kim@example.org", "ceo@rival.example", "forbids"),
        ("ceo%rival.example@example.com", "kim@example.com", "forbids"),
        ("rival.example!ceo@example.com", "kim@example.com", "forbids"),
        ("spy%evil.example@example.com", "kim@example.com", "Mia or an admin may decide."),
        ("ceo@müller.example", "kim@example.com", "forbids"),
    ],
)
async def test_each_destination_is_judged_alone(world, model, member, mails, to, cc, needs):
    await world.with_rules(
        'tool = "send_email"; destinations = "*@example.com"; decide = "none"',
        'tool = "send_email"; destinations = "*@partner.example"; decide = "admin"; approvals = 2',
        'tool = "send_email"; destinations = "*@rival.example, *@müller.example"; decide = "never"',
    )
    model.script(mail(to=[to], cc=[cc]))
    await member.says("Mail them")
    assert len(mails) == (needs == "nothing")
    assert needs == "nothing" or needs in member.reads + model.last.text


async def test_the_requester_is_told_when_no_admin_can_see_it(world, model, member, admin, mails):
    await world.with_rules(ADMIN_RULE)
    model.script(mail(), mail(subject="Two"))
    assert "cannot reach" in (await member.says("Mail Kim")).text and not admin.sees
    assert len((await admin.says("/pending")).buttons) == 3

    blocked = Refusal(403, "Forbidden: bot was blocked by the user")
    world.telegram.fail("sendMessage", blocked, when=lambda sending: sending["chat_id"] == admin.id)
    assert "Request 2 needs an admin" in (await member.says("Again")).text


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
    listed = await admin.says("/pending")
    assert "Private" in listed.text and "Public" in listed.text


async def test_approve_counts_only_for_a_card_that_was_seen(bot, model, member, mails):
    early = member.message("/approve 1")
    model.script(mail())
    await member.says("Mail Kim")
    bot.telegram.push(message=early)
    await member.says("/approve but to Lee instead")
    await member.says("/approve", forward_origin={"type": "hidden_user"})
    bot.telegram.push(edited_message=member.message("/approve"))
    await bot.settled()
    assert not mails and "Read the card" in member.reads


@pytest.mark.parametrize(("between", "sent"), [("Hello", 0), ("/forget", 0), ("/whoami", 1)])
async def test_a_bare_yes_counts_only_for_the_last_question(
    bot, model, member, mails, between, sent
):
    model.script(mail())
    await member.says("Mail Kim")
    await member.says(between)
    await member.says("/approve")
    assert len(mails) == sent


async def test_a_yes_in_reply_to_forget_erases_and_sends_nothing(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    question = await member.says("/forget")
    await member.replies(question, "/approve")
    assert question.text == "This conversation is erased."
    assert "Withdrawn" in card.text
    assert not mails


@pytest.mark.parametrize("typed", ["/approve", "/approve 1"])
async def test_a_yes_in_reply_to_the_model_shows_the_card_again(bot, model, member, mails, typed):
    model.script(mail(), say("Save this note? Request 1. Reply /approve"))
    card = await member.says("Mail Kim")
    again = await member.replies(await member.says("And a note"), typed)
    assert not mails
    assert again.text == card.text
    await member.says("/approve")
    assert len(mails) == 1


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


async def test_a_press_does_not_wait_for_the_turn(bot, model, member, mails):
    model.script(mail(), never)
    card = await member.says("Mail Kim")
    member.sends("Think for ever")
    await until(lambda: len(model.requests) == 2)
    member.presses(card, "Approve")
    await until(lambda: "Done" in card.text)
    assert len(mails) == 1


async def test_a_denied_mail_stays_denied(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    approve = card.button("Approve")
    await member.taps(card, "Deny")
    await member.taps(card, data=approve)
    assert not mails and "Denied" in card.text and model.last.results[0].startswith("Denied")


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
    assert [sent.get_body(["plain"]).get_content().strip() for sent in mails] == ["At one?"]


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
