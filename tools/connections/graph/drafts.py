"""Makes drafts from MIME, in as many requests as Graph's limits need, and removes them again."""

import asyncio
import base64
import email
import email.policy
import logging
from collections.abc import Sequence
from typing import NamedTuple

from yarl import URL

from tools.connections.graph.client import MOST_TRIES, Graph, Json, NoAnswer, Refusal
from tools.connections.graph.messages import literal, message_path
from tools.connections.graph.setting import is_shared
from tools.connections.mailbox import MailboxUnavailable
from tools.documents.mail import Mail
from tools.interface import ToolError

log = logging.getLogger(__name__)

# These are in bytes.
LARGEST_MIME = 1_500_000  # In base64 this stays under 2.2 MB, above which Graph has refused MIME.
SMALLEST_UPLOAD = 3_000_000  # Graph wants a smaller file in one request.
PIECE = 3 << 20
UPLOAD_HOSTS = ("outlook.office.com", "outlook.office365.com", "outlook.live.com")
REMOVAL_SECONDS = 15.0


class Attachment(NamedTuple):
    name: str
    media_type: str
    content: bytes


class Draft(NamedTuple):
    """A mail as it is handed to Graph."""

    mime: bytes
    attachments: Sequence[Attachment] = ()  # Those that did not fit in the MIME.


async def prepare(content: bytes) -> Draft:
    """Take the attachments out of a large mail. Raises `ToolError` if it is still too large."""
    if len(content) <= LARGEST_MIME:
        return Draft(content)
    draft = await asyncio.to_thread(_split, content)
    if len(draft.mime) > LARGEST_MIME:
        raise ToolError("The mail's text is too long for Microsoft. Attach it as a file instead.")
    return draft


def _split(content: bytes) -> Draft:
    # This policy writes the headers back just as they were read.
    policy = email.policy.SMTP.clone(refold_source="none")
    mail = email.message_from_bytes(content, policy=policy)
    if mail.get_content_type() != "multipart/mixed":
        return Draft(content)
    kept, attachments = [], []
    for part in mail.iter_parts():
        if part.is_attachment() and isinstance(data := part.get_payload(decode=True), bytes):
            name = part.get_filename("attachment")
            attachments.append(Attachment(name, part.get_content_type(), data))
        else:
            kept.append(part)
    mail.set_payload([*kept])
    return Draft(mail.as_bytes(), attachments)


async def create(graph: Graph, draft: Draft) -> str:
    """Store a draft, and return its immutable id. A draft that is not complete is removed."""
    mail, body = Mail(draft.mime), base64.b64encode(draft.mime)
    try:
        answer = await graph.request(
            "POST", graph.url("/messages"), body, expect=201, headers={"Content-Type": "text/plain"}
        )
        made = answer.json()
    except NoAnswer:
        await _remove_by_message_id(graph, mail.message_id)
        raise
    id: str = made["id"]
    try:
        # Microsoft does not promise to read the Bcc header.
        blind = [{"emailAddress": {"address": address}} for _name, address in mail.addresses("Bcc")]
        if len(made.get("bccRecipients") or []) < len(blind):
            await graph.request("PATCH", graph.url(message_path(id)), {"bccRecipients": blind})
        for attachment in draft.attachments:
            await _attach(graph, id, attachment)
    except BaseException:
        await remove(graph, id)
        raise
    return id


async def remove(graph: Graph, id: str) -> bool:
    """Delete a draft, and tell whether that worked. A failure must not hide an earlier one."""
    try:
        async with asyncio.timeout(REMOVAL_SECONDS):
            await graph.request("DELETE", graph.url(message_path(id)), expect=204)
    except (ToolError, TimeoutError) as error:
        log.warning("A draft that was not sent could not be removed: %s", error)
        return False
    return True


async def _remove_by_message_id(graph: Graph, message_id: str) -> None:
    """Graph may have made a draft although its answer, with the id, never came."""
    if not message_id:
        return
    options = {"$filter": f"internetMessageId eq {literal(message_id)}", "$select": "id"}
    try:
        found = await graph.get("/mailFolders/drafts/messages", options)
    except ToolError as error:
        log.warning("A draft that was not sent may be left: %s", error)
        return
    for message in found["value"]:
        await remove(graph, message["id"])


async def _attach(graph: Graph, id: str, file: Attachment) -> None:
    path = f"{message_path(id)}/attachments"
    described: Json = {"name": file.name, "contentType": file.media_type}
    if len(file.content) >= SMALLEST_UPLOAD:
        item = {"AttachmentItem": described | {"attachmentType": "file", "size": len(file.content)}}
        try:
            url = graph.url(f"{path}/createUploadSession")
            session = (await graph.request("POST", url, item, expect=201)).json()
        except Refusal as refusal:
            if refusal.status == 403 and is_shared(graph.login.url):
                raise ToolError(
                    f"Microsoft does not let a shared mailbox attach {file.name}, because it has "
                    "3 MB or more. Use a smaller file, or a mailbox of your own."
                ) from refusal
            # Microsoft does not say which kind of megabyte it means.
            if refusal.code != "ErrorAttachmentSizeShouldNotBeLessThanMinimumSize":
                raise
        else:
            await _upload(graph, session["uploadUrl"], file.content)
            return
    described["@odata.type"] = "#microsoft.graph.fileAttachment"
    described["contentBytes"] = base64.b64encode(file.content).decode()
    await graph.request("POST", graph.url(path), described, expect=201)


async def _upload(graph: Graph, link: str, content: bytes) -> None:
    """The link is its own credential, so the access token is not sent."""
    url = URL(link, encoded=True)
    if not (url.scheme == "https" and url.host in UPLOAD_HOSTS):
        url = graph.link(link)
    for start in range(0, len(content), PIECE):
        end = min(start + PIECE, len(content))
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Range": f"bytes {start}-{end - 1}/{len(content)}",
        }
        for _attempt in range(MOST_TRIES):  # `exchange` keeps the pause that a 429 asks for.
            answer = await graph.exchange("PUT", url, content[start:end], headers)
            if answer.status != 429:
                break
        if answer.status != (201 if end == len(content) else 200):
            raise MailboxUnavailable(f"Microsoft did not take an attachment ({answer.status}).")
