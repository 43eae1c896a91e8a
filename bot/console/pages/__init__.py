"""The console's pages, in the order of the navigation. Each has a template of the same name."""

from bot.console.pages import (
    audit,
    chat,
    connections,
    library,
    people,
    schedules,
    settings,
    settings_access,  # noqa: F401 (It adds its routes to the Settings page.)
    usage,
    waiting,
)

PAGES = [
    module.page
    for module in (chat, waiting, connections, schedules, library, people, audit, usage, settings)
]
