"""What a script asks, through the API or `sayso ask`, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from bot.chat.messages import Message


class Upload(NamedTuple):
    name: str
    media_type: str
    content: bytes


@dataclass(frozen=True)
class Question:
    text: str
    uploads: Sequence[Upload] = ()
    topic: str = ""  # It tells one of a key's conversations from another.
    fingerprint: str = ""  # A hash of all that the client sent, by which a repeat is known.
    idempotency_key: str = ""
    is_retry: bool = False  # The client says that it has tried to send this before.


class Waiting(NamedTuple):
    """A request that waits for a person's yes."""

    number: int
    tool: str


class Tokens(NamedTuple):
    """What an answer took, over all of its requests to the model."""

    input: int
    cached: int  # These are a part of the input.
    output: int


@dataclass(frozen=True)
class Reply:
    messages: Sequence[Message]
    requests: Sequence[Waiting]
    tokens: Tokens


class Reason(Enum):
    """Why a question gets no answer."""

    BAD_REQUEST = auto()
    TOO_LARGE = auto()
    NOT_FOUND = auto()
    WRONG_KEY = auto()
    NOT_ADMITTED = auto()  # The key's person is no longer a member or an admin.
    KEY_REUSED = auto()  # The idempotency key was used for another question.
    TOO_OFTEN = auto()
    BUDGET_SPENT = auto()
    FAILED = auto()  # The model failed, or the turn was stopped.


class Unanswered(Exception):
    """A question gets no answer. The message says why, and may be shown to the client."""

    def __init__(self, reason: Reason, words: str) -> None:
        super().__init__(words)
        self.reason = reason
