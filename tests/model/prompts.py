"""The prompts that the tests of the model client share."""

import dataclasses
import itertools

from bot.model import Assistant, PastCall, Prompt, User
from tools import tool

APIS = ["chat", "responses", "messages"]
_keys = itertools.count(1)


@tool(read_only=True)
def look(word: str) -> None:
    """Look a word up."""


HELLO = Prompt("Help.", [User("Hello")], [look])


def after(prompt, answer, result="ok"):
    """Return the prompt that follows an answer: with its calls' results, or with more words."""
    calls = [PastCall(next(_keys), c.id, c.name, c.arguments, result) for c in answer.calls]
    more = [Assistant(answer.text, calls, answer.echo), *([] if calls else [User("And?")])]
    return dataclasses.replace(prompt, messages=[*prompt.messages, *more])
