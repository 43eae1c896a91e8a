"""Reads the text of saved web pages and saved mail."""

from collections.abc import Mapping

from tools.documents.html_text import visible_text
from tools.documents.mail import Mail


def page(content: bytes) -> str:
    """Return the visible text of an HTML file."""
    from w3lib.encoding import html_to_unicode

    return visible_text(html_to_unicode(None, content)[1])


def eml(content: bytes) -> str:
    """Return the headers and text of a mail saved in the standard format."""
    mail = Mail(content.removeprefix(b"\xef\xbb\xbf"))
    headers = {name: mail.header(name) for name in ("From", "To", "Cc", "Date", "Subject")}
    return _written(headers, [file.name for file in mail.attachments], mail.text)


def msg(content: bytes) -> str:
    """Return the headers and text of a mail saved by Outlook."""
    from oxmsg import Message

    mail = Message.load(content)
    to = ", ".join(f"{one.name} <{one.email_address}>" for one in mail.recipients)
    headers = {"From": mail.sender, "To": to, "Date": mail.sent_date, "Subject": mail.subject}
    names = [file.file_name or "attachment" for file in mail.attachments]
    body = mail.body or visible_text(mail.html_body or "")
    return _written(headers, names, body or "(No text that can be read.)")


def _written(headers: Mapping[str, object], attachments: list[str], body: str) -> str:
    listed = {**headers, "Attachments, which were not read": ", ".join(attachments)}
    return "\n".join([*(f"{name}: {value}" for name, value in listed.items() if value), "", body])
