"""Joins one person's accounts on several platforms, and separates them again."""

import secrets
from collections.abc import Iterable, Mapping

from bot.approval.policy import Policy
from bot.approval.roles import accounts_of
from bot.chat import signs
from bot.chat.events import Address, Sender
from bot.chat.outgoing import tell
from bot.services import codes, keys, lost_access, sharing, strangers
from bot.services.errors import Refusal
from storage import Db, Lane, account_links, audit, chats, link_codes, people, quotas, sign_ins
from storage.ids import External
from storage.listed_roles import highest, rank
from storage.people import Person
from storage.values import TRUSTED, Decide, Role
from tools.i18n import N_, _, punctuation, speaking

DAY = 86400
MOST_TRIES = 5  # The codes that one account may try in a day.


def new_code(db: Db, account: External) -> str:
    """Make a one-time code for linking to this account. It replaces the account's earlier one."""
    code = secrets.token_hex(codes.LINK_LENGTH // 2)
    link_codes.add(db, codes.hashed(code), account)
    return code


def cancel_code(db: Db, code: str) -> None:
    """Cancel a code that is no longer secret. Text that is not an open code is ignored."""
    if maker := link_codes.maker_of(db, codes.hashed_as_typed(code)):
        link_codes.cancel(db, maker)


def link(db: Db, policy: Policy, code: str, sender: Sender, address: Address) -> Person | None:
    """Join the sender's account to the person who made the code, and return that person.

    Return None if the code is wrong or too old, or if the account has tried too many. If the code
    is right but the accounts cannot be joined, raise `Refusal`: the code then stays open, and the
    sender's private chat is on record so that they can be told.
    """
    made_by = link_codes.maker_of(db, codes.hashed_as_typed(code))
    may_try = quotas.take(db, f"link {sender.account.handle}", DAY, MOST_TRIES)
    maker = people.find(db, made_by) if made_by and may_try else None
    if not made_by or not maker or maker.role not in TRUSTED:
        return None
    other, _place = strangers.record(db, sender, address)
    _check_may_join(db, policy, maker, other)
    link_codes.cancel(db, made_by)
    strangers.close_cards(db, other, maker.role or Role.STRANGER, maker)
    # Otherwise a browser of the other's would stay signed in as the maker after /link off.
    sign_ins.ascribe(db, other.id, accounts_of(db, other)[0].platform)
    person = account_links.join(db, maker, other)
    accounts = accounts_of(db, person)
    audit.add(db, "linked", None, person, _for_audit(accounts))
    _tell_each(db, accounts, N_("These accounts are now one person: {ids}. To undo it: /link off"))
    return person


def _check_may_join(db: Db, policy: Policy, maker: Person, other: Person) -> None:
    ours, theirs = set(accounts_of(db, maker)), set(accounts_of(db, other))
    if {account.platform for account in ours} & {account.platform for account in theirs}:
        raise Refusal(_("A person can have only one account on each platform."))
    # The code's maker must gain no rights, or they could talk an admin into sending their code.
    granted = (set(r.people) for r in policy.rules if r.people and r.decide != Decide.NEVER)
    has_more_tools = any(named & theirs and not named & ours for named in granted)
    has_more_rights = rank(other.role) > rank(maker.role) or (
        has_more_tools and maker.role != Role.ADMIN
    )
    # Being an admin gives nobody another's connection, so the maker's role makes no difference.
    is_connected = bool(sharing.held_by(db, other))
    if (has_more_rights or is_connected) and sharing.held_by(db, maker):
        raise Refusal(
            _(
                "Each of these accounts has something that the other lacks. In the one that made "
                "the code, first end what /connections lists, with /disconnect or /unshare. Then "
                "make the code here with /link, and send it from there."
            )
        )
    if has_more_rights or is_connected:
        raise Refusal(
            _(
                "This account has rights that the other lacks. Make the code here with /link, and "
                "send it from there."
            )
        )
    if account_links.is_at_work(db, maker.id) or account_links.is_at_work(db, other.id):
        raise Refusal(
            _("I am still working for one of these accounts. Send the code again in a moment.")
        )


def unlink(db: Db, person: Person, listed: Mapping[External, Role]) -> bool:
    """Separate a person's accounts, cancel their open codes, and tell each account.

    The account that made the first code remains the person. Each of the others keeps only the role
    that the settings give it, which `listed` says. If there is nothing to separate, return False.
    """
    accounts = accounts_of(db, person)
    for account in (*accounts, *people.made_accounts(db, person.id)):
        link_codes.cancel(db, account)
    leaving = [account for account in accounts if account.handle != person.handle]
    if not leaving:
        return False
    keys.revoke_on_unlinking(db, person)
    stays = person.id
    for account in leaving:
        sign_ins.end(db, stays, account.platform)
        stays, left = account_links.part(db, stays, account)
        role = min(listed.get(account), person.role, key=rank)
        people.change(db, left, role=role, listed=listed.get(account))
    # A role that the settings gave only to an account that left goes with it.
    own = highest(listed.get(account) for account in accounts if account not in leaving)
    came_from_leaver = person.role == person.listed and rank(own) < rank(person.listed)
    people.change(db, stays, role=own if came_from_leaver else person.role, listed=own)
    audit.add(db, "unlinked", None, person, _for_audit(accounts))
    _tell_each(db, accounts, N_("These accounts are separate again: {ids}."))
    lost_access.sweep(db, people.get(db, stays))
    return True


def _tell_each(db: Db, accounts: list[External], words: str) -> None:
    for account in accounts:
        person = people.meet(db, account)
        place = chats.private_place(db, person.id, account.platform)
        with speaking(person.language), signs.on(account.platform):
            tell(db, place, _(words, ids=punctuation.listed(one.handle for one in accounts)))
        db.wake(Lane.MENU, person.id)


def _for_audit(accounts: Iterable[External]) -> str:
    return ", ".join(account.handle for account in accounts)
