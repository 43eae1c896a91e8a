"""Commands for a chat's notes, model and persona, and for a person's own settings."""

from bot.commands.context import CommandContext, Heading, RunningBot, command, number_in
from bot.services import preferences, signatures
from storage import conversations, people
from storage.turns import NextTurn
from storage.values import Role
from tools.builtin import city_zones
from tools.connections.addresses import bare_address
from tools.i18n import LANGUAGES, N_, _, nearest, speaking, spelt
from tools.i18n.punctuation import labelled
from tools.support import times

# Any of these words resets a setting.
OFF = ("off", "reset", "default", "none", "auto", "clear")
LANGUAGE_NAMES = {name.casefold(): code for code, name in LANGUAGES.items()}
LANGUAGE_NAMES |= {"spanish": "es", "russian": "ru", "chinese": "zh-Hans", "中文": "zh-Hans"}
ZONE_USAGE = N_("Write it like this: /timezone Europe/Berlin, /timezone Tokyo or /timezone UTC+3")


@command(N_("What I remember here"), Heading.SETTINGS)
def memory(context: CommandContext) -> None:
    notes = context.conversation.notes
    verb, _space, rest = context.text.partition(" ")
    number = number_in(rest.strip())[0] or 0
    deletes = verb.lower() in ("forget", "delete") and context.role != Role.GUEST
    if deletes and 0 < number <= len(notes):
        conversations.set_note(context.db, context.conversation.id, notes[number - 1], None)
        context.reply(_("Forgotten: {note}", note=notes[number - 1]))
    elif notes:
        lines = [f"{place}. {note}" for place, note in enumerate(notes, 1)]
        context.reply("\n".join([*lines, "", _("To delete one: /memory forget <number>")]))
    else:
        context.reply(_("I have no notes here. Ask me to remember something."))


async def _find_city(bot: RunningBot, due: NextTurn, typed: str) -> city_zones.Found:
    return await city_zones.find(bot.geocoder, typed, due.requester.language)


@command(N_("Your time zone"), Heading.SETTINGS, look_up=_find_city)
def timezone(context: CommandContext) -> None:
    typed = context.text
    if context.found:
        context.reply(_take_city(context, context.found))
    elif not typed:
        zone = context.person.zone
        context.reply(_zone_is(context, zone) if zone else _(ZONE_USAGE))
    elif named := times.find_zone(typed):
        people.change(context.db, context.person.id, zone=named)
        context.reply(_zone_is(context, named))
    else:
        context.run_in_turn(typed)  # It may be a city, which takes a look-up.


def _zone_is(context: CommandContext, zone: str) -> str:
    words = _("Your time zone is {zone}. It is {time} there.")
    return words.format(zone=zone, time=times.moment(context.db.now, zone)[:16])


def _take_city(context: CommandContext, found: city_zones.Found) -> str:
    """Set the zone of the city that was found, or ask which of several is meant."""
    if not found.cities:
        why = _("I cannot look up cities just now.") if found.failed else _("I know no such city.")
        return f"{why} {_(ZONE_USAGE)}"
    choices = [labelled(city.name, spelt(f"/timezone {city.zone}")) for city in found.cities]
    if not found.is_clear:
        return "\n".join([_("Which one do you mean?"), *choices])
    city = found.cities[0]
    people.change(context.db, context.person.id, zone=city.zone)
    others = ["", _("If you meant another:"), *choices[1:]] if choices[1:] else []
    return "\n".join([f"📍 {city.name}", _zone_is(context, city.zone), *others])


@command(N_("Where replies to your mail go"), Heading.SETTINGS)
def email(context: CommandContext) -> None:
    typed = context.text
    address = context.person.mail
    if context.person.speaks_for is not None:  # Anybody may be behind an anonymous sender.
        context.reply(_("You may not use that command here."))
        return
    if typed:
        address = None if typed.lower() in OFF else _reply_address(typed)
        if address == "":
            context.reply(
                _("I cannot use that address. Write it like this: /email kim@example.org")
            )
            return
        people.change(context.db, context.person.id, mail=address)
    context.reply_privately(
        _("Replies to your mail go to {address}. To clear it: /email off", address=address)
        if address
        else _("You have no address for replies. To set one: /email kim@example.org")
    )


def _reply_address(typed: str) -> str:
    """Return the bare address, or an empty string if some mail servers would refuse it."""
    try:
        address = bare_address(typed)
    except ValueError:
        return ""
    return address if address.isascii() else ""


@command(N_("The signature under your mail"), Heading.SETTINGS)
def signature(context: CommandContext) -> None:
    text = context.person.signature
    if typed := context.text:
        text = signatures.change(context.db, context.person, "" if typed.lower() in OFF else typed)
    if text:
        heading = _("Your mail ends with this signature. To remove it: /signature off")
        context.reply_privately(f"{heading}\n\n{text}")
    else:
        context.reply_privately(_("You have no signature. To set one: /signature <text>"))


@command(N_("The language of my own words"), Heading.SETTINGS)
def language(context: CommandContext) -> None:
    typed = context.text.casefold()
    code = nearest(typed) or LANGUAGE_NAMES.get(typed)
    if not code and typed not in OFF:
        choices = [*(f"{c} · {name}" for c, name in LANGUAGES.items()), "auto"]
        context.reply("\n".join(spelt(f"/language {choice}") for choice in choices))
        return
    of_app = context.said.sender.language
    spoken = preferences.choose_language(context.db, context.person, code, of_app)
    with speaking(spoken):
        context.reply(_("I will write to you in English."))


@command(N_("Choose the model"), Heading.SETTINGS, Role.MEMBER, in_group=Role.ADMIN, queued=True)
def model(context: CommandContext) -> None:
    names = context.bot.models
    typed = context.text.lower()
    chosen = next((n for place, n in enumerate(names, 1) if typed in (n.lower(), str(place))), None)
    if chosen:
        conversations.change(
            context.db, context.conversation.id, model="" if chosen == names[0] else chosen
        )
        context.reply(_("This chat now uses {model}.", model=chosen))
    else:
        present = context.conversation.model if context.conversation.model in names else names[0]
        lines = [
            f"{place}. {name} ✓" if name == present else f"{place}. {name}"
            for place, name in enumerate(names, 1)
        ]
        context.reply("\n".join([*lines, "", _("To choose one: /model <name or number>")]))


@command(
    N_("Give me instructions for this chat"),
    Heading.SETTINGS,
    Role.MEMBER,
    in_group=Role.ADMIN,
    queued=True,
)
def persona(context: CommandContext) -> None:
    if text := context.text:
        off = text.lower() in OFF
        conversations.change(context.db, context.conversation.id, persona="" if off else text)
        words = N_("This chat has no instructions now.")
        context.reply(_(words) if off else _("I will follow that in this chat."))
    else:
        how = _("Write /persona <instructions>, or /persona off.")
        context.reply(f"{context.conversation.persona}\n\n{how}".strip())
