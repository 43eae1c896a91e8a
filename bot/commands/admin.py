"""Admins' commands for running the bot: rules, plugins, listening, pausing and status."""

from importlib import metadata

from bot.agent import failures
from bot.chat.messages import Span
from bot.commands.context import CommandContext, Heading, RunningBot, command
from bot.services import groups, pause_switch, rule_words
from storage import outages, overheard, usage, work
from storage.turns import NextTurn
from storage.values import Role
from tools.builtin.skills.folders import Found
from tools.i18n import N_, _
from tools.i18n.punctuation import bracketed, listed
from tools.support.redaction import scrub
from tools.support.times import moment

PAUSED = N_("Paused. Nothing will be sent or changed, in any chat, until /resume.")


@command(N_("The rules, in words"), Heading.ADMIN, Role.ADMIN)
def rules(context: CommandContext) -> None:
    spans = []
    for number, rule in enumerate(context.bot.policy.rules, 1):
        spans.append(Span(f"{number}. {listed(rule.tool)}", "bold"))
        spans.append(Span("\n" + "\n".join(rule_words.describe(context.db, rule)) + "\n\n"))
    order = _("The first rule that fits decides.") if spans else _("There are no rules.")
    usual = _(
        "Where no rule fits, a tool that only reads usually runs at once, and any other needs a "
        "yes. To change the rules, edit sayso.toml and send /reload."
    )
    spans.append(Span(f"{order}\n{usual}"))
    for hook in context.bot.policy.hooks.values():
        spans += [Span("\n\n"), Span(_("The hook {name}", name=hook.name), "bold")]
        spans.append(Span("\n" + "\n".join(rule_words.describe_hook(context.db, hook))))
    context.reply_privately(spans)


async def _read_again(bot: RunningBot, due: NextTurn, _text: str) -> str | None:
    """Reload, and return any error. Return None if the asker was demoted while this waited."""
    return await bot.reload(due.requester) if due.requester.role == Role.ADMIN else None


@command(
    N_("Read the rules and plugins again"),
    Heading.ADMIN,
    Role.ADMIN,
    queued=True,
    look_up=_read_again,
)
def reload(context: CommandContext) -> None:
    if context.found is None:
        context.reply(_("You may not use that command here."))
        return
    if context.found:
        words = _("Nothing has changed. Mend this, and send /reload again:")
        context.reply_privately([Span(f"{words}\n"), Span(context.found, "pre")])
        return
    policy = context.bot.policy
    words = _(
        "Reloaded. Rules: {rules}. Plugins: {plugins}. /rules and /plugins show them. Other "
        "settings need a restart.",
        rules=len(policy.rules),
        plugins=len(policy.toolbox.plugins),
    )
    if policy.hooks:
        words += "\n" + _("Hooks: {names}", names=listed(policy.hooks))
    if failing := [p.name for p in policy.toolbox.plugins.values() if p.state != "ready"]:
        words += "\n" + _("Not ready: {names}", names=listed(failing))
    context.reply_privately([Span(words), *_about_skills(context.bot.skills.found)])


def _about_skills(found: Found) -> list[Span]:
    """Name the skills that were loaded, and each broken one with its cause."""
    spans = []
    if found.skills:
        spans.append(Span("\n" + _("Skills: {names}", names=listed(sorted(found.skills)))))
    if found.faults:
        causes = "\n".join(f"{folder}: {cause}" for folder, cause in found.faults.items())
        spans.append(Span("\n" + _("These skills were not loaded:") + "\n"))
        spans.append(Span(scrub(causes), "pre"))
    return spans


@command(N_("Keep recent talk, or stop keeping it"), Heading.ADMIN, needs=None, in_group=Role.ADMIN)
def listen(context: CommandContext) -> None:
    choice = context.text.lower()
    if choice not in ("on", "off"):
        context.reply(_("Write /listen on or /listen off."))
        return
    groups.set_listening(context.db, context.conversation, choice == "on", context.person)
    if choice == "on":
        words = _(
            "I am listening now: I keep the last {count} messages here for {hours} hours, and the "
            "model sees them whenever someone asks me something. /listen off deletes them."
        )
        words = words.format(count=overheard.MOST, hours=overheard.KEPT // 3600)
        context.reply(groups.with_notice(context.platform, words))
    else:
        context.reply(_("I have stopped listening, and deleted what I heard."))


@command(N_("Stop all side effects"), Heading.ADMIN, Role.ADMIN)
def pause(context: CommandContext) -> None:
    pause_switch.pause(context.db, context.person)
    context.reply(_(PAUSED))


@command(N_("Allow side effects again"), Heading.ADMIN, Role.ADMIN)
def resume(context: CommandContext) -> None:
    pause_switch.resume(context.db, context.person)
    context.reply(_("Resumed. The requests that wait can be approved."))


@command(N_("How the plugins are"), Heading.ADMIN, Role.ADMIN)
def plugins(context: CommandContext) -> None:
    toolbox = context.bot.policy.toolbox
    spans = []
    states = {
        "ready": _("ready"),
        "starting": _("starting"),
        "down": _("down"),
        "broken": _("broken"),
    }
    for plugin in toolbox.plugins.values():
        facts = _(
            "{kind}, {state}, tools: {count}",
            kind=plugin.kind,
            state=states[plugin.state],
            count=len(plugin.tools),
        )
        spans += [
            Span(plugin.name, "bold"),
            Span(f"{bracketed(facts)}\n{toolbox.health(plugin)}".strip("\n") + "\n"),
        ]
    policy = context.bot.policy
    if aside := [name for name, tool in policy.tools.items() if policy.is_aside(tool)]:
        spans.append(Span(_(failures.TOOLS_ASIDE, names=listed(aside))))
    context.reply_privately(spans or _("There are no plugins."))


@command(N_("How things stand"), Heading.ADMIN, Role.ADMIN)
def status(context: CommandContext) -> None:
    db, bot = context.db, context.bot
    tokens = sum(row.input + row.output for row in usage.since(db, usage.today(db), usage.EVERYONE))
    failing = [p.name for p in bot.policy.toolbox.plugins.values() if p.state != "ready"]
    out = [bot.platforms[name].title for name in outages.current(db)]
    waiting = _("Waiting: turns {turns}, calls {calls}, requests {requests}, messages {messages}.")
    lines = [
        _(
            "Sayso {version}, running since {time}.",
            version=metadata.version("sayso"),
            time=moment(bot.started_at, context.person.zone),
        ),
        _("Model: {model}. Tokens today: {count}.", model=bot.models[0], count=f"{tokens:,}"),
        waiting.format(**work.depths(db)),
        _("Plugins that are not ready: {names}.", names=listed(failing)) if failing else "",
        _("Platforms that are out of service: {names}.", names=listed(out)) if out else "",
        _(PAUSED) if pause_switch.is_paused(db) else "",
    ]
    context.reply_privately("\n".join(filter(None, lines)))
