"""Files of a Bot API server run with `--local`, which names a path on its disk and serves none."""

from pathlib import Path

from bot.chat.platform import Refused

LARGEST = 20 << 20  # Bytes.


def read(path: str, token: str) -> bytes | None:
    """None unless it is a readable file of this bot's. No error names the path: it has the token.

    The server keeps a bot's files in subfolders of a folder that is named after its token, with ~
    for the colon where the file system has none. Its own database lies beside those subfolders.
    """
    try:
        file = Path(path).resolve(strict=True)
        if not ({token, token.replace(":", "~")} & set(file.parts[:-2]) and file.is_file()):
            return None
        with file.open("rb") as opened:
            content = opened.read(LARGEST + 1)
    except (OSError, ValueError, RuntimeError):  # The last is a loop of links.
        return None
    if len(content) > LARGEST:
        raise Refused("The file is too big")
    return content
