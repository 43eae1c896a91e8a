"""Explains the approval rules and the hooks to people, in their language."""

from bot.approval.hook_entries import Hook
from bot.approval.policy import Policy, Verdict
from bot.approval.roles import Seat
from bot.approval.rules import Rule
from bot.services import hooks
from storage import Db, chats, hook_deliveries, people
from storage.chats import Chat
from storage.ids import External
from storage.people import Person
from storage.values import Decide
from tools import Tool
from tools.i18n import N_, _, ngettext
from tools.i18n.punctuation import labelled, listed

DECISIONS = {
    None: N_("May be used, and asks as it usually does."),
    Decide.NONE: N_("Runs without asking."),
    Decide.REQUESTER: N_("Needs a yes from whoever asked, or from an admin."),
    Decide.ADMIN: N_("Needs a yes from an admin."),
    Decide.NEVER: N_("Is never allowed."),
}


def describe(db: Db, rule: Rule) -> list[str]:
    """Describe a rule, with one line for its decision and one for each condition."""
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


def describe_hook(db: Db, hook: Hook) -> list[str]:
    """Describe a hook: whom it is for, what it does, and what keeps it from that."""
    lines = [_("Runs for: {name}", name=_named(hook.person, people.find(db, hook.person)))]
    if hook.chat:
        lines.append(
            _("In these chats: {names}", names=_named(hook.chat, chats.find(db, hook.chat)))
        )
    if hook.instruction:
        lines.append(_("Instruction: {text}", text=hook.instruction))
    else:
        lines.append(_("It has no instruction, so what it is sent is only shown."))
    if waiting := hook_deliveries.counts(db).get(hook.name):
        lines.append(_("Deliveries that wait: {count}", count=waiting))
    if fault := hooks.fault_of(db, hook):
        lines.append(f"⚠ {fault}")
    return lines


def _named(written: External, known: Person | Chat | None) -> str:
    return f"{known.name} ({written.handle})" if known and known.name else written.handle


def needs_of(policy: Policy, tool: Tool, seat: Seat) -> str:
    """Say whose yes a tool needs when this person asks for it, and for which destinations."""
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
