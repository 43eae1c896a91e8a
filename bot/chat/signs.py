"""Writes the commands in Sayso's own messages with each platform's sign: "/help" or "!help".

The sign is replaced during translation, so values that are filled in later are not changed.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from tools import i18n

_spellings: dict[str, Callable[[str], str]] = {}


def use(signs: Mapping[str, str], commands: Iterable[str]) -> None:
    """Set each platform's sign, and the names that are commands."""
    slash = re.compile(rf"(?<![\w/])/(?=(?:{'|'.join(commands)})\b|\{{command}})", re.ASCII)
    _spellings.clear()
    _spellings.update({name: partial(slash.sub, s) for name, s in signs.items() if s != "/"})


def on(platform: str) -> contextlib.AbstractContextManager[None]:
    """Use this platform's sign in everything that is translated inside the `with` block."""
    return i18n.spelling(_spellings.get(platform, str))
