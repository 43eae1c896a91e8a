"""Tools for notes, which survive /new, and for searching history. Both cover one conversation."""

from typing import Any

from storage import Db, conversations, history_search
from storage.ids import ConversationId, PersonId
from tools import Context, Internal, Result, ToolError, resources, tool
from tools.i18n import N_, _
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
    """Save a lasting fact about the user or this chat as a note.

    Args:
        fact: State the fact in one short, complete sentence, in the user's own words.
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
    """Delete one of this chat's saved notes.

    Args:
        fact: Quote the note, or enough of it to match no other.
    """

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


@tool(read_only=True, inside=True, guests=True)
async def search_history(context: Context, query: str) -> Result:
    """Search the earlier messages of this chat.

    Args:
        query: Give a few keywords. A message must contain all of them.
    """
    if not (words := query.split()[:8]):
        raise ToolError("Give a word to look for.")
    hits = await history_search.search(
        context.store,
        context.conversation,
        words,
        MOST_HITS + 1,
        lambda behind: resources.confidential(behind) <= set(context.all_resources),
    )
    lines = []
    for at, speaker, text, _resources in hits[:MOST_HITS]:
        start = max(0, text.lower().find(words[0].lower()) - EXCERPT // 3)
        when = times.moment(at, context.requester.zone)
        lines.append(f"{when} {speaker or 'user'}: {text[start : start + EXCERPT].strip()}")
    if len(hits) > MOST_HITS:
        lines.append("(Older messages match too. Add a keyword to find them.)")
    # The result repeats the messages, so its readers need whatever their readers need.
    quoted = resources.confidential(one for hit in hits for one in hit.resources)
    text = "\n".join(lines) or "Nothing was found. Try fewer or shorter words."
    return Result(text, quotes=sorted(quoted))
