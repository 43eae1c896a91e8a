"""Commands for people's mailboxes and calendars: list, share and disconnect them."""

from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit, tell
from bot.chat.written_ids import items
from bot.commands.context import (
    Asking,
    Buttons,
    CommandContext,
    Heading,
    Press,
    command,
    number_in,
    stale,
)
from bot.commands.people import named_by
from bot.services import sharing
from bot.services.access import MOST_AT_ONCE
from bot.services.errors import Refusal
from bot.services.sharing import GIVES, Receiver
from storage import Db, chats, connections, people
from storage.chats import Chat
from storage.connections import MAIN, Access, Connection
from storage.ids import ConnectionId, External
from storage.people import Person
from storage.values import Capability, Role
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

HOW_TO_SHARE = N_(
    "Write it like this: /share <name> [read] <people>, or /unshare <name> <people>. Give people "
    "by id or @name, or reply to their message. In a group, name nobody to mean the group. "
    "/connections lists the names."
)
NO_SUCH_CONNECTION = N_("Give the name of one of your connections. /connections lists them.")


@command(N_("Your mailboxes and calendars"), Heading.SETTINGS, Role.MEMBER)
def connections_(context: CommandContext) -> None:
    if context.text.lower() == "all" and context.role == Role.ADMIN:
        everyones = [_for_admins(context.db, one) for one in connections.everyones(context.db)]
        context.reply_privately("\n\n".join(everyones) or _("Nobody has a connection."))
        return
    seat = context.seat
    entries = [_described(context, one) for one in seat.connections]
    if (address := sharing.main_address(context.bot.policy, seat)) is not None:
        lines = [_title(MAIN, address)]
        if context.role == Role.ADMIN and not context.chat.is_group:
            lines.append(sharing.busy_words(connections.main_shows_busy(context.db)))
        entries.append("\n".join(lines))
    if context.chat.is_group:
        context.reply("\n\n".join(entries) or _("No connection is shared with this group."))
        return
    entries = entries or [_("You have no connection. To add your mailbox: /connect")]
    if context.role == Role.ADMIN and seat.has_connected_colleagues:
        entries.append(_("To see who has what: /connections all"))
    context.reply("\n\n".join(entries))


def _described(context: CommandContext, access: Access) -> str:
    """Describe a connection. Only its owner, in private, learns who else has it."""
    db = context.db
    lines = [_title(access.name, access.address)]
    own = access.owner == context.person.id and not context.chat.is_group
    if own and (connection := connections.get(db, access.id)):
        lines += _share_lines(db, connection)
        if Capability.CALENDAR in connection.capabilities:
            lines.append(sharing.busy_words(connection.shows_busy))
        if connection.is_refused:
            lines.append(_("Its login fails. To log in again: /connect"))
    else:
        owner, rights = people.get(db, access.owner).label, _(GIVES[access.read_only])
        lines.append(_("Shared by {owner}: {rights}", owner=owner, rights=rights))
    return "\n".join(lines)


def _for_admins(db: Db, connection: Connection) -> str:
    owner = people.get(db, connection.owner)
    whose = _("Owner: {owner}", owner=_with_id(owner))
    title = _title(connection.name, connection.address)
    return "\n".join([title, whose, *_share_lines(db, connection)])


def _with_id(who: Person | Chat) -> str:
    return f"{who.handle} {who.name}".strip()


def _title(name: str, address: str) -> str:
    return f"{name} · {address}" if address else name


def _share_lines(db: Db, connection: Connection) -> list[str]:
    return [
        _(
            "Shared with {receiver}: {rights}",
            receiver=_with_id(who),
            rights=_(GIVES[read_only]),
        )
        for who, read_only in sharing.receivers_of(db, connection)
    ]


