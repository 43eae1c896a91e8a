"""Joins words with the punctuation of the reader's language. Chinese has marks of its own."""

from collections.abc import Iterable

from tools.i18n import _


def listed(items: Iterable[object]) -> str:
    """Join items with commas."""
    return _(", ").join(map(str, items))


def labelled(label: str, words: str) -> str:
    """Put a label and a colon before the words."""
    return _("{label}: {words}", label=label, words=words)


def sentence(words: str) -> str:
    """End the words with a full stop."""
    return _("{words}.", words=words)


def bracketed(words: str) -> str:
    """Put the words in brackets, after a space if the language uses one."""
    return _(" ({words})", words=words)
