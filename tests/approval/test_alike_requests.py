"""A card that is much like a waiting one says so, and only one of the two runs."""

import pytest

from tests.doubles.model import call, mail, together
from tools import tool

MONDAY = "Hello Kim, does Monday at 11 suit you?"
CORRECTED = MONDAY.replace("11", "11:30")


async def propose(person, *drafts):
    for draft in drafts:
        person.world.model.script(draft)
        await person.says("Write to kim@example.org or lee@example.org")
    return person.cards


@pytest.mark.parametrize("chosen", [0, 1])
async def test_approving_either_withdraws_the_other(bot, member, mails, chosen):
    cards = await propose(member, mail(body=MONDAY), mail(body=CORRECTED))
    assert "Request 1 is much like request 2." in cards[0].text
    assert "Request 2 is much like request 1." in cards[1].text
    assert "⚠" not in cards[1].text
    stale = cards[1 - chosen].button("Approve")
    await member.taps(cards[chosen], "Approve")
    await member.taps(cards[1 - chosen], data=stale)
    assert [sent.get_body(["plain"]).get_content().strip() for sent in mails] == [
        (MONDAY, CORRECTED)[chosen]
    ]
    assert "Withdrawn" in cards[1 - chosen].text


async def test_denying_one_leaves_the_other(bot, member):
    old, new = await propose(member, mail(body=MONDAY), mail(body=CORRECTED))
    await member.taps(old, "Deny")
    assert member.cards == [new]
    assert "much like" not in new.text


@pytest.mark.parametrize(
    "drafts",
    [
        [mail(body=MONDAY), mail(subject="Invoice 17", body="It is overdue.")],
        [mail(body=MONDAY), mail(body=MONDAY, to=["lee@example.org"])],
        [together(mail(body=MONDAY), mail(body=CORRECTED))],
    ],
    ids=["other words", "another recipient", "one answer"],
)
async def test_different_requests_both_go(bot, member, mails, drafts):
    for card in await propose(member, *drafts):
        await member.taps(card, "Approve")
    assert len(mails) == 2


async def test_the_same_words_about_another_record_are_no_correction(world, member):
    @tool
    def refund(order: str, reason: str): ...

    world.tools = [refund, tool(name="orders", read_only=True)(lambda: ["A-1", "A-2"])]
    await world.start()
    await member.gets(call("orders"))
    reason = "The parcel came late and its box was wet"
    cards = await propose(member, *(call("refund", order=n, reason=reason) for n in ("A-1", "A-2")))
    assert ["much like" in card.text for card in cards] == [False, False]
