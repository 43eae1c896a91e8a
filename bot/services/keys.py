"""Makes, lists and revokes API keys. People manage their own keys, and admins everybody's."""

import re
import secrets

from bot.approval import outcomes
from bot.chat.outgoing import tell
from bot.services import codes
from bot.services.errors import Refusal, require_admin
from storage import Db, Lane, audit, calls, chats, keys, people, requests, turns
from storage.audit import Detail
from storage.conversations import Conversation
from storage.keys import Key
from storage.people import Person
from storage.values import TRUSTED, CallState, DetailKind, Role, TurnState
from tools.i18n import _, speaking
from tools.i18n.punctuation import listed

PREFIX = "sayso-"  # It lets people and secret scanners tell what a key is.
NAME = re.compile(r"\w[\w.-]{0,39}")
MOST_KEYS = 20  # For each person.


def add(db: Db, owner: Person, name: str, by: Person | None) -> str:
    """Make a key that acts for `owner`, and return it. It can never be shown again.

    `by` is None for the operator at the command line. A key can read all that its person can, so
    anybody else may make one only for themselves.
    """
    if by and by.id != owner.id:
        raise Refusal(_("You can make a key only for yourself."))
    if owner.role not in TRUSTED:
        raise Refusal(_("Only a member or an admin can have a key."))
    if not NAME.fullmatch(name):
        raise Refusal(_("A key's name has up to 40 letters, digits, dots and dashes."))
    theirs = keys.of(db, owner.id)
    if any(key.name.casefold() == name.casefold() for key in theirs):
        raise Refusal(_("There is already a key named {name}.", name=name))
    if len(theirs) >= MOST_KEYS:
        raise Refusal(_("That is too many keys. Revoke one first."))
    secret = secrets.token_hex(codes.KEY_LENGTH // 2)
    keys.add(db, owner.id, name, codes.hashed(secret))
    audit.add(db, "key added", None, by, f"{name} ({owner.handle})", subject=owner.handle)
    return PREFIX + secret


def find(db: Db, given: str) -> Key | None:
    """Return the key that a client has presented, unless it is wrong or revoked."""
    if not (given.isascii() and given.startswith(PREFIX)):
        return None
    return keys.with_hash(db, codes.hashed(given.removeprefix(PREFIX)))


def visible_to(db: Db, person: Person) -> list[Key]:
    """List the keys that a person may see and revoke."""
    return keys.every(db) if person.role == Role.ADMIN else keys.of(db, person.id)


def revoke(db: Db, key: Key, by: Person | None) -> None:
    """Revoke a key. It may have been stolen, so all that it has set going ends with it."""
    if by and by.id != key.person_id:
        require_admin(by)
    _remove(db, key, by)
    for conversation in keys.conversations_of_key(db, key):
        stop_turns(db, conversation)
        for request in requests.waiting(db, conversation.id):
            outcomes.close(db, request, CallState.WITHDRAWN, by, Detail(DetailKind.RIGHT_LOST))
        keys.drop_schedules(db, conversation)


def revoke_all(db: Db, owner: Person, by: Person) -> None:
    for key in keys.of(db, owner.id):
        revoke(db, key, by)


def revoke_on_unlinking(db: Db, owner: Person) -> None:
    """Revoke a person's keys, since any of the accounts that now part may have made them."""
    theirs = keys.of(db, owner.id)
    revoke_all(db, owner, owner)
    _tell_owner(db, theirs)


def revoke_restored(db: Db, made_at: float) -> None:
    """Revoke the keys that come from a backup, since they may have been revoked after it.

    Their requests stay, because a restore asks for every yes afresh.
    """
    restored = [key for key in keys.every(db) if key.at <= made_at]
    for key in restored:
        _remove(db, key, None)
        for conversation in keys.conversations_of_key(db, key):
            keys.drop_schedules(db, conversation)
    for owner in {key.person_id for key in restored}:
        _tell_owner(db, [key for key in restored if key.person_id == owner])


def stop_turns(db: Db, conversation: Conversation) -> None:
    """End a conversation's open turns, and those of their calls that have not begun."""
    for _id, turn in turns.open_in(db, conversation.id):
        turns.end(db, turn, TurnState.STOPPED)
        for call in calls.of_turn(db, turn.id):
            if call.state != CallState.APPROVED or call.request_id is not None:
                continue
            if stopped := calls.move(db, call, CallState.WITHDRAWN, result="The turn was stopped."):
                audit.settle_if_begun(db, stopped)
        db.wake(Lane.INTERRUPT, conversation.id)


def _remove(db: Db, key: Key, by: Person | None) -> None:
    keys.remove(db, key)
    handle = people.get(db, key.person_id).handle
    audit.add(db, "key revoked", None, by, f"{key.name} ({handle})", subject=handle)


def _tell_owner(db: Db, revoked: list[Key]) -> None:
    if not revoked:
        return
    owner = people.get(db, revoked[0].person_id)
    with speaking(owner.language):
        words = _(
            "To be safe, I have revoked your API keys: {names}. Please make new ones.",
            names=listed(key.name for key in revoked),
        )
    tell(db, chats.private_place(db, owner.id), words)
