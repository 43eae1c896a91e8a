"""All commands and buttons. The order of the modules is the order in menus and in /help."""

from bot.commands import (
    accounts,
    admin,
    audit,
    connections,
    conversation,
    files,
    guidance,
    library,
    people,
    preferences,
    privacy,
    reminders,
    requests,
    undo,
    usage,
)
from bot.commands.context import collect

COMMANDS = collect(
    [
        guidance,
        conversation,
        requests,
        undo,
        reminders,
        preferences,
        accounts,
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
    | undo.BUTTONS
    | connections.BUTTONS
)
