"""Tools for notes, which survive /new, and for searching history. Both cover one conversation."""

from collections.abc import Sequence
from typing import Any

from storage import Db, conversations, history_search
from storage.calls import Call
from storage.history_search import Hit
from storage.ids import ConversationId, PersonId
from tools import Context, Internal, Result, ToolError, call_lines, resources, tool
from tools.i18n import N_, _
from tools.interface import leaves
from tools.support import times

MOST_NOTES = 60
LONGEST_NOTE = 400
MOST_HITS = 10
EXCERPT = 500


def _undo(db: Db, conversation_id: ConversationId, _person: PersonId, before: list[Any]) -> None:
    conversations.set_note(db, conversation_id, *before)


_KEEPS_NOTES: dict[str, Any] = {
    "untrusted": False,
    "plants": True,
    "internal": Internal(
        local=True,
        words=lambda arguments: arguments["fact"],
        undo=_undo,
        labels={"fact": N_("Note")},
    ),
}


@tool(**_KEEPS_NOTES, guests=True, title=N_("Remember this?"))
def remember(context: Context, fact: str) -> Result:
    """Save a lasting fact about the user or this chat as a note. Use one short, complete sentence
    in the user's own words.
    """
    note = " ".join(fact.split())
    if not 0 < len(note) <= LONGEST_NOTE:
        raise ToolError(f"A note has 1 to {LONGEST_NOTE} characters.")

    def keep(db: Db) -> Result:
        if note in (notes := conversations.get(db, context.conversation).notes):
            return Result("That is noted already.")
        if len(notes) >= MOST_NOTES:
            raise ToolError(f"There are {MOST_NOTES} notes already. Ask the user which to forget.")
        conversations.set_note(db, context.conversation, note, context.trusted, context.quotes)
        return Result("Noted.", receipt=_("📝 Noted: {note}", note=note), undo=[note, None])

    return Result(commit=keep)


@tool(**_KEEPS_NOTES, title=N_("Forget this note?"))
def forget(context: Context, fact: str) -> Result:
    """Delete one of this chat's saved notes. Quote enough of it to match no other."""

    def drop(db: Db) -> Result:
        chat = conversations.get(db, context.conversation)
        wanted = " ".join(fact.casefold().split())
        meant = [note for note in chat.notes if note.casefold() == wanted]
        meant = meant or [note for note in chat.notes if wanted in note.casefold()]
        if len(meant) != 1 or not wanted:
            raise ToolError("Give the words of exactly one of the notes.")
        conversations.set_note(db, context.conversation, note := meant[0], None)
        before = [note, note not in chat.untrusted_notes, chat.quoted_by(note)]
        return Result("Forgotten.", receipt=_("Forgotten: {note}", note=note), undo=before)

    return Result(commit=drop)


class _Reader:
    """Shows the requester what they may see of the history, cut down to the part that matches."""

    def __init__(self, context: Context, words: Sequence[str]) -> None:
        self._tools, self._held = context.all_tools, set(context.all_resources)
        self._words = [word.lower() for word in words]
        self.lookups = [name for name, one in self._tools.items() if one.read_only]

    def of_words(self, at: float, speaker: str, text: str, behind: Sequence[str]) -> Hit | None:
        needed = resources.confidential(behind)
        return Hit(at, speaker, text, needed) if needed <= self._held else None

    def of_action(self, at: float, call: Call, behind: Sequence[str]) -> Hit | None:
        its_tool = self._tools.get(call.tool)
        needed = call_lines.resources_of(call, its_tool, behind)
        if not needed <= self._held:
            return None
        line = call_lines.line(call, its_tool)
        written = " ".join(" ".join(str(leaf).split()) for leaf in leaves(call.arguments) if leaf)
        beyond = [word for word in self._words if word not in line.lower()]
        if not all(word in written.lower() for word in beyond):
            return None
        if beyond:
            line += f" Its text has: {_excerpt(written, beyond[0], EXCERPT // 2)}"
        return Hit(at, "assistant called", line, needed, is_whole=True)


def _excerpt(text: str, word: str, length: int) -> str:
    start = max(0, text.lower().find(word.lower()) - length // 3)
    return text[start : start + length].strip()


@tool(read_only=True, inside=True, guests=True, internal=Internal(rare=True))
async def search_history(context: Context, query: str) -> Result:
    """Search this chat's earlier messages and your earlier actions, such as mail that you sent.

    Args:
        query: Give a few keywords. A message or an action must contain all of them.
    """
    if not (words := query.split()[:8]):
        raise ToolError("Give a word to look for.")
    hits = await history_search.search(
        context.store, context.conversation, words, MOST_HITS + 1, _Reader(context, words)
    )
    lines = []
    for hit in hits[:MOST_HITS]:
        text = hit.text if hit.is_whole else _excerpt(hit.text, words[0], EXCERPT)
        when = times.moment(hit.at, context.requester.zone)
        lines.append(f"{when} {hit.speaker or 'user'}: {text}")
    if len(hits) > MOST_HITS:
        lines.append("(Older messages match too. Add a keyword to find them.)")
    # The result repeats the hits, so its readers need whatever their readers need.
    quoted = {one for hit in hits for one in hit.resources}
    text = "\n".join(lines) or "Nothing was found. Try fewer or shorter words."
    return Result(text, quotes=sorted(quoted))
