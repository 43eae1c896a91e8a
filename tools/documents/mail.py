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

from tools.documents.html_text import visible_text
from tools.interface import File

LONGEST_HEADER = 20_000  # Characters. The rest is ignored.
LONGEST_HEAD = 250_000  # The most bytes that are read of all the headers together.
_MALFORMED = (ValueError, LookupError, TypeError, RecursionError, email.errors.MessageError)
# Mail programs often declare the first of these character sets, but write the second.
_WIDER = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso-8859-1": "cp1252",
    "ks_c_5601-1987": "cp949",
    "us-ascii": "utf-8",
}
# These are control characters, and others that a model reads but a person does not see.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u200b\u202a-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e01ef]"
)
_ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]+\?[bBqQ]\?[^?]*\?=(?:\s+(?==\?))?)+")


class Mail:
    """A whole mail, or only its headers or its beginning.

    Its text and attachments can take any time to parse, so only a worker may ask for them.
    """

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        head = re.split(rb"\n\r?\n", raw[:LONGEST_HEAD], maxsplit=1)[0]
        self._head = email.parser.BytesParser().parsebytes(head, headersonly=True)

    def header(self, name: str) -> str:
        """Return a header, decoded and on one line. It is empty if the mail has none."""
        return _decoded_header(_raw_header(self._head, name))

    def addresses(self, name: str) -> list[tuple[str, str]]:
        """Return each name and address in a header such as To."""
        with contextlib.suppress(*_MALFORMED):
            pairs = email.utils.getaddresses([_raw_header(self._head, name)])
            return [(_decoded_header(n), _one_line(a)) for n, a in pairs if "@" in a]
        return []

    def people(self, name: str) -> str:
        """Return a header such as To in the form that people read."""
        shown = (f"{n[:80]} <{a}>" if n else a for n, a in self.addresses(name))
        return ", ".join(shown) or self.header(name)

    def message_ids(self, name: str) -> list[str]:
        """Return the well-formed ids in a header such as References, with their angle brackets."""
        return re.findall(r"<[!-;=?-~]{1,900}>", _raw_header(self._head, name))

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
    def message_id(self) -> str:
        return next(iter(self.message_ids("Message-ID")), "")

    @functools.cached_property
    def text(self) -> str:
        """The text that a person would see in the body."""
        with contextlib.suppress(*_MALFORMED):
            return _UNSEEN.sub("", _text(self._message)).strip()
        return "(This mail's text is malformed.)"

    @functools.cached_property
    def attachments(self) -> list[File]:
        found = []
        for part in _attached(self._message):
            with contextlib.suppress(*_MALFORMED):
                found.append(File(_file_name(part), _content(part)))
        return found

    @functools.cached_property
    def _message(self) -> Message:
        parser = email.parser.BytesParser()
        try:
            return parser.parsebytes(self.raw)
        except _MALFORMED:
            return parser.parsebytes(self.raw, headersonly=True)


def _raw_header(part: Message, name: str) -> str:
    value = next((v for key, v in part.raw_items() if key.lower() == name.lower()), "")
    return _unescaped(re.sub(r"[\r\n]", "", value[:LONGEST_HEADER]))


def _unescaped(text: str) -> str:
    """The parser keeps each byte beyond ASCII as a surrogate. Such bytes are meant as UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _decoded_header(value: str) -> str:
    def decoded(words: re.Match[str]) -> str:
        with contextlib.suppress(*_MALFORMED):
            pieces = email.header.decode_header(words[0])
            return "".join(p if isinstance(p, str) else _decoded(p, c) for p, c in pieces)
        return words[0]

    return _one_line(_ENCODED_WORDS.sub(decoded, value))


def _one_line(text: str) -> str:
    return _UNSEEN.sub("", " ".join(text.split()))


def _decoded(content: bytes, charset: str | None) -> str:
    try:
        return content.decode(_WIDER.get(charset or "", charset or "utf-8"), "replace")
    except (LookupError, ValueError):
        return content.decode(errors="replace")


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


def _text(part: Message) -> str:
    kind = part.get_content_type()
    if kind == "message/rfc822":  # This is a mail that was forwarded whole.
        return "\n".join(map(_enclosed, _children(part)))
    if _is_attached(part):
        return ""
    if part.is_multipart():
        texts = [text for child in _children(part) if (text := _text(child).strip())]
        # Mail programs show only the last alternative. The others may say something else.
        return "\n\n".join(texts[-1:] if kind == "multipart/alternative" else texts)
    with contextlib.suppress(*_MALFORMED):
        text = _decoded(_content(part), part.get_content_charset()).replace("\r\n", "\n")
        return visible_text(_UNSEEN.sub("", text)) if kind == "text/html" else text
    return ""


def _enclosed(mail: Message) -> str:
    names = ("From", "Date", "Subject")
    lines = [f"{name}: {_decoded_header(_raw_header(mail, name))}" for name in names]
    return "\n".join(["(An enclosed mail)", *lines, "", _text(mail)])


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


def _given_name(part: Message) -> str:
    headers = Message()
    for name in ("Content-Disposition", "Content-Type"):
        headers[name] = _raw_header(part, name)
    with contextlib.suppress(*_MALFORMED):
        return _decoded_header(headers.get_filename(""))
    return ""


def _file_name(part: Message) -> str:
    name = re.split(r"[/\\]", _given_name(part))[-1][-200:]
    return name or f"attachment{mimetypes.guess_extension(part.get_content_type()) or ''}"
