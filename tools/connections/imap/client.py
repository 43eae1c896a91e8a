"""The IMAP library's client, with the few changes that need its private names.

`constraints.txt` pins the library's version.
"""

import contextlib
import imaplib
import re
import socket
from typing import Any

from imapclient import IMAPClient
from imapclient.imapclient import _literal

LONGEST_TERM = 4096  # Bytes. LITERAL- allows no more without a wait (RFC 7888).
_ATOM = re.compile(rb"[\w.@<>+=$-]+")


class _OverSocket(imaplib.IMAP4):
    """The host's name serves only to check its certificate after STARTTLS."""

    def __init__(self, host: str, opened: socket.socket) -> None:
        self._opened = opened
        super().__init__(host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._opened


class Client(IMAPClient):  # type: ignore[misc]
    """Sends search terms without waiting, and does not format whole mails for a debug log."""

    def __init__(
        self, *arguments: Any, opened: socket.socket | None = None, **options: Any
    ) -> None:
        """With `opened`, it speaks over that socket instead of connecting by itself."""
        self._opened = opened
        super().__init__(*arguments, **options)
        self.normalise_times = False  # Times keep their zone.
        # At the library's level of 5, each answer is formatted even if nothing is logged. For a
        # large mail that holds up every other thread.
        self._imap.debug = 4

    def _create_IMAP4(self) -> Any:
        if not self._opened:
            return super()._create_IMAP4()
        if self.ssl:
            self._opened = self.ssl_context.wrap_socket(self._opened, server_hostname=self.host)
        try:
            return _OverSocket(self.host, self._opened)
        except BaseException:
            self._opened.close()
            raise

    def has_capability(self, capability: str) -> bool:
        """The library knows only LITERAL+. For short terms, Gmail's LITERAL- does the same."""
        if capability == "LITERAL+" and super().has_capability("LITERAL-"):
            return True
        return bool(super().has_capability(capability))

    def has_heard_of_mail(self) -> bool:
        """Tell, without waiting, whether the open folder's count has changed since it was opened.

        The news may have come with an earlier answer, or lie in the library's buffer behind one.
        Neither makes the socket readable, so a wait on the socket would miss it.
        """
        timeout = self.socket().gettimeout()
        self.socket().setblocking(False)
        with contextlib.suppress(imaplib.IMAP4.abort, OSError):  # There is no more to read.
            while True:
                self._imap._get_response()
        self.socket().settimeout(timeout)
        return len(set(self._imap.untagged_responses.get("EXISTS", []))) > 1

    def forget_partial_answer(self) -> None:
        """Drop what a failed command has sent, or it would pass for the next one's answer."""
        self._imap.untagged_responses.clear()


def search_term(text: bytes) -> bytes:
    """The library's quoting misses "(urgent)" and "{3}", so such terms are sent as literals."""
    if _ATOM.fullmatch(text):
        return text
    literal: bytes = _literal(text[:LONGEST_TERM].decode(errors="ignore").encode())
    return literal
