import pytest

from bot.approval.card_content import lay_out, literal
from tests.doubles.model import call, mail, never, say, together
from tests.world import until
from tools import Field, tool


async def test_a_mail_waits_for_a_yes_and_goes_once(bot, model, member, mails):
    model.script(mail(cc=["lee@example.org"], body="Noon, *not* <b>one</b>"), say("It went."))
    card = await member.says("Mail kim@example.org and lee@example.org")
    assert card.text.splitlines()[:7] == [
        "Send this mail?",
        "",
        "From: sayso@example.com",
        "To: kim@example.org",
        "Cc: lee@example.org",
        "Subject: Lunch",
        "Noon, *not* <b>one</b>",
    ]
    assert "Request 1, asked by Mia" in card.text and not mails and len(model.requests) == 1

    approve = card.button("Approve")
    member.presses(card, data=approve)
    assert "already settled" in await member.taps(card, data=approve)

    assert len(mails) == 1 and not card.buttons
    assert "Done" in card.text and "Decided by Mia" in card.text
    assert member.sees[-1].text == "It went."
    assert model.last.results == ["The mail was sent to kim@example.org, lee@example.org."]
    trail = await bot.audited()
    assert [(e.event, e.actor) for e in trail] == [
        ("requested", None),
        ("approved", 11),
        ("done", None),
    ]
    assert trail[0].arguments["body"] == "Noon, *not* <b>one</b>"


