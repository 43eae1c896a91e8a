"""Judges who a mail is from, by its address and not by what its sender's name claims."""

import contextlib
import re
import unicodedata

from tools.documents.mail import Mail

_ADDRESS = re.compile(r"([^\s<>@\"]*)@([^\s<>@\"]*)")  # Either half may be missing.
_DOMAIN = re.compile(r"(?:[\w-]+\.)+[\w-]{2,}")


def is_from(mail: Mail, sender: str) -> bool:
    """Tell whether a mail is from `sender`, which is an address, a domain or a name's words."""
    user, _, domain = mail.sender_address.casefold().rpartition("@")
    sender = sender.casefold()
    if addresses := _ADDRESS.findall(sender):
        return bool(domain) and any(
            wanted_user in ("", "*", user) and _ascii(wanted_domain) in ("", _ascii(domain))
            for wanted_user, wanted_domain in addresses
        )
    if _DOMAIN.fullmatch(sender):
        return _ascii(sender) == _ascii(domain)
    return all(_has_word(mail.sender.casefold(), word) for word in re.findall(r"[^\W_]+", sender))


def is_automatic_reply(mail: Mail) -> bool:
    """Tell whether it is a bounce or an out-of-office reply."""
    return bool(
        mail.header("Auto-Submitted").lower().startswith("auto-replied")
        or mail.header("Precedence").lower() == "auto_reply"
        or mail.header("X-Autoreply")
        or mail.header("X-Autorespond")
        or mail.header("Return-Path").replace(" ", "") == "<>"
        or mail.header("Content-Type").lower().startswith("multipart/report")
        or re.match(r"(?i)(mailer-daemon|postmaster)@", mail.sender_address)
    )


def is_automatic(mail: Mail) -> bool:
    """Tell whether a mail says that no person wrote it (RFC 3834)."""
    is_by_hand = re.match(r"(?i)no\b|$", mail.header("Auto-Submitted"))
    return is_automatic_reply(mail) or not is_by_hand


def is_bulk(mail: Mail) -> bool:
    """Tell whether a mail says that a list or a program sent it."""
    is_from_list = any(map(mail.header, ("List-Id", "List-Post", "List-Unsubscribe")))
    is_marked = mail.header("Precedence").lower() in ("bulk", "list", "junk")
    return is_from_list or is_marked or is_automatic(mail)


def untagged(address: str) -> str:
    """Return an address without its +tag, in a form that can be compared with another."""
    user, _, domain = address.casefold().rpartition("@")
    return f"{user.partition('+')[0]}@{_ascii(domain)}"


def _ascii(domain: str) -> str:
    with contextlib.suppress(UnicodeError):
        return domain.rstrip(".,;").encode("idna").decode()
    return domain


def _has_word(text: str, word: str) -> bool:
    # Scripts with wide characters, such as Chinese, put no spaces between their words.
    if any(unicodedata.east_asian_width(character) == "W" for character in word):
        return word in text
    narrow = "".join(" " if unicodedata.east_asian_width(c) == "W" else c for c in text)
    return re.search(rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])", narrow) is not None
