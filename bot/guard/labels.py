"""Labels say how far a piece of a prompt can be trusted, and who may see it.

Each piece gets its label from its own row. A prompt's label is the strictest of its pieces', and
whatever the model writes in answer inherits that.
"""

import re
from typing import NamedTuple

from storage.calls import Call
from storage.turns import Turn
from storage.values import Passage, PassageKind, TurnKind
from tools import Result, Tool, resources

# No platform marks pasted text, so a message with more characters than this is taken for a paste.
LONGEST_TYPED = 600
OPENING = 300  # At most so many characters at the start of a paste count as typed.

FILE_PASSAGES = (PassageKind.DOCUMENT, PassageKind.SPREADSHEET)
_ADDRESS_OR_WORD = re.compile(r"[!-~]*(?:@|://)[!-~]*\w|[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+")


class PrivateSource(NamedTuple):
    """Where a piece of private data in a prompt came from."""

    name: str  # The tool that returned it, or the kind of passage that brought it.
    item: str = ""  # The one mail or file that it is, if it is only one.
    is_listing: bool = False  # It is only a list of search hits.


class Label(NamedTuple):
    untrusted: bool = False  # It may hold instructions from somebody who is no member or admin.
    private: bool = False  # It is neither public nor the present message.
    resources: frozenset[str] = frozenset()  # Only somebody who has all of these may see it.
    sources: frozenset[PrivateSource] = frozenset()

    def __or__(self, other: "Label") -> "Label":
        """The strictest of both."""
        return Label(
            self.untrusted or other.untrusted,
            self.private or other.private,
            self.resources | other.resources,
            self.sources | other.sources,
        )


def of_passage(passage: Passage) -> Label:
    """A person's own location or link is a part of their message. Other passages are private."""
    if passage.kind == PassageKind.WATCHED:
        source = PrivateSource("watch", passage.source, is_listing=not passage.source)
        return Label(True, True, frozenset([passage.resource]), frozenset([source]))
    if passage.kind == PassageKind.HOOK:
        return Label(True, True, frozenset([passage.resource]), frozenset([PrivateSource("hook")]))
    is_own = passage.trusted and passage.kind != PassageKind.REPLY_TO_SAYSO
    is_file = passage.kind in (*FILE_PASSAGES, PassageKind.PICTURE)
    sources = frozenset([PrivateSource("files", passage.source)] if is_file else [])
    return Label(not passage.trusted, not is_own, sources=sources)


def hook_of(turn: Turn) -> str:
    """The name of the hook whose delivery began this turn. It is empty for any other turn."""
    return next((p.source for p in turn.passages if p.kind == PassageKind.HOOK), "")


def resources_to_run(turn: Turn) -> set[str]:
    """The resources that a turn's requester must still have when the turn is due."""
    needed = {passage.resource for passage in turn.passages if passage.resource}
    # A hook's task is set by the operator, so its person needs no right to set tasks.
    if turn.kind == TurnKind.TASK and not hook_of(turn):
        needed |= {resources.TASKS, *(turn.quotes or ())}
    return needed


def of_result(call: Call, tool: Tool | None) -> Label:
    """The label of a stored result. `tool` is None if the call's tool is no longer offered."""
    needed = frozenset(call.resources or ())
    # A built-in tool that changes something only reports what it did, which is no source of data.
    only_reports = tool is not None and not (tool.read_only or tool.plugin)
    holds_data = (
        call.brings_untrusted or call.is_listing or call.plugin or (needed and not only_reports)
    )
    is_source = holds_data and call.runs and not call.is_public
    name = resources.through(call.connection_id, call.tool)
    sources = frozenset([PrivateSource(name, call.item, call.is_listing)] if is_source else [])
    return Label(call.brings_untrusted, not call.is_public, needed, sources)


def resources_behind(call: Call, tool: Tool | None, result: Result) -> list[str]:
    """The resources that a reader needs to see a new result."""
    if tool is None:
        return [resources.MEMBERS, resources.own_data(call.requester)]
    needed = []
    if call.connection_id is not None or not (tool.public or tool.guests or tool.internal.local):
        needed.append(resources.through(call.connection_id, result.resource or tool.resource))
    needed += result.quotes
    if tool.is_personal:
        needed.append(resources.own_data(call.requester))
    if result.members_only:
        needed.append(resources.MEMBERS)
    return needed


def is_paste(text: str) -> bool:
    return len(text) > LONGEST_TYPED


def typed_part(text: str) -> str:
    """The part of a message that counts as typed: all of it, or a paste's short first paragraph."""
    if not is_paste(text):
        return text
    opening = text[:OPENING].partition("\n\n")[0]
    return opening if len(opening) < OPENING else opening.rpartition(" ")[0]


def words_of(text: str) -> list[str]:
    """Splits a text into words in lower case. An address is one, and so is a Chinese character."""
    return _ADDRESS_OR_WORD.findall(text.casefold())
