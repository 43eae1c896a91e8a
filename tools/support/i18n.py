"""Sayso's own words, in the language of whoever reads them. `locales/` has the catalogues."""

import contextlib
import functools
import gettext
import io
import re
from collections.abc import Iterator
from contextvars import ContextVar
from importlib import resources

LANGUAGES = {
    "en": "English",
    "es": "Español",
    "ru": "Русский",
    "zh-Hans": "简体中文",
    "zh-Hant": "繁體中文",
}

language: ContextVar[str] = ContextVar("language", default="en")


def nearest(code: str) -> str | None:
    """Which of our languages a code such as es-MX or zh_TW means."""
    first, *rest = re.split(r"[-_.]", code.lower())
    if first == "zh":
        traditional = {"hant", "tw", "hk", "mo"} & set(rest) and "hans" not in rest
        return "zh-Hant" if traditional else "zh-Hans"
    return first if first in LANGUAGES else None


@contextlib.contextmanager
def speaking(code: str) -> Iterator[None]:
    token = language.set(nearest(code) or "en")
    try:
        yield
    finally:
        language.reset(token)


def _(message: str, /, **values: object) -> str:
    message = message and _catalogue(language.get()).gettext(message)
    return message.format(**values) if values else message


def N_(message: str) -> str:
    """Marks words that are translated later, once the reader is known."""
    return message


@functools.cache
def _catalogue(code: str) -> gettext.NullTranslations:
    if code == "en":
        return gettext.NullTranslations()
    import polib

    source = (resources.files("tools.support") / "locales" / f"{code}.po").read_text("utf-8")
    return gettext.GNUTranslations(io.BytesIO(polib.pofile(source).to_binary()))
