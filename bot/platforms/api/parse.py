"""Turns the body and headers of a chat completion request into a question.

Clients send the whole history each time, but Sayso keeps its own. So only the last user message is
read. System messages, tools and sampling options are ignored.
"""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from bot.chat.scripts import Question, Reason, Unanswered, Upload

LONGEST_TEXT = 100_000  # Characters.
MOST_PICTURES = 10
DATA_URL = re.compile(r"data:image/(png|jpeg|jpg|webp|gif);base64,", re.IGNORECASE)


class Completion(NamedTuple):
    """One request for a chat completion."""

    question: Question
    is_streamed: bool
    wants_usage: bool  # A stream is to end with a chunk of usage.
    is_background: bool  # The client asks for itself, such as for a chat's title.


def completion(body: bytes, headers: Mapping[str, str]) -> Completion:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        raise _bad("The body is not valid JSON.") from None
    if not isinstance(fields, dict):
        raise _bad("The body must be a JSON object.")
    if fields.get("n") not in (None, 1):
        raise _bad("'n' must be 1.")
    text, pictures = _content(_last_user_message(fields.get("messages")).get("content"))
    chat = headers.get("X-OpenWebUI-Chat-Id", "").strip()
    idempotency_key = headers.get("Idempotency-Key", "").strip()
    question = Question(
        text,
        pictures,
        topic=chat and _digest(chat),
        fingerprint=_digest(json.dumps([chat, fields["messages"]], sort_keys=True)),
        idempotency_key=idempotency_key and _digest(idempotency_key),
        is_retry=headers.get("x-stainless-retry-count", "0").strip() not in ("", "0"),
    )
    options = fields.get("stream_options")
    return Completion(
        question,
        is_streamed=fields.get("stream") is True,
        wants_usage=isinstance(options, dict) and options.get("include_usage") is True,
        is_background=bool(headers.get("X-OpenWebUI-Task", "").strip()) or _is_task(text),
    )


def _is_task(text: str) -> bool:
    """Whether a text is one of Open WebUI's own prompts, such as for a title or for tags.

    Its template for a person's question with retrieved pages begins alike. That one has the pages
    in <context>, and no <chat_history>.
    """
    has_pages = "</context>" in text and "<chat_history>" not in text
    return text.lstrip().startswith("### Task:") and not has_pages


def _last_user_message(messages: Any) -> dict[str, Any]:
    if not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
        raise _bad("'messages' must be a list of objects.")
    talk: list[dict[str, Any]] = [
        one for one in messages if one.get("role") not in ("system", "developer")
    ]
    # A user message with an answer after it has been answered, and must not be run again.
    if not talk or talk[-1].get("role") != "user":
        raise _bad("'messages' must end with a message whose role is 'user'.")
    return talk[-1]


def _content(content: Any) -> tuple[str, list[Upload]]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not isinstance(parts, list):
        raise _bad("A message's 'content' must be a string or a list of parts.")
    texts: list[str] = []
    pictures: list[Upload] = []
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                pictures.append(_picture(url))
            case _:
                raise _bad("A part of 'content' must be a 'text' or an 'image_url'.")
    text = "\n".join(texts).strip()
    if len(text) > LONGEST_TEXT:
        raise Unanswered(Reason.TOO_LARGE, f"A message may have {LONGEST_TEXT:,} characters.")
    if len(pictures) > MOST_PICTURES:
        raise Unanswered(Reason.TOO_LARGE, f"A message may have {MOST_PICTURES} pictures.")
    if not text and not pictures:
        raise _bad("The last user message is empty.")
    return text, pictures


def _picture(url: str) -> Upload:
    if not (start := DATA_URL.match(url)):
        raise _bad("A picture must be a data URL of a PNG, JPEG, WebP or GIF. No URL is fetched.")
    try:
        content = base64.b64decode(url[start.end() :], validate=True)
    except ValueError:
        raise _bad("A picture's data URL is not valid base64.") from None
    kind = start[1].lower().replace("jpg", "jpeg")
    return Upload(f"picture.{kind}", f"image/{kind}", content)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _bad(words: str) -> Unanswered:
    return Unanswered(Reason.BAD_REQUEST, words)
