"""`sayso connect --for`: gives a person a connection of their own, in the store."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from rich.prompt import Confirm
from rich.text import Text
from yarl import URL

from bot.cli import connect
from bot.cli.people import account_named, listed_person
from bot.cli.questions import console
from bot.services import connecting, login_trials, service_checks
from bot.services.connecting import CannotConnect
from bot.settings import Settings, SettingsError, connection_file
from storage import Db, Store
from storage.engine import sqlite
from storage.engine.store import is_shared
from storage.ids import External
from storage.people import Person
from tools.connections.login import Login
from tools.connections.providers import Service
from tools.connections.vault import KeyFault, Secret, Vault

P = ParamSpec("P")
T = TypeVar("T")


def connect_for(
    settings: Settings,
    person: str,
    address: str = "",
    name: str = "",
    file: Path | None = None,
    new_key: bool = False,
) -> None:
    """Connect from a file, or else by asking. Raises `SettingsError` if nothing was saved."""
    key = settings.secret_key.get_secret_value()
    vault = Vault(settings.home, key, is_shared(settings.store_url))
    # Whatever can be checked is checked before anybody types a password.
    account, owner = _write(settings, _find, settings, person.strip())
    if name:
        _write(settings, connecting.check_name, owner, name)
    if warning := _write(settings, _check_key, vault, new_key):
        console.print(warning, style="yellow")

    secret = _from_file(file, address) if file else _from_interview(address)
    name = name or _write(settings, connecting.default_name, owner, secret.settings)
    earlier = _write(settings, connecting.own_named, owner, name)
    if not file and earlier and not connecting.is_same_account(vault, earlier, secret.settings):
        question = f"{name} is now another account. End it, with its shares, requests and watches?"
        if not Confirm.ask(Text(question), default=False):
            raise SettingsError("Nothing was saved. To keep both, give another --name.")

    row, earlier = _write(settings, connecting.connect, vault, account, name, secret)
    if earlier and earlier.id != row.id:
        console.print(f"The earlier {name} has ended, with its shares, requests and watches.")
    console.print(f"Connected {name} for {owner.label}. Sayso needs no restart.")
    if file:
        console.print(f"Sayso does not read {file} again. Delete it if it holds passwords.")


def _write(
    settings: Settings,
    operation: Callable[Concatenate[Db, P], T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run one transaction. An existing store is not upgraded, since a bot may be running on it."""
    url = settings.store_url
    is_new = not is_shared(url) and not sqlite.path(url).exists()

    async def run() -> T:
        async with Store.open(url, migrate=is_new) as store:
            return await store.write(operation, *args, **kwargs)

    try:
        return asyncio.run(run())
    except (CannotConnect, KeyFault) as error:
        raise SettingsError(str(error)) from None


def _find(db: Db, settings: Settings, written: str) -> tuple[External, Person]:
    """Find the account that an id or @name stands for, and its person."""
    account = account_named(db, written)
    listed_person(db, settings, account)
    return account, connecting.owner_of(db, account)


def _check_key(db: Db, vault: Vault, new_key: bool) -> str:
    """Refuse a key that fits no stored connection, unless it is meant. Return any warning."""
    vault.check_can_seal()
    unreadable = sum(map(bool, connecting.key_faults(db, vault)))
    if not new_key and (fault := connecting.blocking_key_fault(db, vault)):
        raise CannotConnect(
            f"{fault} Nothing was changed. If that key is lost for good, add --new-key: "
            "everybody must then be connected again."
        )
    if not unreadable:
        return ""
    return (
        f"This connection gets a new key. Those under the earlier key ({unreadable}) cannot be "
        "used until they are connected again. sayso doctor lists them."
    )


def _from_file(file: Path, address: str) -> Secret:
    """Every service in the file must work, or half a connection could replace a whole one."""
    values, warnings = connection_file.read(file, address)
    for warning in warnings:
        console.print(warning, style="yellow")
    secret = Secret(values)
    secret.hide()
    urls = {service: URL(values[service]) for service in Service if service in values}
    good = connect.try_logins([Login(service, url) for service, url in urls.items()])
    failed = [
        f"{service_checks.TITLES[service]} ({service}, at {url.host_port_subcomponent})"
        for service, url in urls.items()
        if service not in good
    ]
    if failed:
        raise SettingsError(
            f"Nothing was saved, because this failed: {', '.join(failed)}. "
            f"Correct it in {file}, or take it out."
        )
    return secret


def _from_interview(address: str) -> Secret:
    address, verified = connect.interview(address)
    return login_trials.secret_of(address, verified.urls, verified.grants)
