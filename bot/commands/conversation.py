"""Commands that steer the conversation: start afresh, choose tools, stop, and try again."""

from bot.approval import outcomes
from bot.approval.roles import NAMES, accounts_of
from bot.chat.messages import Message, Span
from bot.commands import messages
from bot.commands.context import CommandContext, Heading, command
from bot.services import rule_words
from storage import Lane, audit, calls, conversations, requests, turns
from storage.audit import Detail
from storage.values import CallState, DetailKind, Role, TurnKind, TurnState
from tools import Tool
from tools.i18n import N_, _
from tools.i18n.punctuation import bracketed, listed

MOST_DESCRIBED = 50  # With more tools than this, /tools gives only the names of plugins' tools.
LONGEST_DESCRIPTION = 200


@command(N_("Start a fresh conversation"), Heading.CONVERSATION, in_group=Role.MEMBER, queued=True)
def new(context: CommandContext) -> None:
    assert context.turn_id
    why = Detail(DetailKind.CHAT_RESTARTED)
    for request in requests.pending(context.db, context.conversation.id):
        outcomes.close(context.db, request, CallState.WITHDRAWN, context.person, why)
    conversations.change(
        context.db, context.conversation.id, since=context.turn_id, summary="", summary_resources=[]
    )
    context.reply(_("This is a fresh conversation."))


@command(N_("Get an answer without tools"), Heading.CONVERSATION)
def ask(context: CommandContext) -> None:
    if context.text or context.said.passages or context.said.attachments:
        messages.begin_turn(context, context.text, no_tools=True)
    else:
        context.reply(_("Write it like this: /ask <question>"))


@command(N_("Make me use one tool"), Heading.CONVERSATION)
def use(context: CommandContext) -> None:
    names = {tool.name.lower(): tool.name for tool in context.bot.policy.offered(context.seat)}
    parts = context.text.split(maxsplit=1)
    name = parts[0] if parts else ""
    request = parts[1] if len(parts) > 1 else ""
    if name.lower() in names and (request or context.said.passages):
        messages.begin_turn(context, request, must_call=names[name.lower()])
    else:
        words = _("Write it like this: /use <tool> <request>\nThe tools are: {tools}")
        context.reply(words.format(tools=listed(names.values())))


@command(N_("What I can do"), Heading.CONVERSATION)
def tools(context: CommandContext) -> None:
    spans = []
    offered = context.bot.policy.offered(context.seat)
    for tool in offered:
        needs = rule_words.needs_of(context.bot.policy, tool, context.seat)
        is_brief = tool.plugin and len(offered) > MOST_DESCRIBED
        about = "" if is_brief else f"{_about(tool)}\n\n"
        spans += [Span(tool.name, "bold"), Span(f"{bracketed(needs)}\n{about}")]
    context.reply(Message(spans) if spans else _("I have no tools for you here."))


def _about(tool: Tool) -> str:
    """Describe a tool. Only the built-in ones have translations."""
    return tool.description[:LONGEST_DESCRIPTION] if tool.plugin else _(tool.summary)


@command(N_("Your id and role"), Heading.CONVERSATION)
def whoami(context: CommandContext) -> None:
    words = _("{name}: your id is {id}, and your role is {role}.")
    person = context.person
    accounts = accounts_of(context.db, context.person)
    # A group need not learn of a person's other accounts.
    shown = accounts if len(accounts) > 1 and not context.chat.is_group else []
    ids = listed(account.handle for account in shown) or context.said.sender.account.handle
    context.reply(words.format(name=person.label, id=ids, role=_(NAMES[context.role])))


@command(N_("Stop the answer under way"), Heading.CONVERSATION)
def stop(context: CommandContext) -> None:
    db = context.db
    due = turns.next_in(db, context.conversation.id)
    if not due or due.turn.kind == TurnKind.COMMAND:
        context.reply(_("There is nothing to stop."))
    elif context.role != Role.ADMIN and due.turn.requester != context.person.id:
        context.reply(_("Only the person who asked, or an admin, can stop that."))
    else:
        turns.end(db, due.turn, TurnState.STOPPED)
        for call in calls.of_turn(db, due.turn.id):
            is_free = call.state == CallState.APPROVED and call.request_id is None
            result = "The user stopped the turn."
            if is_free and (stopped := calls.move(db, call, CallState.WITHDRAWN, result=result)):
                audit.settle_if_begun(db, stopped)
        db.wake(Lane.INTERRUPT, context.conversation.id)
        db.wake(Lane.TURNS, context.conversation.id)
        context.reply(_("Stopped."))


@command(N_("Answer the last message again"), Heading.CONVERSATION, queued=True)
def retry(context: CommandContext) -> None:
    assert context.turn_id
    last = turns.last_message(
        context.db, context.conversation, context.person.id, before=context.turn_id
    )
    if not last:
        context.reply(_("There is no message of yours to answer again."))
        return
    turns.add(
        context.db,
        context.conversation.id,
        TurnKind.RETRY,
        last.requester,
        last.text,
        about=last.id,
        author=last.author,
        trusted=last.trusted,
        speaker=last.speaker,
        speaker_role=last.speaker_role,
        message_id=last.message_id,
        no_tools=last.no_tools,
        must_call=last.must_call,
        zone=last.zone,
        revises=last.revises,
        attachments=last.attachments,
        pictures=last.pictures,
    )
