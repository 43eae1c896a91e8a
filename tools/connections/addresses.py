"""Checks mail addresses, and takes them apart from the names before them."""

import email.utils
import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from email_validator import ValidatedEmail

MOST_RECIPIENTS = 50
# People do not quote a name that has a dot, a comma or an accent, though the standard wants it.
_NAME_AND_ADDRESS = re.compile(r"([^<>@\x00-\x1f\x7f-\x9f\u2028\u2029]*)<([^<>]+)>")


def bare_address(text: str) -> str:
    """Return the address without its name, which could be mistaken for the recipient on a card.

    Raises `ValueError` if the address is not valid.
    """
    checked = _parsed(text)
    if "=?" in checked.local_part:  # A header would decode it into something else.
        raise ValueError("An address cannot contain =?")
    # The ASCII form exposes a look-alike domain, and every server accepts it.
    return checked.ascii_email or f"{checked.local_part}@{checked.ascii_domain}"


def display_name(text: str) -> str:
    """Return the name in a text such as "Kim Lee <kim@example.org>". It may be empty."""
    return _parsed(text).display_name or ""


@functools.lru_cache(1000)  # An address is checked for the card, and again when the mail is sent.
def _parsed(text: str) -> "ValidatedEmail":
    import email_validator

    named = _NAME_AND_ADDRESS.fullmatch(text.strip())
    checked = email_validator.validate_email(
        (named[2] if named else text).strip(),
        check_deliverability=False,
        test_environment=True,
        allow_display_name=True,
    )
    if named:
        checked.display_name = email.utils.unquote(named[1].strip())
    return checked