@command(N_("Share a connection of yours"), Heading.SETTINGS, Role.MEMBER)
def share(context: CommandContext) -> None:
    connection, words = _connection_first(context)
    read_only = any(word.lower() == "read" for word in words)
    receivers = _receivers(context, [word for word in words if word.lower() != "read"])
    if not receivers:
        raise Refusal(_(HOW_TO_SHARE))
    if not context.text and receivers == [Receiver(context.chat)]:
        question = _(
            "Share {name} with this group? It gives {rights}.",
            name=connection.name,
            rights=_(GIVES[False]),
        )
        _ask_first(context, question, Verb.SHARE, connection)
    else:
        _answer(context, receivers, _share(context, connection, receivers, read_only))


def _share(by: Asking, connection: Connection, receivers: list[Receiver], read_only: bool) -> str:
    sharing.share(by.db, by.bot.policy, connection, receivers, read_only, by.person, by.chat)
    answer = _(
        "{name} is now shared with {receivers}. The share gives {rights}. To end it: /unshare",
        name=connection.name,
        receivers=listed(one.who.label for one in receivers),
        rights=_(GIVES[read_only]),
    )
    if any(chat_id is not None for _person_id, chat_id in (one.ids for one in receivers)):
        answer += "\n" + _("A group's guests cannot use it, but they read the answers there.")
    return answer


@command(N_("End a share, or give one up"), Heading.SETTINGS, Role.MEMBER)
def unshare(context: CommandContext) -> None:
    connection, words = _connection_first(context)
    receivers = _receivers(context, words)
    if not receivers and connection.owner == context.person.id:
        raise Refusal(_(HOW_TO_SHARE))
    receivers = receivers or [Receiver(context.person)]
    sharing.unshare(context.db, connection, receivers, context.person, context.chat)
    answer = _(
        "{name} is no longer shared with {receivers}.",
        name=connection.name,
        receivers=listed(one.who.label for one in receivers),
    )
    _answer(context, receivers, answer)


def _answer(context: CommandContext, receivers: list[Receiver], words: str) -> None:
    """Answer in a group only about its own share."""
    if any(one.ids == (None, context.chat.id) for one in receivers):
        context.reply(words)
    else:
        context.reply_privately(words)


@command(N_("Remove a connection"), Heading.SETTINGS, Role.MEMBER)
def disconnect(context: CommandContext) -> None:
    connection = _to_disconnect(context)
    if context.text:
        context.reply_privately(_disconnect(context, connection))
    elif context.chat.is_group:  # The question would show the connection's name to the group.
        context.reply(_(NO_SUCH_CONNECTION))
    else:
        question = _("Disconnect {name}? Its shares and watches end too.", name=connection.name)
        _ask_first(context, question, Verb.DISCONNECT, connection)


def _disconnect(by: Asking, connection: Connection) -> str:
    sharing.disconnect(by.db, connection, by.person)
    return _("{name} is disconnected. Nothing has changed on its servers.", name=connection.name)


def _ask_first(context: CommandContext, question: str, verb: Verb, connection: Connection) -> None:
    """Ask before a command without arguments acts, since a stray tap in a menu can send one."""
    yes = Button.of(_("✅ Approve"), verb, connection.id, f"/{context.command} {connection.name}")
    context.reply(Message([Span(question)], buttons=[[yes]]))


def _on_yes(press: Press) -> str:
    number = number_in(press.payload)[0]
    connection = None if number is None else connections.get(press.db, ConnectionId(number))
    if not connection or connection.owner != press.person.id:
        return stale()
    if press.verb == Verb.SHARE:
        words = _share(press, connection, [Receiver(press.chat)], read_only=False)
    else:
        words = _disconnect(press, connection)
    if press.pressed.is_genuine:
        edit(press.db, press.place, press.pressed.message.id, words)
    else:
        tell(press.db, press.place, words)
    return ""


BUTTONS: Buttons = dict.fromkeys((Verb.SHARE, Verb.DISCONNECT), _on_yes)


