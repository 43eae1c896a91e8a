"""/standing, which lists and revokes standing yeses."""

from bot.commands.context import (
    CommandContext,
    Heading,
    command,
    number_in,
)
from bot.services import schedules
from storage import people
from storage.standings import Standing
from tools.i18n import N_, _
from tools.support.times import moment


@command(N_("Your standing yeses"), Heading.REQUESTS)
def standing_(context: CommandContext) -> None:
    verb, _space, rest = context.text.partition(" ")
    if verb.lower() in ("revoke", "cancel", "delete"):
        number = number_in(rest.strip())[0]
        schedules.revoke_standing_yes(context.db, context.bot.policy, number, context.person)
        context.reply(_("Standing yes {number} is revoked.", number=number))
    elif mine := schedules.standing_yeses(context.db, context.person):
        how = _("To take one back: /standing revoke <number>")
        context.reply_privately("\n\n".join([*(_described(context, one) for one in mine), how]))
    else:
        context.reply(_("There is no standing yes. A repeating task's card offers Always."))


def _described(context: CommandContext, one: Standing) -> str:
    for_task = _(
        "{number}. Task {task} ({text}) may use {tool}, at most {count} a run. "
        "Given by {name}, until {time}."
    )
    for_hook = _(
        "{number}. The hook {hook} ({text}) may use {tool}, at most {count} a run. "
        "Given by {name}, until {time}."
    )
    hook = schedules.hook_name(context.db, one)
    words = (for_hook if hook else for_task).format(
        number=one.id,
        hook=hook,
        task=one.task,
        text=schedules.task_text(context.db, one, context.person)[:100],
        tool=one.tool,
        count=one.most,
        name=people.get(context.db, one.giver).label,
        time=moment(one.expires_at, context.person.zone),
    )
    return "\n".join([words, *(f"→ {place}" for place in one.destinations)])
