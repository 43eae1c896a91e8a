"""The interface to a language model. `client` implements it for each wire format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from tools import Tool


@dataclass(frozen=True, slots=True)
class PastCall:
    """A call together with its result, so that no prompt can hold one without the other."""

    key: int  # Our own id, unique among all calls.
    id: str  # The server's id, which may be empty or repeated.
    name: str
    arguments: dict[str, Any]
    result: str


@dataclass(frozen=True, slots=True)
class User:
    text: str
    pictures: Sequence[bytes] = ()


@dataclass(frozen=True, slots=True)
class Assistant:
    text: str
    calls: Sequence[PastCall] = ()
    echo: Any = None


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: Sequence[User | Assistant]
    tools: Sequence[Tool] = ()
    must_call: str | None = None
    model: str = ""  # Empty for the default model.
    # An opaque name for the conversation. It helps a server to find the prefix that it cached.
    cache_key: str = ""


@dataclass(frozen=True)
class NewCall:
    """A tool call that the model has just asked for."""

    id: str
    name: str
    arguments: dict[str, Any]
    fault: str = ""  # Why it must not run, in words for the model.


@dataclass(frozen=True)
class Usage:
    """The tokens of one or more requests."""

    input: int = 0  # The whole prompt, including what was read from the cache or written to it.
    cached: int = 0  # The part of the input that was read from the server's cache.
    output: int = 0  # The answer, including the model's thinking.
    cache_written: int = 0  # The part of the input that was written to the cache, at a surcharge.

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.cached + other.cached,
            self.output + other.output,
            self.cache_written + other.cache_written,
        )


@dataclass(frozen=True)
class Answer:
    model: str
    text: str
    calls: Sequence[NewCall]
    echo: Any  # Data, such as reasoning, that must be sent back with this answer in later prompts.
    usage: Usage
    cut_short: bool
    in_place_of: "Failure | None" = None  # Why the chosen model failed, if the fallback answered.


class Failure(Enum):
    """Why a request to the model failed."""

    KEY = auto()
    QUOTA = auto()
    NO_SUCH_MODEL = auto()
    TOO_LONG = auto()
    BLIND = auto()  # The model does not accept pictures.
    REFUSED = auto()
    UNAVAILABLE = auto()  # This is the only temporary failure, so only it is retried.


class ModelError(Exception):
    def __init__(self, failure: Failure, detail: str, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.failure, self.retry_after = failure, retry_after


# A callback that is given the whole text so far. After a retry the text starts over.
Progress = Callable[[str], None]


class Model(Protocol):
    async def answer(self, prompt: Prompt, progress: Progress) -> Answer: ...

    async def has_small_context(self, model: str) -> bool:
        """Whether this model is known to have too little room for all the built-in tools."""

    async def transcribe(self, name: str, audio: bytes) -> str: ...
