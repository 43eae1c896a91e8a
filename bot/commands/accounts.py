"""/link, which joins one person's accounts on several platforms, and parts them again."""

from collections.abc import Iterable

from bot.approval.roles import accounts_of
from bot.chat import signs
from bot.chat.events import External, Said
from bot.chat.messages import Message, Span
from bot.chat.outgoing import tell
from bot.commands import link_codes, strangers
from bot.commands.context import CommandContext, IsNew, Services, command
from storage import Db, Lane, account_links, audit, chats, people, quotas
from storage.ids import Place
from storage.listed_roles import highest, rank
from storage.people import Person
from storage.values import TRUSTED, Decide, Role
from tools.i18n import N_, _, punctuation, speaking

DAY, MOST_TRIES = 86400, 5  # An account may try so many codes in a day.


@command(N_("Join your accounts on other platforms"), Role.MEMBER)
def link(context: CommandContext) -> None:
    said = context.said
    if context.chat.is_group or context.person.id == people.OPERATOR:
        context.reply(_("Write /link in a private chat with me."))
    elif said.text.lower() == "off":
        _part(context)
    elif said.text:  # A code that works never gets this far.
        context.reply(
            _("That code is wrong or too old, or you have tried too many. /link makes a new one.")
        )
    else:
        words = _(
            "Within {count} minutes, send me this code after /link, in a private chat from your "
            "other account. Whoever sends it becomes you, so give it to nobody.",
            count=link_codes.MINUTES,
        )
        code = link_codes.make(context.db, said.sender.account)
        context.reply(Message([Span(f"{words}\n\n"), Span(code, "code")]))


def redeem(db: Db, services: Services, sender: Person | None, said: Said, is_new: IsNew) -> bool:
    """Whether the message held a code that waits, and was dealt with as that."""
    if said.command != "link" or said.text.lower() in ("", "off") or not link_codes.waiting(db):
        return False
    made_by = link_codes.maker_of(db, said.text)
    if said.address.is_group or (
        sender and (sender.role == Role.BLOCKED or sender.id == people.OPERATOR)
    ):
        if made_by:  # It is no secret any more.
            link_codes.cancel(db, made_by)
        return False
    if not is_new():
        return True
    may_try = quotas.take(db, f"link {said.sender.account.handle}", DAY, MOST_TRIES)
    maker = people.find(db, made_by) if made_by and may_try else None
    if not made_by or not maker or maker.role not in TRUSTED:
        return False
    other, place = strangers.record(db, said)
    if refusal := _refusal(db, services, maker, other):
        tell(db, place, refusal)
        return True
    link_codes.cancel(db, made_by)
    strangers.close_cards(db, other, maker.role or Role.STRANGER, maker)
    person = account_links.join(db, maker, other)
    accounts = accounts_of(db, person)
    audit.add(db, "linked", None, person, _for_audit(accounts))
    _tell_each(db, accounts, N_("These accounts are now one person: {ids}. To undo it: /link off"))
    return True


def _refusal(db: Db, services: Services, maker: Person, other: Person) -> str:
    ours, theirs = accounts_of(db, maker), accounts_of(db, other)
    if {account.platform for account in ours} & {account.platform for account in theirs}:
        return _("A person can have only one account on each platform.")
    # Else somebody could gain rights by talking their holder into sending a code.
    given = (r.people for r in services.policy.rules if r.people and r.decide != Decide.NEVER)
    has_more_tools = any({*named} & {*theirs} and not {*named} & {*ours} for named in given)
    if rank(other.role) > rank(maker.role) or (has_more_tools and maker.role != Role.ADMIN):
        return _(
            "This account has rights that the other lacks. Make the code here with /link, and "
            "send it from there."
        )
    if account_links.is_at_work(db, maker.id) or account_links.is_at_work(db, other.id):
        return _("I am still working for one of these accounts. Send the code again in a moment.")
    return ""


def _part(context: CommandContext) -> None:
    """The account that made the first code stays the person. The settings' roles go by account."""
    db, person, listed = context.db, context.person, context.services.listed
    accounts, stays = accounts_of(db, person), person.id
    for account in accounts:
        link_codes.cancel(db, account)
    leaving = [account for account in accounts if account.handle != person.handle]
    if not leaving:
        context.reply(_("You have no linked accounts."))
        return
    for account in leaving:
        stays, left = account_links.part(db, stays, account)
        role = min(listed.get(account), person.role, key=rank)
        people.change(db, left, role=role, listed=listed.get(account))
    # A role that the settings gave only to an account that left goes with it.
    own = highest(listed.get(account) for account in accounts if account not in leaving)
    came_from_leaver = person.role == person.listed and rank(own) < rank(person.listed)
    people.change(db, stays, role=own if came_from_leaver else person.role, listed=own)
    audit.add(db, "unlinked", None, person, _for_audit(accounts))
    _tell_each(db, accounts, N_("These accounts are separate again: {ids}."))


def _tell_each(db: Db, accounts: list[External], words: str) -> None:
    for account in accounts:
        person = people.meet(db, account)
        place = Place(chats.private(db, person.id, account.platform).id)
        with speaking(person.language), signs.on(account.platform):
            tell(db, place, _(words, ids=punctuation.listed(one.handle for one in accounts)))
        db.wake(Lane.MENU, person.id)


def _for_audit(accounts: Iterable[External]) -> str:
    return ", ".join(account.handle for account in accounts)
