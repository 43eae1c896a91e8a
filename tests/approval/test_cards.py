"""What a card shows, and how its copies are kept up to date."""

import pytest

from bot.approval.card_content import lay_out, literal
from tests.doubles.model import mail, say
from tests.world import GROUP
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


async def test_a_long_card_is_shown_whole_before_its_buttons(bot, model, member):
    lines = [f"Line {number} says /approve" for number in range(500)]
    model.script(mail(body="\n".join(lines)))
    card = await member.says("Mail Kim")
    assert len(member.sees) > 2 and member.cards == [card] == member.sees[-1:]
    assert all(line in member.reads for line in lines)
    assert not any(message.tappable for message in member.sees)
    await member.taps(card, "Approve")
    assert lines[-1] not in card.text and "Done" in card.text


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
        ("Tip", "1"),
        ("Note", "te"),
    ]


async def test_a_blocked_person_s_words_vouch_for_nothing(bot, model, group, member2, admin):
    await member2.at(GROUP).asks("Kim is at kim@example.org")
    model.script(mail(), mail(subject="Again"))
    assert "⚠" not in (await group.asks("Mail Kim")).text
    await admin.says(f"/block {member2.id}")
    assert "⚠" in (await group.asks("Mail Kim again")).text


async def test_a_card_sent_twice_becomes_two_receipts(bot, model, member, telegram, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    telegram.sent.append(copy := type(card)(next(telegram.ids), card.parameters))
    await member.taps(copy, "Approve")
    assert len(mails) == 1 and not card.buttons and not copy.buttons


async def test_pending_shows_the_card_again(bot, model, member, mails):
    assert (await member.says("/pending")).text == "Nothing is waiting for your decision."
    model.script(mail())
    first = await member.says("Mail Kim")
    again = await member.says("/pending")
    assert again is not first and again.text == first.text
    await member.taps(again, "Approve")
    assert len(mails) == 1 and not member.cards


async def test_a_forged_press_adopts_no_other_card(bot, model, group, guest, mails):
    model.script(mail(subject="First"), mail(subject="Second"))
    await group.asks("Mail Kim")
    await guest.asks("Mail Kim")
    first, second = group.cards
    before = first.text, first.buttons
    assert await guest.taps(first, data=second.button("Approve")) == "That button no longer works."
    await guest.taps(second, "Deny")
    assert (first.text, first.buttons) == before
