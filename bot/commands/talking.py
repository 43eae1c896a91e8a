"""Commands for the conversation itself."""

from bot.approval import outcomes
from bot.approval.policy import Policy, Verdict
from bot.approval.roles import NAMES, Seat, accounts_of
from bot.chat.messages import Message, Span
from bot.commands import guidance, tool_words
from bot.commands.context import CommandContext, command
from bot.commands.turning import begin_turn
from storage import conversations, requests
from storage.values import CallState, Decide, Role
from tools import Tool
from tools.i18n import N_, _, ngettext
from tools.i18n.punctuation import bracketed, labelled, listed

MOST_DESCRIBED = 50


@command(N_("What I am"))
def start(context: CommandContext) -> None:
    words = _(
        "Hello, I am Sayso. Ask me anything. Before I do something for you, such as sending a "
        "mail, I show you exactly what and wait for a yes. /help lists the commands."
    )
    spans = [Span(words)]
    if context.role == Role.ADMIN and not context.chat.is_group:
        spans += [Span("\n\n"), *guidance.examples(context), *guidance.next_steps(context)]
    context.reply(Message(spans, tappable=True))


@command(N_("The commands"))
def help_(context: CommandContext) -> None:
    in_group = context.chat.is_group
    usable = [
        c
        for c in context.services.commands.values()
        if c.allows(context.role, in_group) and c is not start
    ]
    context.reply(Message([*guidance.examples(context), *guidance.grouped(usable)], tappable=True))


@command(N_("Start a fresh conversation"), in_group=Role.MEMBER, queued=True)
def new(context: CommandContext) -> None:
    assert context.turn_id
    for request in requests.pending(context.db, context.conversation.id):
        outcomes.close(
            context.db, request, CallState.WITHDRAWN, context.person, "The chat began afresh."
        )
    conversations.change(context.db, context.conversation.id, since=context.turn_id, summary="")
    context.reply(_("This is a fresh conversation."))


@command(N_("Get an answer without tools"))
def ask(context: CommandContext) -> None:
    if context.said.text or context.said.passages or context.said.attachments:
        begin_turn(context, context.said.text, no_tools=True)
    else:
        context.reply(_("Write it like this: /ask <question>"))


@command(N_("Make me use one tool"))
def use(context: CommandContext) -> None:
    names = {tool.name.lower(): tool.name for tool in context.services.policy.offered(context.seat)}
    name, request = [*context.said.text.split(maxsplit=1), "", ""][:2]
    if name.lower() in names and (request or context.said.passages):
        begin_turn(context, request, must_call=names[name.lower()])
    else:
        words = _("Write it like this: /use <tool> <request>\nThe tools are: {tools}")
        context.reply(words.format(tools=listed(names.values())))


@command(N_("What I can do"))
def tools(context: CommandContext) -> None:
    spans, offered = [], context.services.policy.offered(context.seat)
    for tool in offered:
        needs = needs_of(context.services.policy, tool, context.seat)
        is_brief = tool.plugin and len(offered) > MOST_DESCRIBED
        about = "" if is_brief else f"{tool_words.about(tool)}\n\n"
        spans += [Span(tool.name, "bold"), Span(f"{bracketed(needs)}\n{about}")]
    context.reply(Message(spans) if spans else _("I have no tools for you here."))


def needs_of(policy: Policy, tool: Tool, seat: Seat) -> str:
    *special, (_elsewhere, usual) = policy.prospects(tool, seat)
    cases = [
        labelled(listed(where), _needs(verdict)) for where, verdict in special if verdict != usual
    ]
    return _("; ").join([_needs(usual), *cases])


def _needs(verdict: Verdict) -> str:
    words = {
        Decide.NONE: _("runs at once"),
        Decide.REQUESTER: _("needs your yes"),
        Decide.ADMIN: _("needs an admin's yes"),
        Decide.NEVER: _("is not allowed"),
    }[verdict.decide]
    if (count := verdict.approvals) > 1:
        return ngettext(
            "{needs}, {count} approval in all",
            "{needs}, {count} approvals in all",
            count,
            needs=words,
        )
    return words


@command(N_("Your id and role"))
def whoami(context: CommandContext) -> None:
    words = _("{name}: your id is {id}, and your role is {role}.")
    person, accounts = context.person, accounts_of(context.db, context.person)
    # A group need not learn of a person's other accounts.
    shown = accounts if len(accounts) > 1 and not context.chat.is_group else []
    ids = listed(account.handle for account in shown) or context.said.sender.account.handle
    context.reply(words.format(name=person.label, id=ids, role=_(NAMES[context.role])))
