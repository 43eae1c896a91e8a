"""Works out where each of a call's destinations and files came from, for its card.

It reads only the index of vouches and the turns that a prompt is chosen from, so its cost does not
grow with the conversation.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bot.guard import destinations
from bot.guard.history import History
from bot.guard.labels import FILE_PASSAGES, typed_part
from bot.guard.recognition import IMPOSTORS
from storage import Db, files, people, vouches
from storage.calls import Call
from storage.conversations import Conversation
from storage.ids import ConversationId
from storage.turns import Turn
from storage.values import TRUSTED, CallState, Origin, OriginKind, PassageKind, TurnKind
from tools import Tool, resources
from tools.interface import Arguments, leaves

AROUND = 50  # A card quotes so many characters on each side of a destination.
SHORT = 200  # A typed message up to this long, on one line, is not quoted.
LONGEST_SUBJECT = 60
LONG_NUMBER = re.compile(r"(?<![\d.])\d(?:[ -]?\d){7,}")

JSON = re.compile(r'[{\[]\s*"|"\s*[}\]]|":\s*["\[{\dtfn-]|",\s*"')
JSON_PUNCTUATION = re.compile(r'["{}\[\]]|\\[nrt"]')
MENTION = "mention "  # Begins the key of a vouch that holds only where a text mentions the value.
# What a card calls the results of a built-in tool, by that tool's resource.
KINDS = {
    resources.MAIL: OriginKind.MAIL,
    resources.MAIL_LIST: OriginKind.MAIL,
    resources.EVENTS: OriginKind.CALENDAR,
    resources.EVENT_CHANGES: OriginKind.CALENDAR,
    resources.CONTACTS: OriginKind.CONTACT,
    resources.DATABASE: OriginKind.DATABASE,
    resources.DATABASE_SCHEMA: OriginKind.DATABASE,
    resources.DATABASE_CHANGES: OriginKind.DATABASE,
    resources.FILES: OriginKind.FILE,
}


class _Source(NamedTuple):
    """A text that the model may have read."""

    kind: OriginKind
    name: str
    text: str
    is_record: bool = False  # It is private data, such as a file or a row, and not talk.
    may_quote: bool = True  # Everybody who reads the card may see its words.
    subject: str = ""  # If it is a mail.


def index_typed(db: Db, conversation_id: ConversationId, turn: Turn) -> None:
    """Record the destinations that a turn's author typed. Call it when the words change."""
    vouches.forget_typed(db, turn.id)
    if turn.trusted:
        keys = destinations.keys_in(typed_part(turn.text))
        vouches.add(db, conversation_id, turn.id, keys, OriginKind.TYPED, turn.author)


def may_name_a_destination(text: str) -> bool:
    """A quick test that spares most messages `index_typed`."""
    return bool(re.search(r"@|\w\.\w|://|\d{4}", text))


def trace(
    db: Db, history: History, tool: Tool, arguments: Arguments, tools: Mapping[str, Tool]
) -> list[Origin]:
    """The origin of each destination in a call, and of each long number from a private record."""
    conversation = history.conversation
    found = destinations.of_call(tool, arguments)
    # The id of a mail or an event goes only to the server that it came from.
    sent = {name: value for name, value in arguments.items() if name not in tool.internal.ids}
    numbers = {n for value in leaves(sent) for n in long_numbers(str(value))}
    if not found and not numbers:
        return []
    # A yes to file 13, or a contact with that id, says nothing about deleting mail 13.
    named = [value for value in found if not (tool.destructive and value.isdecimal())]
    keys = [destinations.key(value) for value in named]
    mentions = [_mention_key(value) for value in (*named, *numbers)]
    vouched = vouches.find(db, conversation.id, [*keys, *mentions])
    standing = list(_standing_sources(history))
    sources = list(_sources(db, history.conversation, history.turns, tools))
    own_kinds = OriginKind.TYPED, OriginKind.INSTRUCTION
    typed = [source for source in sources if source.kind in own_kinds] + standing
    origins = []
    for value, is_target in found.items():
        origin = _first(value, typed)
        vouch = vouched.get(destinations.key(value))
        if not (vouch or is_target):
            vouch = vouched.get(_mention_key(value))
        if vouch and not origin:
            origin = Origin(value, *vouch)
        origin = origin or _first(value, sources) or Origin(value, OriginKind.NOWHERE)
        origins.append(origin._replace(is_target=is_target))
    shown = "".join(re.sub(r"\D", "", value) + " " for value in found)
    own = {number for source in typed for number in long_numbers(source.text)} if numbers else set()
    unknown = {n for n in numbers - own if n not in shown and _mention_key(n) not in vouched}
    return [*origins, *_private_numbers(unknown, sources)]


