"""Turns Graph's descriptions of messages into summaries."""

import datetime
import email.utils
import re
from dataclasses import dataclass

from tools.connections.graph.client import Json, segment
from tools.connections.mailbox import MailFlag, Summary
from tools.documents.mail import Mail

ADDRESS_HEADERS = {
    "To": "toRecipients",
    "Cc": "ccRecipients",
    "Bcc": "bccRecipients",
    "Reply-To": "replyTo",
}
# Graph has no properties of its own for these, so they are asked for by their MAPI tags.
SIZE, IN_REPLY_TO, REFERENCES = 0x0E08, 0x1042, 0x1039
LAST_VERB, ICON = 0x1081, 0x1080  # What was last done with a mail, and how Outlook shows that.
REPLIED, REPLIED_TO_ALL, REPLIED_ICON = "102", "103", "261"
_TAGS = [
    *(f"Integer {tag:#06x}" for tag in (SIZE, LAST_VERB)),
    *(f"String {tag:#06x}" for tag in (IN_REPLY_TO, REFERENCES)),
]
_TAG_FILTER = " or ".join(f"id eq '{tag}'" for tag in _TAGS)
# The query options that fetch all that a summary needs.
SUMMARY = {
    "$select": "parentFolderId,conversationId,receivedDateTime,isRead,flag,from,toRecipients,"
    "ccRecipients,bccRecipients,replyTo,subject,internetMessageId,internetMessageHeaders",
    "$expand": f"singleValueExtendedProperties($filter={_TAG_FILTER})",
}


@dataclass(frozen=True)
class GraphSummary(Summary):
    conversation_id: str


def message_path(id: str) -> str:
    return f"/messages/{segment(id)}"


def arrival(message: Json) -> float:
    return datetime.datetime.fromisoformat(message["receivedDateTime"]).timestamp()


def received_since(moment: float) -> str:
    """Make a `$filter`. Graph wants this condition first whenever it sorts by arrival."""
    return f"receivedDateTime ge {_time(moment)}"


def received_before(moment: float) -> str:
    return f"receivedDateTime lt {_time(moment)}"


def _time(moment: float) -> str:
    return f"{datetime.datetime.fromtimestamp(max(moment, 0), datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"


def literal(text: str) -> str:
    """Quote a text for a `$filter`."""
    return "'" + text.replace("'", "''") + "'"


def flag_change(flag: MailFlag, is_set: bool) -> Json:
    """Make the body of the PATCH that sets or clears a flag."""
    if flag == MailFlag.READ:
        return {"isRead": is_set}
    if flag == MailFlag.FLAGGED:
        return {"flag": {"flagStatus": "flagged" if is_set else "notFlagged"}}
    values = {LAST_VERB: REPLIED, ICON: REPLIED_ICON} if is_set else {LAST_VERB: "0", ICON: "-1"}
    properties = [{"id": f"Integer {tag:#06x}", "value": value} for tag, value in values.items()]
    return {"singleValueExtendedProperties": properties}


def summary(message: Json, folder: str) -> GraphSummary:
    # Graph respells a tag in its answer, so only the tag's number is compared.
    extended = {
        int(one["id"].split()[-1], 16): one["value"]
        for one in message.get("singleValueExtendedProperties") or []
    }
    flags = {
        MailFlag.READ: message.get("isRead"),
        MailFlag.FLAGGED: (message.get("flag") or {}).get("flagStatus") == "flagged",
        MailFlag.ANSWERED: extended.get(LAST_VERB) in (REPLIED, REPLIED_TO_ALL),
    }
    return GraphSummary(
        id=message["id"],
        folder=folder,
        arrived=arrival(message),
        size=int(extended.get(SIZE, 0)),
        flags=frozenset(flag for flag, is_set in flags.items() if is_set),
        headers=headers_of(message, extended),
        conversation_id=message.get("conversationId") or "",
    )


def headers_of(message: Json, extended: dict[int, str]) -> Mail:
    """Drafts and sent mail have no internet headers, so the main ones come from properties."""
    main = {
        "From": _people([message.get("from") or {}]),
        **{name: _people(message.get(key) or []) for name, key in ADDRESS_HEADERS.items()},
        "Subject": message.get("subject"),
        "Message-ID": message.get("internetMessageId"),
        "In-Reply-To": extended.get(IN_REPLY_TO),
        "References": extended.get(REFERENCES),
    }
    headers = [(name, value) for name, value in main.items() if value]
    present = {name.lower() for name, _value in headers}
    headers += [
        (one["name"], one.get("value") or "")
        for one in message.get("internetMessageHeaders") or []
        if one["name"].lower() not in present and re.fullmatch(r"[!-9;-~]+", one["name"])
    ]
    lines = [f"{name}: {' '.join(value.split())}\r\n" for name, value in headers]
    return Mail("".join([*lines, "\r\n"]).encode(errors="replace"))


def _people(recipients: list[Json]) -> str:
    written = []
    for recipient in recipients:
        person = recipient.get("emailAddress") or {}
        name, address = person.get("name") or "", person.get("address") or ""
        # Graph repeats the address as the name of somebody who gave none.
        is_named = name not in ("", address)
        written.append(f'"{email.utils.quote(name)}" <{address}>' if is_named else address)
    return ", ".join(filter(None, written))
