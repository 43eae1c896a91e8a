"""Beginning a turn, stopping one, and taking one again."""

from bot.agent.turn_view import GATHERING
from bot.approval.roles import TRUSTED, speaker
from bot.chat.events import Said
from bot.commands.context import CommandContext, command
from storage import Db, Lane, calls, conversations, turns
from storage.calls import State
from storage.conversations import Conversation
from storage.people import Role
from storage.turns import Kind
from tools.support.i18n import N_, _

LONG = 2500


def begin_turn(context: CommandContext, text: str, tool_choice: str | None = None) -> None:
    db, said, conversation = context.db, context.said, context.conversation
    untrusted = context.role not in TRUSTED or conversation.listening
    untrusted = untrusted or bool(said.context and not said.answers)
    due = turns.latest_due(db, conversation) if continues(db, conversation, said) else None
    if due:
        more = {"attachments": [*(due.attachments or ()), *said.attachments] or None}
        turns.extend(db, due, text=text, context=said.context, piece=said.message_id, **more)
        turn_id = due.id
    else:
        turn_id = turns.add(
            db,
            conversation.id,
            Kind.MESSAGE,
            context.person.id,
            text,
            speaker=speaker(context.person, context.role) if said.address.is_group else "",
            trusted=context.role in TRUSTED,
            untrusted=untrusted,
            zone=context.person.zone,
            context=said.context,
            attachments=said.attachments or None,
            message_id=said.message_id if said.address.is_group else None,
            tool_choice=tool_choice,
            pieces=[[said.message_id, 0, len(text)]],
        )
    if said.at and (said.bulk or len(text) >= LONG):
        gathering = {
            "turn": turn_id,
            "until": db.now + GATHERING,
            "sender": said.sender.id,
            "at": said.at,
        }
        conversations.change(db, conversation.id, gathering=gathering)
    elif conversation.gathering and (due or conversation.gathering["until"] < db.now):
        conversations.change(db, conversation.id, gathering=None)


def continues(db: Db, conversation: Conversation, said: Said) -> bool:
    """Whether this is the next piece of the same person's last message."""
    gathering = conversation.gathering
    if not gathering or said.command or gathering["sender"] != said.sender.id:
        return False
    waits = 0 < gathering["until"] - db.now <= GATHERING + 0.001
    return bool(waits and said.at <= gathering["at"] + 2 * GATHERING)


def correct(db: Db, said: Said, role: Role) -> None:
    """An edited message changes its stored turn. It is not answered again unless it still waits."""
    conversation = conversations.find(db, said.address)
    turn = conversation and turns.holding_message(db, conversation.id, said.message_id)
    if not conversation or not turn or said.sender.id != (turn.author or turn.requester):
        return
    if said.command and (said.command not in ("ask", "use") or turn.tool_choice is None):
        return
    text = "".join(said.text.split(maxsplit=1)[1:]) if said.command == "use" else said.text
    turns.rewrite(db, turn, said.message_id, text, trusted=role in TRUSTED)
    if turn.state == "open":
        db.wake(Lane.TURNS, conversation.id)


@command(N_("Stop the answer under way"))
def stop(context: CommandContext) -> None:
    db, due = context.db, turns.due(context.db, context.conversation.id)
    if not due or due.turn.kind == Kind.COMMAND:
        context.reply(_("There is nothing to stop."))
    elif context.role != Role.ADMIN and due.turn.requester != context.person.id:
        context.reply(_("Only the person who asked, or an admin, can stop that."))
    else:
        turns.end(db, due.turn, "stopped")
        for call in calls.of_turn(db, due.turn.id):
            if call.state == State.APPROVED and call.request_id is None:
                calls.move(db, call, State.WITHDRAWN, result="The user stopped the turn.")
        db.wake(Lane.INTERRUPT, context.conversation.id)
        db.wake(Lane.TURNS, context.conversation.id)
        context.reply(_("Stopped."))


@command(N_("Answer the last message again"), queued=True)
def retry(context: CommandContext) -> None:
    last = turns.last_message(
        context.db, context.conversation, context.person.id, before=context.turn_id
    )
    if not last:
        context.reply(_("There is no message of yours to answer again."))
        return
    same = ("speaker", "message_id", "tool_choice", "zone", "revises", "attachments", "pictures")
    more = {name: getattr(last, name) for name in same}
    turns.add(
        context.db,
        context.conversation.id,
        Kind.RETRY,
        last.requester,
        last.text,
        about=last.id,
        **more,
    )
