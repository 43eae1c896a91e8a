"""`/file <path> [words]`: sends a file of this machine to the assistant."""

import mimetypes
import os
import shlex
import uuid
from pathlib import Path

from bot.chat.events import Attachment, AttachmentKind
from bot.chat.platform import Refused
from tools.declare import in_thread

USAGE = "Write /file <path>, and then any words. Put a path that has spaces in quotes."


class Uploads:
    """Remembers the files that the operator has named. No other file can be read."""

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._named: dict[str, Path] = {}

    def offer(self, typed: str) -> tuple[Attachment, str]:
        """Returns the file whose path `typed` begins with, and the words after the path."""
        words = shlex.shlex(typed, posix=True)
        words.whitespace_split = True
        words.commenters = ""
        words.escape = "" if os.name == "nt" else "\\"
        try:
            if not (name := words.get_token()):
                raise Refused(USAGE)
            if not (path := Path(name).expanduser()).is_file():
                raise Refused(f"There is no file at {path}. {USAGE}")
            size = path.stat().st_size
        except (ValueError, OSError, RuntimeError) as error:
            raise Refused(f"{str(error).rstrip('.')}. {USAGE}") from None
        if size > self._largest:
            raise Refused(f"{path} is larger than {self._largest >> 20} MB.")
        media_type = mimetypes.guess_type(path.name)[0] or ""
        kind = AttachmentKind.FILE
        if media_type.startswith("audio/"):
            kind = AttachmentKind.RECORDING
        elif media_type.startswith("image/") and not media_type.endswith("+xml"):
            kind = AttachmentKind.PHOTO
        handle = uuid.uuid4().hex
        self._named[handle] = path
        rest = typed[words.instream.tell() :].strip()  # type: ignore[attr-defined]
        return Attachment(kind, handle, path.name, media_type, size), rest

    async def read(self, handle: str) -> bytes:
        if not (path := self._named.get(handle)):
            raise Refused("Send the file again, with /file.")
        try:
            content: bytes = await in_thread(path.read_bytes)
        except OSError as error:
            raise Refused(f"The file cannot be read: {error}") from None
        return content
