"""Reads SAYSO_GRAPH_URL, which names who logs in and which mailbox they use."""

import re
from collections.abc import Mapping

from yarl import URL

from tools.connections.addresses import bare_address

GRAPH = "SAYSO_GRAPH_URL"
REPLACED = ("SAYSO_IMAP_URL", "SAYSO_SMTP_URL", "SAYSO_CALDAV_URL", "SAYSO_CARDDAV_URL")
EXAMPLE = "https://kim%40firm.example@graph.microsoft.com/v1.0/me"


def checked(value: str) -> str:
    """Return the setting's value, or raise `ValueError` if it names no user or no mailbox."""
    url = URL(value)
    if url.password:
        raise ValueError("takes no password. To log in, run sayso connect")
    try:
        fits = re.fullmatch(r"/v1\.0/(me|users/[^/]+)", url.path) and bare_address(url.user or "")
        mailbox_of(url)
    except ValueError:
        fits = None
    if not fits:
        raise ValueError(f"must look like {EXAMPLE}, or end in /v1.0/users/ and a mail address")
    return value


def check_alone(settings: Mapping[str, object]) -> None:
    """Raise `ValueError` if Graph is set together with a server that it replaces."""
    if settings.get(GRAPH) and (others := [name for name in REPLACED if settings.get(name)]):
        raise ValueError(
            f"{GRAPH} gives mail, calendar and contacts, so it cannot be set together with "
            f"{', '.join(others)}. Remove one or the other"
        )


def is_shared(url: URL) -> bool:
    """Whether the mailbox is another than the user's own."""
    return url.name != "me"


def mailbox_of(url: URL) -> str:
    """The address of the mailbox."""
    return bare_address(url.name if is_shared(url) else url.user or "")


def with_mailbox(url: URL, address: str) -> URL:
    """The same user's URL for a shared mailbox."""
    return url.with_path("/v1.0/users") / address
