"""Stores a person's new connection, and tells them when it is made or its login fails."""

import itertools
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from yarl import URL

from bot.chat import signs
from bot.chat.outgoing import alert_admins, tell
from bot.services import sharing
from bot.services.errors import Refusal
from storage import Db, audit, chats, connections, people
from storage.connections import MAIN, Connection
from storage.ids import External, Place
from storage.people import Person
from storage.values import TRUSTED, Capability
from tools.connections.addresses import bare_address
from tools.connections.pool import CAPABILITIES, capabilities_of
from tools.connections.vault import KeyFault, Secret, Vault
from tools.i18n import N_, _, speaking

LONGEST_NAME = 40
# A server is the same one on any of its protocol's usual ports.
USUAL_PORTS = (25, 80, 143, 443, 465, 587, 993)
WRONG_KEY = N_(
    "Some people's connections cannot be used, because their key is missing or wrong. "
    "Nothing has been lost. Run `sayso doctor`."
)


class CannotConnect(Refusal):
    """The message names the cause, for whoever is connecting."""


class Connected(NamedTuple):
    connection: Connection
    earlier: Connection | None  # The row that had its name. If the id differs, that one has ended.


def owner_of(db: Db, account: External) -> Person:
    """Return the person with this account, who must be a member or an admin."""
    person = people.find(db, account)
    if not person or person.role not in TRUSTED:
        raise CannotConnect(
            f"{account.handle} is no member or admin. An admin must let them in first, with /allow."
        )
    return person


def check_name(db: Db, owner: Person, name: str) -> None:
    """Raise unless the person may have a connection of their own by this name."""
    if name.casefold() == MAIN:
        raise CannotConnect(_("The name main is reserved for the connection in the settings."))
    if not _is_well_formed(name):
        raise CannotConnect(
            _(
                "A name is one word of at most {count} letters, digits, dots and dashes, "
                "with at least one letter.",
                count=LONGEST_NAME,
            )
        )
    if name.casefold() in _names_shared_with(db, owner):
        words = _("A connection named {name} is shared with {receiver}. Choose another name.")
        raise CannotConnect(words.format(name=name, receiver=owner.label))


def default_name(db: Db, owner: Person, settings: Mapping[str, str]) -> str:
    """The name that the address has already, or else a free one: kim, kim-example, kim-2."""
    address, own = address_in(settings), connections.owned_by(db, owner.id)
    for row in own:
        if address and row.address.casefold() == address.casefold():
            return row.name
    url = next(URL(settings[name]) for name in CAPABILITIES if name in settings)
    user, _at, domain = (address or f"{url.user or ''}@{url.host}").lower().rpartition("@")
    words = (user, f"{user}-{domain.partition('.')[0]}")
    short, long = (re.sub(r"[^\w.-]+", "-", word)[:30].strip(".-") for word in words)
    stem = short if _is_well_formed(short) else "mail"
    # A login with no address cannot be told from another such, so it may take that one's name.
    taken = {row.name.casefold() for row in own if address or row.address}
    taken |= {MAIN, *_names_shared_with(db, owner)}
    names = itertools.chain([short, long], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if _is_well_formed(name) and name.casefold() not in taken)


def address_in(settings: Mapping[str, str]) -> str:
    sender_line = settings.get("SAYSO_MAIL_FROM", "")
    return sender_line and bare_address(sender_line)


def own_named(db: Db, owner: Person, name: str) -> Connection | None:
    own = connections.owned_by(db, owner.id)
    return next((row for row in own if row.name.casefold() == name.casefold()), None)


def is_same_account(vault: Vault, row: Connection, settings: Mapping[str, str]) -> bool:
    """Whether a stored connection has the same address, hosts and users as these settings.

    The answer is False if its secret cannot be decrypted.
    """
    try:
        return _identity(vault.open(row.secret, row.brought_by).settings) == _identity(settings)
    except KeyFault:
        return False


