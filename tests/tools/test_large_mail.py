"""A large mail is composed in a worker, and handed to the server in pieces."""

import pytest

from tests.doubles.model import mail
from tools.builtin.mail import send
from tools.connections import smtp

BODY = "".join(f".Line {n}\n.\n" for n in range(50)) + "The end."
CONTENT = bytes(range(256)) * 2000  # More than one piece of a worker's message.


@pytest.fixture
async def card(bot, model, member, monkeypatch):
    monkeypatch.setattr(send, "LARGE", 1000)
    monkeypatch.setattr(smtp, "PIECE", 100)
    await member.uploads("a.bin", CONTENT)
    model.script(mail(body=BODY, attachments=["a.bin"]))
    return await member.says("Mail it to kim@example.org")


async def test_it_arrives_as_it_was_written(member, card, mails):
    await member.taps(card, "Approve")
    assert mails[0].get_body(["plain"]).get_content().splitlines() == BODY.splitlines()
    assert next(mails[0].iter_attachments()).get_content() == CONTENT


@pytest.mark.parametrize(
    ("verdict", "outcome"), [("250 OK", "done"), ("552 Too big", "failed"), (None, "unknown")]
)
async def test_its_outcome_is_told_truly(bot, member, card, verdict, outcome):
    bot.mailbox.verdict = verdict
    await member.taps(card, "Approve")
    assert (await bot.audited())[-1].event == outcome
