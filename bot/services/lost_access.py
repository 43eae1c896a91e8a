"""Ends whatever rests on a connection that somebody no longer has.

`sweep` compares what exists with who has what now. It does not need to know what has changed, so
everything that can take a connection away calls it, and calling it once too often does no harm.
"""

from collections import defaultdict
from collections.abc import Sequence

from bot.approval import outcomes
from bot.approval.policy import NEVER, Policy
from bot.approval.roles import role_of, seat_of
from bot.chat import signs
from bot.chat.outgoing import tell
from storage import (
    Db,
    audit,
    connection_uses,
    connections,
    conversations,
    files,
    people,
    reminders,
    requests,
    standings,
)
from storage.audit import Detail
from storage.connections import Access, Connection
from storage.ids import ConnectionId, ConversationId, PersonId
from storage.people import Person
from storage.requests import Request
from storage.values import ADMITTED, CallState, DetailKind, Role
from tools.i18n import N_, _, speaking
from tools.i18n.punctuation import listed
from tools.resources import connection_ids, of_file

HEADING = N_("A connection is no longer available here, or now only for reading.")
REQUESTS = N_("Withdrawn requests: {items}")
STANDING_YESES = N_("Revoked standing yeses: {items}")
WATCHES = N_("Cancelled watches: {items}")
FILTERS = N_("Cancelled filters: {items}")
FILES = N_("Deleted files: {items}")
TASKS = N_("Cancelled tasks: {items}")
REMINDERS = N_("Reminders that keep their time but lose their text: {items}")
NOTES = N_("Deleted notes: {items}")
NO_TEXT = N_("(The text is withheld, since it may quote a connection that is no longer available.)")
MOST_NAMED = 50  # The items of one kind that a notice names.


def sweep(db: Db, by: Person | None = None, policy: Policy | None = None) -> None:
    """Withdraw the requests, end the standing yeses and watches, and delete what quotes.

    Only the policy knows which tools a share for reading leaves out, so a caller that may have
    narrowed a share must pass it.
    """
    ending = _Sweep(db, by, policy)
    ending.withdraw_requests()
    ending.revoke_standing_yeses()  # Before the watches, which take their standing yeses along.
    ending.cancel_watches()
    ending.withhold_reminders()
    ending.delete_notes()
    ending.delete_files()
    ending.tell_people()


def leave_to_owner(db: Db, connection: Connection) -> None:
    """Let the notes and reminders in an owner's private chats outlast their own connection."""

    def others(quotes: Sequence[str] | None) -> list[str]:
        return [one for one in quotes or () if connection.id not in connection_ids([one])]

    for one in connection_uses.quoting_reminders(db):
        if conversations.get(db, one.conversation_id).chat.person_id == connection.owner:
            reminders.reword(db, one.id, one.text, others(one.quotes))
    for here in connection_uses.with_quoting_notes(db):
        if here.chat.person_id == connection.owner:
            left = {note: rest for note in here.notes if (rest := others(here.quoted_by(note)))}
            conversations.change(db, here.id, note_quotes=left or None)


