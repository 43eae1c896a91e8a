"""/standing: the yeses that hold for every run of a task."""

from bot.approval import decisions
from bot.commands.context import CommandContext, command, number_in
from storage import audit, people, reminders, standings
from storage.standings import Standing
from storage.values import Role
from tools.i18n import N_, _
from tools.support.times import moment


@command(N_("Your standing yeses"))
def standing(context: CommandContext) -> None:
    db = context.db
    mine = [one for one in standings.everyones(db) if _may_see(context, one)]
    verb, _space, rest = context.said.text.partition(" ")
    if verb.lower() in ("revoke", "cancel", "delete"):
        if (number := number_in(rest.strip())[0]) and any(one.id == number for one in mine):
            standings.remove(db, number)
            audit.add(db, "revoked", None, context.person, f"standing yes {number}")
            context.reply(_("Standing yes {number} is revoked.", number=number))
            decisions.reopen_uncovered(db, context.services.policy)
        else:
            context.reply(_("You have no standing yes with that number."))
    elif mine:
        how = _("To take one back: /standing revoke <number>")
        context.reply_privately("\n\n".join([*(_described(context, one) for one in mine), how]))
    else:
        context.reply(_("There is no standing yes. A repeating task's card offers Always."))


def _may_see(context: CommandContext, one: Standing) -> bool:
    task = reminders.get(context.db, one.task)
    return context.role == Role.ADMIN or context.person.id in (one.giver, task and task.author)


def _described(context: CommandContext, one: Standing) -> str:
    task = reminders.get(context.db, one.task)
    words = _(
        "{number}. Task {task} ({text}) may use {tool}, at most {count} a run. "
        "Given by {name}, until {time}.",
        number=one.id,
        task=one.task,
        text=task.text[:100] if task else "",
        tool=one.tool,
        count=one.most,
        name=people.get(context.db, one.giver).label,
        time=moment(one.expires_at, context.person.zone),
    )
    return "\n".join([words, *(f"→ {place}" for place in one.destinations)])
