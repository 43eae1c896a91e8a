"""Admins' commands for seeing how things stand, and for stopping side effects."""

from importlib import metadata

from bot.agent import failures
from bot.chat.messages import Span
from bot.commands.context import CommandContext, command
from storage import audit, flags, outages, usage, work
from storage.flags import Flag
from storage.values import Role
from tools.i18n import N_, _
from tools.i18n.punctuation import bracketed, listed
from tools.support.times import moment

PAUSED = N_("Paused. Nothing will be sent or changed, in any chat, until /resume.")


@command(N_("Stop all side effects"), Role.ADMIN)
def pause(context: CommandContext) -> None:
    flags.put(context.db, Flag.PAUSED, True)
    audit.add(context.db, "paused", None, context.person)
    context.reply(_(PAUSED))


@command(N_("Allow side effects again"), Role.ADMIN)
def resume(context: CommandContext) -> None:
    if flags.clear(context.db, Flag.PAUSED):
        audit.add(context.db, "resumed", None, context.person)
    context.reply(_("Resumed. The requests that wait can be approved."))


@command(N_("How the plugins are"), Role.ADMIN)
def plugins(context: CommandContext) -> None:
    toolbox, spans = context.services.policy.toolbox, []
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
    policy = context.services.policy
    if aside := [name for name, tool in policy.tools.items() if policy.is_aside(tool)]:
        spans.append(Span(_(failures.TOOLS_ASIDE, names=listed(aside))))
    context.reply_privately(spans or _("There are no plugins."))


@command(N_("How things stand"), Role.ADMIN)
def status(context: CommandContext) -> None:
    db, services = context.db, context.services
    tokens = sum(row.input + row.output for row in usage.since(db, usage.today(db), usage.EVERYONE))
    failing = [p.name for p in services.policy.toolbox.plugins.values() if p.state != "ready"]
    out = [services.platforms[name].title for name in outages.current(db)]
    waiting = _("Waiting: turns {turns}, calls {calls}, requests {requests}, messages {messages}.")
    lines = [
        _(
            "Sayso {version}, running since {time}.",
            version=metadata.version("sayso"),
            time=moment(services.started_at, context.person.zone),
        ),
        _("Model: {model}. Tokens today: {count}.", model=services.models[0], count=f"{tokens:,}"),
        waiting.format(**work.depths(db)),
        _("Plugins that are not ready: {names}.", names=listed(failing)) if failing else "",
        _("Platforms that are out of service: {names}.", names=listed(out)) if out else "",
        _(PAUSED) if flags.get(db, Flag.PAUSED) else "",
    ]
    context.reply_privately("\n".join(filter(None, lines)))
