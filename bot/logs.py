"""Sets up logging, as text or JSON. Secrets are never logged, and messages only at `debug`."""

import json
import logging
import traceback
from typing import Any

from tools.support.redaction import redact_for_log

# Below WARNING, these libraries log URLs with tokens, people's messages, or every job.
TALKATIVE = [
    "httpx",
    "httpx2",
    "httpcore",
    "httpcore2",
    "openai",
    "anthropic",
    "aiosqlite",
    "mcp",
    "alembic",
    "markdown_it",
    "asyncio",
    "filelock",
    "primp",
    "ddgs",
    "nio",
    "peewee",
    "slack_sdk",
    "discord",
]
# These libraries log each database connection that an outage or a stop cuts off. Sayso logs outages
# itself, so they are shown only at `debug`.
COMPLAINING = ["procrastinate", "psycopg", "psycopg.pool", "sqlalchemy.pool"]


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None  # Another handler may have cached its own text of the exception.
        if not self._as_json:
            return redact_for_log(super().format(record))
        line = {
            "time": self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        redacted = {key: redact_for_log(value) for key, value in line.items()}
        return json.dumps(redacted, ensure_ascii=False)

    def formatException(self, info: Any) -> str:
        """Show only the traceback and the type, since an exception's text may quote a message."""
        if logging.getLogger().isEnabledFor(logging.DEBUG) or not info[0]:
            return super().formatException(info)
        return "".join([*traceback.format_tb(info[2]), info[0].__name__])


def configure(level: str, as_json: bool = False) -> None:
    """Send the whole process's log to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in COMPLAINING:
        logging.getLogger(name).setLevel("WARNING" if level.lower() == "debug" else "CRITICAL")
