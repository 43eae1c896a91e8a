"""Sayso's own words, in the language of whoever reads them."""

import contextlib
import functools
import gettext
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

_language: ContextVar[str] = ContextVar("language", default="")


@contextlib.contextmanager
def speaking(language: str) -> Iterator[None]:
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def _(message: str, /, **values: object) -> str:
    message = _catalogue(_language.get()).gettext(message)
    return message.format(**values) if values else message


def N_(message: str) -> str:
    """Marks words that are translated later, once the reader is known."""
    return message


@functools.lru_cache(100)
def _catalogue(language: str) -> gettext.NullTranslations:
    return gettext.translation(
        "sayso", Path(__file__).with_name("locales"), [language], fallback=True
    )
