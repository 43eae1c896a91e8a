"""Notes that outlive /new, and a search of what was said. Both stay within one conversation."""

from storage import Db, conversations, searching
from tools import Context, Result, ToolError, tool
from tools.support import times
from tools.support.i18n import N_, _

MOST_NOTES, LONGEST_NOTE = 60, 400
MOST_HITS, EXCERPT = 10, 500


@tool(local=True, guests=True, untrusted=False, plants=True, title=N_("Remember this?"))
def remember(context: Context, fact: str) -> Result:
    """Keep a lasting fact about the user or this chat."""
    note = " ".join(fact.split())
    if not 0 < len(note) <= LONGEST_NOTE:
        raise ToolError(f"A note has 1 to {LONGEST_NOTE} characters.")

    def keep(db: Db) -> Result:
        notes = list(dict.fromkeys([*conversations.get(db, context.conversation).notes, note]))
        if len(notes) > MOST_NOTES:
            raise ToolError(f"There are {MOST_NOTES} notes already. Ask the user which to forget.")
        conversations.change(db, context.conversation, notes=notes)
        return Result("Noted.")

    return Result(commit=keep)


@tool(local=True, untrusted=False, plants=True, title=N_("Forget this note?"))
def forget(context: Context, fact: str) -> Result:
    """Delete a note."""

    def drop(db: Db) -> Result:
        notes, wanted = (
            conversations.get(db, context.conversation).notes,
            " ".join(fact.casefold().split()),
        )
        meant = [n for n in notes if n.casefold() == wanted] or [
            n for n in notes if wanted in n.casefold()
        ]
        if len(meant) != 1 or not wanted:
            raise ToolError(f"Give the words of exactly one of the notes: {meant or notes}")
        conversations.change(db, context.conversation, notes=[n for n in notes if n != meant[0]])
        return Result("Forgotten.", receipt=_("Forgotten: {note}", note=meant[0]))

    return Result(commit=drop)


@tool(read_only=True, guests=True)
async def search_history(context: Context, query: str) -> str:
    """Find this chat's earlier messages that hold all these words."""
    if not (words := query.split()[:8]):
        raise ToolError("Give a word to look for.")
    hits = await context.store.read(searching.search, context.conversation, words, MOST_HITS)
    lines = []
    for at, speaker, text in hits:
        start = max(0, text.lower().find(words[0].lower()) - EXCERPT // 3)
        lines.append(
            f"{times.moment(at)} {speaker or 'user'}: {text[start : start + EXCERPT].strip()}"
        )
    return "\n".join(lines) or "Nothing was found. Try fewer or shorter words."
