"""What a person or a chat can set: zone, language, model, persona; and notes and reminders."""

from bot.chat.messages import Button, Message, Span
from bot.commands.context import Press, Scene, command, stale
from bot.commands.deciding import number_in
from storage import Db, Lane, conversations, people, reminders
from storage.conversations import Conversation
from storage.people import Person, Role
from storage.reminders import Reminder
from tools.builtin.reminders import described
from tools.support import times
from tools.support.i18n import LANGUAGES, N_, _, nearest, speaking

OFF = ("off", "reset", "default", "none", "auto", "clear")


@command(N_("Your reminders"))
def reminders_(scene: Scene) -> None:
    verb, _space, rest = scene.said.text.partition(" ")
    if verb.lower() in ("cancel", "delete"):
        scene.reply(_cancel(scene.db, scene.conversation, scene.person, number_in(rest.strip())[0]))
    elif mine := _cancellable(scene.db, scene.conversation, scene.person)[:90]:
        buttons = [Button(_("Cancel {number}", number=r.id), f"cancel:{r.id}") for r in mine]
        rows = [buttons[start : start + 3] for start in range(0, len(buttons), 3)]
        scene.reply(Message([Span("\n\n".join(described(r)[:400] for r in mine))], buttons=rows))
    else:
        scene.reply(_("You have no reminders here. Ask me to set one."))


def on_cancel(press: Press) -> str:
    conversation = conversations.find(press.db, press.pressed.address)
    return (
        _cancel(press.db, conversation, press.person, number_in(press.payload)[0])
        if conversation
        else stale()
    )


BUTTONS = {"cancel": on_cancel}


def _cancellable(db: Db, conversation: Conversation, person: Person) -> list[Reminder]:
    return [
        r
        for r in reminders.of(db, conversation.id)
        if r.author == person.id or person.role == Role.ADMIN
    ]


def _cancel(db: Db, conversation: Conversation, person: Person, number: int | None) -> str:
    for reminder in _cancellable(db, conversation, person):
        if reminder.id == number and reminders.move(db, reminder, None):
            return _("Number {number} is cancelled.", number=number)
    return _("You have no reminder with that number here.")


@command(N_("What I remember here"))
def memory(scene: Scene) -> None:
    notes = scene.conversation.notes
    verb, _space, rest = scene.said.text.partition(" ")
    number = number_in(rest.strip())[0] or 0
    if (
        verb.lower() in ("forget", "delete")
        and 0 < number <= len(notes)
        and scene.role != Role.GUEST
    ):
        conversations.change(
            scene.db, scene.conversation.id, notes=notes[: number - 1] + notes[number:]
        )
        scene.reply(_("Forgotten: {note}", note=notes[number - 1]))
    elif notes:
        lines = [f"{place}. {note}" for place, note in enumerate(notes, 1)]
        scene.reply("\n".join([*lines, "", _("To delete one: /memory forget <number>")]))
    else:
        scene.reply(_("I have no notes here. Ask me to remember something."))


@command(N_("Your time zone"))
def timezone(scene: Scene) -> None:
    zone = times.find_zone(scene.said.text) if scene.said.text else scene.person.zone
    if zone:
        people.change(scene.db, scene.person.id, zone=zone)
        words = _("Your time zone is {zone}. It is {time} there.")
        scene.reply(words.format(zone=zone, time=times.moment(scene.db.now, zone)[:16]))
    else:
        scene.reply(
            _("Write it like this: /timezone Europe/Berlin, /timezone Tokyo or /timezone UTC+3")
        )


@command(N_("The language of my own words"))
def language(scene: Scene) -> None:
    typed = scene.said.text.casefold()
    english = {"spanish": "es", "russian": "ru", "chinese": "zh-Hans", "中文": "zh-Hans"}
    code = nearest(typed) or ({name.casefold(): c for c, name in LANGUAGES.items()} | english).get(
        typed
    )
    if not code and typed not in OFF:
        scene.reply(
            "\n".join(
                [*(f"/language {c} · {name}" for c, name in LANGUAGES.items()), "/language auto"]
            )
        )
        return
    spoken = code or scene.said.sender.language
    people.change(scene.db, scene.person.id, language=spoken, language_chosen=bool(code))
    scene.db.wake(Lane.MENU, scene.person.id)
    with speaking(spoken):
        scene.reply(_("I will write to you in English."))


@command(N_("Choose the model"), Role.MEMBER, in_group=Role.ADMIN, queued=True)
def model(scene: Scene) -> None:
    names, typed = scene.desk.models, scene.said.text.lower()
    chosen = next((n for place, n in enumerate(names, 1) if typed in (n.lower(), str(place))), None)
    if chosen:
        conversations.change(
            scene.db, scene.conversation.id, model="" if chosen == names[0] else chosen
        )
        scene.reply(_("This chat now uses {model}.", model=chosen))
    else:
        present = scene.conversation.model if scene.conversation.model in names else names[0]
        lines = [
            f"{place}. {name}{' ✓' * (name == present)}" for place, name in enumerate(names, 1)
        ]
        scene.reply("\n".join([*lines, "", _("To choose one: /model <name or number>")]))


@command(N_("Give me instructions for this chat"), Role.MEMBER, in_group=Role.ADMIN, queued=True)
def persona(scene: Scene) -> None:
    if text := scene.said.text:
        off = text.lower() in OFF
        conversations.change(scene.db, scene.conversation.id, persona="" if off else text)
        scene.reply(
            _("This chat has no instructions now.")
            if off
            else _("I will follow that in this chat.")
        )
    else:
        how = _("Write /persona <instructions>, or /persona off.")
        scene.reply(f"{scene.conversation.persona}\n\n{how}".strip())
