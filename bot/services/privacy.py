"""Exports a conversation as text, and erases it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bot.agent import wording
from bot.approval import outcomes
from bot.approval.policy import Policy
from bot.approval.roles import seat_of
from bot.chat import signs
from bot.services import keys as key_service
from bot.services import list_messages, sharing
from bot.services.errors import Refusal, require_admin
from storage import (
    Db,
    Store,
    audit,
    blobs,
    calls,
    connections,
    conversations,
    erasure,
    keys,
    lists,
    people,
    reminders,
    requests,
    sign_ins,
    turns,
)
from storage.audit import Detail
from storage.blobs import Content
from storage.connections import Connection
from storage.conversations import Conversation
from storage.engine import safety_copies
from storage.ids import WEB
from storage.people import Person
from storage.turns import WITHHELD, Turn
from storage.values import CallState, DetailKind, TurnKind
from tools.builtin.reminder_words import described
from tools.i18n import _, speaking
from tools.resources import confidential
from tools.support.times import moment


@dataclass(frozen=True)
class _Reach:
    """What the reader of an export has of people's connections, in the exported chat."""

    connections: set[int]
    resources: set[str]

    def covers(self, resources: Iterable[str] | None, connection: int | None = None) -> bool:
        has_it = connection is None or connection in self.connections
        return has_it and confidential(resources or ()) <= self.resources


async def export(
    store: Store, policy: Policy, here: Conversation, reader: Person, largest: float
) -> list[Content]:
    """Write a conversation as text files of at most about `largest` bytes, and return them.

    It is read and written in pieces, so that other chats are not held up. What came from a
    connection that the reader does not have there is left out, as it is from their prompts.
    """
    seat = await store.read(seat_of, reader, here.chat)
    reach = _Reach({one.id for one in seat.connections}, policy.resources(seat))
    writer = blobs.Writer(store, here.id)
    contents = []
    after = 0
    file = bytearray().join(_encoded(await store.read(_preamble, here, reader, reach)))
    while page := await store.read(turns.page, here.id, after):
        for entry in _encoded(entry for turn in page for entry in _entries(turn, reader, reach)):
            if len(file) > largest:
                contents.append(await writer.write(file))
                file.clear()
            file += entry
        after = page[-1].id
    return [*contents, await writer.write(file)] if file else contents


def _encoded(entries: Iterable[str]) -> Iterator[bytes]:
    return (f"{entry}\n\n".encode() for entry in entries)


def _preamble(db: Db, here: Conversation, reader: Person, reach: _Reach) -> list[str]:
    """Return what is kept beside the history: mail settings, notes, lists and reminders."""
    lines = [f"/email {reader.mail}"] if reader.mail and not here.chat.is_group else []
    if reader.signature and not here.chat.is_group:
        lines.append(f"/signature {reader.signature}")
    lines += [f"📝 {note}" for note in here.notes if reach.covers(here.quoted_by(note))]
    listed = [one for one in reminders.of(db, here.id) if reach.covers(one.quotes)]
    with speaking(reader.language), signs.on(here.chat.platform):
        for one in lists.begun_in(db, here.id):
            items = (list_messages.line(db, item) for item in lists.items(db, one.id))
            lines.append("\n".join([f"📋 {one.name}", *items]))
        return lines + [described(db, reminder) for reminder in listed]


def _entries(turn: Turn, reader: Person, reach: _Reach) -> Iterator[str]:
    if turn.kind != TurnKind.REPORT:
        heading = f"[{moment(turn.at)}] {wording.speaker(turn) or reader.label}:"
        told = turn.for_reader(reach.resources)
        shown = [passage for passage in told.passages if reach.covers([passage.resource])]
        gap = WITHHELD if shown != turn.passages and told.text != WITHHELD else ""
        yield "\n".join(filter(None, [heading, wording.context(turn, shown), gap, told.text]))
    for step in turn.steps:
        # The model's words and arguments may repeat anything that the step's prompt held.
        is_readable = reach.covers(step.resources)
        if step.text:
            yield f"Sayso:\n{step.text if is_readable else WITHHELD}"
        for call in step.calls:
            if is_readable and reach.covers(call.resources, call.connection_id):
                arguments = json.dumps(call.arguments, ensure_ascii=False)
                yield f"{call.tool} {arguments}\n({call.state}) {call.result}"
            else:
                yield f"{call.tool}\n({call.state}) {WITHHELD}"


def connections_erased_with(db: Db, conversation: Conversation) -> list[Connection]:
    """List the connections that a person loses by erasing this conversation.

    They go with a private chat's own conversation, and not with one of its threads or a group's.
    """
    if conversation.chat.person_id is None or conversation.topic:
        return []
    return sharing.held_by(db, people.get(db, conversation.chat.person_id))


def keys_erased_with(db: Db, conversation: Conversation) -> list[keys.Key]:
    """List the API keys that a person loses by erasing this conversation, as with connections."""
    person_id = conversation.chat.person_id
    return [] if person_id is None or conversation.topic else keys.of(db, person_id)


def erase(db: Db, conversation: Conversation, by: Person) -> None:
    """Erase a conversation and withdraw its requests. The audit's record of them stays."""
    if conversation.chat.person_id != by.id:
        require_admin(by)
    going = [conversation]
    if conversation.chat.person_id is not None and not conversation.topic:
        going += keys.conversations_of_person(db, conversation.chat.person_id)
    erase_histories(db, going, by)
    if conversation.has_untrusted and conversation.chat.platform != WEB:
        # The platform keeps Sayso's old messages, and a reply may still quote one.
        fresh = conversations.begin(db, conversation.chat, conversation.topic)
        conversations.change(db, fresh.id, has_untrusted=True)
    for key in keys_erased_with(db, conversation):
        key_service.revoke(db, key, by)
    if (person_id := conversation.chat.person_id) is not None:
        people.change(db, person_id, mail=None, signature=None)
        if not conversation.topic:
            sign_ins.end(db, person_id)
        if connections_erased_with(db, conversation):
            for connection in connections.owned_by(db, person_id):
                sharing.disconnect(db, connection, by)
            sharing.give_up_all(db, sharing.Receiver(people.get(db, person_id)), by)
    audit.add(db, "erased", None, by, conversation.chat.handle, subject=conversation.chat.handle)


def erase_histories(db: Db, going: list[Conversation], by: Person) -> None:
    """Erase these conversations and nothing else. The caller checks that `by` may."""
    if any(calls.any_under_way(db, one.id) for one in going):  # Its outcome must reach the audit.
        raise Refusal(_("A tool is still running here. Try again in a moment."))
    for one in going:
        for request in requests.waiting(db, one.id):
            outcomes.close(db, request, CallState.WITHDRAWN, by, Detail(DetailKind.CHAT_ERASED))
        audit.drop_words_of(db, one.id)
        erasure.begin(db, one)


def with_copies(db: Db, home: Path, reader: Person, words: str) -> str:
    """Append to a message about a deletion which safety copies still hold the deleted data."""
    lines = [
        _(
            "A copy of my database from an upgrade or a restore ({name}) keeps what was in it "
            "then. I delete that copy after {time}.",
            name=copy.name,
            time=moment(copy.expires_at, reader.zone),
        )
        for copy in safety_copies.find(db, home)
    ]
    return "\n\n".join([words, *lines])
