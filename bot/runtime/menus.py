"""The platforms' menus of commands. The commands work without them, so a failure is let be."""

import contextlib

from bot.chat.platform import Menu, MenuItem, PlatformError
from bot.commands.router import COMMANDS
from bot.runtime.channels import Channel, Channels
from storage import Store, people
from storage.ids import PersonId
from storage.values import Role


async def set_all(link: Channel, store: Store) -> None:
    with contextlib.suppress(PlatformError):
        await link.platform.set_commands(_menu(Role.MEMBER), None)
    for admin in await store.read(people.admins):
        await set_for({link.platform.name: link}, store, admin.id)


async def set_for(links: Channels, store: Store, person_id: PersonId) -> None:
    person = await store.read(people.get, person_id)
    menu = _menu(Role.ADMIN if person.role == Role.ADMIN else Role.MEMBER, person.language)
    for platform, account in (await store.read(people.accounts, person_id)).items():
        if (link := links.get(platform)) and link.connected.is_set():
            with contextlib.suppress(PlatformError):
                await link.platform.set_commands(menu, account)


def _menu(role: Role, language: str = "") -> Menu:
    private, group = (
        [MenuItem(c.name, c.summary) for c in COMMANDS.values() if c.allows(role, in_group)]
        for in_group in (False, True)
    )
    return Menu(private, group, language)
