"""Names a recording so that a transcription service accepts it."""

from pathlib import PurePath

# Services know each of these containers under another suffix only.
USUAL_SUFFIXES = {
    "opus": "ogg",
    "oga": "ogg",
    "weba": "webm",
    "mkv": "webm",
    "m4b": "m4a",
    "m4v": "mp4",
    "mov": "mp4",
    "3gp": "mp4",
}


def name_for(name: str, content: bytes) -> str:
    """Return a name whose suffix tells the recording's real format.

    Services go by the suffix alone, and the sender's may be missing, wrong or in capitals.
    """
    import filetype

    suffix = filetype.guess_extension(content) or PurePath(name).suffix[1:].lower() or "mp3"
    return f"audio.{USUAL_SUFFIXES.get(suffix, suffix)}"
