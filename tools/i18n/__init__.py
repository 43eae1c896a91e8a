"""Translates Sayso's own messages into the reader's language. The catalogues are in `locales/`."""

import contextlib
import functools
import gettext
import io
import re
from collections.abc import Callable, Iterator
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
_spelling: ContextVar[Callable[[str], str]] = ContextVar("spelling", default=str)


def nearest(code: str) -> str | None:
    """Return the supported language for a code such as es-MX or zh_TW, or None."""
    first, *rest = re.split(r"[-_.]", code.lower())
    if first == "zh":
        traditional = {"hant", "tw", "hk", "mo"} & set(rest) and "hans" not in rest
        return "zh-Hant" if traditional else "zh-Hans"
    return first if first in LANGUAGES else None


@contextlib.contextmanager
def speaking(code: str) -> Iterator[None]:
    """Translate into this language inside the `with` block, or into English if we lack it."""
    token = language.set(nearest(code) or "en")
    try:
        yield
    finally:
        language.reset(token)


@contextlib.contextmanager
def spelling(change: Callable[[str], str]) -> Iterator[None]:
    """Inside the `with` block, change each translation before its placeholders are filled in."""
    token = _spelling.set(change)
    try:
        yield
    finally:
        _spelling.reset(token)


def spelt(words: str) -> str:
    """Apply the current `spelling` to text that needs no translation, such as a command."""
    return _spelling.get()(words)


def _(message: str, /, **values: object) -> str:
    """Translate a message into the current language, and fill in its placeholders."""
    message = message and spelt(_catalogue(language.get()).gettext(message))
    return message.format(**values) if values else message


def ngettext(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Translate a message in the plural form for `count`, and fill in `{count}` and the rest."""
    message = spelt(_catalogue(language.get()).ngettext(singular, plural, count))
    return message.format(count=count, **values)


def N_(message: str) -> str:
    """Mark a message for extraction. It is translated later, once the reader is known."""
    return message


@functools.cache
def _catalogue(code: str) -> gettext.NullTranslations:
    """Compile a language's `.po` file in memory, so that no `.mo` files need shipping."""
    if code == "en":
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    with (resources.files("tools.i18n") / "locales" / f"{code}.po").open("rb") as source:
        mofile.write_mo(compiled := io.BytesIO(), pofile.read_po(source))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)