def approved_keys(found: Sequence[Origin]) -> set[str]:
    """The keys that a yes to a card vouches for: only what it warned of, in the same role.

    So a polite reply makes no stranger trusted, and nor does a mention make a recipient.
    """
    return {
        destinations.key(origin.value) if origin.is_target else _mention_key(origin.value)
        for origin in found
        if origin.warns and origin.kind not in IMPOSTORS
    }


def _mention_key(value: str) -> str:
    return MENTION + destinations.key(value)


def of_files(db: Db, conversation: Conversation, names: Sequence[str]) -> list[Origin]:
    """Where each of the chat's files that go with a call came from."""
    kept = files.provenances(db, conversation.id)
    uploads = {
        name: people.get(db, owner)
        for name, (owner, of) in kept.items()
        if owner and not of.made_by
    }
    own_names = {_first_name(name) for name, person in uploads.items() if person.role in TRUSTED}
    found = []
    for name in (name for name in names if name in kept):
        _owner, provenance = kept[name]
        if person := uploads.get(name):
            kind = OriginKind.UPLOAD if person.role in TRUSTED else OriginKind.GUEST
            source = person.label
        elif provenance.made_by:
            kind = OriginKind.ATTACHMENT if provenance.sender else OriginKind.TOOL
            source = provenance.sender or provenance.made_by
            # Whoever comes first gets a name, so a stranger can take one that will be asked for.
            if _first_name(name) in own_names:
                kind, source = OriginKind.NAMESAKE, provenance.sender
        else:
            continue  # Storage format 1 did not record who sent a file.
        found.append(Origin(name, kind, source, is_target=False))
    return found


def _first_name(name: str) -> str:
    """A file's name without the number that it got because the name was taken."""
    return re.sub(r"-\d+(?=\.[^.]*$|$)", "", name).casefold()


def _standing_sources(history: History) -> Iterator[_Source]:
    """What members typed to hold for every turn: notes, the persona and the asker's signature."""
    conversation, asker = history.conversation, history.due.requester
    trusted = "\n".join(n for n in conversation.notes if n not in conversation.untrusted_notes)
    yield _Source(OriginKind.NOTE, "", trusted, may_quote=False)
    yield _Source(OriginKind.PERSONA, "", history.personas, may_quote=False)
    if asker.role in TRUSTED:
        yield _Source(OriginKind.OWN, "", asker.signature or "", may_quote=False)


def _sources(
    db: Db, conversation: Conversation, history: Sequence[Turn], tools: Mapping[str, Tool]
) -> Iterator[_Source]:
    """Every text in the turns that the model may have read, latest first."""
    authors = {id: people.get(db, id) for id in {turn.author for turn in history}}
    for turn in reversed(history):
        author, here = authors[turn.author], not turn.aside
        for call in (made.recalled or made for made in reversed(turn.calls)):
            may_quote = _may_quote(conversation, call.resources or ())
            if call.brings_untrusted or call.resources:
                yield from _in_result(call, tools.get(call.tool), may_quote)
        if turn.trusted and author.role in TRUSTED and turn.kind != TurnKind.TASK:
            yield _Source(
                OriginKind.TYPED,
                author.label,
                typed_part(turn.text),
                may_quote=here and (len(turn.text) > SHORT or "\n" in turn.text),
            )
            yield _Source(OriginKind.PASTE, author.label, turn.text, may_quote=here)
        elif turn.kind != TurnKind.TASK:
            is_scripted = author.role in TRUSTED and not conversation.chat.is_group
            kind = OriginKind.SCRIPT if is_scripted else OriginKind.GUEST
            yield _Source(kind, author.label, turn.text, may_quote=here)
        for passage in turn.passages:
            if passage.kind in FILE_PASSAGES:
                yield _Source(
                    OriginKind.FILE, passage.source if here else "", passage.text, True, here
                )
            elif passage.kind == PassageKind.WATCHED:
                may_quote = _may_quote(conversation, [passage.resource])
                body = passage.text.partition("\n\n")[2] if passage.source else ""
                yield _Source(OriginKind.WATCH, "", body, True, may_quote)
                yield _Source(OriginKind.WATCH, "", passage.text, True, may_quote=False)
            elif passage.kind == PassageKind.HOOK:
                # The model writes a task's instruction, but the operator wrote this one.
                yield _Source(OriginKind.INSTRUCTION, passage.source, turn.text, may_quote=False)
                may_quote = _may_quote(conversation, [passage.resource])
                yield _Source(OriginKind.HOOK, passage.source, passage.text, True, may_quote)
            elif passage.trusted and passage.kind in (PassageKind.CONTACT, PassageKind.LINK):
                yield _Source(OriginKind.TYPED, author.label, passage.text, may_quote=False)
            elif passage.kind != PassageKind.DRAFT:
                may_quote = here and not turn.quotes
                yield _Source(OriginKind.QUOTATION, "", passage.text, may_quote=may_quote)