def _to_disconnect(context: CommandContext) -> Connection:
    """Find one of the person's own or, for an admin, somebody else's."""
    db, person = context.db, context.person
    name, *owners = items(context.text) or [""]
    own = connections.owned_by(db, person.id)
    if not owners and (found := sharing.called(name, own) if name else own):
        if len(found) > 1:
            raise Refusal(_(NO_SUCH_CONNECTION))
        return found[0]
    if not owners and sharing.called(name, sharing.held_by(db, person)):
        raise Refusal(_("{name} is only shared with you. To give it up: /unshare", name=name))
    _refuse_main(name)
    if context.role != Role.ADMIN:
        raise Refusal(_(NO_SUCH_CONNECTION))
    found = sharing.called(name, connections.everyones(db))
    if owners:
        named = [one.ids[0] for one in _receivers(context, owners)]
        found = [one for one in found if one.owner in named]
    if len(found) != 1:
        raise Refusal(_("Write it like this: /disconnect <name> <owner>. See /connections all"))
    return found[0]


@command(N_("Show or hide when you are busy"), Heading.SETTINGS, Role.MEMBER)
def busy(context: CommandContext) -> None:
    *names, choice = items(context.text.casefold()) or [""]
    if choice not in ("on", "off"):
        raise Refusal(_("Write it like this: /busy [name] on, or /busy [name] off"))
    theirs: dict[str, Connection | None] = {
        one.name.casefold(): one for one in connections.owned_by(context.db, context.person.id)
    }
    if context.role == Role.ADMIN:
        theirs[MAIN] = None
    if not theirs or not set(names) <= set(theirs):
        raise Refusal(_(NO_SUCH_CONNECTION))
    chosen = [theirs[name] for name in names or theirs]
    for connection in chosen:
        sharing.show_busy(context.db, connection, choice == "on", context.person)
    changed = listed(one.name if one else MAIN for one in chosen)
    context.reply_privately(f"{changed}\n{sharing.busy_words(choice == 'on')}")


def _connection_first(context: CommandContext) -> tuple[Connection, list[str]]:
    """Split the arguments into a connection and the rest. One's only connection needs no name."""
    db, words = context.db, items(context.text)
    first = words[0] if words else ""
    known = sharing.held_by(db, context.person)
    if context.chat.is_group:
        here = connections.shared_with(db, None, context.chat.id)
        known = here + known if context.command == "unshare" else known + here
    if found := sharing.called(first, known):
        return found[0], words[1:]
    _refuse_main(first)
    own = connections.owned_by(db, context.person.id)
    has_no_name = first.lower() in ("", "read") or first.startswith("@") or named_by(context, first)
    if has_no_name and len(own) == 1:
        return own[0], words
    raise Refusal(_(NO_SUCH_CONNECTION))


def _refuse_main(name: str) -> None:
    if name.casefold() == MAIN:
        raise Refusal(_("The connection main comes from the settings, and rules say who has it."))


def _receivers(context: CommandContext, words: list[str]) -> list[Receiver]:
    """Find whom a command names, or else whom it replies to, or else the group that it is in."""
    if len(words) > MOST_AT_ONCE:
        raise Refusal(_("Give at most {count} ids at once.", count=MOST_AT_ONCE))
    found = {}
    for word in words:
        named = named_by(context, word)
        receiver = _known(context.db, named.id, named.is_group) if named else None
        if not receiver:
            raise _unknown(word)
        found[receiver.ids] = receiver
    if found:
        return list(found.values())
    if other := context.said.regarding:
        if other.is_chat or not (receiver := _known(context.db, other.account, is_group=False)):
            raise _unknown(other.name)
        return [receiver]
    return [Receiver(context.chat)] if context.chat.is_group else []


def _known(db: Db, id: External, is_group: bool) -> Receiver | None:
    who = chats.find(db, id) if is_group else people.find(db, id)
    return Receiver(who, "" if is_group else id.handle) if who else None


def _unknown(name: str) -> Refusal:
    return Refusal(_("I do not know who {name} is, so nothing has changed.", name=name[:64]))
