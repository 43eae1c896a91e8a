"""Reads from a mail's headers how its list can be left (RFC 2369 and RFC 8058)."""

import contextlib
import re
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

from tools.connections.addresses import bare_address
from tools.documents.mail import Mail

ONE_CLICK = {"List-Unsubscribe": "One-Click"}  # The form that a one-click request posts.
LONGEST_TEXT = 500  # A list chooses the words of the mail to it, and the card must show them all.


class Exit(NamedTuple):
    """A way to leave a list: either a URL to post to, or a mail to send."""

    url: str = ""
    address: str = ""
    subject: str = ""
    body: str = ""

    @property
    def destination(self) -> str:
        """Where it goes. A URL's path is left out, since it holds the subscriber's token."""
        return self.address or str(URL(self.url, encoded=True).origin())


class Exits(NamedTuple):
    """What a mail's headers offer."""

    one_click: Exit | None
    by_mail: Exit | None
    page: str  # A web page that a person has to visit, or nothing.


def exits_of(mail: Mail) -> Exits:
    """Find the first usable exit of each kind. Malformed ones are passed over."""
    links = re.findall(r"<([^<>]*)>", mail.header("List-Unsubscribe"))
    pages = [url for link in links if (url := _web_address(link))]
    mails = (exit for link in links if (exit := _mail_exit(link)))
    promise = "".join(mail.header("List-Unsubscribe-Post").lower().split())
    takes_posts = promise == "list-unsubscribe=one-click"
    clicks = (Exit(str(url)) for url in pages if takes_posts and url.scheme == "https")
    return Exits(next(clicks, None), next(mails, None), str(pages[0]) if pages else "")


def _web_address(link: str) -> URL | None:
    link = "".join(link.split())  # Folding a header puts spaces into a long URL.
    with contextlib.suppress(ValueError, IndexError):  # yarl raises either for a broken host.
        url = URL(link)
        if url.scheme in ("http", "https") and url.host and "@" not in url.raw_authority:
            # The path and the query stay as they are written, since they may be signed.
            rest = re.sub(r"^[^/]*//[^/?#]*|#.*", "", link)
            return URL(f"{url.origin()}{rest}", encoded=True) if rest.isascii() else url
    return None


def _mail_exit(link: str) -> Exit | None:
    """Read a mailto link. It gets one recipient, and no headers but its subject."""
    scheme, _colon, rest = link.strip().partition(":")
    if scheme.lower() != "mailto":
        return None
    recipient, _mark, query = rest.partition("?")
    # Unlike in a form, a plus sign here is not a space (RFC 6068).
    pairs = (pair.partition("=") for pair in query.split("&"))
    fields = {name.lower(): unquote(value) for name, _equals, value in pairs}
    subject = " ".join(fields.get("subject", "").split()) or "unsubscribe"
    body = "\n".join(fields.get("body", "").splitlines()) or "unsubscribe"
    text = subject + body.replace("\n", "")
    if len(text) > LONGEST_TEXT or not text.isprintable():
        return None
    try:
        return Exit("", bare_address(unquote("".join(recipient.split()))), subject, body)
    except ValueError:
        return None
