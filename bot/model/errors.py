"""Reads the many ways in which servers say no."""

import contextlib
import re
from collections.abc import Mapping

from bot.model import ModelError, Prompt, Trouble
from tools.support.redaction import redact, scrub

SIGNS = {
    Trouble.QUOTA: "insufficient_quota|credit_balance|spend_limit_exceeded|billing_not_active",
    Trouble.TOO_LONG: (
        "context_length_exceeded|maximum context length|exceed_context_size|prompt is too long|"
        "exceeds the (available context size|maximum number of tokens allowed|context window)"
    ),
    Trouble.KEY: "invalid_api_key|api key not valid",
    Trouble.NO_SUCH_MODEL: "model_not_found",
    Trouble.BLIND: "(image|vision|multimodal).{0,60}support|support.{0,60}(image|vision)",
    Trouble.UNAVAILABLE: "tool_use_failed",  # The model garbled a call; another try may not.
}
STATUSES = {
    401: Trouble.KEY,
    402: Trouble.QUOTA,
    404: Trouble.NO_SUCH_MODEL,
    413: Trouble.TOO_LONG,
    **dict.fromkeys((408, 409, 429), Trouble.UNAVAILABLE),
}


def from_body(status: int | None, body: object, headers: Mapping[str, str] = {}) -> ModelError:
    """`status` is None for an error inside a stream."""
    said = redact(scrub(str(body)))[:2000]
    trouble = next((t for t, signs in SIGNS.items() if re.search(signs, said.lower())), None)
    if trouble is None and (status is None or status >= 500):
        trouble = Trouble.REFUSED if "invalid_" in said and not status else Trouble.UNAVAILABLE
    trouble = trouble or STATUSES.get(status or 0, Trouble.REFUSED)
    return ModelError(trouble, f"{status or 'In the stream'}: {said}", _retry_after(headers))


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    return 0


def without_echoes(detail: str, prompt: Prompt) -> str:
    """An error goes to the log, and a server may quote the conversation in it."""
    said = " ".join(f"{m.text} {getattr(m, 'calls', '')}" for m in prompt.messages)
    return re.sub(r"\w{4,}", lambda word: "…" if word[0] in said else word[0], detail)
