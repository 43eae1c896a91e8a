"""Parses the ids of people and chats, as they are written in settings, rules and commands."""

import re
from typing import Annotated, Any

from pydantic import PlainValidator

from storage.ids import External

BARE = "telegram"  # The platform whose ids settings and rules may write as bare numbers.


def items(value: Any) -> Any:
    """Turn a setting into a list, splitting a string at any usual separator."""
    if isinstance(value, str):
        return [item for item in re.split(r"""[\s,;，；、\[\]"']+""", value) if item]
    return value if isinstance(value, list) else [value]


def external_id(text: str) -> External:
    """Parse an id such as slack:U123. A bare number is a Telegram id."""
    platform, _colon, id = text.partition(":") if ":" in text else (BARE, "", text)
    if platform.lower() == BARE:
        return External(BARE, str(int(id)), is_bare=True)
    return External(platform.lower(), id)


def _id(bare: str) -> PlainValidator:
    """Make a validator of ids. `bare` is the pattern that a Telegram id must match."""

    def check(value: Any) -> External:
        text = str(value).strip()
        if re.fullmatch(rf"(?i)({BARE}:)?{bare}|(?!{BARE}:)\w+:\S+", text):
            return external_id(text)
        raise ValueError("must be an id, as /whoami shows it")

    return PlainValidator(check)


OfPerson = Annotated[External, _id(r"[1-9]\d{0,17}")]
OfGroup = Annotated[External, _id(r"-[1-9]\d{0,17}")]
OfChat = Annotated[External, _id(r"-?[1-9]\d{0,17}")]
