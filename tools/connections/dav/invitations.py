"""Mails the invitations that the calendar's server does not send itself (iMIP, RFC 6047)."""

import email.policy
import email.utils
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.message import EmailMessage
from typing import Protocol

from tools.connections.addresses import bare_address
from tools.connections.correspondents import NOT_VOUCHING_MARK
from tools.connections.dav.ical.records import Edit, Letter
from tools.connections.mailbox import PointOfNoReturn
from tools.i18n import _
from tools.interface import OutcomeUnknown, ToolError


class MailTransport(Protocol):
    """The part of an SMTP server that invitations need."""

    async def send(
        self,
        sender: str,
        recipients: Sequence[str],
        content: bytes,
        point_of_no_return: PointOfNoReturn,
    ) -> Mapping[str, str]:
        """Send a letter, and return what went wrong. It does not raise: the event is saved."""


def can_be_mailed(address: str) -> bool:
    """Whether an attendee is a mail address. It may also be a room, or any other text."""
    try:
        return bare_address(address).lower() == address
    except ValueError:
        return False


def subject_and_body(edit: Edit, letter: Letter, zone: str) -> tuple[str, str]:
    """Word the mail around a letter, for readers whose program does not show the event."""
    event = edit.before if letter.method == "CANCEL" else edit.after
    assert event
    # In a header, =? starts an encoded word, which would be shown as different text.
    title = " ".join(event.title.split()).replace("=?", "= ?")
    if letter.method == "CANCEL":
        subject = _("Cancelled: {title}", title=title)
    elif letter.method == "REPLY":
        subject = {
            "accept": _("Accepted: {title}", title=title),
            "maybe": _("Tentative: {title}", title=title),
            "decline": _("Declined: {title}", title=title),
        }[event.answer]
    elif set(letter.to) & set(edit.invited):
        subject = _("Invitation: {title}", title=title)
    else:
        subject = _("Changed: {title}", title=title)
    when = " – ".join(dict.fromkeys([event.start, event.end])).replace("T", " ")
    if "T" in event.start:
        when += f" {zone or 'UTC'}"
    place = "" if letter.method == "REPLY" else event.location
    return subject, "\n".join(filter(None, [event.title, when, place]))


@dataclass(frozen=True)
class Mailer:
    """Sends letters from one address."""

    server: MailTransport
    sender: str  # A bare address.

    async def send(self, letter: Letter, subject: str, body: str) -> str:
        """Returns what went wrong, if anything did: the event is saved by now, and stays."""
        mail = EmailMessage(
            email.policy.SMTP if "".join(letter.to).isascii() else email.policy.SMTPUTF8
        )
        mail["From"], mail["To"], mail["Subject"] = self.sender, ", ".join(letter.to), subject
        mail["Date"] = email.utils.formatdate(localtime=True)
        mail["Message-ID"] = email.utils.make_msgid(
            NOT_VOUCHING_MARK, self.sender.rpartition("@")[2]
        )
        mail.set_content(body, cte="quoted-printable")
        method = {"method": letter.method}
        mail.add_alternative(letter.text, subtype="calendar", cte="base64", params=method)
        try:
            refused = await self.server.send(self.sender, letter.to, mail.as_bytes(), _passed)
        except (ToolError, OutcomeUnknown) as error:
            return f"{', '.join(letter.to)} ({error})"
        return ", ".join(refused.values())


async def _passed(trace: str = "") -> None:
    """The call's point of no return came earlier, before the event was written."""
