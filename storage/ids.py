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
ConnectionId = NewType("ConnectionId", int)  # The connection `main` is no row, and has none.
QuestionId = NewType("QuestionId", int)
ListId = NewType("ListId", int)
ItemId = NewType("ItemId", int)  # An item on a list.
MessageId = NewType("MessageId", str)  # The platform's id, unique within its chat.

# The platforms on which Sayso makes people's accounts itself. See `storage.made_accounts`.
WEB = "web"
API = "api"


class External(NamedTuple):
    """A platform's id for an account or a chat."""

    platform: str
    id: str
    # Whether it is written without its platform, also in plugins and the audit.
    is_bare: bool = False

    @property
    def handle(self) -> str:
        """The id as people write it in settings and commands."""
        return self.id if self.is_bare else f"{self.platform}:{self.id}"

    @property
    def is_made(self) -> bool:
        """Whether Sayso made this account, whose id is then the handle of another account."""
        return self.platform in (WEB, API) and (self.id.isdecimal() or ":" in self.id)


class MessageRef(NamedTuple):
    """A message on a platform, and its place in the chat's order."""

    id: MessageId
    position: int  # A count or a time, which grows from each message in a chat to the next.


class Place(NamedTuple):
    """A chat, or one topic of it."""

    chat: ChatId
    topic: str = ""
