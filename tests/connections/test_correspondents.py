"""Who counts as written to on each back end, and which senders are impostors."""

import asyncio
import contextlib
import random

import pytest

from tests.connections.mail_drivers import *  # noqa: F403 (The drivers are fixtures.)
from tests.servers.dovecot import letter
from tools.builtin.mail.message import compose
from tools.connections import correspondents
from tools.connections.correspondents import Correspondents
from tools.connections.look_alikes import imitated
from tools.connections.mail_folders import FolderUse
from tools.documents.mail import Mail

KNOWN = {"timber.example", "gmail.com", "harbour.co.uk"}


def by_sayso(to, **options):
    words = {"subject": "Hello", "body": "Hello.", "attachments": {}, "cc": []}
    return compose(sender_name="", sender="office@example.com", to=[to], **words, **options)


@pytest.fixture(params=["imap_driver", "graph_driver"])
def driver(request):
    return request.getfixturevalue(request.param)


async def test_only_mail_that_shows_trust_vouches(driver):
    vouching = {
        "a@to.example": letter("Order", To="Al <A@to.example>"),
        "a@cc.example": letter("Order", To="b@to.example", Cc="a@cc.example"),
        "a@bcc.example": letter("Order", To="b@to.example", Bcc="a@bcc.example"),
        "a@yes.example": by_sayso("a@yes.example", references=["<1@x>"], vouches=True),
    }
    others = {
        "a@no.example": by_sayso("a@no.example", references=["<1@x>"]),
        "a@rule.example": by_sayso("a@rule.example", automatic=True),
        "a@away.example": letter("Away", To="a@away.example", Auto_Submitted="auto-replied"),
        "a@list.example": letter("Unsubscribe", To="a@list.example"),
        "a@party.example": letter("Zugesagt: Fest", "METHOD:REPLY", To="a@party.example"),
        "o@to.example": letter("Order", To='"o@to.example" <jo@to.example>'),
    }
    with contextlib.closing(driver.mailbox()) as mailbox:
        sent = (await mailbox.folders()).used_for(FolderUse.SENT)
        for raw in (vouching | others).values():
            await driver.deliver(raw, sent)
        known = Correspondents(mailbox, None)
        answers = {one: await known.has_written_to(one) for one in vouching | others}
        assert answers == dict.fromkeys(vouching, True) | dict.fromkeys(others, False)
        domains = await known.sent_domains()
        assert {"to.example", "cc.example", "yes.example"} <= domains
        assert not {"no.example", "rule.example", "list.example"} & domains
        await driver.stop()
        assert await known.has_written_to("a@to.example") is True  # It is cached.


async def test_a_slow_search_holds_up_nobody_and_serves_a_later_card(monkeypatch):
    answered, searches = asyncio.Event(), []

    class SlowMailbox:
        async def sent(self, limit, to=""):
            searches.append(to)
            await answered.wait()
            return []

    monkeypatch.setattr(correspondents, "WAIT_SECONDS", 0)
    known = Correspondents(SlowMailbox(), None)
    assert await known.has_written_to("a@to.example") is None
    answered.set()
    monkeypatch.setattr(correspondents, "WAIT_SECONDS", 60)
    assert await known.has_written_to("a@to.example") is False
    assert searches == ["a@to.example"]


@pytest.mark.parametrize(
    ("domain", "known"),
    [
        *[(f"{name}.example", "timber.example") for name in ("tirnber", "t1mber", "tim-ber")],
        *[(f"{name}.test", "timber.example") for name in ("timbre", "timbers", "tmber")],
        ("tіmbеr.example".encode("idna").decode(), "timber.example"),
        ("timber.example.pay.test", "timber.example"),
        ("harbor.co.uk", "harbour.co.uk"),
        ("gmial.com", "gmail.com"),
        *[(one, "") for one in ("timber.test", "mail.timber.example", "timetable.example")],
        *[(one, "") for one in ("ymail.com", "other.co.uk", "harbour.com")],
    ],
)
def test_look_alikes(domain, known):
    assert imitated(domain, KNOWN) == known


def test_a_known_domain_is_never_a_look_alike():
    rng = random.Random(1)
    domains = {"".join(rng.choices("rnmil1-.", k=7)) + ".test" for _ in range(200)}
    assert not any(imitated(domain, domains) for domain in domains)


@pytest.mark.parametrize(
    ("reports", "failed"),
    [
        (["mx.test; spf=pass;\r\n dmarc=FAIL (p=none) header.from=a.test"], True),
        (["spf=pass (ok) smtp.mailfrom=a.test;dmarc=fail action=none"], True),
        (["mx.test; dmarc=fail", "mx.test; dmarc=pass"], True),
        (["mx.test; dkim=none", "mx.test; dmarc=fail"], True),
        (["mx.test; dmarc=pass", "mx.test; dmarc=fail"], False),
        (["mx.test; dkim=none", "other.test; dmarc=fail"], False),
        (["mx.test; arc=pass (i=1; dmarc=fail); dmarc=pass"], False),
        ([], False),
    ],
)
def test_only_the_receiving_servers_dmarc_verdict_counts(reports, failed):
    head = "".join(f"Authentication-Results: {report}\r\n" for report in reports)
    assert Mail(f"{head}From: a@a.test\r\n\r\n".encode()).failed_dmarc == failed
