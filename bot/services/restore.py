"""Makes a restored backup safe to run: whatever waited in it may have happened since."""

import dataclasses

import storage.cards
import storage.standings
from bot.agent import tasks
from bot.approval import card_delivery, outcomes
from bot.approval.policy import Policy
from bot.chat.outgoing import tell
from bot.services import keys
from storage import (
    Db,
    audit,
    calls,
    conversations,
    flags,
    hook_deliveries,
    invitations,
    outbox,
    people,
    reminders,
    requests,
    sign_ins,
    turns,
    watches,
)
from storage.audit import Detail
from storage.flags import Flag
from storage.requests import Request
from storage.values import CallState, Decide, DetailKind
from tools import Result
from tools.i18n import _, speaking
from tools.support import times


def take_up(db: Db, policy: Policy) -> None:
    """If the store is a restored backup, end its unfinished work and ask for its yeses again."""
    if (made_at := flags.get(db, Flag.BACKUP)) is None:
        return
    flags.clear(db, Flag.BACKUP)
    audit.add(db, "restored", None, detail=Detail(DetailKind.FROM_BACKUP, (times.moment(made_at),)))
    outbox.doubt(db)
    # Standing yeses, invitations and sign-ins may have been revoked since the backup was made.
    storage.standings.clear(db)
    invitations.clear(db)
    keys.revoke_restored(db, made_at)
    sign_ins.end(db, None)
    _end_turns(db)
    _skip_tasks(db)
    watches.note_restore(db)
    hook_deliveries.note_restore(db)
    for request in requests.waiting(db):
        storage.cards.disown(db, request.id)
    for call in calls.under_way(db):
        if call.request_id is not None:
            storage.cards.disown(db, call.request_id)
    for request in requests.waiting(db):
        _ask_afresh(db, request, made_at)
    # Go backwards, since ending a call would put the later ones of its step up for approval again.
    for call in reversed(calls.under_way(db)):
        tool = policy.tools.get(call.tool)
        state = CallState.UNKNOWN if tool is None or tool.acts else CallState.WITHDRAWN
        outcomes.finish(db, policy, call, state, Result("Sayso was restored from a backup."))


def _end_turns(db: Db) -> None:
    """End the open turns. Answering one again could repeat a call that needs no approval."""
    ended = {(place, turn.requester) for place, turn in turns.open_in(db) if turns.end(db, turn)}
    for conversation_id, person_id in ended:
        with speaking(people.get(db, person_id).language):
            words = _(
                "I was restored from a backup, made while I was at work here. If something is "
                "still to be done, please ask again."
            )
        tell(db, conversations.get(db, conversation_id).place, words)


def _skip_tasks(db: Db) -> None:
    """Move each overdue task to its next time without running it, and tell its chat."""
    for task in reminders.overdue_tasks(db):
        reminders.move(db, task, tasks.next_time(db, task))
        with speaking(people.get(db, task.author).language):
            words = _(
                "I was restored from a backup. This task may have run at {time}, so I have not "
                "run it now: {text}",
                time=times.moment(task.due_time, task.zone),
                text=task.text,
            )
        tell(db, conversations.get(db, task.conversation_id).place, words)


def _ask_afresh(db: Db, request: Request, made_at: float) -> None:
    """Post new cards for a request. Its old ones may show an outcome by now, and must keep it."""
    calls.move(db, request.call, CallState.PENDING, unasked=False)
    if not request.needed:  # A rule had allowed it, for later.
        requests.change(db, request.id, decide=Decide.REQUESTER, needed=1)
    requests.renew_token(db, request.id)
    requests.keep_approvers(db, request.id, [])
    content = dataclasses.replace(request.content, restored=made_at)
    requests.change(db, request.id, content=content, decided_by=None, standing=None)
    if request.expires_at > db.now and (renewed := requests.get(db, request.id)):
        card_delivery.post(db, [renewed])
