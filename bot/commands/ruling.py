"""/rules, which shows the rules in words, and /reload, which reads them again."""

from bot.approval.rules import Rule
from bot.chat.messages import Span
from bot.commands.context import CommandContext, Services, command
from storage import Db, chats, people
from storage.chats import Chat
from storage.ids import External
from storage.people import Person
from storage.turns import NextTurn
from storage.values import Decide, Role
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

DECISIONS = {
    None: N_("May be used, and asks as it usually does."),
    Decide.NONE: N_("Runs without asking."),
    Decide.REQUESTER: N_("Needs a yes from whoever asked, or from an admin."),
    Decide.ADMIN: N_("Needs a yes from an admin."),
    Decide.NEVER: N_("Is never allowed."),
}


@command(N_("The rules, in words"), Role.ADMIN)
def rules(context: CommandContext) -> None:
    spans = []
    for number, rule in enumerate(context.services.policy.rules, 1):
        spans.append(Span(f"{number}. {listed(rule.tool)}", "bold"))
        spans.append(Span("\n" + "\n".join(_in_words(context.db, rule)) + "\n\n"))
    order = _("The first rule that fits decides.") if spans else _("There are no rules.")
    usual = _(
        "Where no rule fits, a tool that only reads usually runs at once, and any other needs a "
        "yes. To change the rules, edit sayso.toml and send /reload."
    )
    context.reply_privately([*spans, Span(f"{order}\n{usual}")])


async def _read_again(services: Services, due: NextTurn, _text: str) -> str | None:
    """They may have been demoted while the command waited its turn. Then it is refused."""
    return await services.reload(due.requester) if due.requester.role == Role.ADMIN else None


@command(N_("Read the rules and plugins again"), Role.ADMIN, queued=True, look_up=_read_again)
def reload(context: CommandContext) -> None:
    if context.found is None:
        context.reply(_("You may not use that command here."))
        return
    if context.found:
        words = _("Nothing has changed. Mend this, and send /reload again:")
        context.reply_privately([Span(f"{words}\n"), Span(context.found, "pre")])
        return
    policy = context.services.policy
    words = _(
        "Reloaded. Rules: {rules}. Plugins: {plugins}. /rules and /plugins show them. Other "
        "settings need a restart.",
        rules=len(policy.rules),
        plugins=len(policy.toolbox.plugins),
    )
    if failing := [p.name for p in policy.toolbox.plugins.values() if p.state != "ready"]:
        words += "\n" + _("Not ready: {names}", names=listed(failing))
    context.reply_privately(words)


def _in_words(db: Db, rule: Rule) -> list[str]:
    lines = [_(DECISIONS[rule.decide])]
    if rule.approvals > 1:
        lines.append(_("People who must say yes: {count}", count=rule.approvals))
    if rule.destinations:
        lines.append(_("When it goes to: {names}", names=listed(rule.destinations)))
    if rule.people:
        names = (_named(one, people.find(db, one)) for one in rule.people)
        lines.append(_("When asked by: {names}", names=listed(names)))
    if rule.chats:
        names = (_named(one, chats.find(db, one)) for one in rule.chats)
        lines.append(_("In these chats: {names}", names=listed(names)))
    if rule.guests:
        lines.append(_("It holds for guests too."))
    return lines


def _named(written: External, known: Person | Chat | None) -> str:
    return f"{known.name} ({written.handle})" if known and known.name else written.handle
