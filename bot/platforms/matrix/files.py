"""Files, both ways. In an encrypted room each has its own key, which is in its message."""

import asyncio
import json
import mimetypes
import re

from nio import EncryptionError
from nio.crypto import decrypt_attachment, encrypt_attachment

from bot.chat.events import PICTURES, Attachment, kind_of_file
from bot.chat.platform import Refused, file_withheld
from bot.platforms.matrix.api import Api, Json, Rejected
from tools.i18n import _
from tools.interface import ToolError
from tools.support.http import read_at_most
from tools.support.redaction import scrub

LARGEST = 50 << 20  # Bytes. It is Synapse's default.
UNKNOWN = "application/octet-stream"
MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)")


def attached(content: Json, is_own: bool) -> tuple[Attachment, ...]:
    if content.get("msgtype") not in ("m.file", "m.image", "m.audio"):
        return ()
    info = content.get("info") or {}
    media_type = scrub(info.get("mimetype") or "")
    is_audio = content["msgtype"] == "m.audio"
    is_voice = is_own and is_audio and "org.matrix.msc3245.voice" in content
    kind = kind_of_file("audio/" if is_audio else media_type, is_voice)
    handle = json.dumps(content.get("file") or {"url": content["url"]})
    name = scrub(content.get("filename") or content["body"])
    return (Attachment(kind, handle, name, media_type, int(info.get("size") or 0)),)


async def download(api: Api, handle: str) -> bytes:
    try:
        file = json.loads(handle)
        if not (found := MXC.fullmatch(file["url"])):
            raise file_withheld("Matrix")
        async with api.request("GET", "_matrix/client/v1/media/download", *found.groups()) as got:
            content = await read_at_most(got, LARGEST)
        if "key" not in file:
            return content
        secrets = file["key"]["k"], file["hashes"]["sha256"], file["iv"]
        return bytes(await asyncio.to_thread(decrypt_attachment, content, *secrets))
    except ToolError:
        words = _("It is larger than {count} MB, which is all that {platform} lets me download.")
        raise Refused(words.format(count=LARGEST >> 20, platform="Matrix")) from None
    except (Rejected, EncryptionError, LookupError, TypeError, ValueError):
        raise file_withheld("Matrix") from None


async def upload(api: Api, name: str, content: bytes, is_encrypted: bool) -> Json:
    """The content of a message that holds the file."""
    media_type = mimetypes.guess_type(name)[0] or UNKNOWN
    message: Json = {
        "msgtype": "m.image" if media_type in PICTURES else "m.file",
        "body": name,
        "filename": name,
        "info": {"mimetype": media_type, "size": len(content)},
        "m.mentions": {},
    }
    if not is_encrypted:
        return message | {"url": await api.upload(content, media_type)}
    sealed, key = await asyncio.to_thread(encrypt_attachment, content)
    return message | {"file": key | {"url": await api.upload(sealed, UNKNOWN)}}
