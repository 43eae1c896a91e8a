"""What `/start` and `/help` tell a newcomer: things to try, the commands, and what to set up."""

from collections.abc import Sequence

from bot.chat.messages import Span
from bot.commands.context import Command, CommandContext
from bot.commands.tool_words import EXAMPLES
from bot.settings.missing import by_remedy
from tools.i18n import N_, _, spelt
from tools.i18n.punctuation import labelled, listed, sentence

EXAMPLES_SHOWN = 3
# Each heading, and the modules whose commands stand under it.
HEADINGS = {
    N_("Talking with me"): ("talking", "turning"),
    N_("Requests and approvals"): ("deciding", "standing_yeses", "undoing"),
    N_("Reminders and files"): ("reminding", "filing"),
    N_("Your settings and data"): ("preferences", "accounts", "cost", "privacy"),
}
OTHERWISE = N_("Administration")


def examples(context: CommandContext) -> list[Span]:
    """Only what this person has the tools for, here."""
    has = context.services.policy.names(context.seat)
    lines = [f"• {_(words)}" for tool, words in EXAMPLES.items() if tool in has][:EXAMPLES_SHOWN]
    if not lines:
        return [Span(_("Just write to me, or use a command."))]
    return [Span("\n".join([_("Just write to me. For example:"), *lines]))]


def grouped(commands: Sequence[Command]) -> list[Span]:
    spans = []
    for heading in [*HEADINGS, OTHERWISE]:
        under = (c for c in commands if _heading_of(c) == heading)
        spans += _section(_(heading), [f"{spelt(f'/{c.name}')} {_(c.summary)}" for c in under])
    return spans


def next_steps(context: CommandContext) -> list[Span]:
    """What an admin has yet to do."""
    lines = [
        "• " + sentence(labelled(listed(map(_, parts)).capitalize(), _(how)))
        for how, parts in by_remedy(context.services.not_set_up).items()
    ]
    invite = _("To bring in your team, send /invite.")
    return [*_section(_("Not set up yet"), lines), Span(f"\n\n{invite}")]


def _heading_of(command: Command) -> str:
    module = command.run.__module__.rpartition(".")[2]
    return next((heading for heading, modules in HEADINGS.items() if module in modules), OTHERWISE)


def _section(heading: str, lines: list[str]) -> list[Span]:
    return [Span("\n\n"), Span(heading, "bold"), Span("\n" + "\n".join(lines))] if lines else []
