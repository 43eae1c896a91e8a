"""`sayso keys`: adds, lists and revokes the keys of the API. The bot may be running."""

import asyncio
import sys
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from bot.cli.people import account_named, listed_person
from bot.services import keys as key_service
from bot.services.errors import Refusal
from bot.settings import Settings, SettingsError, load
from storage import Db, Store, keys, people
from storage.engine import sqlite
from storage.engine.store import is_shared
from storage.people import Person
from tools.support.times import moment

T = TypeVar("T")
WHOSE = "Whose key it is: an id, or @name."

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


@cli.command()
def add(name: str, person: Annotated[str, typer.Option("--for", help=WHOSE)]) -> None:
    """Make a key that acts for a person, and print it. It is never shown again."""

    def make(db: Db, settings: Settings) -> str:
        return key_service.add(db, _person(db, settings, person), name, None)

    print(_write(make))
    print("Keep this key safe. Sayso stores only its hash.", file=sys.stderr)


@cli.command("list")
def list_() -> None:
    """List the keys, with their people and when each was last used."""

    def lines(db: Db, settings: Settings) -> list[str]:
        found = []
        for key in keys.every(db):
            owner = people.get(db, key.person_id)
            whose = f"{owner.handle} {owner.name}".strip()
            used = f"last used {moment(key.used_at)}" if key.used_at else "never used"
            found.append(f"{key.name}\t{whose}\tmade {moment(key.at)}\t{used}")
        return found

    print("\n".join(_write(lines)) or "There are no keys.")


@cli.command()
def revoke(
    name: str, person: Annotated[str | None, typer.Option("--for", help=WHOSE)] = None
) -> None:
    """Revoke a key, with its waiting requests, reminders and tasks."""

    def end(db: Db, settings: Settings) -> None:
        among = keys.of(db, _person(db, settings, person).id) if person else keys.every(db)
        named = [key for key in among if key.name.casefold() == name.casefold()]
        if not named:
            raise SettingsError(f"There is no key named {name}. `sayso keys list` shows them.")
        if len({key.person_id for key in named}) > 1:
            raise SettingsError(f"Several people have a key named {name}. Say whose, with --for.")
        for key in named:
            key_service.revoke(db, key, None)

    _write(end)
    print(f"The key {name} is revoked.")


def _person(db: Db, settings: Settings, written: str) -> Person:
    if person := listed_person(db, settings, account_named(db, written.strip())):
        return person
    raise SettingsError(f"{written} is no member or admin. An admin must /allow them first.")


def _write(operation: Callable[[Db, Settings], T]) -> T:
    """Run one transaction. An existing store is not upgraded, since a bot may be running on it."""
    settings = load()
    url = settings.store_url
    is_new = not is_shared(url) and not sqlite.path(url).exists()

    async def run() -> T:
        async with Store.open(url, migrate=is_new) as store:
            return await store.write(operation, settings)

    try:
        return asyncio.run(run())
    except Refusal as refusal:
        raise SettingsError(str(refusal)) from None
