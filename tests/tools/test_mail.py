import ssl

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from tests.doubles.model import mail
from tools.connections.login import Login


async def send(model, member, **changes):
    model.script(mail(**changes))
    card = await member.says("Mail it")
    await member.taps(card, "Approve")
    return card


async def test_a_mail_in_any_script_reaches_everyone(bot, model, member, mails):
    body = "Привет,\n.\nFrom here: " + "很长的一行" * 300
    to = ["Kim <kim@example.org>", "用户@bücher.example.org"]
    await send(
        model, member, to=to, cc="lee@example.org", subject="Grüße 你好 " * 9 + "!", body=body
    )
    (sent,) = mails
    assert sent.recipients == [
        "kim@example.org",
        "用户@xn--bcher-kva.example.org",
        "lee@example.org",
    ]
    assert sent["Subject"] == "Grüße 你好 " * 9 + "!" and sent["Cc"] == "lee@example.org"
    assert sent.get_body(["plain"]).get_content().replace("\r\n", "\n") == body + "\n"
    assert sent["Date"] and sent["Message-ID"].endswith("@example.com>")


@pytest.mark.parametrize(
    "changes",
    [
        {"to": ["kim"]},
        {"to": ["kim@example.org, spy@example.net"]},
        {"to": ["kim@example.org\r\nBcc: spy@example.net"]},
        {"to": ["=?utf-8?q?spy=40example.net=2C?=@example.org"]},
        {"to": [f"n{number}@example.org" for number in range(51)]},
        {"subject": "Hi\nBcc: spy@example.net"},
        {"subject": "Hi\u2028Bcc: spy@example.net"},
        {"subject": "=?utf-8?q?Hi=0ABcc:_spy@example.net?="},
        {"bcc": ["spy"]},
    ],
)
async def test_a_bad_mail_never_becomes_a_card(bot, model, member, changes):
    (field,) = changes
    model.script(mail(**changes))
    await member.says("Mail it")
    assert not member.cards
    assert model.last.results[0].startswith(f"Error, nothing was run. Wrong arguments ({field}")


async def test_a_partly_refused_list_is_reported_as_such(bot, model, member, mails):
    bot.mailbox.unknown = {"gone@example.org"}
    await send(model, member, to=["kim@example.org", "gone@example.org"])
    assert mails[0].recipients == ["kim@example.org"]
    for told in (member.reads, model.last.results[0]):
        assert "only to kim@example.org" in told and "gone@example.org (550" in told


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ({"unknown": {"kim@example.org"}}, "Failed"),
        ({"verdict": "554 Spam"}, "Failed"),
        ({"verdict": ""}, "unknown"),
    ],
)
async def test_a_refusal_is_a_failure_and_silence_is_unknown(bot, model, member, fault, outcome):
    vars(bot.mailbox).update(fault)
    assert outcome in (await send(model, member)).text
    assert len(bot.mailbox.mails) == (outcome == "unknown")


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_a_login_goes_over_tls(world, model, member, mails, monkeypatch, scheme):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(world.home / "ca.pem")
    monkeypatch.setattr(Login, "is_local", False)
    options = {"tls_context": tls} if scheme == "smtp" else {"auth_require_tls": False}

    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login == (b"me@example.com", b"p#ss word"), handled=False)

    port = await world.listen(
        lambda: SMTP(world.mailbox, hostname="test", authenticator=check, **options),
        ssl=tls if scheme == "smtps" else None,
    )
    url = f"{scheme}://me@example.com:p%23ss%20word@127.0.0.1:{port}"
    await world.start(SAYSO_SMTP_URL=url)
    assert "Failed" in (await send(model, member)).text and "certificate" in model.last.results[-1]
    await world.start(SSL_CERT_FILE=str(world.home / "ca.pem"))
    assert "Done" in (await send(model, member)).text and len(mails) == 1
    await world.start(SAYSO_SMTP_URL=url.replace("word", "wrong"))
    assert "Failed" in (await send(model, member)).text and "login" in model.last.results[-1]
    assert "535 5.7.8" in model.last.results[-1]


async def test_a_remote_server_without_starttls_gets_nothing(
    bot, model, member, mails, monkeypatch
):
    monkeypatch.setattr(Login, "is_local", False)
    assert "Failed" in (await send(model, member)).text
    assert not mails and "STARTTLS" in model.last.results[0]


async def test_mail_is_not_offered_until_it_is_set_up(world, model, member):
    await world.start(SAYSO_SMTP_URL="")
    await member.says("Hello")
    assert "send_email" not in model.last.tools


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Büro", "Büro"),
        ("Acme, Inc.", "Acme, Inc."),
        ('"Müller, J."', "Müller, J."),
        ("助手 (бот)", "助手 (бот)"),
    ],
)
async def test_a_name_may_be_written_as_people_write_it(world, model, member, mails, typed, name):
    await world.start(SAYSO_MAIL_FROM=f"{typed} <bot@bücher.example.com>")
    await send(model, member, to=[f"{typed} <kim@example.org>"])
    (sender,) = mails[0]["From"].addresses
    assert (sender.display_name, sender.addr_spec) == (name, "bot@xn--bcher-kva.example.com")
    assert mails[0].recipients == ["kim@example.org"]
