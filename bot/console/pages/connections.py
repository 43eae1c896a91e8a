"""The Connections page: a person's mailboxes and calendars, their shares, and everybody's state."""

from typing import NamedTuple

from aiohttp import web

from bot.console import rendering
from bot.console.page import Page
from bot.console.pages import connections_new
from bot.console.visit import FieldRefusal, Visit
from bot.services import connecting, sharing
from bot.services.sharing import Receiver
from storage import Db, connections, people
from storage.chats import Chat
from storage.connections import MAIN, Connection
from storage.ids import ConnectionId
from storage.people import Person
from storage.values import TRUSTED, Capability
from tools.i18n import N_, _

page = Page("/connections", N_("Connections"), "connections")
connections_new.add_to(page)

CAN = {
    Capability.MAILBOX: N_("Reading mail"),
    Capability.SENDER: N_("Sending mail"),
    Capability.CALENDAR: N_("Calendar"),
    Capability.ADDRESS_BOOK: N_("Contacts"),
}


class Share(NamedTuple):
    key: str  # It names the receiver in a form.
    label: str
    is_group: bool
    read_only: bool = False


class Shown(NamedTuple):
    """A connection as the page shows it. It holds nothing of its secret."""

    id: ConnectionId
    name: str
    address: str
    owner: str
    can: list[str]
    state: str
    tone: str
    shows_busy: bool | None  # None if it has no calendar.
    shares: list[Share]


@page.view()
async def show(visit: Visit) -> web.Response:
    def read(db: Db) -> dict[str, object]:
        me, vault = visit.person, visit.running.pool.vault
        given = [_shown(db, visit, row) for row in connections.shared_with(db, me.id, None)]
        return {
            "own": [_shown(db, visit, row) for row in connections.owned_by(db, me.id)],
            "given": [
                (one, next(share for share in one.shares if share.key == _key(me))) for one in given
            ],
            "receivers": [_share(one.who) for one in sharing.possible_receivers(db, me)],
            "main": sharing.main_address(visit.bot.policy, visit.seat(db)),
            "main_shows_busy": connections.main_shows_busy(db),
            "key_fault": connecting.blocking_key_fault(db, vault),
        }

    return visit.render("connections.html", **await visit.read(read))


@page.view("/everybody", for_admins=True)
async def everybody(visit: Visit) -> web.Response:
    def read(db: Db) -> dict[str, object]:
        return {
            "everyones": [_shown(db, visit, row) for row in connections.everyones(db)],
            "key_fault": connecting.blocking_key_fault(db, visit.running.pool.vault),
        }

    return visit.render("connections_everybody.html", **await visit.read(read))


@page.action("/test")
async def test(visit: Visit) -> web.Response:
    row = await visit.read(_own, visit)
    await visit.bot.connector.test(visit.person, row)
    return visit.redirect(notice=_("{name} works.", name=row.name))


@page.action("/reconnect")
async def reconnect(visit: Visit) -> web.Response:
    def begin(db: Db) -> None:
        visit.bot.connector.begin_again(db, visit.person, visit.account(db), _own(db, visit))

    await visit.write(begin)
    return visit.redirect(connections_new.PATH)


@page.action("/share")
async def share(visit: Visit) -> web.Response:
    def act(db: Db) -> str:
        row, read_only = _own(db, visit), bool(visit.text("read_only"))
        possible = {_key(one.who): one for one in sharing.possible_receivers(db, visit.person)}
        if not (receiver := possible.get(visit.text("receiver"))):
            raise FieldRefusal("receiver", _("Choose a person or a group."))
        sharing.share(db, visit.bot.policy, row, [receiver], read_only, visit.person)
        words = _(
            "{name} is now shared with {receiver}.", name=row.name, receiver=receiver.who.label
        )
        if isinstance(receiver.who, Chat):
            words += " " + _("A group's guests cannot use it, but they read the answers there.")
        return words

    return visit.redirect(notice=await visit.write(act))


@page.action("/unshare")
async def unshare(visit: Visit) -> web.Response:
    def act(db: Db) -> str:
        row = _among(sharing.held_by(db, visit.person), visit)
        receivers = {_key(who): who for who, _read_only in sharing.receivers_of(db, row)}
        if not (who := receivers.get(visit.text("receiver"))):
            raise web.HTTPNotFound
        if row.owner != visit.person.id and _key(who) != _key(visit.person):
            raise web.HTTPNotFound
        sharing.unshare(db, row, [Receiver(who)], visit.person)
        return _("{name} is no longer shared with {receivers}.", name=row.name, receivers=who.label)

    return visit.redirect(notice=await visit.write(act))


@page.action("/busy")
async def busy(visit: Visit) -> web.Response:
    is_shown = visit.text("shown") == "on"

    def act(db: Db) -> None:
        row = None if visit.text("id") == MAIN else _own(db, visit)
        sharing.show_busy(db, row, is_shown, visit.person)

    await visit.write(act)
    return visit.redirect(notice=sharing.busy_words(is_shown))


@page.action("/disconnect")
async def disconnect(visit: Visit) -> web.Response:
    def act(db: Db) -> str:
        row = _among(connections.everyones(db), visit) if visit.is_admin else _own(db, visit)
        sharing.disconnect(db, row, visit.person)
        return _("{name} is disconnected. Nothing has changed on its servers.", name=row.name)

    return visit.redirect(notice=await visit.write(act))


def _own(db: Db, visit: Visit) -> Connection:
    return _among(connections.owned_by(db, visit.person.id), visit)


def _among(rows: list[Connection], visit: Visit) -> Connection:
    """Pick the connection that the form names. Any other is answered as if it did not exist."""
    if not (found := [row for row in rows if row.id == visit.number("id")]):
        raise web.HTTPNotFound
    return found[0]


def _shown(db: Db, visit: Visit, row: Connection) -> Shown:
    owner = people.get(db, row.owner)
    state, tone = _("Connected"), "good"
    if visit.running.pool.vault.fault_with(row.secret):
        state, tone = _("Key missing or wrong"), "danger"
    elif owner.role not in TRUSTED:
        state, tone = _("Its owner is no member"), "warning"
    elif row.is_refused:
        state, tone = _("Login refused"), "danger"
    return Shown(
        row.id,
        row.name,
        row.address,
        owner.label,
        [_(words) for capability, words in CAN.items() if capability in row.capabilities],
        state,
        tone,
        row.shows_busy if Capability.CALENDAR in row.capabilities else None,
        [_share(who, read_only) for who, read_only in sharing.receivers_of(db, row)],
    )


def _share(who: Person | Chat, read_only: bool = False) -> Share:
    return Share(_key(who), rendering.name_with_id(who), isinstance(who, Chat), read_only)


def _key(who: Person | Chat) -> str:
    return f"{'group' if isinstance(who, Chat) else 'person'}{who.id}"