def connect(
    db: Db, vault: Vault, account: External, name: str, secret: Secret, by: Person | None = None
) -> Connected:
    """Store a login that has been tried. `by` is None for whoever runs the machine.

    The same account under the same name keeps its row. Any other ends that row, so that shares,
    ids and waiting requests never pass to another mailbox.
    """
    owner = owner_of(db, account)
    check_name(db, owner, name)
    earlier = own_named(db, owner, name)
    if earlier and is_same_account(vault, earlier, secret.settings):
        sealed, version = vault.seal(secret, earlier.brought_by), earlier.version + 1
        connections.change(
            db, earlier.id, name=name, secret=sealed, version=version, is_refused=False
        )
    else:
        if earlier:
            sharing.disconnect(db, earlier, by)
        can = capabilities_of(secret.settings)
        address, sealed = address_in(secret.settings), vault.seal(secret, account.handle)
        added = connections.add(db, owner.id, account.handle, name, address, can, sealed)
        if earlier:  # Somebody who has hidden their busy times has not changed their mind.
            connections.change(db, added.id, shows_busy=earlier.shows_busy)
    row = own_named(db, owner, name)
    assert row
    detail = " · ".join(filter(None, [name, row.address, owner.handle]))
    audit.add(db, "connected", None, by, detail, subject=owner.handle)
    _tell_connected(db, owner, row)
    return Connected(row, earlier)


def tell_refused(db: Db, row: Connection) -> None:
    """Tell an owner, in private, that their login no longer works."""
    owner, chat = people.get(db, row.owner), chats.private(db, row.owner)
    command = shlex.join(["sayso", "connect", "--for", owner.handle, "--name", row.name])
    with speaking(owner.language), signs.on(chat.platform):
        words = _(
            "The login of your connection {name} was refused. Its password may have changed, or "
            "its access may have ended. Do not send a password here. Write /connect to log in "
            "again, or ask whoever runs Sayso to run: {command}",
            name=row.name,
            command=command,
        )
        tell(db, Place(chat.id), words)


def key_faults(db: Db, vault: Vault) -> list[str]:
    """Return one entry for each connection: why the key does not fit it, or else ""."""
    return [vault.fault_with(row.secret) for row in connections.everyones(db)]


def blocking_key_fault(db: Db, vault: Vault) -> str:
    """Say why nobody can connect: there can be no key, or it fits no stored connection.

    Connecting would then begin a second key, which only the operator may decide.
    """
    try:
        vault.check_can_seal()
    except KeyFault as fault:
        return str(fault)
    faults = key_faults(db, vault)
    return faults[0] if faults and all(faults) else ""


def report_wrong_key(db: Db, vault: Vault) -> str:
    """Alert the admins if the key does not fit every connection, and return the fault."""
    if fault := next(filter(None, key_faults(db, vault)), ""):
        alert_admins(db, "connections' key", WRONG_KEY)
    return fault


def _tell_connected(db: Db, owner: Person, row: Connection) -> None:
    chat = chats.private(db, owner.id)
    with speaking(owner.language), signs.on(chat.platform):
        label = f"{row.name} ({row.address})" if row.address else row.name
        lines = [_("{name} is connected for you. /connections shows who has it.", name=label)]
        if row.shows_busy and Capability.CALENDAR in row.capabilities:
            lines.append(
                _("Members see when you are busy, but never with what, unless you say /busy off.")
            )
        tell(db, Place(chat.id), "\n".join(lines))


def _is_well_formed(name: str) -> bool:
    is_word = re.fullmatch(r"\w[\w.-]*", name) and any(map(str.isalpha, name))
    return bool(is_word) and len(name) <= LONGEST_NAME


def _names_shared_with(db: Db, person: Person) -> set[str]:
    """A blocked owner's connection counts too, since they may be let in again."""
    return {row.name.casefold() for row in connections.shared_with(db, person.id, None)}


def _identity(settings: Mapping[str, str]) -> tuple[object, ...]:
    urls = {name: URL(settings[name]) for name in CAPABILITIES if name in settings}
    servers = {
        name: (url.host, None if url.explicit_port in USUAL_PORTS else url.explicit_port, url.user)
        for name, url in urls.items()
    }
    return address_in(settings).casefold(), servers