def _in_result(call: Call, tool: Tool | None, may_quote: bool) -> Iterator[_Source]:
    """A result's texts, under the names that a person would give them."""
    kind, name = OriginKind.WEB if call.is_public else OriginKind.RESULT, ""
    if call.plugin:
        kind, name = OriginKind.PLUGIN, call.plugin
    elif tool:
        kind = KINDS.get(tool.internal.resource, kind)
    if kind == OriginKind.FILE and call.item in leaves(call.arguments):
        name = call.item
    whole = _Source(kind, name, call.result, not call.is_public, may_quote)
    if not (may_quote and tool and tool.internal.excerpts and call.state == CallState.DONE):
        yield whole
        return
    for text, sender, subject in tool.internal.excerpts(call.arguments, call.result):
        # The card puts the subject in quotation marks, which its writer must not be able to close.
        short = re.sub("[“”«»「」]", "'", subject[:LONGEST_SUBJECT])
        short += "…" * (len(subject) > LONGEST_SUBJECT)
        mail = whole._replace(name=sender, subject=short)
        yield mail._replace(kind=OriginKind.WRITER, text=sender, may_quote=False)
        yield mail._replace(text=text)
        yield mail._replace(text=subject, may_quote=False)
    yield whole._replace(may_quote=False)  # What is left are headers and ids.


def _may_quote(conversation: Conversation, names: Sequence[str]) -> bool:
    """Guests read a group's cards, and admins may read any. Neither has people's connections."""
    return not (names and conversation.chat.is_group) and not resources.confidential(names)


def _first(value: str, sources: Sequence[_Source]) -> Origin | None:
    """The origin of a value in the first of these sources that holds it."""
    for source in sources:
        if place := destinations.place_in(source.text, value):
            quote = _quote(source.text, *place) if source.may_quote else ""
            return Origin(value, source.kind, source.name, quote, subject=source.subject)
    return None


def _quote(text: str, start: int, end: int) -> str:
    """The words around a place. In JSON they end with the string, and may then be none at all."""
    before, after = text[max(0, start - AROUND) : start], text[end : end + AROUND]
    opening, closing = "…" * (start > AROUND), "…" * (end + AROUND < len(text))
    if JSON.search(text):
        earlier, later = JSON_PUNCTUATION.split(before), JSON_PUNCTUATION.split(after)
        before, after = earlier[-1], later[0].removesuffix("\\")
        opening, closing = opening * (len(earlier) == 1), closing * (len(later) == 1)
        if not (before + after).strip() or JSON_PUNCTUATION.search(text[start:end]):
            return ""
    return " ".join(f"{opening}{before}{text[start:end]}{after}{closing}".split())


def long_numbers(text: str) -> set[str]:
    numbers = LONG_NUMBER.findall(destinations.DATE.sub(" ", text))
    return {re.sub(r"\D", "", number) for number in numbers}


def _private_numbers(numbers: set[str], sources: Sequence[_Source]) -> Iterator[Origin]:
    for source in (source for source in sources if source.is_record):
        recorded = long_numbers(source.text) if numbers else set()
        for number in sorted(n for n in numbers if any(r in n or n in r for r in recorded)):
            numbers.remove(number)
            yield Origin(
                number,
                OriginKind.PRIVATE_NUMBER,
                source.name,
                is_target=False,
                subject=source.subject,
                found_in=source.kind,
            )
