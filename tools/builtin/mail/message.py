"""Composes a mail's MIME, so that each text in it is read exactly as it was given.

The `email` package drops and adds spaces when it folds a long header. So the headers that hold
people's words are encoded here, and the package is told to leave them as they are.
"""

import email.charset
import email.policy
import email.utils
import html
import itertools
import mimetypes
import re
import textwrap
from collections.abc import Mapping, Sequence
from email.message import MIMEPart
from typing import Any
from urllib.parse import quote

from tools.connections.correspondents import NOT_VOUCHING_MARK, VOUCHING_MARK

_POLICY = email.policy.SMTPUTF8.clone(refold_source="none")  # Only an address goes out as UTF-8.
_UTF8 = email.charset.Charset("utf-8")
_WIDTH = 66  # What "Subject: " leaves of the 76 characters that an encoded line may have.
_FOLD = "\n "
_OURS = "sayso"  # Every Message-ID that Sayso makes has this word in it.


def compose(
    *,
    sender_name: str,
    sender: str,
    to: Sequence[str],
    cc: Sequence[str],
    subject: str,
    body: str,
    attachments: Mapping[str, bytes],
    reply_address: str = "",
    references: Sequence[str] = (),
    automatic: bool = False,
    vouches: bool = False,
) -> bytes:
    """Compose a mail in plain text. A reply also gets an HTML twin.

    The addresses must be bare and valid.
    `references` are the Message-IDs of its thread, ending with that of the mail that it answers.
    An `automatic` mail says that no person approved it, so that no program answers it (RFC 3834).
    Only a mail that `vouches` makes its recipients known ones, once it is in Sent.
    """
    message = MIMEPart(_POLICY)
    message.set_raw("MIME-Version", "1.0")
    message.set_raw("From", f"{_phrase(sender_name)} <{sender}>" if sender_name else sender)
    for header, addresses in (("To", to), ("Cc", cc)):
        if addresses:
            message.set_raw(header, f",{_FOLD}".join(addresses))
    if reply_address:
        message.set_raw("Reply-To", reply_address)
    message.set_raw("Subject", _folded(subject))
    message.set_raw("Date", email.utils.formatdate(localtime=True))
    mark = VOUCHING_MARK if vouches else NOT_VOUCHING_MARK
    message.set_raw("Message-ID", email.utils.make_msgid(mark, sender.split("@")[-1]))
    if references:
        message.set_raw("In-Reply-To", references[-1])
        message.set_raw("References", _FOLD.join(references))
    if automatic:
        message.set_raw("Auto-Submitted", "auto-replied" if references else "auto-generated")
    message.set_content(body, cte="quoted-printable")
    if references:
        message.add_alternative(_as_html(body), subtype="html", cte="quoted-printable")
    if attachments:
        message.make_mixed()
    for name, content in attachments.items():
        message.attach(_attachment(name, content))
    return message.as_bytes()


def compose_from(fields: dict[str, Any]) -> bytes:
    """Call `compose` in a worker process, which passes no keyword arguments."""
    return compose(**fields)


def is_sayso_id(message_id: str) -> bool:
    """Tell whether any Sayso seems to have made a Message-ID. Anybody can forge one."""
    return f".{_OURS}@" in message_id


def _as_html(text: str) -> str:
    """Make HTML that shows exactly this text. Nothing in the text becomes markup or a link."""
    lines = "<br>".join(html.escape(line) for line in text.splitlines())
    return f'<html><body><div dir="auto" style="white-space: pre-wrap">{lines}</div></body></html>'


def _is_plain(text: str) -> bool:
    """Tell whether it is only ASCII words between single spaces, and so needs no encoding."""
    return "=?" not in text and all(
        re.fullmatch(r"[!-~]+", word) and len(word) <= _WIDTH for word in text.split(" ")
    )


def _folded(text: str) -> str:
    if not text or _is_plain(text):
        return _FOLD.join(textwrap.wrap(text, _WIDTH, break_on_hyphens=False))
    # Every space goes inside an encoded word, since readers drop those between two of them.
    return _FOLD.join(filter(None, _UTF8.header_encode_lines(text, itertools.repeat(_WIDTH))))


def _phrase(name: str) -> str:
    if name.isascii() and name.isprintable() and "=?" not in name:
        return f'"{email.utils.quote(name)}"'
    # A name is one encoded word, however long, since readers disagree on the space between two.
    return _UTF8.header_encode(name)


def _attachment(name: str, content: bytes) -> MIMEPart:
    kind, encoding = mimetypes.guess_type(name)
    opaque = encoding or not kind or kind.startswith(("message/", "multipart/"))
    main, sub = ("application/octet-stream" if opaque else str(kind)).split("/")
    part = MIMEPart(_POLICY)
    part.set_content(content, main, sub)
    part.set_raw("Content-Disposition", f";{_FOLD}".join(["attachment", *_filename(name)]))
    return part


def _filename(name: str) -> list[str]:
    """Make the parameters for a file's name, in numbered pieces (RFC 2231) unless it is plain."""
    if _is_plain(name) and len(name) <= _WIDTH and not {'"', "\\"} & set(name):
        return [f'filename="{name}"']
    pieces = ["utf-8''"]
    for character in name:
        escaped = quote(character, safe="")
        if len(pieces[-1] + escaped) > 60:
            pieces.append("")
        pieces[-1] += escaped
    if len(pieces) == 1:
        return [f"filename*={pieces[0]}"]
    return [f"filename*{number}*={piece}" for number, piece in enumerate(pieces)]
