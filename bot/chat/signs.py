"""Shows the commands in Sayso's own words with the sign of the platform where they are read.

"/help" becomes "!help" as the words are translated, so text that is filled in later is untouched.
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
    """What is translated inside the `with` block is to be read on this platform."""
    return i18n.spelling(_spellings.get(platform, str))
