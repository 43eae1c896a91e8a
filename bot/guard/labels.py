"""How far the content of a prompt can be trusted, and who may see it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from storage.calls import Call
from storage.turns import Turn
from storage.values import Audience

MEMBERS = "members"  # Among a label's holders: every member and admin, whatever their tools.
FILES = "files"  # Among its sources: whatever people sent.
WATCH = "watch"  # Among its sources: the mail that a watch brought.
READS_MAIL = "read_mail"  # Only its holders see the mail that a watch brings.
# No platform marks a paste. Of a message longer than this, only the opening counts as typed.
LONGEST_TYPED, OPENING = 600, 300

_ADDRESS_OR_WORD = re.compile(r"[!-~]*(?:@|://)[!-~]*\w|[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+")


class PrivateSource(NamedTuple):
    """Where a piece of private data in a prompt came from."""

    name: str  # A tool's name, `FILES` or `WATCH`.
    item: str = ""  # The one mail or file that it is, if it is only one.
    is_listing: bool = False  # It is only a list of search hits.


class Label(NamedTuple):
    untrusted: bool = False  # It may hold instructions from somebody who is no member or admin.
    private: bool = False  # It is neither public nor the present message.
    holders: frozenset[str] = frozenset()  # Only somebody with all these tools may see it.
    sources: frozenset[PrivateSource] = frozenset()

    def __or__(self, other: "Label") -> "Label":
        """The strictest of both."""
        untrusted, private = self.untrusted or other.untrusted, self.private or other.private
        return Label(untrusted, private, self.holders | other.holders, self.sources | other.sources)


def holders_of(call: Call) -> list[str]:
    tool = f"{call.plugin}:{call.tool}" if call.plugin else call.tool
    return {Audience.HOLDERS: [tool], Audience.MEMBERS: [MEMBERS]}.get(call.audience, [])


def is_paste(text: str) -> bool:
    return len(text) > LONGEST_TYPED


def typed_part(text: str) -> str:
    """The whole of a message, or of a long one its first paragraph if that is short."""
    if not is_paste(text):
        return text
    opening = text[:OPENING].partition("\n\n")[0]
    return opening if len(opening) < OPENING else opening.rpartition(" ")[0]


def words_of(text: str) -> list[str]:
    """An address is one word, and so is each Chinese character."""
    return _ADDRESS_OR_WORD.findall(text.casefold())


def own_words(present: Iterable[Turn]) -> list[str]:
    """What the person typed in the message that is being answered."""
    return [word for turn in present for word in words_of(typed_part(turn.text))]
