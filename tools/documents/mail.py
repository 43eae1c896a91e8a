"""Reads a mail that anybody may have written. Whatever its bytes are, nothing here raises.

The `email` package's modern policy raises on many malformed headers, so its older one is used.
"""

import contextlib
import email.errors
import email.header
import email.parser
import email.utils
import functools
import mimetypes
import re
from collections.abc import Iterator
from email.message import Message

from tools.documents import charsets, html_text
from tools.documents.html_text import Reading
from tools.interface import File

LONGEST_HEADER = 20_000  # Characters. The rest is ignored.
LONGEST_HEAD = 250_000  # The most bytes that are read of all the headers together.
_MALFORMED = (ValueError, LookupError, TypeError, RecursionError, email.errors.MessageError)
_CHARSET = re.compile(rb"(?i)charset\s{0,9}=(?:3D)?\s{0,9}[\"']?(?!us-ascii)([\w.:-]{1,40})")
# These are control characters, and others that a model reads but a person does not see.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u200b\u202a-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e01ef]"
)
_COMMENT_OR_QUOTED = re.compile(r'\([^()]*\)|"(?:[^"\\]|\\.){0,300}"')
_DMARC = re.compile(r"\s*dmarc\s*=\s*(\w+)")
_ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]+\?[bBqQ]\?[^?]*\?=(?:\s+(?==\?))?)+")


class Mail:
    """A whole mail, or only its headers or its beginning.

    Its text and attachments can take any time to parse, so only a worker may ask for them.
    """

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        head = re.split(rb"\n\r?\n", raw[:LONGEST_HEAD], maxsplit=1)[0]
        self._head = email.parser.BytesParser().parsebytes(head, headersonly=True)
        # Headers that are neither encoded nor UTF-8 are in the character set of the body.
        self._charset = _named_charset(raw)

    def header(self, name: str) -> str:
        """Return a header, decoded and on one line. It is empty if the mail has none."""
        return _decoded_header(_raw_header(self._head, name, self._charset))

    def addresses(self, name: str) -> list[tuple[str, str]]:
        """Return each name and address in a header such as To."""
        with contextlib.suppress(*_MALFORMED):
            pairs = email.utils.getaddresses([_raw_header(self._head, name, self._charset)])
            return [(_decoded_header(n), one_line(a)) for n, a in pairs if "@" in a]
        return []

    def people(self, name: str) -> str:
        """Return a header such as To in the form that people read."""
        shown = (f"{n[:80]} <{a}>" if n else a for n, a in self.addresses(name))
        return ", ".join(shown) or self.header(name)

    def message_ids(self, name: str) -> list[str]:
        """Return the well-formed ids in a header such as References, with their angle brackets."""
        return re.findall(r"<[!-;=?-~]{1,900}>", _raw_header(self._head, name, self._charset))

    @property
    def subject(self) -> str:
        return self.header("Subject")

    @property
    def sender(self) -> str:
        return self.people("From")

    @property
    def sender_address(self) -> str:
        """The address in From. It is empty unless there is exactly one."""
        found = self.addresses("From")
        return found[0][1] if len(found) == 1 else ""

    @property
    def other_reply_address(self) -> str:
        """The Reply-To header. It is empty if it names only the sender's address."""
        asked = {address.casefold() for _name, address in self.addresses("Reply-To")}
        return self.people("Reply-To") if asked - {self.sender_address.casefold()} else ""

    @property
    def failed_dmarc(self) -> bool:
        """Whether the receiving server says that the sender failed its DMARC check.

        That server puts its Authentication-Results first, and may write several under its name.
        Anybody may have written the others (RFC 8601).
        """
        reports = [
            _COMMENT_OR_QUOTED.sub(" ", value[:LONGEST_HEADER].lower()).split(";")
            for name, value in self._head.raw_items()
            if name.lower() == "authentication-results"
        ]
        for report in reports:
            if report[0].split() != reports[0][0].split():
                break
            if verdicts := [found[1] for part in report if (found := _DMARC.match(part))]:
                return "fail" in verdicts
        return False

    @property
    def message_id(self) -> str:
        return next(iter(self.message_ids("Message-ID")), "")

    @functools.cached_property
    def text(self) -> str:
        """The text that a person would see in the body."""
        with contextlib.suppress(*_MALFORMED):
            return _UNSEEN.sub("", _text(self._message).text).strip()
        return "(This mail's text is malformed.)"

    @functools.cached_property
    def attachments(self) -> list[File]:
        found = []
        for part in _attached(self._message):
            with contextlib.suppress(*_MALFORMED):
                found.append(File(_file_name(part, self._charset), _content(part)))
        return found

    @functools.cached_property
    def calendars(self) -> list[str]:
        """The text of each iCalendar part, such as an invitation."""
        found = []
        for part in _attached(self._message):
            is_named_so = _given_name(part).lower().endswith(".ics")
            if is_named_so or part.get_content_type() in ("text/calendar", "application/ics"):
                with contextlib.suppress(*_MALFORMED):
                    found.append(charsets.decode(_content(part), part.get_content_charset()))
        return found

    @functools.cached_property
    def _message(self) -> Message:
        parser = email.parser.BytesParser()
        try:
            return parser.parsebytes(self.raw)
        except _MALFORMED:
            return parser.parsebytes(self.raw, headersonly=True)


