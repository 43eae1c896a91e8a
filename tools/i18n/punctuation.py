"""Joins words with the punctuation of the reader's language. Chinese has marks of its own."""

from collections.abc import Iterable

from tools.i18n import _


def listed(items: Iterable[object]) -> str:
    return _(", ").join(map(str, items))


def labelled(label: str, words: str) -> str:
    return _("{label}: {words}", label=label, words=words)


def sentence(words: str) -> str:
    return _("{words}.", words=words)


def bracketed(words: str) -> str:
    """With the space before it, where the language has one."""
    return _(" ({words})", words=words)