class _Sweep:
    def __init__(self, db: Db, by: Person | None, policy: Policy | None) -> None:
        self._db, self._by, self._policy = db, by, policy
        # For each conversation and person, the items that were ended, under their kind's wording.
        self._ended: dict[tuple[ConversationId, PersonId | None], dict[str, list[int | str]]] = (
            defaultdict(lambda: defaultdict(list))
        )

    def withdraw_requests(self) -> None:
        for request in requests.waiting(self._db):
            call = request.call
            if not self._may_wait(request):
                why = Detail(DetailKind.RIGHT_LOST)
                outcomes.close(self._db, request, CallState.WITHDRAWN, self._by, why)
                self._ended[call.conversation_id, call.requester][REQUESTS].append(request.id)

    def _may_wait(self, request: Request) -> bool:
        """Whether its asker still has each connection that it uses, attaches from or may quote."""
        db, call = self._db, request.call
        needed: set[int] = set()
        if call.connection_id is not None:
            needed.add(call.connection_id)
        if call.is_confidential:
            needed |= connection_ids(connection_uses.prompt_resources(db, call))
        if attached := request.content.files:
            read = connection_uses.files(db, call.conversation_id)
            needed |= connection_ids(
                r for file in read if file.name in attached for r in of_file(file)
            )
        if not needed:
            return True
        if not needed <= self._held(call.conversation_id, call.requester).keys():
            return False
        if self._policy and (tool := self._policy.tools.get(call.tool)):
            chat = conversations.get(db, call.conversation_id).chat
            seat = seat_of(db, people.get(db, call.requester), chat)
            return self._policy.judge_stored(tool, seat, call) != NEVER
        return True

    def revoke_standing_yeses(self) -> None:
        db = self._db
        for standing in standings.everyones(db):
            if standing.connection_id is None or not (task := reminders.get(db, standing.task)):
                continue
            access = self._held(task.conversation_id, task.author).get(standing.connection_id)
            # A standing yes is always for a tool that acts, which a share for reading leaves out.
            if not access or access.read_only:
                standings.remove(db, standing.id)
                which = Detail(DetailKind.STANDING_YES, (standing.id,))
                audit.add(db, "revoked", None, self._by, which)
                self._ended[task.conversation_id, task.author][STANDING_YESES].append(standing.id)

    def cancel_watches(self) -> None:
        for one in connection_uses.watches(self._db):
            assert one.watch
            if one.watch.connection_id is None:  # Nobody holds `main`, so nobody can lose it here.
                continue
            access = self._held(one.conversation_id, one.author).get(one.watch.connection_id)
            if not access or (one.is_filter and access.read_only):
                reminders.move(self._db, one, None)
                kind = FILTERS if one.is_filter else WATCHES
                self._ended[one.conversation_id, one.author][kind].append(one.id)

    def withhold_reminders(self) -> None:
        """A task cannot run without its text, but a reminder is still worth its alarm."""
        db = self._db
        for one in connection_uses.quoting_reminders(db):
            if connection_ids(one.quotes or ()) <= self._quotable(one.conversation_id, one.author):
                continue
            if one.is_task:
                reminders.move(db, one, None)
                kind = WATCHES if one.watch else TASKS
            else:
                with speaking(people.get(db, one.author).language):
                    reminders.reword(db, one.id, _(NO_TEXT))
                kind = REMINDERS
            self._ended[one.conversation_id, one.author][kind].append(one.id)

    def delete_notes(self) -> None:
        for here in connection_uses.with_quoting_notes(self._db):
            quotable = self._quotable(here.id, here.chat.person_id)
            for number, note in enumerate(here.notes, 1):
                if not connection_ids(here.quoted_by(note)) <= quotable:
                    conversations.set_note(self._db, here.id, note, None)
                    self._ended[here.id, here.chat.person_id][NOTES].append(number)

    def delete_files(self) -> None:
        by_conversation = defaultdict(list)
        for file in connection_uses.files(self._db):
            by_conversation[file.conversation_id].append(file)
        for conversation_id, read in by_conversation.items():
            chat = conversations.get(self._db, conversation_id).chat
            held = self._held(conversation_id, chat.person_id).keys()
            if names := [one.name for one in read if not connection_ids(of_file(one)) <= held]:
                files.empty(self._db, conversation_id, names)
                self._ended[conversation_id, chat.person_id][FILES].extend(names)

    def tell_people(self) -> None:
        """Send each person one notice in each conversation, unless Sayso is closed to it."""
        db = self._db
        for (conversation_id, person_id), ended in self._ended.items():
            here = conversations.get(db, conversation_id)
            person = None if person_id is None else people.get(db, person_id)
            if role_of(db, None if here.chat.is_group else person, here.chat) not in ADMITTED:
                continue
            with speaking(person.language if person else ""), signs.on(here.chat.platform):
                lines = [_(words, items=listed(some[:MOST_NAMED])) for words, some in ended.items()]
                tell(db, here.place, "\n".join([_(HEADING), *lines]))

    def _held(
        self, conversation_id: ConversationId, person_id: PersonId | None
    ) -> dict[ConnectionId, Access]:
        """The connections that a person has in a conversation. With None, those of its group."""
        db = self._db
        chat = conversations.get(db, conversation_id).chat
        held: Sequence[Access] = ()
        if person_id is not None:
            held = seat_of(db, people.get(db, person_id), chat).connections
        elif chat.role == Role.MEMBER:
            held = connections.in_group(db, chat.id)
        return {one.id: one for one in held}

    def _quotable(
        self, conversation_id: ConversationId, person_id: PersonId | None
    ) -> set[ConnectionId]:
        """The connections that a note or a reminder may go on quoting.

        In a private chat these include its person's own, even while that person is blocked.
        """
        owner = conversations.get(self._db, conversation_id).chat.person_id
        owned = [] if owner is None else connections.owned_by(self._db, owner)
        return {*self._held(conversation_id, person_id), *(one.id for one in owned)}