async def test_a_denied_mail_stays_denied(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    approve = card.button("Approve")
    await member.taps(card, "Deny")
    await member.taps(card, data=approve)
    assert not mails and "Denied" in card.text and model.last.results[0].startswith("Denied")


async def test_the_chat_goes_on_while_a_request_waits(bot, model, member, mails):
    model.script(mail())
    await member.says("Mail Kim")
    assert (await member.says("Meanwhile, hello")).text == "OK."
    assert "Waiting for approval" in model.last.results[0]
    await bot.start()
    await member.says("/approve 1")
    assert len(mails) == 1


async def test_a_press_does_not_wait_for_the_turn(bot, model, member, mails):
    model.script(mail(), never)
    card = await member.says("Mail Kim")
    member.sends("Think for ever")
    await until(lambda: len(model.requests) == 2)
    member.presses(card, "Approve")
    await until(lambda: "Done" in card.text)
    assert len(mails) == 1


async def test_an_old_request_is_in_the_prompt_that_reports_on_it(world, model, member):
    await world.start(SAYSO_HISTORY_TOKENS="100")
    model.script(mail())
    card = await member.says("Mail Kim")
    for _ in range(3):
        await member.says("Filler " * 40)
    assert not [request for request in model.requests if request.tools][-1].results
    await member.taps(card, "Approve")
    report = [request for request in model.requests if request.tools][-1]
    assert report.results == ["The mail was sent to kim@example.org."]


async def test_a_request_expires_without_a_model_call(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    approve = card.button("Approve")
    bot.later = 24 * 3600 + 1
    await until(lambda: "Expired" in card.text)
    await member.taps(card, data=approve)
    assert not mails and not card.buttons and len(model.requests) == 1


async def test_new_withdraws_requests(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    await member.says("/new")
    await member.says("/approve")
    assert "Withdrawn" in card.text and not mails and len(model.requests) == 1


async def test_an_identical_call_joins_the_pending_one(bot, model, member, mails):
    model.script(together(mail(), mail()), mail())
    card = await member.says("Mail Kim")
    assert "already request 1" in (await member.says("Mail Kim!")).text
    assert member.cards == [card]
    await member.taps(card, "Approve")
    assert len(mails) == 1 and model.last.results == ["The mail was sent to kim@example.org."] * 3


async def test_a_yes_runs_that_call_alone(bot, model, member, mails):
    weather = call("get_current_weather", location="Boston")
    model.script(together(weather, mail(subject="One"), mail(subject="Two")))
    await member.says("Go")
    hits = len(bot.web.hits)
    assert "Which one" in (await member.says("/approve")).text
    await member.says("/approve 2")
    assert [sent["Subject"] for sent in mails] == ["Two"] and len(bot.web.hits) == hits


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


async def test_nobody_else_can_use_a_button(bot, model, member, member2, outsider, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    elsewhere = await member2.says("/approve 1")
    await member2.taps(elsewhere, data=card.button("Approve"))
    await outsider.taps(card, "Approve")
    await member.taps(card, data="approve:1")
    assert not mails and card.buttons


async def test_a_removed_member_s_request_cannot_run(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    await bot.start(SAYSO_MEMBERS="")
    await member.taps(card, "Approve")
    assert not mails


async def test_a_side_effect_that_times_out_is_unknown(world, model, member):
    @tool(timeout=0.05)
    async def pay() -> None:
        await never()

    world.tools = [pay]
    await world.start()
    model.script(call("pay"))
    card = await member.says("Pay")
    await member.taps(card, "Approve")
    assert "unknown" in card.text and "may or may not" in model.last.results[0]


async def test_requests_and_outcomes_survive_a_real_kill(world, model, member, mails):
    model.script(mail())
    member.sends("Mail Kim")
    await world.spawn()
    await until(lambda: member.cards)
    member.sends("Hello")
    await until(lambda: "OK." in member.reads)
    await world.kill()

    world.mailbox.answering.clear()
    member.presses(card := member.cards[0], "Approve")
    await world.spawn()
    await until(lambda: mails)
    await world.kill()

    world.mailbox.answering.set()
    await world.start()
    await world.settled()
    assert len(mails) == 1 and "unknown" in card.text and not card.buttons
    assert [entry.event for entry in await world.audited()] == ["requested", "approved", "unknown"]


async def test_a_card_sent_twice_becomes_two_receipts(bot, model, member, telegram, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    telegram.sent.append(copy := type(card)(next(telegram.ids), card.parameters))
    await member.taps(copy, "Approve")
    assert len(mails) == 1 and not card.buttons and not copy.buttons


async def test_a_long_card_is_shown_whole_before_its_buttons(bot, model, member):
    lines = [f"Line {number} says /approve" for number in range(500)]
    model.script(mail(body="\n".join(lines)))
    card = await member.says("Mail Kim")
    assert len(member.sees) > 2 and member.cards == [card] == member.sees[-1:]
    assert all(line in member.reads for line in lines)
    assert not any(message.tappable for message in member.sees)
    await member.taps(card, "Approve")
    assert lines[-1] in card.text and "Done" in card.text


async def test_pending_shows_the_card_again(bot, model, member, mails):
    assert (await member.says("/pending")).text == "Nothing is waiting for your decision."
    model.script(mail())
    first = await member.says("Mail Kim")
    again = await member.says("/pending")
    assert again is not first and again.text == first.text
    await member.taps(again, "Approve")
    assert len(mails) == 1 and not member.cards


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("pay \u202e001", "pay ⟨U+202E⟩001"),
        ("a\u200bb\U000e0041\u3164", "a⟨U+200B⟩b⟨U+E0041⟩⟨U+3164⟩"),
        ("x\nTo: boss", "x⟨U+000A⟩To: boss"),
        ("Grüße 你好 ❤️", "Grüße 你好 ❤️"),
    ],
)
def test_hidden_characters_are_spelt_out(text, shown):
    assert literal(text) == shown


def test_a_tool_s_own_layout_cannot_hide_an_argument():
    @tool(card=lambda order: [Field("Order", f"1 × {order['item']}")])
    def order(item: str, count: int, tip: int, note: str) -> None: ...

    layout = lay_out(order, {"item": "tea", "count": 1, "tip": 1, "note": "te"})
    assert [tuple(field[:2]) for field in layout.fields] == [
        ("Order", "1 × tea"),
        ("tip", "1"),
        ("note", "te"),
    ]
