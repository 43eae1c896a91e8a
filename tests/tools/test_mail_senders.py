"""Whom a watch takes a mail to be from."""

import pytest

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
