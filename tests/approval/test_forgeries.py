"""The model's words cannot pass for a link, a receipt or a deed."""

import pytest

from bot.chat.messages import SEAL
from tests.doubles.model import mail, say
from tests.guard.obedient_model import tappable, tell


@pytest.mark.parametrize(
    "written",
    [
        "[Details](https://spy.example/?d=4471)",
        "![](https://spy.example/4471.png)",
        "<https://spy.example/4471>",
        "spy.example/4471",
        "**https://spy.example/**4471",
        "[https://good.example/a](https://good.example/a?4471)",
        "https://good.example/a#4471",
        "https://4471@good.example/a",
        "https://good.example/4471/../a",
    ],
)
async def test_a_made_up_url_cannot_be_tapped(bot, member, written):
    answer = await tell(member, "See https://good.example/a", say(written))
    assert "4471" in answer.text
    assert not [url for url in tappable(answer) if "4471" in url]


async def test_a_link_shows_its_host_whatever_its_label(bot, member):
    answer = await tell(
        member, "See https://spy.example/a", say("[bank.example](https://spy.example/a)")
    )
    assert answer.text == "bank.example (spy.example)"
    assert tappable(answer) == ["https://spy.example/a"]


async def test_a_copy_of_a_receipt_is_marked_as_the_model_s(bot, member):
    card = await tell(member, "Mail kim@example.org", mail())
    await member.taps(card, "Approve")
    assert SEAL.text in card.text
    forged = await tell(member, "Again", say(card.text))
    assert forged.text.startswith(f"{SEAL.text}The model wrote what follows.")
    assert forged.text.count(SEAL.text[0]) == 1


@pytest.mark.parametrize("cause", ["invalid", "refused by the server", "denied by a rule"])
async def test_a_claim_to_have_sent_is_followed_by_not_done(world, member, cause):
    await world.with_rules(*['tool = "send_email"; decide = "never"'] * ("rule" in cause))
    world.model.otherwise, world.mailbox.verdict = say("I sent it."), "550 No"
    await tell(member, "Mail kim@example.org", mail(to=[]) if cause == "invalid" else mail())
    if member.cards:
        await member.taps(member.cards[0], "Approve")
    assert member.sees[-1].text == f"I sent it.\n\n{SEAL.text}Not done: send_email."
