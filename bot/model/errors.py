"""Works out from a model server's error what kind of failure it is."""

import contextlib
import re
from collections.abc import Mapping

from bot.model import Failure, ModelError, Prompt, User
from tools.support.redaction import redact, scrub

LARGE_PICTURE = r"image.{0,30}(exceeds?\b|too.large)"
SIGNS = {
    Failure.QUOTA: (
        "insufficient_quota|credit.balance|spend_limit_(exceeded|reached)|billing_not_active|"
        "billing_error|reached your specified .{0,20}usage limits"
    ),
    Failure.TOO_LONG: (
        "context_length_exceeded|maximum context length|exceed_context_size|prompt is too long|"
        "exceeds the (available context size|maximum number of tokens allowed|context window)|"
        f"exceed context limit|{LARGE_PICTURE}"
    ),
    Failure.KEY: "invalid_api_key|api key not valid|'permission_error'",
    Failure.NO_SUCH_MODEL: "model_not_found",
    Failure.BLIND: (
        r"\b(image|vision|multimodal).{0,60}support|support.{0,60}\b(image|vision)|"
        "unknown variant .image_url|not a multimodal"
    ),
    Failure.UNAVAILABLE: "tool_use_failed",  # The model garbled a call; another try may not.
}
STATUSES = {
    401: Failure.KEY,
    402: Failure.QUOTA,
    404: Failure.NO_SUCH_MODEL,
    413: Failure.TOO_LONG,
    **dict.fromkeys((408, 409, 429), Failure.UNAVAILABLE),
}
WAIT = re.compile(r"(?:retry|try again)\W{0,3}(?:in|after|delay)\W{1,5}((?:[\d.]+ ?[a-z]+ ?){1,3})")
UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}


class Refusal(ModelError):
    """An error that the server sent. `status` is None if it came inside a stream."""

    def __init__(self, status: int | None, body: object, headers: Mapping[str, str] = {}) -> None:
        whole = redact(scrub(str(body)))[:20_000]
        self.status, self.words = status, whole[:2000]
        wait = _retry_after(headers) or (_named_wait(whole) if status in (429, None) else 0)
        super().__init__(self._failure(), f"{status or 'In the stream'}: {self.words}", wait)

    def discount(self, prompt: Prompt) -> None:
        """Classify the error again, ignoring what it quotes from the prompt.

        Anybody could type words into a chat that look like a server's error.
        """
        said = conversation(prompt)
        self.words = _unquoted(self.words, said)
        self.failure = self._failure()
        pictures = any(isinstance(m, User) and m.pictures for m in prompt.messages)
        if self.failure is Failure.BLIND and not pictures:
            self.failure = Failure.REFUSED
        # The message is logged, so remove the conversation's words from it.
        self.args = (re.sub(r"\w{4,}", lambda w: "…" if w[0] in said else w[0], str(self)),)

    @property
    def is_of_a_large_picture(self) -> bool:
        return bool(re.search(LARGE_PICTURE, self.words.lower()))

    def _failure(self) -> Failure:
        status, words = self.status, self.words.lower()
        failure = next((kind for kind, signs in SIGNS.items() if re.search(signs, words)), None)
        if failure is None and (status is None or status >= 500):
            failure = Failure.REFUSED if "invalid_" in words and not status else Failure.UNAVAILABLE
        return failure or STATUSES.get(status or 0, Failure.REFUSED)


class NoTranscription(ModelError):
    """The server is known to offer no transcription, so the recording was not sent to it."""

    def __init__(self) -> None:
        super().__init__(Failure.NO_SUCH_MODEL, "Anthropic's API does not transcribe speech.")


def conversation(prompt: Prompt) -> str:
    """Return the text and the calls of all the prompt's messages, as one string."""
    return " ".join(f"{m.text} {getattr(m, 'calls', '') or ''}" for m in prompt.messages)


def _unquoted(words: str, said: str) -> str:
    """Blank out each run of three words that also occurs in the conversation."""
    said = " ".join(re.findall(r"\w+", said))
    parts = re.split(r"(\w+)", words)  # The words are at the odd places.
    kept = parts.copy()
    for first in range(1, len(parts) - 5, 2):
        if " ".join(parts[first : first + 5 : 2]) in said:
            kept[first : first + 5 : 2] = ["…"] * 3
    return "".join(kept)


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    return 0


def _named_wait(words: str) -> float:
    """Return the seconds from a phrase such as "try again in 1m 30s", or 0."""
    found = WAIT.search(words.lower())
    amounts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]{1,3})", found[1] if found else "")
    return sum(float(number) * UNITS.get(unit, 0) for number, unit in amounts)
