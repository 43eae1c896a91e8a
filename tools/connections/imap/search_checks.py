"""Tells whether a server has really searched, by asking it questions whose answers are known.

QQ ignores the words of a search and finds every mail, and 163 finds none. Both say OK. Many other
hosts run the same software, so a server is judged by its answers and not by its name.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from tools.connections.imap import search
from tools.connections.imap.client import Client
from tools.connections.imap.session import uid_in
from tools.connections.mailbox import Query, SearchUnsupported, Summary

UNRELIABLE = "This server does not search properly."


def check_hits(client: Client, query: Query, hit: int) -> None:
    """Raise `SearchUnsupported` if a mail that was found is also found by a made-up word."""
    is_ascii = query.words.isascii()
    word = search.term(f"q{secrets.token_hex(8)}{'' if is_ascii else 'ж'}")
    asked = {"FROM": query.sender, "TO": query.to, "CC": query.to, "SUBJECT": query.subject}
    parts = [part for part, words in asked.items() if words.strip()]
    if query.text.strip():
        parts = [*search.VISIBLE_PARTS, "TEXT"]
    if search.uids(client, ["UID", hit, *search.any_of([(part, word) for part in parts])]):
        raise SearchUnsupported(UNRELIABLE)


def check_no_hits(client: Client, query: Query, mails: Sequence[Summary]) -> None:
    """Raise `SearchUnsupported` if the server should have found one of these mails, or cannot."""
    if any(_headers_match(mail, query) for mail in mails):
        raise SearchUnsupported(UNRELIABLE)
    for mail in mails:
        if known := _query_that_finds(mail, query):
            if not search.uids(client, ["UID", uid_in(mail.id), *search.keys_for(client, known)]):
                raise SearchUnsupported(UNRELIABLE)
            return
    if mails:  # None has anything to try the server with.
        raise SearchUnsupported("This server found nothing.")


def _query_that_finds(mail: Summary, like: Query) -> Query | None:
    """Make a query of the same kind from a mail's own ASCII words, if it has enough of them."""
    headers = mail.headers
    own = {
        "text": headers.sender_address,
        "sender": headers.sender_address,
        "to": next((address for _name, address in headers.addresses("To")), ""),
        "subject": max(filter(str.isascii, headers.subject.split()), key=len, default=""),
    }
    terms: dict[str, Any] = {name: term for name, term in own.items() if getattr(like, name)}
    return Query(**terms) if all(term and term.isascii() for term in terms.values()) else None


def _headers_match(mail: Summary, query: Query) -> bool:
    sender = mail.headers.sender.casefold()
    visible = f"{sender} {mail.headers.subject.casefold()}"
    has_words = all(word in visible for word in query.text.casefold().split())
    return has_words and query.matches_headers(mail.headers)
