"""/lists, and the buttons under a list and under an item that was given to somebody."""

from bot.chat.messages import Button, Message, Span, Verb
from bot.commands.context import Asking, Buttons, CommandContext, Heading, Press, command, number_in
from bot.services import list_messages, shared_lists
from bot.services.errors import Refusal
from storage.ids import ItemId
from storage.lists import NamedList, open_items
from storage.values import Role
from tools.i18n import N_, _

MOST_BUTTONS = 24


@command(N_("Your lists"), Heading.REMINDERS, needs=Role.MEMBER)
def lists(context: CommandContext) -> None:
    verb, _space, rest = context.text.partition(" ")
    if not context.text:
        context.reply(_overview(context, _at_hand(context)))
    elif verb.lower() == "done" and number_in(rest)[0] is not None:
        context.reply(_tick(context, rest))
    elif verb.lower() == "delete" and rest:
        shared_lists.delete(context.db, _find(context, rest))
        context.reply(_("The list is deleted."))
    else:
        _show(context, context.text)


def _at_hand(by: Asking) -> list[NamedList]:
    return shared_lists.allowed(by.db, by.bot.policy, by.person, by.chat)


def _find(by: Asking, name: str) -> NamedList:
    found = shared_lists.called(_at_hand(by), name)
    if len(found) != 1:
        raise Refusal(_("Give the name or the #number of exactly one list. /lists shows them."))
    return found[0]


def _overview(by: Asking, at_hand: list[NamedList]) -> str | Message:
    if not at_hand:
        return _("You have no lists here. Ask me to put something on one.")
    lines = (
        f"#{one.id} {list_messages.title(by.db, one)}: {len(open_items(by.db, one.id))}"
        for one in at_hand
    )
    buttons = [
        Button.of(one.name, Verb.SHOW_LIST, one.id, f"/lists #{one.id}")
        for one in at_hand[:MOST_BUTTONS]
    ]
    rows = [buttons[at : at + 2] for at in range(0, len(buttons), 2)]
    return Message([Span("\n".join(lines))], buttons=rows)


def _show(by: Asking, name: str) -> str:
    list_messages.post(by.db, _find(by, name), by.place, by.person.language)
    return ""


def _tick(by: Asking, arguments: str) -> str:
    number = ItemId(number_in(arguments)[0] or 0)
    shared_lists.tick_by_number(by.db, by.bot.policy, number, by.person, by.chat)
    return _("✅ Done")


def _on_show(press: Press) -> str:
    return _show(press, f"#{press.payload}")


def _on_tick(press: Press) -> str:
    return _tick(press, press.payload)


BUTTONS: Buttons = {Verb.SHOW_LIST: _on_show, Verb.TICK: _on_tick}
