"""Sayso's own ids, each a type of its own, and the ids that platforms use.

Neither the sign nor the order of a person's or a chat's id means anything.
"""

from typing import NamedTuple, NewType

PersonId = NewType("PersonId", int)
ChatId = NewType("ChatId", int)
ConversationId = NewType("ConversationId", int)
TurnId = NewType("TurnId", int)
StepId = NewType("StepId", int)
CallId = NewType("CallId", int)
RequestId = NewType("RequestId", int)  # The short number that people see.
CardId = NewType("CardId", int)
QuestionId = NewType("QuestionId", int)
MessageId = NewType("MessageId", str)  # A platform's. It is unique within its chat.


class External(NamedTuple):
    """A platform's id for an account or a chat."""

    platform: str
    id: str
    # People write it as a bare number. Plugins and the audit know it by that number too.
    is_bare: bool = False

    @property
    def handle(self) -> str:
        """How people write it in settings and commands."""
        return self.id if self.is_bare else f"{self.platform}:{self.id}"


class MessageRef(NamedTuple):
    id: MessageId
    position: int  # Grows from each message in a chat to the next: a count, or a time.


class Place(NamedTuple):
    """A chat, or one topic of it."""

    chat: ChatId
    topic: str = ""