def _named_charset(content: bytes) -> str:
    """Find the first character set that a mail or a page names, without parsing it."""
    found = _CHARSET.search(content, 0, LONGEST_HEAD)
    return found[1].decode() if found else ""


def _raw_header(part: Message, name: str, charset: str = "") -> str:
    value = next((v for key, v in part.raw_items() if key.lower() == name.lower()), "")
    # The parser keeps each byte beyond ASCII as a surrogate.
    raw = re.sub(r"[\r\n]", "", value[:LONGEST_HEADER]).encode(errors="surrogateescape")
    if b"\x1b$B" in raw:  # This escape sequence starts Japanese text, which is all 7-bit.
        return charsets.decode(raw, "iso-2022-jp")
    return raw.decode() if charsets.is_utf8(raw) else charsets.decode(raw, charset)


def _decoded_header(value: str) -> str:
    def decoded(words: re.Match[str]) -> str:
        with contextlib.suppress(*_MALFORMED):
            pieces = email.header.decode_header(words[0])
            return "".join(p if isinstance(p, str) else charsets.decode(p, c) for p, c in pieces)
        return words[0]

    return one_line(_ENCODED_WORDS.sub(decoded, value))


def one_line(text: str) -> str:
    """Put a stranger's text on one line, without the characters that a person cannot see."""
    return _UNSEEN.sub("", " ".join(text.split()))


def _children(part: Message) -> list[Message]:
    payload = part.get_payload() if part.is_multipart() else []
    return [child for child in payload if isinstance(child, Message)]


def _is_attached(part: Message) -> bool:
    kind = part.get_content_type()
    if kind.startswith("multipart/"):
        return False
    if part.get_content_disposition() == "attachment" or _given_name(part):
        return True
    return kind not in ("text/plain", "text/html") and not kind.startswith("message/")


def _text(part: Message) -> Reading:
    kind = part.get_content_type()
    if kind == "message/rfc822":  # This is a mail that was forwarded whole.
        return Reading("\n".join(map(_enclosed, _children(part))))
    if _is_attached(part):
        return Reading("")
    if part.is_multipart():
        readings = [one for one in map(_text, _children(part)) if one.text.strip()]
        if kind == "multipart/alternative" and readings:
            return _best_alternative(readings)
        text = "\n\n".join(one.text.strip() for one in readings)
        return Reading(text, any(one.is_mostly_pictures for one in readings))
    with contextlib.suppress(*_MALFORMED):
        content = _content(part)
        charset = part.get_content_charset() or (
            _named_charset(content[:2000]) if kind == "text/html" else ""
        )
        text = charsets.decode(content, charset).replace("\r\n", "\n")
        return html_text.read(_UNSEEN.sub("", text)) if kind == "text/html" else Reading(text)
    return Reading("")


def _best_alternative(readings: list[Reading]) -> Reading:
    """Mail programs show only the last alternative, and the others may say something else.

    So the plain one is added only if the last has its message in pictures.
    """
    plain, shown = readings[0].text.strip(), readings[-1]
    if not shown.is_mostly_pictures or plain in shown.text:
        return shown
    return Reading(f"{shown.text}\n\n(It is mostly pictures. Its plain version says:)\n{plain}")


def _enclosed(mail: Message) -> str:
    charset = next(filter(None, mail.get_charsets()), "")
    names = ("From", "Date", "Subject")
    lines = [f"{name}: {_decoded_header(_raw_header(mail, name, charset))}" for name in names]
    return "\n".join(["(An enclosed mail)", *lines, "", _text(mail).text])


def _attached(mail: Message) -> Iterator[Message]:
    waiting = [mail]
    while waiting:
        part = waiting.pop()
        if _is_attached(part):
            yield part
        waiting += reversed(_children(part))


def _content(part: Message) -> bytes:
    if part.is_multipart():
        return b"".join(child.as_bytes() for child in _children(part))
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _given_name(part: Message, charset: str = "") -> str:
    headers = Message()
    for name in ("Content-Disposition", "Content-Type"):
        headers[name] = _raw_header(part, name, charset)
    with contextlib.suppress(*_MALFORMED):
        name_given = headers.get_param("filename", header="Content-Disposition")
        name_given = name_given or headers.get_param("name") or ""
        if isinstance(name_given, tuple):  # It names its own character set (RFC 2231).
            label, _language, text = name_given
            name_given = (
                charsets.decode(text.encode("raw-unicode-escape"), label) if label else text
            )
        return _decoded_header(name_given)
    return ""


def _file_name(part: Message, charset: str) -> str:
    name = re.split(r"[/\\]", _given_name(part, charset))[-1][-200:]
    return name or f"attachment{mimetypes.guess_extension(part.get_content_type()) or ''}"
