"""Reads the many ways in which servers say no."""

import contextlib
import re
from collections.abc import Mapping

from bot.model import Failure, ModelError, Prompt
from tools.support.redaction import redact, scrub

SIGNS = {
    Failure.QUOTA: "insufficient_quota|credit_balance|spend_limit_exceeded|billing_not_active",
    Failure.TOO_LONG: (
        "context_length_exceeded|maximum context length|exceed_context_size|prompt is too long|"
        "exceeds the (available context size|maximum number of tokens allowed|context window)"
    ),
    Failure.KEY: "invalid_api_key|api key not valid",
    Failure.NO_SUCH_MODEL: "model_not_found",
    Failure.BLIND: "(image|vision|multimodal).{0,60}support|support.{0,60}(image|vision)",
    Failure.UNAVAILABLE: "tool_use_failed",  # The model garbled a call; another try may not.
}
STATUSES = {
    401: Failure.KEY,
    402: Failure.QUOTA,
    404: Failure.NO_SUCH_MODEL,
    413: Failure.TOO_LONG,
    **dict.fromkeys((408, 409, 429), Failure.UNAVAILABLE),
}


def from_body(status: int | None, body: object, headers: Mapping[str, str] = {}) -> ModelError:
    """`status` is None for an error inside a stream."""
    said = redact(scrub(str(body)))[:2000]
    failure = next((t for t, signs in SIGNS.items() if re.search(signs, said.lower())), None)
    if failure is None and (status is None or status >= 500):
        failure = Failure.REFUSED if "invalid_" in said and not status else Failure.UNAVAILABLE
    failure = failure or STATUSES.get(status or 0, Failure.REFUSED)
    return ModelError(failure, f"{status or 'In the stream'}: {said}", _retry_after(headers))


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    return 0


def without_echoes(detail: str, prompt: Prompt) -> str:
    """An error goes to the log, and a server may quote the conversation in it."""
    said = " ".join(f"{m.text} {getattr(m, 'calls', '')}" for m in prompt.messages)
    return re.sub(r"\w{4,}", lambda word: "…" if word[0] in said else word[0], detail)
