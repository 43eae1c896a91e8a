"""Mail for later, blind copies, and the address for replies."""

import datetime

import pytest

from tests.doubles.model import mail
from tests.tools.test_mail import send
from tests.world import until


async def test_a_mail_for_later_goes_at_its_time_in_the_askers_zone(bot, model, member, mails):
    await member.says("/timezone UTC+9")
    there = datetime.timezone(datetime.timedelta(hours=9))
    time = datetime.datetime.now(there) + datetime.timedelta(hours=2)
    await send(model, member, send_at=f"{time:%Y-%m-%dT%H:%M}")
    assert "Send at:" in member.reads and "send_at" not in member.reads
    bot.later = 3600
    await bot.start()
    await bot.settled()
    assert not mails
    bot.later = 7300
    await bot.start()
    await until(lambda: mails)
    await bot.settled()
    assert len(mails) == 1


@pytest.mark.parametrize(
    ("send_at", "cause"),
    [
        ("2020-01-01T09:00Z", "That is past"),
        ("0001-01-01T00:00+14:00", "That is past"),
        ("9999-12-31T23:59Z", "too far off"),
        ("in 99999999999999 weeks", "too far off"),
        ("tomorrow", "Write the time like"),
        ("2090-01-01", "time of day"),
        ("2090-01-01T09:00", "time zone is unknown"),
    ],
)
async def test_a_bad_time_never_becomes_a_card(bot, model, member, send_at, cause):
    model.script(mail(send_at=send_at))
    await member.says("Mail it")
    assert not member.cards
    assert cause in model.last.results[0]


async def test_a_blind_copy_is_on_the_card_and_in_no_header(bot, model, member, mails):
    await send(model, member, bcc="boss@example.net", send_at=None)
    assert "Bcc: boss@example.net" in member.reads
    assert mails[0].recipients == ["kim@example.org", "boss@example.net"]
    assert "boss" not in str(mails[0].items())
    assert mails[0]["Reply-To"] is None


async def test_a_mail_for_now_goes_at_once(bot, model, member, mails):
    await send(model, member, send_at="Now")
    assert len(mails) == 1 and "Send at" not in member.reads


async def test_replies_go_where_the_card_said(bot, model, member, mails):
    await member.says("/email Ana <ana@example.org>")
    model.script(mail())
    card = await member.says("Mail it")
    assert "Replies go to: ana@example.org" in card.text
    await member.says("/email other@example.org")
    await member.taps(card, "Approve")
    assert mails[0]["Reply-To"] == "ana@example.org"


async def test_an_address_for_replies_is_checked_shown_and_cleared(bot, member):
    await member.says("/email ana@example.org")
    for bad in ("ana", "a@example.org, b@example.org", "a@example.org\nBcc: b", "用户@example.org"):
        assert "cannot use that address" in (await member.says(f"/email {bad}")).text
    assert "go to ana@example.org" in (await member.says("/email")).text
    await member.says("/email off")
    assert "no address" in (await member.says("/email")).text


async def test_the_address_is_exported_and_erased(bot, member):
    await member.says("/email ana@example.org")
    assert b"ana@example.org" in (await member.says("/export")).file[1]
    await member.taps(await member.says("/forget"), "Approve")
    assert "no address" in (await member.says("/email")).text


async def test_the_signature_is_exported_and_erased(bot, member):
    await member.says("/signature Ana of Sales")
    assert b"Ana of Sales" in (await member.says("/export")).file[1]
    await member.taps(await member.says("/forget"), "Approve")
    assert "no signature" in (await member.says("/signature")).text
