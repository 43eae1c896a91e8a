"""/start and /help: things to try, the list of commands, and what is still to be set up."""

from collections.abc import Sequence

from bot.chat.messages import Message, Span
from bot.commands.context import Command, CommandContext, Heading, command
from bot.settings.missing import by_remedy
from storage.values import Role
from tools.i18n import N_, _, spelt
from tools.i18n.punctuation import labelled, listed, sentence

EXAMPLES_SHOWN = 3


@command(N_("What I am"), Heading.CONVERSATION)
def start(context: CommandContext) -> None:
    words = _(
        "Hello, I am Sayso. Ask me anything. Before I do something for you, such as sending a "
        "mail, I show you exactly what and wait for a yes. /help lists the commands."
    )
    spans = [Span(words)]
    if context.role == Role.ADMIN and not context.chat.is_group:
        spans += [Span("\n\n"), *_examples(context), *_next_steps(context)]
    context.reply(Message(spans, tappable=True))


@command(N_("The commands"), Heading.CONVERSATION)
def help_(context: CommandContext) -> None:
    in_group = context.chat.is_group
    usable = [
        c
        for c in context.bot.commands.values()
        if c.allows(context.role, in_group) and c is not start
    ]
    context.reply(Message([*_examples(context), *_grouped(usable)], tappable=True))


def _examples(context: CommandContext) -> list[Span]:
    """Suggest requests that this person has the tools for here."""
    # Tools that open the mailbox, calendar or database come first: they show this set-up best.
    tools = sorted(context.bot.policy.offered(context.seat), key=lambda tool: not tool.resource)
    lines = [f"• {_(tool.internal.example)}" for tool in tools if tool.internal.example]
    if not lines:
        return [Span(_("Just write to me, or use a command."))]
    return [Span("\n".join([_("Just write to me. For example:"), *lines[:EXAMPLES_SHOWN]]))]


def _grouped(commands: Sequence[Command]) -> list[Span]:
    spans = []
    for heading in Heading:
        under = (c for c in commands if c.heading == heading)
        spans += _section(
            _(heading.value), [f"{spelt(f'/{c.name}')} {_(c.summary)}" for c in under]
        )
    return spans


def _next_steps(context: CommandContext) -> list[Span]:
    """List what an admin has yet to set up."""
    lines = [
        "• " + sentence(labelled(listed(map(_, parts)).capitalize(), _(how)))
        for how, parts in by_remedy(context.bot.not_set_up).items()
    ]
    invite = _("To bring in your team, send /invite.")
    return [*_section(_("Not set up yet"), lines), Span(f"\n\n{invite}")]


def _section(heading: str, lines: list[str]) -> list[Span]:
    return [Span("\n\n"), Span(heading, "bold"), Span("\n" + "\n".join(lines))] if lines else []
