"""Estimates how much room things take in a prompt.

Sizes are in bytes, at three to a token, which errs on the high side in any script.
"""

from collections.abc import Sequence

from bot.model import Assistant, PastCall, User
from storage.calls import Call
from storage.turns import Turn

BYTES_PER_TOKEN = 3
PICTURE = 3000  # About a thousand tokens.
# What surrounds a message's text, a turn's words, and a call's arguments and result.
AROUND_MESSAGE, AROUND_TURN, AROUND_CALL = 12, 50, 60
AROUND_PASSAGE = 50


def tokens(messages: Sequence[User | Assistant]) -> int:
    size = 0
    for message in messages:
        size += AROUND_MESSAGE + len(message.text.encode())
        if isinstance(message, User):
            size += PICTURE * len(message.pictures)
        elif message.calls:
            size += sum(map(of_call, message.calls))
    return size // BYTES_PER_TOKEN


def of_call(call: Call | PastCall) -> int:
    return AROUND_CALL + len(f"{call.result}{call.arguments}".encode())


def of_turn(turn: Turn) -> int:
    """The size of a turn with nothing folded or shortened, without its pictures."""
    size = AROUND_TURN + len(f"{turn.speaker}{turn.text}".encode())
    for passage in turn.passages:
        size += AROUND_PASSAGE + len(passage.text.encode())
    for step in turn.steps:
        size += AROUND_MESSAGE + len(step.text.encode())
        if step.calls:
            size += sum(map(of_call, step.calls))
    return size
