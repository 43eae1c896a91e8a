"""One `[[hooks]]` entry of sayso.toml."""

import base64
import os
import re
from collections import Counter
from typing import Annotated

import pydantic
from pydantic import AfterValidator, SecretStr

from bot.chat.written_ids import OfChat, OfPerson
from tools.support import redaction

SHORTEST_SECRET = 16
STANDARD_PREFIX = "whsec_"  # A Standard Webhooks secret is this, and then base64.


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("takes up to 64 of A-Z, a-z, 0-9, _ and -")
    return name


def _checked_secret(written: SecretStr) -> SecretStr:
    """Fill in a ${VARIABLE}, check the secret, and hide it from logs and prompts from now on."""
    secret = written.get_secret_value().strip()
    if variable := re.fullmatch(r"\$\{(\w+)}", secret):
        secret = os.environ.get(variable[1], "").strip()
        if not secret:
            raise ValueError(f"the variable {variable[1]} is not set. Put it in .env")
    key = secret.removeprefix(STANDARD_PREFIX)
    if len(key) < SHORTEST_SECRET:
        raise ValueError(
            f"is too easy to guess. It needs {SHORTEST_SECRET} characters or more, such as those "
            "of `openssl rand -hex 24`"
        )
    if key != secret:
        try:
            base64.b64decode(key + "=" * (-len(key) % 4), validate=True)
        except ValueError:
            raise ValueError(f"must go on in base64 after {STANDARD_PREFIX}") from None
    redaction.guard(secret, key)
    return SecretStr(secret)


class Hook(pydantic.BaseModel, extra="forbid", frozen=True, str_strip_whitespace=True):
    name: Annotated[str, AfterValidator(_checked_name)]
    secret: Annotated[SecretStr, AfterValidator(_checked_secret)]
    person: OfPerson  # It runs with this person's tools, connections and budget.
    chat: OfChat | None = None  # By default, the person's private chat.
    instruction: str = ""  # Without one, a delivery is only shown.


def _named_once(hooks: list[Hook]) -> list[Hook]:
    for name, count in Counter(hook.name for hook in hooks).items():
        if count > 1:
            raise ValueError(f"more than one hook is named {name}")
    return hooks


Hooks = Annotated[list[Hook], AfterValidator(_named_once)]
