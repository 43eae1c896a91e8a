"""Logging, with secrets taken out of every line and traceback."""

import logging

from tools.secrets import redact

# Below WARNING these log URLs with tokens in them, or what people wrote.
TALKATIVE = ["telegram", "httpx", "httpx2", "httpcore", "httpcore2", "openai", "aiosqlite"]
TALKATIVE += ["alembic", "markdown_it", "asyncio", "filelock", "mcp", "primp", "ddgs"]


class _Readable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Readable("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)
