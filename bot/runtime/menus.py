"""Sets the platforms' menus of commands. Commands work without them, so failures are ignored."""

import contextlib

from bot.chat.platform import Menu, MenuItem, PlatformError
from bot.commands.catalogue import COMMANDS
from bot.runtime.channels import Channel, Channels
from storage import Store, people
from storage.ids import PersonId
from storage.values import Role


async def set_all(channel: Channel, store: Store) -> None:
    """Set a platform's default menu, and each admin's own."""
    with contextlib.suppress(PlatformError):
        await channel.platform.set_commands(_menu(Role.MEMBER), None)
    for admin in await store.read(people.admins):
        await set_for({channel.platform.name: channel}, store, admin.id)


async def set_for(channels: Channels, store: Store, person_id: PersonId) -> None:
    """Set a person's menu on each platform where they have an account."""
    person = await store.read(people.get, person_id)
    menu = _menu(Role.ADMIN if person.role == Role.ADMIN else Role.MEMBER, person.language)
    for platform, account in (await store.read(people.accounts, person_id)).items():
        if (channel := channels.get(platform)) and channel.connected.is_set():
            with contextlib.suppress(PlatformError):
                await channel.platform.set_commands(menu, account)


def _menu(role: Role, language: str = "") -> Menu:
    def items(in_group: bool) -> list[MenuItem]:
        return [MenuItem(c.name, c.summary) for c in COMMANDS.values() if c.allows(role, in_group)]

    return Menu(items(in_group=False), items(in_group=True), language)
