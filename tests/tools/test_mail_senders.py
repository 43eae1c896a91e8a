"""Whom a watch takes a mail to be from."""

import pytest

from tools.builtin.mail import senders
from tools.builtin.mail.senders import is_from
from tools.documents.mail import Mail


@pytest.mark.parametrize(
    ("wanted", "header", "matches"),
    [
        ("kim@example.org", "Kim <KIM@Example.org>", True),
        ("Kim Lee <kim@example.org>", "kim@example.org", True),
        ("kim@example.org", "joakim@example.org", False),
        ("kim@example.org", "kim@example.org.evil.example", False),
        ("kim@example.org", '"kim@example.org" <spy@evil.example>', False),
        ("kim@example.org", "kim@example.org <spy@evil.example>", False),
        ("kim@example.org", "kim@example.org, spy@evil.example", False),
        ("kim@", "kim@example.net", True),
        ("kim@", "joakim@example.net", False),
        ("example.org", "kim@example.org", True),
        ("@example.org", "kim@example.org", True),
        ("bücher.example", "kim@xn--bcher-kva.example", True),
        ("example.org", "kim@notexample.org", False),
        ("example.org", "kim@mail.example.org", False),
        ("@example.org", "kim@example.org.evil.example", False),
        ("example.org", "example.org <example.org@evil.example>", False),
        ("Kim Lee", '"Lee, Kim" <kl@example.org>', True),
        ("kim", "kim.lee2@example.org", True),
        ("Kim", "Joakim <joakim@example.org>", False),
        ("王", "王经理 <wang@example.org>", True),
        ("", "nobody", True),
    ],
)
def test_a_sender_matches_only_itself(wanted, header, matches):
    assert is_from(Mail(f"From: {header}\r\n\r\n".encode()), wanted) == matches


@pytest.mark.parametrize(
    ("header", "is_reply", "is_automatic", "is_bulk"),
    [
        ("Auto-Submitted: no", False, False, False),
        ("List-Id: <news.example.org>", False, False, True),
        ("Auto-Submitted: auto-generated", False, True, True),
        ("Auto-Submitted: auto-replied", True, True, True),
        ("X-Autoreply: yes", True, True, True),
        ("Return-Path: <>", True, True, True),
    ],
)
def test_headers_tell_who_wrote_a_mail(header, is_reply, is_automatic, is_bulk):
    mail = Mail(f"From: kim@example.org\r\n{header}\r\n\r\nHello.".encode())
    assert senders.is_automatic_reply(mail) == is_reply
    assert senders.is_automatic(mail) == is_automatic
    assert senders.is_bulk(mail) == is_bulk
