"""Ways in which model servers differ.

Some are known from the server's or the model's name. Others are learnt from error messages.
"""

import re
from enum import Enum, auto


class Quirk(Enum):
    """A way in which a request must be changed, or an answer read, for some servers."""

    COMPLETION_TOKENS = auto()  # Wants `max_completion_tokens`, where most read only `max_tokens`.
    NO_STREAM_OPTIONS = auto()
    NO_FORCED_CALL = auto()
    NO_ECHO = auto()  # Refuses the reasoning that it sent.
    NEEDS_REASONING = auto()  # Wants `reasoning_content` with every answer, if only an empty one.
    NEEDS_SIGNATURE = auto()  # Wants Gemini's thought signature on the first call of each step.
    NO_TEMPERATURE = auto()
    NO_EFFORT_WITH_TOOLS = auto()
    NO_EFFORT = auto()
    SHORT_IDS = auto()  # Wants call ids of nine letters or digits.
    NO_USER_AFTER_TOOL = auto()
    THINKS_ALOUD = auto()  # Reasons in the text, and sends only the closing tag.
    NO_THINKING_OPTION = auto()  # Does not let a request turn its thinking on, or off.
    STALE_THINKING = auto()  # Refuses the thinking in this prompt. This one is never remembered.
    SHORT_ANSWERS = auto()  # Refuses the `max_tokens` that we send when none is set.
    NO_TRANSCRIPTION = auto()
    CACHE_KEY = auto()  # Takes `prompt_cache_key` in Chat Completions.
    SESSION_ID = auto()  # Takes `session_id`, and keeps a session with the provider that cached it.
    OPENAI_BREAKPOINTS = auto()  # Takes `prompt_cache_breakpoint`.
    ANTHROPIC_BREAKPOINTS = auto()  # Takes `cache_control` in Chat Completions.
    NO_CACHE_KEY = auto()
    NO_BREAKPOINTS = auto()


BY_NAME = {
    r"api\.openai\.com|\.azure\.com": {Quirk.COMPLETION_TOKENS},
    r"api\.groq\.com": {Quirk.NO_ECHO, Quirk.NO_CACHE_KEY},
    r"api\.anthropic\.com": {Quirk.NO_TRANSCRIPTION},
    r"api\.openai\.com|\.azure\.com/openai/v1": {Quirk.CACHE_KEY},
    r"api\.openai\.com\S* gpt-(5\.[6-9]|[6-9])": {Quirk.OPENAI_BREAKPOINTS},
    r"openrouter\.ai": {Quirk.SESSION_ID},
    r"anthropic/claude|openrouter\.ai\S* \S*gemini": {Quirk.ANTHROPIC_BREAKPOINTS},
    r"generativelanguage\.googleapis\.com|gemini-[3-9]": {Quirk.NEEDS_SIGNATURE},
    r"mistral": {Quirk.SHORT_IDS, Quirk.NO_USER_AFTER_TOOL},
    r"api\.mistral\.ai": {Quirk.NO_STREAM_OPTIONS},
    r"deepseek.r1|qwq|qwen3\.\d|thinking|minimax.m|nemotron": {Quirk.THINKS_ALOUD},
}
BY_REFUSAL = {
    r"max_completion_tokens": Quirk.COMPLETION_TOKENS,
    r"stream_options": Quirk.NO_STREAM_OPTIONS,
    r"reasoning_content.{0,99}must be passed|missing\W+reasoning_content": Quirk.NEEDS_REASONING,
    r"thought.?signature": Quirk.NEEDS_SIGNATURE,
    r"signature\W+in\W+thinking|thinking\W+blocks.{0,60}cannot be modified": Quirk.STALE_THINKING,
    r"prompt_cache_key|session_id": Quirk.NO_CACHE_KEY,
    r"prompt_cache_breakpoint|cache_control": Quirk.NO_BREAKPOINTS,
    r"max_tokens": Quirk.SHORT_ANSWERS,
    r"tool_choice": Quirk.NO_FORCED_CALL,
    r"reasoning_(content|details)\W+(is )?(unsupported|not)|encrypted.content": Quirk.NO_ECHO,
    r"(unsupported|not support).{0,99}temperature": Quirk.NO_TEMPERATURE,
    r"temperature.{0,99}(not support|not permitted|deprecated|may only)": Quirk.NO_TEMPERATURE,
    r"tools with reasoning_effort are not supported": Quirk.NO_EFFORT_WITH_TOOLS,
    r"thinking\.type|adaptive|support thinking|thinking: ": Quirk.NO_THINKING_OPTION,
    r"reasoning.?effort|\beffort\b|output_config": Quirk.NO_EFFORT,
    r"support (think|reason)ing|think value|'reasoning'": Quirk.NO_EFFORT,
    r"tool.call.id.{0,99}(9|nine)": Quirk.SHORT_IDS,
    r"role 'user' after role 'tool'|roles must alternate": Quirk.NO_USER_AFTER_TOOL,
}


def known(base_url: str, model: str) -> set[Quirk]:
    """Return the quirks that the server's address and the model's name imply."""
    name = f"{base_url} {model}".lower()
    return {quirk for mark, quirks in BY_NAME.items() if re.search(mark, name) for quirk in quirks}


def shown_by(refusal: str) -> list[Quirk]:
    """Return the quirks that an error message suggests, in the order in which to try them."""
    refusal = refusal.lower()
    return [quirk for mark, quirk in BY_REFUSAL.items() if re.search(mark, refusal)]
