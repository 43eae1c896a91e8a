"""All commands and buttons. The order of the modules is the order in menus and in /help."""

from bot.commands import (
    accounts,
    admin,
    audit,
    connections,
    console,
    conversation,
    files,
    guidance,
    library,
    lists,
    people,
    preferences,
    privacy,
    reminders,
    requests,
    standing,
    undo,
    usage,
    why,
)
from bot.commands.context import collect

COMMANDS = collect(
    [
        guidance,
        conversation,
        why,
        requests,
        standing,
        undo,
        reminders,
        lists,
        preferences,
        accounts,
        console,
        connections,
        files,
        library,
        usage,
        privacy,
        people,
        admin,
        audit,
    ]
)
BUTTONS = (
    requests.BUTTONS
    | people.BUTTONS
    | privacy.BUTTONS
    | reminders.BUTTONS
    | lists.BUTTONS
    | undo.BUTTONS
    | connections.BUTTONS
)
